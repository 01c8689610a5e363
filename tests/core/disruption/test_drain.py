"""Never lose a busy node."""

import pytest

from stepwell.core.model.disruption import DisruptionReason
from stepwell.core.model.groups import ScaleDown, ScaleUp, Share
from stepwell.core.model.nodes import NO_LOAD_BALANCERS_LABEL
from stepwell.core.model.plan import Terminate
from stepwell.core.model.pods import PodDisruptionBudget
from stepwell.core.model.selectors import Requirement
from stepwell.core.model.snapshot import NodeUpdate
from stepwell_providers.values import Notice, NoticeKind
from tests.core.scene import pods

WEB = (Requirement("app", "In", ("web",)),)


@pytest.fixture
def quiet(scene):
    """n1's drain has just begun, and its pod fits on n2."""
    scene.group("main")
    scene.node("main", "n1", pods("web", cpu=400))
    scene.node("main", "n2", pods("db", cpu=1000))
    scene.step()
    assert scene.phases(599) == {}
    assert scene.phases(1) == {"n1": "Quiet"}
    return scene


def test_a_node_is_tainted_then_left_quiet_then_emptied_and_only_then_terminated(quiet):
    assert NO_LOAD_BALANCERS_LABEL in quiet.nodes["n1"].labels
    assert quiet.step(14).evictions == []
    assert quiet.phases(1) == {"n1": "Evicting"}
    plan = quiet.step()
    assert (tuple(e.pod for e in plan.evictions), plan.cloud) == (quiet.nodes["n1"].pods, {})
    quiet.change("n1", pods=tuple(pods("web", cpu=400, node="n1", terminating=True)))
    assert quiet.step().cloud == {}
    quiet.change("n1", pods=())
    assert [each.node.name for each in quiet.step().cloud["main"].terminations] == ["n1"]


def test_a_group_keeps_its_nodes_while_the_update_of_one_is_announced(quiet):
    quiet.more["node_updates"] = (NodeUpdate(frozenset({"n2"}), quiet.now + 7200),)
    assert [quiet.phases(after) for after in (1, 3000, 3000)] == [{}, {}, {}]
    quiet.step(1200)
    assert quiet.phases(600) == {"n1": "Quiet"}


def test_the_update_of_another_groups_node_holds_up_nothing(quiet):
    quiet.more["node_updates"] = (NodeUpdate(frozenset({"elsewhere"}), quiet.now + 7200),)
    assert quiet.phases(15) == {"n1": "Evicting"}


def test_a_new_binding_restarts_the_quiet_period(quiet):
    quiet.bind("n1", pods("late", cpu=100, bound_at=quiet.now + 10))
    assert quiet.phases(25) == {"n1": "Quiet"}
    assert quiet.phases(1) == {"n1": "Evicting"}


@pytest.mark.parametrize(
    "event",
    [
        lambda scene: scene.bind("n1", pods("bare", cpu=10, controlled=False)),
        lambda scene: scene.bind("n2", pods("big", cpu=900)),
        lambda scene: scene.pending.extend(pods("new")),
        lambda scene: scene.change("n1", do_not_disrupt=True),
        lambda scene: scene.edit("main", paused="scale-down"),
        lambda scene: scene.edit("main", min_nodes=2),
        lambda scene: scene.observe("main", minimum=2),
        lambda scene: scene.observe("main", updating=True),
        lambda scene: scene.more.update(
            disruption_budgets=(PodDisruptionBudget("default", "", WEB, 0),)
        ),
        lambda scene: scene.groups.clear(),
    ],
)
def test_a_drain_that_is_no_longer_safe_or_useful_is_undone(quiet, event):
    event(quiet)
    assert quiet.buys(1) == {}
    node = quiet.nodes["n1"]
    assert (node.marks.drain, node.taints) == (None, ())
    assert NO_LOAD_BALANCERS_LABEL not in node.labels


def test_a_stuck_drain_is_abandoned_and_not_retried_at_once(quiet):
    assert quiet.phases(15) == {"n1": "Evicting"}
    assert quiet.phases(900) == {}
    assert "abandoned" in quiet.kept(899)["n1"]


def test_the_taint_stays_while_a_termination_may_be_under_way(quiet):
    quiet.step(15)
    quiet.change("n1", pods=())
    quiet.view("main", busy=True)
    quiet.edit("main", paused="all")
    assert quiet.phases() == {"n1": "Evicting"}


@pytest.mark.parametrize(
    ("pod", "why"),
    [
        ({"controlled": False}, "no controller"),
        ({"local_data": True}, "keeps data"),
        ({"do_not_disrupt": True}, "do-not-disrupt"),
        ({"is_stepwell": True}, "last replica"),
        ({"shape": {"gang": "default/train"}}, "running gang"),
    ],
)
def test_some_pods_keep_their_node(scene, pod, why):
    scene.group("main")
    scene.more["gangs"] = {"default/train": 2}
    scene.node("main", "n1", pods("web", cpu=100, **pod))
    scene.node("main", "n2", pods("db", cpu=1000, do_not_disrupt=True))
    assert why in scene.kept()["n1"]


@pytest.mark.parametrize(
    ("allows_when_whole", "why"),
    [(True, "another drain has it"), (False, "no disruption allowance")],
)
def test_a_budget_is_not_blamed_for_the_allowance_that_a_drain_has_used(
    scene, allows_when_whole, why
):
    scene.group("main", scale_down=ScaleDown(after=0, max_unavailable=Share(9)))
    scene.more["disruption_budgets"] = (PodDisruptionBudget("default", "web", WEB, 1),)
    for n in range(3):
        scene.node("main", f"n{n}", pods("web", cpu=300))
    scene.node("main", "roomy", pods("db", cpu=1000, do_not_disrupt=True))
    [draining] = scene.phases()
    scene.step(1)
    assert scene.phases(20) == {draining: "Evicting"}
    used = PodDisruptionBudget("default", "web", WEB, 0, allows_when_whole=allows_when_whole)
    scene.more["disruption_budgets"] = (used,)
    others = [reason for node, reason in scene.kept(1).items() if node not in (draining, "roomy")]
    assert [why in reason for reason in others] == [True, True], others


@pytest.mark.parametrize(("allowed", "most", "drained"), [(1, 9, 1), (9, 2, 2), (9, 9, 4)])
def test_one_pass_spends_each_allowance_once(scene, allowed, most, drained):
    scene.group("main", scale_down=ScaleDown(after=0, max_unavailable=Share(most)))
    scene.more["disruption_budgets"] = (PodDisruptionBudget("default", "web", WEB, allowed),)
    for n in range(5):
        scene.node("main", f"n{n}", pods("web", cpu=300))
    assert len(scene.phases()) == drained
    assert len(scene.phases(1)) == drained


@pytest.mark.parametrize("budgets", [["web"], ["web", "second"]])
@pytest.mark.parametrize(("starting", "drained"), [(True, {"n1"}), (False, set())])
def test_no_budget_keeps_a_node_for_a_pod_that_has_not_started(scene, budgets, starting, drained):
    scene.group("main", scale_down=ScaleDown(after=0))
    scene.more["disruption_budgets"] = tuple(
        PodDisruptionBudget("default", name, WEB, allowed=0) for name in budgets
    )
    scene.node("main", "n1", pods("web", cpu=400, ready=False, starting=starting))
    scene.node("main", "n2", pods("db", cpu=1000, do_not_disrupt=True))
    assert set(scene.phases()) == drained


def test_a_node_stays_if_the_scheduler_could_strand_one_of_its_pods(scene):
    scene.group("main", scale_down=ScaleDown(after=0))
    scene.node("main", "n1", pods("small", cpu=400) + pods("large", cpu=900))
    scene.node("main", "n2", pods("a", cpu=1000, do_not_disrupt=True))
    scene.node("main", "n3", pods("b", cpu=1500, do_not_disrupt=True))
    assert scene.phases() == {}  # the small pod could take n2, the only room for the large one


def test_removals_stop_while_many_nodes_are_unready(scene):
    scene.group("main", scale_down=ScaleDown(after=0))
    for n in range(5):
        scene.node("main", f"n{n}", pods("web", int(n < 2)), ready=n > 1, ready_changed=scene.now)
    assert scene.phases() == {}
    scene.change("n0", ready=True)
    assert scene.phases().keys() >= {"n2", "n3", "n4"}


def test_the_unready_brake_spares_ready_nodes_and_not_the_empty_dead_ones_that_trip_it(scene):
    scene.group("main", scale_down=ScaleDown(after=0))
    for n in range(5):
        scene.node("main", f"n{n}", ready=n > 1)
    assert scene.phases().keys() == {"n0", "n1"}


@pytest.mark.parametrize(("ordered", "terminated"), [(True, ["main"]), (False, [])])
def test_the_unready_brake_does_not_pile_up_purchases_that_never_join(scene, ordered, terminated):
    scene.group("main")
    for n in range(4):
        scene.node("main", f"n{n}", pods("web"), ready=n > 1)
    if ordered:
        scene.pending = pods("new")
        assert scene.buys() == {"main": 1}
        scene.answer("main", 1)
    scene.machine("main", "stillborn")
    scene.step(1)
    changes = scene.step(601).cloud
    assert [name for name in changes if isinstance(changes[name], Terminate)] == terminated


def test_a_users_cordon_outlives_the_groups(scene):
    scene.group("main", unschedulable=True, min_nodes=2)
    scene.node("main", "theirs", cordoned=True)
    scene.node("main", "ours")
    scene.step()
    assert scene.nodes["ours"].cordoned
    scene.edit("main", unschedulable=False)
    scene.step()
    assert [node.cordoned for node in scene.nodes.values()] == [True, False]


def test_a_spare_that_the_scheduler_has_used_is_neither_emptied_nor_bought_again(scene):
    scene.group("main", scale_up=ScaleUp(headroom_nodes=1), scale_down=ScaleDown(after=0))
    scene.node("main", "n1", pods("a", cpu=900))
    scene.node("main", "n2", pods("b", cpu=300))
    assert (scene.buys(), scene.phases()) == ({}, {})
    scene.bind("n2", pods("c", cpu=900))
    assert scene.buys() == {"main": 1}


def test_a_warned_machine_is_replaced_once_and_terminated_before_the_cloud_takes_it(ladder):
    ladder.node("spot", "n1", pods("web") + pods("bare", cpu=100, controlled=False))
    ladder.more["notices"] = (
        Notice("n1", NoticeKind.INTERRUPTION, ladder.now, ladder.now + 120),
    ) * 2
    assert ladder.buys() == {"spot": 1}
    ladder.machine("spot", "n2")
    assert [each.pod.workload for each in ladder.step(1).evictions] == ["default/web"]
    ladder.change("n1", pods=ladder.nodes["n1"].pods[1:])
    ladder.pending = pods("web")
    assert ladder.step(108).cloud == {}
    terminate = ladder.step(1).cloud["spot"]
    assert isinstance(terminate, Terminate)
    assert [each.reason for each in terminate.terminations] == [DisruptionReason.INTERRUPTED]


def test_a_warning_past_its_deadline_is_harmless(ladder):
    ladder.node("spot", "n1", pods("web"))
    ladder.more["notices"] = (
        Notice("n1", NoticeKind.INTERRUPTION, ladder.now - 300, ladder.now - 180),
    )
    assert (ladder.buys(), ladder.phases()) == ({}, {})


def test_a_rebalance_recommendation_evicts_nothing_until_the_replacement_is_ready(ladder):
    ladder.node("spot", "n1", pods("web"))
    ladder.more["notices"] = (Notice("n1", NoticeKind.REBALANCE, ladder.now),)
    assert ladder.buys() == {"spot": 1}
    ladder.machine("spot", "n2")
    assert ladder.phases(60) == {"n1": "Waiting"}
    ladder.node("spot", "n2", age=0)
    assert ladder.phases(1) == {"n1": "Quiet"}


def test_no_pod_is_evicted_towards_an_empty_node_that_a_waiting_pod_is_to_have(quiet):
    quiet.node("main", "n3", age=0)
    quiet.pending = pods("big", cpu=1900)
    assert quiet.phases(15) == {"n1": "Quiet"}
    quiet.bind("n3", quiet.pending)
    assert quiet.phases(1) == {"n1": "Evicting"}


def test_a_drain_does_not_wait_for_a_pod_whose_own_drain_waits_for_its_turn(quiet):
    quiet.node("main", "at-risk", pods("big", cpu=1900))
    quiet.node("main", "new", age=0)
    quiet.more["notices"] = (Notice("at-risk", NoticeKind.REBALANCE, quiet.now),)
    assert quiet.phases(15) == {"n1": "Evicting", "at-risk": "Waiting"}


def test_a_trade_waits_for_its_replacement_though_a_spare_could_take_its_pods(scene):
    scene.group("main", scale_up=ScaleUp(headroom_nodes=1), scale_down=ScaleDown(after=0))
    scene.group("reserved")
    scene.node("main", "busy", pods("web"))
    scene.node("main", "spare")
    assert scene.buys() == {"reserved": 1}
    assert scene.phases(1) == {"busy": "Waiting"}
    scene.node("reserved", "new", age=0)
    assert scene.phases(1) == {"busy": "Quiet"}


@pytest.mark.parametrize(("price", "bought"), [(0.2, {"large": 1}), (0.1, {})])
def test_headroom_is_kept_on_a_new_spare_or_on_other_empty_nodes_whichever_is_cheaper(
    scene, price, bought
):
    scene.group("large", cpu=4000, price=0.3, scale_up=ScaleUp(headroom_nodes=1))
    scene.group("small", price=price)
    scene.node("large", "busy", pods("web", 2))
    scene.node("small", "a")
    scene.node("small", "b")
    assert scene.buys() == bought


def test_a_pod_on_a_dead_node_does_not_count_beside_its_successor_towards_the_quarter(scene):
    scene.group("main", scale_down=ScaleDown(after=0))
    scene.node("main", "a", pods("web", 2, cpu=100))
    scene.node("main", "b", pods("web", 2, cpu=100, do_not_disrupt=True))
    scene.node("main", "dead", pods("web", cpu=100), ready=False)
    scene.step()
    scene.step(15)
    assert len(scene.step(1).evictions) == 1
