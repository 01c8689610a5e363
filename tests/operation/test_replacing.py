"""Repair, drift and surges, with the real controllers."""

import threading
from collections import Counter
from contextlib import contextmanager
from itertools import groupby

import pytest

from stepwell_lab import workloads
from stepwell_lab.nodes import is_true
from tests.operation.ladders import (
    WHOLE_NODE,
    messages,
    name_of,
    on_both_clouds,
    on_both_clouds_in_full,
    start,
    two_cpus,
)

ZONE = "topology.kubernetes.io/zone"
HASH, STORED_HASH = "pod-template-hash", "stepwell.dev/pod-template-hash"
ON_DRIFT = {"replace": {"drifted": "Replace"}, "scaleDown": {"after": "1s"}}


@contextmanager
def fewest_ready(lab):
    """Gives the fewest Ready pods that each app has had, over every event of a watch."""
    ready = {name_of(pod): pod["metadata"]["labels"]["app"] for pod in lab.pods()}
    assert all(is_true(pod, "Ready") for pod in lab.pods())
    fewest, done = Counter(ready.values()), threading.Event()

    def watch():
        for event, pod in lab.api.watch("Pod", labelSelector="app"):
            if done.is_set():
                return
            app = pod["metadata"]["labels"]["app"]
            serves = is_true(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]
            ready[name_of(pod)] = app if serves and event != "DELETED" else None
            fewest[app] = min(fewest[app], list(ready.values()).count(app))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    yield fewest
    assert watcher.is_alive()
    done.set()


def add_disk(lab, zone):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    both = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = both | {
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "disks.example.com", "volumeHandle": "data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    claim = both | {"volumeName": "data", "resources": {"requests": {"storage": "1Gi"}}}
    for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim)):
        lab.api.create(
            {"apiVersion": "v1", "kind": kind, "metadata": {"name": "data"}, "spec": spec}
        )
    return {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}


@on_both_clouds_in_full
def test_a_dead_nodes_stateful_pod_runs_again_beside_its_disk(lab):
    zone = lab.cloud.zones[1]
    lab.add_group("main", two_cpus(lab), zones=lab.cloud.zones, replace={"unhealthyAfter": "2s"})
    lab.kubelets.configure(leave_delay=600)  # so that only the out-of-service taint frees the pod
    start(lab)
    lab.api.apply(workloads.stateful_set("db", 1, volumes=[add_disk(lab, zone)], **WHOLE_NODE))
    lab.wait_for(lambda: lab.running("db") == 1)
    [dead] = map(name_of, lab.nodes())

    lab.kubelets.hang(dead)
    lab.api.delete("Pod", "db-0")  # as Kubernetes does after five minutes

    lab.wait_for(lambda: [p for p in lab.pods("db") if is_true(p, "Ready")], 90)
    [machine], [pod] = lab.cloud.instances(), lab.pods("db")
    assert (machine.zone, lab.cloud.launched()) == (zone, 2)
    assert pod["spec"]["nodeName"] == machine.node_name != dead
    assert all(message.endswith("Unhealthy") for message in messages(lab, "Terminated"))


@pytest.mark.extended
@on_both_clouds
def test_half_the_nodes_turning_unready_terminates_no_busy_one(lab):
    lab.add_group("main", two_cpus(lab), replace={"unhealthyAfter": "1s"})
    start(lab)
    lab.deploy("web", 6, **WHOLE_NODE)
    lab.wait_for(lambda: lab.running("web") == 6)

    for node in lab.nodes()[:3]:
        lab.kubelets.hang(name_of(node))

    lab.wait_for(lambda: lab.condition("main", "ReplacementBlocked"))
    lab.stays(lambda: len(lab.cloud.instances()) == lab.cloud.launched() == 6, 40)
    assert lab.condition("main", "ReplacementBlocked")["reason"] == "ManyNodesUnhealthy"
    assert lab.events("Draining") == []


@pytest.mark.extended
@on_both_clouds
def test_a_new_template_rolls_three_zones_with_every_service_serving(lab):
    lab.add_group("main", two_cpus(lab), zones=lab.cloud.zones, **ON_DRIFT)
    lab.kubelets.configure(pod_ready_delay=2)
    start(lab)
    services = {"web": 6, "api": 3, "auth": 2}
    for name, replicas in services.items():
        spread = [workloads.spread(name, ZONE)]
        lab.deploy(name, replicas, cpu="450m", topologySpreadConstraints=spread)
    lab.wait_for(lambda: sum(is_true(pod, "Ready") for pod in lab.pods()) == 11)
    old = {name_of(node): node["metadata"]["labels"][ZONE] for node in lab.nodes()}

    with fewest_ready(lab) as fewest:
        lab.cloud.change_template("main")
        lab.wait_for(lambda: lab.status("main")["nodes"]["drifted"] == len(old))
        lab.wait_for(lambda: lab.status("main")["nodes"]["drifted"] == 0, 300)

    assert fewest >= Counter(web=4, api=2, auth=1)
    assert old.keys().isdisjoint(each.node_name for each in lab.cloud.instances())
    drains = sorted(lab.events("Draining"), key=lambda event: event["firstTimestamp"])
    names = [event["involvedObject"]["name"] for event in drains]
    assert len(list(groupby(old[name] for name in names if name in old))) == 3


@pytest.mark.extended
@on_both_clouds
def test_a_template_that_never_joins_costs_one_node_and_stops(lab):
    timers = {"provisionTimeout": "4s", "backoff": "1s"}
    lab.add_group(
        "main", two_cpus(lab), priority=1, zones=lab.cloud.zones, scaleUp=timers, **ON_DRIFT
    )
    lab.add_group("fallback", two_cpus(lab))
    start(lab)
    lab.deploy("web", 3, **WHOLE_NODE)
    lab.wait_for(lambda: lab.running("web") == 3)

    lab.kubelets.configure("main", joins=False)
    lab.cloud.change_template("main")

    lab.wait_for(lambda: lab.condition("main", "ReplacementBlocked"), 60)
    lab.stays(lambda: lab.cloud.launched() == 4, 20)
    assert lab.condition("main", "ReplacementBlocked")["reason"] == "TemplateDoesNotJoin"
    assert (len(lab.cloud.instances()), lab.events("Evicted")) == (3, [])
    assert "did not become a Ready node" in lab.stepwell("why", name_of(lab.nodes()[0])).stdout


def begin_a_surge(lab, *, ready_in):
    """Returns the operator, and the name of the pod that it has just detached."""
    lab.add_group("main", two_cpus(lab), **ON_DRIFT)
    operator = start(lab, surge={"enabled": True})
    lab.deploy("web", 1, annotations={"stepwell.dev/surge": "true"})
    lab.api.apply(workloads.disruption_budget("web", maxUnavailable=0))
    lab.wait_for(lambda: lab.running("web") == 1)
    lab.kubelets.configure(pod_ready_delay=ready_in)
    lab.cloud.change_template("main")
    return operator, name_of(lab.pods("web")[0])


def wait_until_released(lab, pod):
    lab.wait_for(lambda: "ownerReferences" not in lab.api.get("Pod", pod)["metadata"], 60)


def is_only_and_owned(lab):
    pods = lab.pods("web")
    return len(pods) == 1 and "ownerReferences" in pods[0]["metadata"] and pods[0]


@on_both_clouds_in_full
def test_a_surged_single_replica_always_has_a_ready_pod_though_the_operator_is_killed(lab):
    operator, old = begin_a_surge(lab, ready_in=3)
    generation = lab.api.get("Deployment", "web")["metadata"]["generation"]

    with fewest_ready(lab) as fewest:
        wait_until_released(lab, old)
        operator.kill()
        lab.start_operator(values={"surge": {"enabled": True}})
        successor = lab.wait_for(lambda: is_only_and_owned(lab))
        lab.wait_for(lambda: len(lab.cloud.instances()) == 1)

    assert fewest == {"web": 1}
    assert name_of(successor) != old
    assert lab.api.get("Deployment", "web")["metadata"]["generation"] == generation


@pytest.mark.extended
def test_release_puts_a_surging_pod_back(lab):
    operator, old = begin_a_surge(lab, ready_in=600)

    with fewest_ready(lab) as fewest:
        wait_until_released(lab, old)
        operator.kill()
        assert f"pod/default/{old} released" in lab.stepwell("release", "--force").stdout
        pod = lab.wait_for(lambda: is_only_and_owned(lab))

    assert (fewest, name_of(pod)) == ({"web": 1}, old)
    assert HASH in pod["metadata"]["labels"]
    assert STORED_HASH not in pod["metadata"]["annotations"]


@pytest.mark.extended
def test_a_surging_pod_does_not_outlive_its_deployment(lab):
    _, old = begin_a_surge(lab, ready_in=600)
    wait_until_released(lab, old)
    lab.api.delete("PodDisruptionBudget", "web")
    lab.api.delete("Deployment", "web")
    lab.wait_for(lambda: not lab.pods("web"))
