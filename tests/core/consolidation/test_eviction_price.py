"""A saving must earn its evictions. The price delays a move and ranks it, and never forbids it."""

import pytest

from stepwell.core.consolidation.eviction_price import LONGEST_WAIT
from stepwell.core.model.groups import ScaleDown
from stepwell.core.model.memory import Memory
from stepwell.core.model.snapshot import Options
from tests.core.scene import Scene, pods

AFTER = ScaleDown().after


def with_room_for(moving, price=0.1):
    """Node a's pods would fit beside node b's, which may not move."""
    scene = Scene()
    scene.group("main", price=price)
    scene.node("main", "a", moving)
    scene.node("main", "b", pods("db", cpu=1000, do_not_disrupt=True))
    return scene


def waits_until_drained(scene):
    """In multiples of `after`."""
    began = scene.now
    scene.step()
    while not scene.phases(AFTER / 2):
        assert scene.now <= began + LONGEST_WAIT * AFTER
    return (scene.now - began) / AFTER


def test_a_large_saving_for_one_eviction_waits_only_as_long_as_an_empty_node():
    assert waits_until_drained(with_room_for(pods("web", cpu=900))) == 1


def test_the_same_saving_waits_longer_for_more_evictions():
    few, many = (with_room_for(pods("web", n, cpu=900 // n)) for n in (9, 18))
    assert 1 < waits_until_drained(few) < waits_until_drained(many)


@pytest.mark.parametrize("dear", [{"deletion_cost": "1000"}, {"shape": {"priority": 1000}}])
def test_a_deletion_cost_or_a_priority_makes_a_pod_dearer_to_move(dear):
    plain, costly = (with_room_for(pods("web", 9, cpu=100, **each)) for each in ({}, dear))
    assert waits_until_drained(costly) > waits_until_drained(plain)


def test_a_deletion_cost_that_stepwell_wrote_does_not():
    ours = {"deletion_cost": "1000", "our_deletion_cost": "1000"}
    plain, ranked = (with_room_for(pods("web", 9, cpu=100, **each)) for each in ({}, ours))
    assert waits_until_drained(ranked) == waits_until_drained(plain)


def test_the_smallest_saving_for_the_dearest_pods_is_taken_in_the_end():
    dearest = pods("web", 50, cpu=10, deletion_cost="2147483647")
    assert waits_until_drained(with_room_for(dearest, price=0.001)) == LONGEST_WAIT


def test_a_node_says_that_its_saving_has_yet_to_earn_its_evictions():
    scene = with_room_for(pods("web", 18, cpu=50))
    assert "saves $0.1 an hour for 18 evictions, so it waits" in scene.kept()["a"]
    assert not scene.nodes["a"].taints


def test_waste_that_keeps_changing_never_earns_its_evictions():
    scene = with_room_for(pods("web", 18, cpu=5))
    steady = scene.nodes["a"].pods
    for _ in range(LONGEST_WAIT):
        scene.bind("a", pods("batch", cpu=900))
        assert scene.phases(AFTER) == {}
        scene.change("a", pods=steady)
        assert scene.phases(AFTER) == {}


def test_offline_every_wait_is_over():
    scene = with_room_for(pods("web", 18, cpu=50))
    scene.more["options"] = Options(skip_waits=True)
    assert [each.node for each in scene.step().removals] == ["a"]


def test_of_two_nodes_that_want_the_same_room_the_one_with_fewer_pods_gets_it():
    scene = with_room_for(pods("many", 6, cpu=200))
    scene.change("b", pods=())
    scene.bind("b", pods("db", cpu=700, do_not_disrupt=True))
    scene.node("main", "z", pods("few", 2, cpu=620))
    scene.more["options"] = Options(skip_waits=True)
    assert [each.node for each in scene.step().removals] == ["z"]


def test_a_node_that_waits_only_for_its_jobs_keeps_its_mark_through_a_restart(scene):
    scene.group("large", cpu=2100, price=0.11)
    scene.group("small", price=0.1)
    scene.node("large", "a", pods("report", 10, cpu=100, runs_to_completion=True))
    scene.step()
    scene.step(LONGEST_WAIT * AFTER)
    assert scene.nodes["a"].marks.finishing
    scene.memory = Memory(scene.memory.groups)
    assert scene.step(1).node_changes == []
