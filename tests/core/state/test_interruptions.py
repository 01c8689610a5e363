"""What counts against a pool, and what a flagged pool is still asked for."""

import pytest
from msgspec.structs import replace

from stepwell.core.model.memory import Backoff, GroupMemory, Interruptions, Memory
from stepwell.core.model.resources import GPU
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.why.pods import why_pod
from stepwell_providers.values import FailureCause, Notice, NoticeKind
from tests.core.scene import ZONE, pods

MINUTE = 60
AVOIDED = "avoided for 30 m, after repeated interruptions or rebalance warnings"


def fill(scene, group, n, zone="a", age=3600):
    """Nodes that are full. Returns their names."""
    names = [f"{group}-{zone}-{age}-{i}" for i in range(n)]
    for name in names:
        scene.machine(group, name, age, zone)
        scene.node(group, name, pods("web"), age=age, labels={ZONE: zone})
    return names


def warn(scene, names, kind=NoticeKind.INTERRUPTION):
    deadline = scene.now + 120 if kind is NoticeKind.INTERRUPTION else None
    scene.more["notices"] = tuple(Notice(name, kind, scene.now, deadline) for name in names)


def flag(scene, **weights):
    records = {name: (Interruptions("", weight, scene.now),) for name, weight in weights.items()}
    scene.memory = Memory({name: GroupMemory(interruptions=each) for name, each in records.items()})


def weights(scene, group="spot"):
    return {each.zone: round(each.weight, 2) for each in scene.memory.groups[group].interruptions}


def vanish(scene, group, name, *, desired):
    """The machine goes, and its Node lingers unready."""
    node = scene.nodes[name]
    scene.remove(group, name)
    scene.nodes[name] = replace(node, ready=False)
    scene.observe(group, desired=desired)


def test_one_interruption_among_a_hundred_changes_nothing(ladder):
    ladder.edit("spot", max_nodes=200)
    warn(ladder, fill(ladder, "spot", 100)[:1])
    assert (ladder.buys(), weights(ladder)) == ({"spot": 1}, {"": 0.01})


def test_a_pool_that_loses_most_of_its_machines_is_passed_over(ladder):
    warn(ladder, fill(ladder, "spot", 20)[:12])
    assert ladder.buys() == {"on-demand": 12}


def test_old_machines_do_not_hide_that_the_new_ones_are_lost(ladder):
    fill(ladder, "spot", 50)
    warn(ladder, fill(ladder, "spot", 3, age=5 * MINUTE))
    assert ladder.buys() == {"on-demand": 3}


def test_the_only_machine_of_a_pool_is_replaced_from_that_pool(ladder):
    warn(ladder, fill(ladder, "spot", 1))
    assert ladder.buys() == {"spot": 1}


def test_one_bad_zone_does_not_count_against_the_others(ladder):
    ladder.group("spot", 20, price=0.03, cloud={"zones": ("a", "b")})
    warn(ladder, fill(ladder, "spot", 3))
    assert ladder.step().cloud["spot"].order.zones == {"b": 3}


def test_an_avoided_zone_is_asked_before_one_whose_machines_never_join(scene):
    scene.group("spot", cloud={"zones": ("a", "b")})
    never_joined = Backoff("b", FailureCause.NEVER_JOINED, "", scene.now - 600, scene.now - 300)
    scene.memory = Memory({"spot": GroupMemory(backoffs=(never_joined,))})
    warn(scene, fill(scene, "spot", 3))
    assert scene.step().cloud["spot"].order.zones == {"a": 3}


def test_losses_in_two_zones_count_against_the_third(ladder):
    ladder.group("spot", 20, price=0.03, cloud={"zones": ("a", "b", "c")})
    warn(ladder, fill(ladder, "spot", 1, "a") + fill(ladder, "spot", 1, "b"))
    assert ladder.buys() == {"on-demand": 2}


def test_a_group_that_cannot_be_aimed_is_one_pool(ladder):
    ladder.group("spot", 20, price=0.03, cloud={"zones": ("a", "b"), "aims_at_zones": False})
    warn(ladder, fill(ladder, "spot", 3))
    assert (ladder.buys(), weights(ladder)) == ({"on-demand": 3}, {"": 1})


@pytest.mark.parametrize("flags", [{"spot": 0.3}, {"spot": 2, "other": 0.7, "on-demand": 0.7}])
def test_the_calmer_group_of_a_tier_is_asked_though_it_is_dearer(ladder, flags):
    ladder.group("other", 20, price=0.05)
    flag(ladder, **flags)
    ladder.pending = pods("web")
    assert ladder.buys() == {"other": 1}


@pytest.mark.parametrize(("minutes", "group"), [(29, "on-demand"), (31, "spot")])
def test_an_avoided_pool_is_asked_first_again_once_it_has_faded(ladder, minutes, group):
    flag(ladder, spot=1)
    ladder.pending = pods("web")
    assert ladder.buys(after=minutes * MINUTE) == {group: 1}


def test_a_pod_that_prefers_an_avoided_pool_gets_its_next_choice(ladder):
    flag(ladder, spot=1)
    ladder.pending = pods("web", shape={"prefer": ("spot",)})
    assert ladder.buys() == {"on-demand": 1}


def test_an_avoided_pool_takes_the_overflow_before_an_accelerator_group_does(ladder):
    ladder.edit("on-demand", max_nodes=1)
    ladder.group("gpu", 30, price=1, has={GPU: 1})
    flag(ladder, spot=1)
    ladder.pending = pods("web", 3)
    assert ladder.buys() == {"on-demand": 1, "spot": 2}


@pytest.mark.parametrize(("weight", "minutes"), [(0.5, 30), (1, 60), (4, 120)])
def test_moving_back_waits_longer_the_more_a_pool_is_flagged(ladder, weight, minutes):
    fill(ladder, "on-demand", 1)
    flag(ladder, spot=weight)
    assert ladder.buys(after=minutes * MINUTE - 1) == {}
    assert ladder.step().consolidate_at == ladder.now + 1
    assert ladder.buys(after=1) == {"spot": 1}


@pytest.mark.parametrize(
    ("kind", "bought"),
    [
        (NoticeKind.REBALANCE, {}),
        (NoticeKind.INTERRUPTION, {"spot": 1}),
        (NoticeKind.RETIREMENT, {"spot": 1}),
    ],
)
def test_an_avoided_pool_replaces_only_a_machine_that_is_sure_to_go(scene, kind, bought):
    scene.group("spot")
    flag(scene, spot=1)
    warn(scene, fill(scene, "spot", 1), kind)
    assert scene.buys() == bought


def test_a_retirement_does_not_count(ladder):
    warn(ladder, fill(ladder, "spot", 3), NoticeKind.RETIREMENT)
    assert (ladder.buys(), weights(ladder)) == ({"spot": 3}, {})


@pytest.mark.parametrize(
    ("group", "desired", "updating", "cordoned", "counted"),
    [
        pytest.param("spot", 3, False, False, {"": 0.33}, id="preempted"),
        pytest.param("spot", 2, False, False, {}, id="scaled-in"),
        pytest.param("spot", 3, True, False, {}, id="rolled"),
        pytest.param("spot", 3, False, True, {}, id="cordoned"),
        pytest.param("on-demand", 3, False, False, {}, id="not-spot"),
    ],
)
def test_a_vanished_machine_counts_only_if_it_may_have_been_preempted(
    ladder, group, desired, updating, cordoned, counted
):
    name = fill(ladder, group, 3)[0]
    ladder.change(name, cordoned=cordoned)
    ladder.step()
    vanish(ladder, group, name, desired=desired)
    ladder.observe(group, updating=updating)
    ladder.step(1)
    assert weights(ladder, group) == counted


def test_a_vm_that_is_recreated_under_its_name_counts_again(ladder):
    name = fill(ladder, "spot", 3)[0]
    ladder.step()
    vanish(ladder, "spot", name, desired=3)
    ladder.step(1)
    ladder.now += 20
    ladder.machine("spot", name)
    ladder.change(name, ready=True)
    ladder.step()
    vanish(ladder, "spot", name, desired=3)
    ladder.step(1)
    assert weights(ladder) == {"": 0.66}


def test_a_pod_is_told_which_pool_was_avoided_and_for_how_long(ladder):
    flag(ladder, spot=1)
    ladder.pending = pods("web")
    messages = {event.reason: event.message for event in ladder.step().events}
    assert messages["FellBack"] == f"Fell back to on-demand: spot: {AVOIDED}"


@pytest.mark.parametrize(
    ("weight", "reasons"),
    [
        (1, [AVOIDED, "chosen"]),
        (
            0.5,
            [
                "chosen, though flagged for 30 m, after an interruption or rebalance warning",
                "fits, but is not needed",
            ],
        ),
    ],
)
def test_why_names_the_flag_after_the_purchase_too(ladder, weight, reasons):
    flag(ladder, spot=weight)
    [pod] = ladder.pending = pods("web")
    ladder.step()
    snapshot = Snapshot(tuple(ladder.groups.values()), pending=(pod,), clouds=ladder.clouds)
    verdict = why_pod(snapshot, ladder.memory, pod, ladder.now)
    assert [rung.reason for rung in verdict.groups] == reasons
