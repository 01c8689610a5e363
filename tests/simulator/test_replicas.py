"""Rows that share a workload, in a cluster with no operator."""

from random import Random

import pytest

from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell.manifests.pods import DELETION_COST
from stepwell.simulator.api_server import ApiServer
from stepwell.simulator.clock import EPOCH, VirtualClock
from stepwell.simulator.cluster import Delays
from stepwell.simulator.owners import workloads_of
from stepwell.simulator.values import PodKind, SpreadOver, TracePod
from stepwell.simulator.workloads import SimWorkloads

HOUR = 3600
LONG = 1000 * HOUR


def row(created=0, duration=LONG, cpu=1000, name="pod", workload="web", **fields):
    return TracePod(name, created, duration, {"cpu": cpu}, workload=workload, **fields)


class Cluster:
    def __init__(self, *rows, delays=None):
        self.clock = VirtualClock()
        self.api = ApiServer(self.clock)
        self.workloads = SimWorkloads(self.clock, self.api, delays or Delays(), Random(0))
        self.rows = workloads_of(rows)
        for each, workload in zip(rows, self.rows, strict=True):
            self.clock.at(EPOCH + each.created, lambda w=workload: self.workloads.scale(w, 1))

    def add_node(self, name, cpus, zone="a"):
        labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone}
        status = {"allocatable": {"cpu": str(cpus), "pods": "110"}}
        node = {"metadata": {"name": name, "labels": labels}, "spec": {}, "status": status}
        self.api.create(Kind.NODE, node)

    def at(self, seconds):
        """How many pods each node has by then. Those that wait are under the empty name."""
        self.clock.run_until(EPOCH + seconds)
        nodes = [pod["spec"].get("nodeName", "") for pod in self.api.objects[Kind.POD].values()]
        return {node: nodes.count(node) for node in nodes}

    def as_stepwell_sees(self):
        self.at(0)
        inventory = Inventory()
        for pod in self.api.objects[Kind.POD].values():
            inventory.put(Kind.POD, pod)
        return sorted(inventory.snapshot().pending, key=lambda p: int(p.name.rpartition("-")[2]))


def grown(*nodes, rows):
    """Each node comes an hour after the last, and so takes the rows that start in that hour."""
    cluster = Cluster(*rows)
    for hour, (name, cpus) in enumerate(nodes):
        cluster.add_node(name, cpus)
        cluster.at((hour + 1) * HOUR - 1)
    return cluster


def test_a_waiting_pod_goes_first_and_its_row_runs_on_in_the_pod_that_stays():
    cluster = grown(("only", 1), rows=[row(duration=HOUR), row(600, duration=HOUR)])
    first, second = cluster.rows
    [survivor] = first.pods

    assert cluster.at(HOUR) == {"only": 1}
    assert (second.pods, second.first_wait) == ([survivor], HOUR - 600)
    assert cluster.at(2 * HOUR) == {}
    assert (first.ran, second.ran) == (HOUR, HOUR)


def test_a_pod_that_is_not_ready_goes_before_a_crowded_one():
    cluster = Cluster(row(duration=HOUR), row(), row(HOUR + 50), delays=Delays(starting=100))
    cluster.add_node("crowded", 2)
    cluster.at(HOUR)
    cluster.add_node("starting", 1)

    assert cluster.at(HOUR + 99) == {"crowded": 2, "starting": 1}
    assert cluster.at(HOUR + 100) == {"crowded": 2}


def test_a_lower_deletion_cost_goes_before_a_crowded_or_newer_pod():
    cluster = grown(("old", 1), ("new", 2), rows=[row(), row(HOUR, HOUR), row(HOUR)])
    patch = {"metadata": {"annotations": {DELETION_COST: "-1"}}}
    cluster.api.patch(Kind.POD, cluster.rows[0].pods[0].name, patch, namespace="default")

    assert cluster.at(2 * HOUR) == {"new": 2}


def test_a_crowded_pod_goes_before_a_newer_one():
    cluster = grown(("old", 2), ("new", 1), rows=[row(), row(), row(HOUR, HOUR)])
    assert cluster.at(2 * HOUR) == {"old": 1, "new": 1}


def test_the_newer_pod_goes_and_its_row_counts_no_wait_or_eviction():
    cluster = grown(("old", 1), ("new", 1), rows=[row(duration=2 * HOUR), row(HOUR, 2 * HOUR)])
    newer = cluster.rows[1]

    assert cluster.at(2 * HOUR) == {"old": 1}
    assert cluster.at(3 * HOUR) == {}
    assert (newer.ran, newer.first_wait, newer.downtime, newer.evictions) == (2 * HOUR, 0, 0, 0)


def test_pods_of_about_the_same_age_go_in_no_order_of_age():
    rows = [row(n * HOUR, duration=LONG if n < 20 else 2 * LONG) for n in range(40)]
    cluster = grown(*((f"{n:02}", 1) for n in range(40)), rows=rows)

    left = sorted(cluster.at(LONG + 30 * HOUR))

    assert len(left) == 20
    assert 5 <= sum(node >= "20" for node in left) <= 15


def test_a_row_ends_a_pod_of_its_own_size_on_the_node_with_most_of_any_size():
    rows = [row(), row(cpu=500), row(cpu=500), row(HOUR, HOUR)]
    cluster = grown(("old", 2), ("new", 1), rows=rows)

    assert cluster.at(2 * HOUR) == {"old": 2, "new": 1}
    assert cluster.workloads.hosts["old"].used["cpu"] == 1000


def test_a_jobs_row_ends_its_own_pod():
    rows = [row(duration=2 * HOUR, kind=PodKind.JOB), row(HOUR, kind=PodKind.JOB)]
    assert grown(("old", 1), ("new", 1), rows=rows).at(2 * HOUR) == {"new": 1}


def test_stepwell_sees_one_deployment_whatever_the_sizes():
    small, large, other = Cluster(row(), row(cpu=2000), row(workload="api")).as_stepwell_sees()
    assert small.controller == large.controller != other.controller
    assert (small.owner_kind, small.runs_to_completion) == ("ReplicaSet", False)


def test_a_row_without_a_workload_joins_none_by_its_name():
    names = ["web", "workload-1"]
    rows = [row(kind=PodKind.JOB), *(row(name=name, workload="") for name in names)]
    assert len({pod.workload for pod in Cluster(*rows).as_stepwell_sees()}) == 3


@pytest.mark.parametrize(
    ("spread", "pods"),
    [
        (None, {"large": 4}),
        (SpreadOver.ZONE, {"large": 2, "far": 1, "": 1}),
        (SpreadOver.HOST, {"large": 1, "far": 1, "": 2}),
    ],
)
def test_a_spread_is_hard_and_has_a_skew_of_one(spread, pods):
    cluster = Cluster(*[row(spread=spread)] * 4)
    cluster.add_node("large", 100)
    cluster.add_node("full", 0)
    cluster.add_node("far", 1, zone="b")
    assert cluster.at(1) == pods
