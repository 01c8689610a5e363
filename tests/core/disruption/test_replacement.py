"""Busy nodes are traded for better ones, and never for no gain."""

import pytest
from msgspec.structs import replace

from stepwell.core.model.groups import NodeBudget, ScaleDown, Share
from stepwell.core.model.pods import PodDisruptionBudget
from stepwell_providers.values import Failure, FailureCause
from tests.core.scene import pods

ALL_AT_ONCE = ScaleDown(max_unavailable=Share(100, percent=True))


def fallen_back(ladder, nodes, **pod):
    for n in range(nodes):
        ladder.node("on-demand", f"n{n}", pods("web", **pod))


def test_a_node_waits_untouched_until_its_replacement_is_ready(ladder):
    fallen_back(ladder, 1)
    assert ladder.buys() == {"spot": 1}
    ladder.machine("spot", "new")
    assert (ladder.buys(60), ladder.phases()) == ({}, {"n0": "Waiting"})
    ladder.node("spot", "new", age=0)
    assert ladder.phases(1) == {"n0": "Quiet"}


def test_a_recovered_group_is_probed_with_one_node_and_then_trusted(ladder):
    ladder.edit("on-demand", scale_down=ALL_AT_ONCE)
    fallen_back(ladder, 4)
    assert ladder.buys() == {"spot": 4}
    ladder.answer("spot", 0, Failure(FailureCause.SOLD_OUT, "", ladder.now))
    plan = ladder.step(1)
    assert (plan.evictions, ladder.phases()) == ([], {})

    assert ladder.buys(180) == {"spot": 1}
    ladder.machine("spot", "probe")
    assert ladder.buys(1) == {}
    ladder.node("spot", "probe", age=0)
    assert ladder.buys(1) == {"spot": 3}


def test_a_wave_keeps_within_max_unavailable(ladder):
    ladder.edit("on-demand", scale_down=ScaleDown(max_unavailable=Share(2)))
    fallen_back(ladder, 5)
    assert ladder.buys() == {"spot": 2}
    ladder.observe("spot", desired=2)
    assert ladder.buys(1) == {}


def test_a_young_node_waits_for_move_back_after(ladder):
    ladder.node("on-demand", "n1", pods("web"), age=100)
    assert ladder.step().consolidate_at == ladder.now + 500
    assert (ladder.buys(499), ladder.buys(1)) == ({}, {"spot": 1})


@pytest.mark.parametrize(
    ("price", "move_back", "bought"),
    [(0.095, "IfCheaper", 1), (0.096, "IfCheaper", 0), (0.2, "Always", 1), (0.01, "Never", 0)],
)
def test_a_trade_for_money_saves_at_least_five_per_cent(ladder, price, move_back, bought):
    ladder.group("spot", 20, price=price)
    ladder.edit("on-demand", scale_down=ScaleDown(move_back=move_back))
    fallen_back(ladder, 1)
    assert ladder.buys().get("spot", 0) == bought


def test_pods_that_prefer_their_group_are_not_moved_off_it(ladder):
    fallen_back(ladder, 1, shape={"prefer": ("on-demand",)})
    assert ladder.buys() == {}


def test_a_trade_is_not_made_over_a_budget(ladder):
    ladder.more["budgets"] = (NodeBudget("cap", max_hourly_cost=0.12),)
    fallen_back(ladder, 1)
    assert ladder.buys() == {}


def test_reserved_nodes_are_never_traded_for_spot_and_are_always_worth_moving_to(ladder):
    ladder.group("reserved", 0, price=0.5)
    ladder.node("reserved", "n1", pods("web"))
    assert ladder.buys() == {}
    ladder.edit("reserved", priority=30)
    ladder.node("spot", "n2", pods("web"))
    assert ladder.buys() == {"reserved": 1}


def test_a_large_node_is_traded_for_a_small_one_once_it_has_stayed_too_large(scene):
    scene.group("large", cpu=8000, price=0.4)
    scene.group("small", price=0.1)
    scene.node("large", "n1", pods("web"))
    assert (scene.buys(), scene.buys(599), scene.buys(1)) == ({}, {}, {"small": 1})


def test_several_nodes_are_traded_for_one_and_drained_in_turn(scene):
    scene.group("small", price=0.1, scale_down=ScaleDown(after=0))
    scene.group("large", cpu=4000, price=0.2)
    for n in range(3):
        scene.node("small", f"n{n}", pods("web", cpu=1200))
    assert scene.buys() == {"large": 1}
    scene.node("large", "new", age=0)
    assert sorted(scene.phases(1).values()) == ["Quiet", "Waiting", "Waiting"]


def test_a_begun_trade_keeps_a_node_whose_pods_lack_room_only_while_others_move(scene):
    scene.group("small", price=0.1, scale_down=ScaleDown(after=0))
    scene.group("large", cpu=4000, price=0.2)
    for n in range(3):
        scene.node("small", f"n{n}", pods(f"app-{n}", cpu=1200))
    scene.step()
    scene.node("large", "new", age=0)
    assert [bool(scene.step(after).evictions) for after in (1, 15, 1)] == [False, False, True]
    first = next(name for name, phase in scene.phases().items() if phase == "Evicting")
    scene.change(first, pods=(replace(scene.nodes[first].pods[0], terminating=True),))
    scene.bind("new", pods("stranger", cpu=2000))
    assert sorted(scene.phases(1).values()) == ["Evicting", "Waiting", "Waiting"]
    scene.remove("small", first)
    assert any("no longer fits" in reason for reason in scene.kept(1).values())


def test_a_first_look_names_a_trade_that_has_yet_to_earn_its_evictions(scene):
    scene.group("large", cpu=2200, price=0.11)
    scene.group("small", price=0.1)
    scene.node("large", "n1", pods("web", 10, cpu=190))
    assert "saves $0.01 an hour for 10 evictions" in scene.kept()["n1"]


def test_a_node_says_when_another_has_taken_its_pods_allowance(ladder):
    ladder.more["disruption_budgets"] = (PodDisruptionBudget("default", "all", (), allowed=1),)
    ladder.edit("on-demand", scale_down=ScaleDown(after=0, max_unavailable=Share(2)))
    ladder.node("spot", "roomy", pods("db", cpu=100, do_not_disrupt=True))
    fallen_back(ladder, 2, cpu=500)
    assert "must wait for the disruption budget all" in ladder.kept()["n1"]
