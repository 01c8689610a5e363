"""Lists and watches against a real API server. Each test runs the turns of its watch itself."""

from functools import partial

import pytest

from stepwell.kube import client as api_module
from stepwell.kube import watch_health
from stepwell.kube.list_watch import ListWatch
from stepwell.kube.reflector import BOUND, UNBOUND, Reflector
from stepwell.kube.watch_health import STALLED_AFTER, WatchHealth
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell_lab import workloads
from stepwell_lab.process import poll

POD_GROUPS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "podgroups.scheduling.volcano.sh"},
    "spec": {
        "group": "scheduling.volcano.sh",
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [
            {
                "name": "v1beta1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


@pytest.fixture(autouse=True)
def short_watches(monkeypatch):
    monkeypatch.setattr(watch_health, "WATCH_SECONDS", 1)
    monkeypatch.setattr(api_module, "PAGE_SIZE", 2)


@pytest.fixture
def inventory():
    return Inventory()


@pytest.fixture
def feed_of(api, inventory):
    return partial(Reflector, api, inventory)


def add_node(cluster, name):
    return cluster.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})


def add_pod(cluster, name):
    return cluster.api.create(workloads.pod(name, schedulerName="nobody"))


def node_names(inventory):
    return sorted(node.name for node in inventory.snapshot().nodes)


def after(monkeypatch, api, method, action):
    """Let `action` happen once the server has answered, and before the feed hears the answer."""
    real = getattr(api, method)

    def late(*arguments):
        answer = real(*arguments)
        answer = list(answer) if method == "pages" else answer
        action()
        return answer

    monkeypatch.setattr(api, method, late)


def test_a_watch_lists_every_page_and_then_follows(cluster, api, inventory, feed_of):
    for name in "abcde":
        add_node(cluster, name)
    reflector = feed_of(Kind.NODE)
    watch = ListWatch(api, reflector)
    assert not reflector.health.current
    watch.turn()
    assert reflector.health.current
    assert node_names(inventory) == list("abcde")
    cluster.api.delete("Node", "b")
    add_node(cluster, "f")
    watch.turn()
    assert node_names(inventory) == list("acdef")


def test_an_expired_watch_lists_again_and_finds_what_was_deleted(cluster, api, inventory, feed_of):
    budget = {"apiVersion": "stepwell.dev/v1", "kind": "NodeBudget", "spec": {"maxHourlyCost": 1}}
    cluster.api.create({**budget, "metadata": {"name": "a"}})
    reflector = feed_of(Kind.NODE_BUDGET)
    reflector.relist()
    cluster.api.delete("NodeBudget", "a")
    cluster.api.create({**budget, "metadata": {"name": "b"}})
    watch = ListWatch(api, reflector)
    watch._version = "1"  # from before the CRD, where the server's history of it begins
    watch.turn()
    assert not reflector.health.current
    watch.turn()
    assert reflector.health.current
    assert list(inventory.budgets()) == ["b"]


def test_a_silent_server_breaks_the_watch_which_then_heals(
    cluster, api, inventory, feed_of, monkeypatch
):
    reflector = feed_of(Kind.NODE)
    watch = ListWatch(api, reflector)
    watch.turn()
    server = cluster.processes["kube-apiserver"]
    with monkeypatch.context() as patch:
        patch.setattr(api_module, "WATCH_OVERTIME", -0.7)
        server.freeze()
        try:
            watch.turn()
        finally:
            server.thaw()
    assert not reflector.health.current
    add_node(cluster, "a")
    watch.turn()
    assert reflector.health.current
    assert node_names(inventory) == ["a"]


def test_a_broken_watch_is_trusted_again_only_after_a_trial_has_run_to_its_end(clock):
    health = WatchHealth("nodes", clock)
    health.broke("timed out")
    clock.now += STALLED_AFTER + 1
    health.opened()
    health.ended()
    assert (health.current, health.is_hung) == (False, True)
    health.opened()
    clock.now += health.next_watch_seconds
    health.ended()
    assert (health.current, health.is_hung) == (True, False)


def test_pod_groups_count_only_while_their_crd_exists(cluster, api, inventory, feed_of):
    reflector = feed_of(Kind.VOLCANO_POD_GROUP)
    watch = ListWatch(api, reflector)
    watch.turn()
    assert reflector.health.current
    assert inventory.snapshot().gangs == {}
    cluster.install_crds(POD_GROUPS)
    metadata = {"name": "train", "namespace": "default"}
    gang = {"apiVersion": reflector.kind.api_version, "kind": "PodGroup", "metadata": metadata}
    cluster.api.create({**gang, "spec": {"minMember": 3}})
    watch.turn()
    assert inventory.snapshot().gangs == {"default/train": 3}


def test_a_check_mends_missed_nodes_and_says_so_once(cluster, inventory, feed_of):
    reflector = feed_of(Kind.NODE)
    add_node(cluster, "a")
    assert [reflector.check(), reflector.check()] == [True, False]
    assert node_names(inventory) == ["a"]
    cluster.api.delete("Node", "a")
    assert [reflector.check(), reflector.check()] == [True, False]
    assert node_names(inventory) == []


@pytest.mark.parametrize(
    ("read", "call"), [(Reflector.check, "names"), (Reflector.relist, "pages")]
)
def test_a_list_spares_a_pod_that_came_after_it(
    cluster, api, inventory, feed_of, monkeypatch, read, call
):
    reflector = feed_of(Kind.POD, UNBOUND)
    after(monkeypatch, api, call, lambda: reflector.deliver("ADDED", add_pod(cluster, "late")))
    read(reflector)
    assert [pod.name for pod in inventory.pending()] == ["late"]


def test_a_list_does_not_bring_back_a_pod_deleted_after_it(
    cluster, api, inventory, feed_of, monkeypatch
):
    reflector, pod = feed_of(Kind.POD, UNBOUND), add_pod(cluster, "brief")
    after(monkeypatch, api, "pages", lambda: reflector.deliver("DELETED", pod))
    reflector.relist()
    assert not inventory.pending()


@pytest.mark.parametrize("read", [Reflector.check, Reflector.relist])
def test_a_lagging_watch_does_not_bring_back_a_pod_that_a_list_found_gone(
    cluster, inventory, feed_of, read
):
    reflector = feed_of(Kind.POD, UNBOUND)
    reflector.deliver("ADDED", add_pod(cluster, "gone"))
    changed = cluster.api.patch("Pod", "gone", {"metadata": {"labels": {"a": "b"}}})
    cluster.api.delete("Pod", "gone")
    assert poll(lambda: not cluster.api.list("Pod", resourceVersion="0"), 5)  # the server's cache
    read(reflector)
    reflector.deliver("MODIFIED", changed)
    assert not inventory.pending()


def test_waiting_pods_are_checked_though_the_last_write_was_to_another_kind(
    cluster, inventory, feed_of
):
    reflector = feed_of(Kind.POD, UNBOUND)
    add_pod(cluster, "web")
    add_node(cluster, "a")  # the cache of pods does not hear of this version
    reflector.relist()
    assert not reflector.check()
    assert [pod.name for pod in inventory.pending()] == ["web"]


def test_a_pod_that_leaves_the_unbound_feed_stays_on_its_node(cluster, inventory, feed_of):
    unbound, pod = feed_of(Kind.POD, UNBOUND), add_pod(cluster, "web")
    unbound.deliver("ADDED", pod)
    add_node(cluster, "a")
    binding = {"metadata": {"name": "web"}, "target": {"name": "a"}}
    cluster.api.request("POST", cluster.api.path("Pod", "web", "default", "binding"), binding)
    feed_of(Kind.NODE).relist()
    feed_of(Kind.POD, BOUND).relist()
    unbound.deliver("DELETED", pod)
    assert not unbound.check()
    assert [pod.name for pod in inventory.node("a").pods] == ["web"]


def test_no_two_watches_share_a_name_and_with_it_a_thread():
    assert len({kind.resource for kind in Kind}) == len(Kind)
