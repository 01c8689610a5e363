"""While pods come and go, the emptiest nodes are filled last, so that they may run dry."""

from dataclasses import replace

import pytest

from stepwell.core.model.groups import ScaleDown
from stepwell_providers.values import CapacityType
from tests.core.scene import pods

RESERVED = CapacityType.RESERVED


@pytest.fixture
def busy(scene):
    """Eleven nodes that a pod has just filled, and one whose pod fits nowhere else."""
    scene.group("main")
    for n in range(11):
        scene.node("main", f"full-{n}", pods("web", cpu=1950, bound_at=scene.now))
    scene.node("main", "half", pods("api", cpu=1000))
    return scene


def filled_last(scene, after=0):
    scene.step(after)
    return {
        name: [t.effect for t in node.taints] for name, node in scene.nodes.items() if node.taints
    }


def test_the_scheduler_is_asked_to_avoid_the_most_wasteful_node(busy):
    assert filled_last(busy) == {"half": ["PreferNoSchedule"]}


def test_the_mark_goes_once_pods_have_stopped_arriving(busy):
    assert filled_last(busy, 3599)
    assert busy.step().consolidate_at == busy.now + 1
    assert not filled_last(busy, 1)


def test_most_nodes_stay_open_to_a_soft_spread_however_wasteful(scene):
    scene.group("main")
    for n in range(12):
        scene.node("main", f"n{n}", pods("web", cpu=1100 + n, bound_at=scene.now))
    assert filled_last(scene).keys() == {"n0", "n1"}


def test_a_node_that_may_not_go_is_not_avoided(busy):
    busy.edit("main", scale_down=ScaleDown(policy="Never"))
    assert not filled_last(busy)


def test_pods_are_not_steered_down_to_a_lower_tier_that_could_go_instead(busy):
    busy.group("fallback", -1, scale_down=ScaleDown(move_back="Never"))
    busy.node("fallback", "low", pods("db", cpu=1200))
    assert not filled_last(busy)


def test_a_reserved_node_is_never_avoided_as_it_is_paid_for(busy):
    busy.view("main", description=replace(busy.clouds["main"].description, capacity_type=RESERVED))
    assert not filled_last(busy)
