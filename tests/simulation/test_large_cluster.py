"""A cluster too large to consolidate in one pass, made of a few nodes and little effort."""

import pytest

from stepwell.core.consolidation import run as consolidation
from stepwell.core.model.selectors import HOSTNAME, Toleration
from stepwell.core.model.snapshot import Effort, Options
from stepwell.manifests.kinds import Kind
from tests.simulation.objects import node_group, workload
from tests.simulation.stage import launches, scale, sizes, start

NODES = 12


@pytest.fixture(autouse=True)
def little_effort(monkeypatch):
    monkeypatch.setattr(Options, "effort", Effort(pods=3, trades=1, replacements=1))


@pytest.fixture
def consolidations(monkeypatch):
    made, original = [], consolidation.Consolidation.run
    monkeypatch.setattr(
        consolidation.Consolidation, "run", lambda *a: (made.append(a), original(*a))[1]
    )
    return made


def unneeded(run):
    hosts = run.world.workloads.hosts
    return {name for name, host in hosts.items() if host.node.marks.unneeded_since}


def test_no_more_nodes_are_marked_unneeded_than_the_others_have_room_for():
    run = start(node_group("main", maxNodes=NODES, scaleDown={"after": "1h"}))
    web, filler = workload("web", 1800), workload("filler", 2000)
    scale(run, filler, NODES, then_wait=60)
    scale(run, web, NODES, then_wait=10)
    assert [len(host.pods) for host in run.world.workloads.hosts.values()] == [2] * NODES
    scale(run, filler, 0, then_wait=0)
    marked = []
    for _ in range(120):
        run.wait(5)
        marked.append(len(unneeded(run)))
    assert max(marked) == marked[-1] == NODES // 2


def test_consolidation_reaches_the_last_node_and_then_ends(consolidations):
    run = start(node_group("main", maxNodes=NODES), node_group("best", priority=1))
    scale(run, workload("small", 1000), 1, then_wait=60)
    on_main = {"stepwell.dev/node-group": "main"}
    scale(run, workload("web", 2500, nodeSelector=on_main), NODES, then_wait=900)
    assert sizes(run) == {"main": NODES, "best": 0}
    consolidations.clear()
    run.wait(300)
    assert len(consolidations) == 0


@pytest.mark.parametrize("effort", [3, 2000], ids=["in parts", "whole"])
def test_consolidation_reaches_the_last_trade_and_then_ends(effort, consolidations, monkeypatch):
    monkeypatch.setattr(Options, "effort", Effort(pods=effort, trades=1, replacements=1))
    # By its price for each core it is worth weighing, but these pods cannot share a machine.
    large = node_group("large", "m5.2xlarge", hourlyPrice=1.5)
    taints = [{"key": "cheap", "effect": "NoSchedule"}]
    cheap = node_group("cheap", hourlyPrice=0.5, unschedulable=True, node={"taints": taints})
    run = start(node_group("main", maxNodes=NODES, hourlyPrice=1), large, cheap)
    apart = [{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}]
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    scale(run, workload("web", 2500, affinity=affinity), NODES - 1, then_wait=60)
    # The fullest node is weighed last.
    on_cheap = (Toleration("cheap", "Exists"),)
    fullest = workload("fullest", 3500, labels={"app": "web"}, tolerations=on_cheap)
    scale(run, fullest, 1, then_wait=300)
    assert launches(run) == {"main": NODES, "large": 0, "cheap": 0}
    run.world.api.patch(Kind.NODE_GROUP, "cheap", {"spec": {"unschedulable": None}})
    run.wait(900)
    assert sizes(run) == {"main": NODES - 1, "large": 0, "cheap": 1}
    consolidations.clear()
    run.wait(300)
    assert len(consolidations) == 0
