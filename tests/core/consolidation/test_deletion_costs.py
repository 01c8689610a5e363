"""A shrinking ReplicaSet is told to delete from lower tiers first, and then from emptier nodes."""

import pytest
from msgspec.structs import replace

from stepwell.core.model.groups import ScaleDown
from stepwell.core.model.snapshot import Options
from tests.core.scene import pods


@pytest.fixture
def ranking(ladder):
    ladder.more["options"] = Options(pod_deletion_cost=True)
    for name in ladder.groups:
        ladder.edit(name, scale_down=ScaleDown(policy="Empty", move_back="Never"))
    return ladder


def replica(cpu, **fields):
    return pods("web", cpu=cpu, owner_kind="ReplicaSet", **fields)


def write_costs(scene):
    """Returns them by node."""
    costs = {each.pod.node: each.cost for each in scene.step().deletion_costs}
    for name, cost in costs.items():
        first, *others = scene.nodes[name].pods
        written = replace(first, deletion_cost=str(cost), our_deletion_cost=str(cost))
        scene.change(name, pods=(written, *others))
    return costs


def test_pods_are_ranked_by_tier_and_then_by_their_nodes_waste(ranking):
    for group in ("spot", "on-demand"):
        for cpu in (2000, 1500, 500):
            ranking.node(group, f"{group} {cpu}", replica(cpu))
    costs = write_costs(ranking)
    assert len(set(costs.values())) == 6
    assert sorted(costs, key=costs.get) == [
        *("on-demand 500", "on-demand 1500", "on-demand 2000"),
        *("spot 500", "spot 1500", "spot 2000"),
    ]
    assert write_costs(ranking) == {}


def test_a_small_pod_that_comes_and_goes_causes_no_write(ranking):
    ranking.node("spot", "full", replica(2000))
    ranking.node("spot", "edge", replica(1650))
    write_costs(ranking)
    ranking.bind("edge", pods("probe", cpu=100))
    assert write_costs(ranking) == {}
    ranking.bind("edge", pods("api", cpu=250))
    assert write_costs(ranking).keys() == {"edge"}


def test_a_users_own_cost_and_a_single_replica_are_left_alone(ranking):
    ranking.node("spot", "users", replica(500, deletion_cost="7"))
    ranking.node("spot", "ours", replica(500))
    ranking.node("spot", "single", pods("one", cpu=500, owner_kind="ReplicaSet"))
    assert write_costs(ranking).keys() == {"ours"}
