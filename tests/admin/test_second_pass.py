"""What `stepwell why` and a dry run say of nodes, while pods wait for a purchase."""

import pytest
from msgspec.structs import replace
from structlog.testing import capture_logs

from stepwell.controller.dry_run import DryRun
from stepwell.core.decide import decide
from stepwell.core.model.disruption import DisruptionReason, Drain, Phase
from stepwell.core.model.snapshot import Options, Snapshot
from stepwell.core.why.nodes import why_node
from tests.core.scene import Scene, pods


@pytest.fixture
def scene():
    """Its one node is full, and its group may have two more."""
    scene = Scene()
    scene.group("main", max_nodes=3)
    scene.node("main", "full", pods("db"))
    scene.step()
    return scene


def snapshot_of(scene, waiting):
    return Snapshot(
        groups=tuple(scene.groups.values()),
        nodes=tuple(scene.nodes.values()),
        pending=tuple(pods("web", waiting)),
        clouds=scene.clouds,
        options=Options(hold_purchases=False),
    )


def why_full(scene, waiting):
    return why_node(snapshot_of(scene, waiting), scene.memory, scene.nodes["full"], scene.now)


@pytest.mark.parametrize("waiting", [1, 10])
def test_a_node_has_its_own_verdict_however_many_pods_wait(scene, waiting):
    assert why_full(scene, waiting) == why_full(scene, 0)


def test_a_node_has_its_own_verdict_beside_a_drain_that_is_undone(scene):
    scene.node("main", "draining", pods("api"))
    scene.step()
    drain = Drain(DisruptionReason.UNDERUTILIZED, Phase.QUIET, scene.now)
    scene.change("draining", marks=replace(scene.nodes["draining"].marks, drain=drain))
    assert why_full(scene, 1) == why_full(scene, 0)


def test_a_dry_run_names_the_pods_that_are_past_a_groups_maximum(scene):
    snapshot = snapshot_of(scene, 10)
    with capture_logs() as lines:
        DryRun().report(snapshot, *decide(snapshot, scene.memory, scene.now), scene.now)
    said = {line["event"]: line for line in lines}
    assert (said["would request"]["nodes"], said["no group fits"]["pods"]) == (2, 8)


def test_a_purchase_for_an_interrupted_nodes_pods_is_not_blamed_on_an_unread_group(scene):
    scene.node("main", "taken", pods("api"))
    scene.step()
    drain = Drain(DisruptionReason.INTERRUPTED, Phase.EVICTING, scene.now, scene.now + 120)
    scene.change("taken", marks=replace(scene.nodes["taken"].marks, drain=drain))
    assert "nodes are being bought for" in why_full(scene, 0).message
