"""A pod that asks to surge has its successor Ready before it goes, and is never left an orphan."""

import pytest

from stepwell.manifests.kinds import Kind
from tests.simulation.deployments import HASH, SURGE, deployment
from tests.simulation.objects import (
    DRAIN_TIMEOUT,
    ZONES,
    disruption_budget,
    node_group,
    of_kind,
    workload,
    zone_spread,
)
from tests.simulation.stage import events, group, kept, kill_after, launches, live, scale, start

MAIN = node_group("main", replace={"drifted": "Replace"})


def to_be_moved(*objects, app=None, replicas=1, may_surge=True):
    app = app or deployment("web", 500, warm_up=20)
    run = start(*objects or [MAIN], may_surge=may_surge)
    scale(run, app, replicas, then_wait=90)
    run.change_template(group(run, "main"))
    return run, app


def pods(run):
    return [pod for pod in run.world.workloads.pods.values() if not pod.terminating]


def fewest_ready(run, seconds):
    """Counted at every change to the cluster."""
    counts = []

    def count(*_):
        counts.append(sum(bool(pod.running_since) for pod in pods(run)))

    run.world.api.watchers.append(count)
    run.wait(seconds)
    run.world.api.watchers.remove(count)
    return min(counts)


def wait_for_a_surge(run):
    while not run.deployments.detached:
        run.wait(1)


def is_attached(run, pod):
    return HASH in run.world.api.get(Kind.POD, pod.name, "default")["metadata"]["labels"]


@pytest.mark.parametrize(("surge", "fewest"), [(True, 1), (False, 0)])
def test_a_single_replica_moves_with_no_gap_only_if_it_surges(surge, fewest):
    run, _ = to_be_moved(app=deployment("web", 500, surge=surge, warm_up=20))
    assert fewest_ready(run, 300) == fewest
    assert (live(run), len(pods(run))) == (["main-2"], 1)


def test_a_successor_that_fills_its_new_node_does_not_undo_the_drain():
    run, _ = to_be_moved(app=deployment("web", 3000, warm_up=20))
    assert fewest_ready(run, 300) == 1
    assert (live(run), events(run, "DrainUndone")) == (["main-2"], [])


def test_a_surge_gives_a_budget_the_allowance_that_a_single_replica_never_has():
    run, _ = to_be_moved(MAIN, disruption_budget("web", minAvailable=1))
    assert fewest_ready(run, 300) == 1
    assert live(run) == ["main-2"]


def test_many_replicas_surge_a_quarter_at_a_time_and_outlast_the_drain_timeout():
    run, _ = to_be_moved(app=deployment("web", 300, warm_up=50), replicas=8)
    most = []
    run.world.api.watchers.append(lambda *_: most.append(len(pods(run))))
    assert fewest_ready(run, 600) == 8
    assert (max(most), live(run), events(run, "DrainUndone")) == (10, ["main-2"], [])


def test_room_is_bought_where_a_spread_sends_the_successor_while_the_old_pod_counts():
    spec = node_group("main", zones=ZONES, replace={"drifted": "Replace"})
    other_zone = node_group("other", zones=ZONES[2:], minNodes=1, node={"taints": [{"key": "x"}]})
    run, _ = to_be_moved(spec, other_zone, app=deployment("web", 500, **zone_spread("web")))
    assert fewest_ready(run, 600) == 1
    assert launches(run) == {"main": 2, "other": 1}
    assert "main-1" not in live(run)


def test_a_successor_that_never_turns_ready_puts_the_old_pod_back():
    run, web = to_be_moved()
    [old], web.warm_up = web.pods, 10_000
    wait_for_a_surge(run)
    assert fewest_ready(run, DRAIN_TIMEOUT + 10) == 1
    assert pods(run) == web.pods == [old]
    assert is_attached(run, old)


def test_a_pod_whose_deployment_is_deleted_midway_goes_too():
    run, web = to_be_moved()
    wait_for_a_surge(run)
    run.deployments.delete(web)
    run.wait(10)
    assert pods(run) == []


def test_a_deployment_that_is_deleted_midway_does_not_undo_its_neighbours_surge():
    run, web = start(MAIN, may_surge=True), deployment("web", 500, warm_up=20)
    scale(run, deployment("api", 500, warm_up=20), 1, then_wait=0)
    scale(run, web, 1, then_wait=90)
    run.change_template(group(run, "main"))
    wait_for_a_surge(run)
    run.deployments.delete(web)
    run.wait(60)
    assert (live(run), len(pods(run)), events(run, "DrainUndone")) == (["main-2"], 1, [])


def test_a_surge_that_keeps_failing_is_tried_ever_more_rarely():
    run, web = to_be_moved()
    web.warm_up = 100_000
    run.wait(40 * DRAIN_TIMEOUT)
    assert 3 <= len(events(run, "DrainUndone")) <= 5
    assert "no successor turned Ready" in kept(run, "main-1")


def test_a_pod_is_put_back_by_an_operator_that_may_no_longer_surge():
    run, web = to_be_moved()
    [old], web.warm_up = web.pods, 100
    wait_for_a_surge(run)
    run.may_surge = False
    run.process.kill()
    run.wait(40)
    assert pods(run) == web.pods == [old]


def test_an_interrupted_pod_serves_until_its_successor_does():
    run = start(node_group("main"), may_surge=True)
    scale(run, deployment("web", 500, warm_up=20), 1, then_wait=90)
    run.world.cloud.interrupt(run.machine("main-1"), notice=120)
    assert fewest_ready(run, 200) == 1
    assert (live(run), len(pods(run))) == (["main-2"], 1)


def test_a_kill_after_any_write_leaves_no_gap_and_no_orphan():
    for writes in range(1, 100):
        run, web = to_be_moved()
        fatal = kill_after(run, writes)
        assert fewest_ready(run, 400) == 1, fatal
        assert (live(run), pods(run)) == (["main-2"], web.pods), fatal
        if not fatal:
            return
    pytest.fail("it never ran out of writes")


def with_a_disk():
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    return deployment("web", 500, volumes=[volume])


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ("off", "the Helm value surge.enabled is off"),
        ("recreate", "its Deployment's strategy is Recreate"),
        ("stateful", "it is not a Deployment's"),
        ("disk", "its claim default/data is ReadWriteOnce"),
    ],
)
def test_a_pod_that_cannot_surge_keeps_its_node_and_says_why(case, why):
    app = {
        "stateful": workload("web", 500, kind="StatefulSet", annotations={SURGE: "true"}),
        "disk": with_a_disk(),
    }.get(case)
    run = start(
        node_group("main", minNodes=1, replace={"drifted": "Replace"}), may_surge=case != "off"
    )
    claim = {"accessModes": ["ReadWriteOnce"], "volumeName": "disk"}
    kind, body = of_kind(Kind.CLAIM, "data", claim, namespace="default")
    run.world.api.create(kind, body | {"status": {"phase": "Bound"}})
    run.world.api.create(*of_kind(Kind.VOLUME, "disk", {}))
    scale(run, app or deployment("web", 500), 1, then_wait=90)
    if case == "recreate":
        recreate = {"spec": {"strategy": {"type": "Recreate"}}}
        run.world.api.patch(Kind.DEPLOYMENT, "web", recreate, namespace="default")
    run.change_template(group(run, "main"))
    run.wait(3600)
    assert launches(run) == {"main": 1}
    assert why in kept(run, "main-1")
