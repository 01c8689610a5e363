"""While demand rises, the size is bought that the next pods will fill."""

import pytest

from stepwell.core.model.groups import NodeBudget, ScaleDown
from tests.core.scene import pods

STAYS = ScaleDown(policy="Never")


@pytest.fixture
def sizes(scene):
    """Pods of 1,500m strand a quarter of the small machine, and none of the large one."""
    scene.group("small", cpu=2000, price=0.1, scale_down=STAYS)
    scene.group("large", cpu=6000, price=0.3, scale_down=STAYS)
    return scene


def live_through(scene, nodes_each_minute):
    """Each node comes full. Then one more pod waits."""
    for minute, nodes in enumerate(nodes_each_minute):
        for n in range(nodes):
            scene.node("large", f"n{minute}-{n}", pods("web", 4, created=scene.now))
        scene.step(60)
    scene.pending = pods("web")


def test_a_pod_gets_the_larger_size_while_demand_keeps_rising(sizes):
    live_through(sizes, [1] * 20)
    assert sizes.buys() == {"large": 1}


@pytest.mark.parametrize(
    "history",
    [[], [20] + [0] * 100, [1] + [0] * 12 + [20] + [0] * 3, [1] * 20 + [0] * 100],
    ids=["no history", "quiet", "one step up", "a rise that is over"],
)
def test_otherwise_a_lone_pod_gets_the_cheapest_node(sizes, history):
    live_through(sizes, history)
    assert sizes.buys() == {"small": 1}


def test_no_size_is_bought_ahead_past_a_maximum(sizes):
    sizes.edit("large", max_nodes=20)
    live_through(sizes, [1] * 20)
    assert sizes.buys() == {"small": 1}


def test_no_size_is_bought_ahead_past_a_budget(sizes):
    sizes.more["budgets"] = (NodeBudget("cap", max_hourly_cost=6.2),)
    live_through(sizes, [1] * 20)
    assert sizes.buys() == {"small": 1}


def test_no_size_is_bought_ahead_from_a_lower_tier(sizes):
    sizes.edit("small", priority=1)
    live_through(sizes, [1] * 20)
    assert sizes.buys() == {"small": 1}
