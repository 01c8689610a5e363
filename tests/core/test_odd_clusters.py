"""What real clusters do, and tidy ones do not."""

import pytest
from msgspec.structs import replace

from stepwell.core.model.groups import Group, NodeBudget, NodeSettings, ScaleDown, Share
from stepwell.core.model.pods import Placement, PodDisruptionBudget
from stepwell.core.model.selectors import Requirement
from stepwell.core.model.snapshot import CloudView
from stepwell_providers.values import Taint
from tests.core.scene import pods

GPU = "nvidia.com/gpu"
AT_ONCE = ScaleDown(after=0)


def test_a_dead_twin_of_a_busy_node_does_not_get_its_machine_terminated(scene):
    scene.group("main", scale_down=AT_ONCE)
    scene.node("main", "a", pods("db", do_not_disrupt=True), age=100)
    scene.nodes["z"] = replace(scene.nodes["a"], name="z", uid="z", ready=False, pods=())
    assert scene.phases() == {}


def test_a_failed_card_on_one_node_does_not_shrink_its_groups_template(scene):
    scene.group("gpu", has={GPU: 8})
    scene.node("gpu", "sick", has={GPU: 7})
    scene.step()
    scene.remove("gpu", "sick")
    scene.pending = pods("train", requests={GPU: 8})
    assert scene.buys() == {"gpu": 1}


def test_a_node_whose_gpu_never_shows_fails_its_group_even_if_other_pods_use_it(scene):
    scene.group("spot", 1, has={GPU: 1})
    scene.group("on-demand", has={GPU: 1})
    scene.pending = pods("train", requests={GPU: 1})
    scene.step()
    scene.node("spot", "n1", age=0, has={GPU: 0})
    scene.step()
    scene.bind("n1", pods("web", cpu=100))
    assert scene.buys(600) == {"on-demand": 1}


def test_one_bad_machine_among_sound_ones_is_not_held_against_its_group(ladder):
    ladder.node("spot", "sound", pods("web"))
    ladder.pending = pods("web")
    ladder.now += 100
    ladder.node("spot", "bad", age=70, taints=(Taint("node.kubernetes.io/disk-pressure"),))
    assert ladder.buys() == {"spot": 1}


def test_a_terminating_pod_is_not_taken_for_a_node_that_is_too_small(ladder):
    ladder.pending = pods("web")
    ladder.now += 100
    ladder.node("spot", "n1", pods("old", terminating=True), age=70)
    assert ladder.buys() == {"spot": 1}


def test_pods_wait_for_a_label_that_an_agent_adds_after_ready(ladder):
    key = "feature.node.kubernetes.io/avx"
    for name in ladder.groups:
        ladder.edit(name, node=NodeSettings(labels={key: "true"}))
    placement = Placement(nodes=(((Requirement(key, "Exists"),),),))
    ladder.pending = pods("web", shape={"placement": placement})
    ladder.node("spot", "n1", age=0)
    assert (ladder.buys(), ladder.buys(59), ladder.buys(1)) == ({}, {}, {"on-demand": 1})


@pytest.fixture
def gang(scene):
    scene.group("main")
    scene.more["gangs"] = {"default/train": 2}
    scene.pending = pods("train", 2, shape={"gang": "default/train"})
    assert scene.buys() == {"main": 2}
    return scene


def test_a_gang_keeps_its_machines_while_one_of_its_pods_is_made_again(gang):
    for name in "ab":
        gang.machine("main", name)
    gang.step(1)
    missing = gang.pending.pop()
    assert gang.step(1).cloud == {}
    gang.pending.append(missing)
    assert gang.step(1).cloud == {}


def test_a_gang_stops_buying_nodes_that_turn_out_not_to_take_it(gang):
    for name in "ab":
        gang.node("main", name, age=0, taints=(Taint("surprise"),))
    assert (gang.buys(1), gang.buys(60)) == ({}, {})


def test_a_trade_that_was_called_off_goes_on_with_the_node_that_it_bought(ladder):
    ladder.node("on-demand", "old", pods("web"))
    assert ladder.buys() == {"spot": 1}
    ladder.machine("spot", "new")
    ladder.edit("on-demand", paused="scale-down")
    assert ladder.phases(1) == {}
    ladder.edit("on-demand", paused="")
    assert (ladder.buys(1), ladder.phases()) == ({}, {"old": "Waiting"})


def test_a_stateful_pod_keeps_its_new_room_while_it_terminates(ladder):
    ladder.edit("on-demand", scale_down=ScaleDown(max_unavailable=Share(2)))
    for name in "ab":
        ladder.node("on-demand", name, pods("db", owner_kind="StatefulSet"))
    assert ladder.buys() == {"spot": 2}
    ladder.machine("spot", "late")
    ladder.node("spot", "first", age=0)
    ladder.step(1)
    phases = ladder.phases(15)
    assert sorted(phases.values()) == ["Evicting", "Waiting"]
    first = min(phases, key=phases.get)
    ladder.change(first, pods=(replace(ladder.nodes[first].pods[0], terminating=True),))
    assert ladder.phases(1) == phases


def test_the_dead_node_goes_and_the_sound_one_makes_up_the_minimum(scene):
    scene.group("main", min_nodes=1, scale_down=AT_ONCE)
    scene.node("main", "a")
    scene.node("main", "b", ready=False)
    assert scene.phases() == {"b": "Quiet"}


def test_nodes_that_share_a_disruption_budget_do_not_each_wait_all_over_again(scene):
    scene.group("main")
    scene.more["disruption_budgets"] = (PodDisruptionBudget("default", "all", (), 1),)
    for name in "abc":
        scene.node("main", name, pods("web", cpu=300))
    scene.step()
    assert scene.phases(600) == {"a": "Quiet"}
    scene.remove("main", "a")
    assert scene.phases(20) == {"c": "Quiet"}


def test_busy_nodes_are_not_drained_while_their_machines_cannot_be_terminated(scene):
    scene.group("main", scale_down=AT_ONCE)
    scene.view("main", cannot_terminate="AccessDenied")
    for name in "ab":
        scene.node("main", name, pods("web", cpu=300))
    assert "AccessDenied" in scene.kept()["a"]


def test_a_group_whose_spec_turns_invalid_still_counts_against_a_budget(ladder):
    ladder.more["budgets"] = (NodeBudget("cap", max_hourly_cost=0.12),)
    ladder.node("spot", "n1", pods("web"))
    ladder.step()
    ladder.groups["spot"] = Group("spot", 0, paused="all", invalid=True)
    ladder.clouds["spot"] = CloudView()
    ladder.pending = pods("web")
    assert ladder.buys() == {}


def test_a_node_pool_conflicts_with_one_of_its_own_instance_groups(scene):
    a, b, c = (f"projects/p/zones/{zone}/instanceGroupManagers/gke-grp" for zone in "abc")
    ids = {"pool": f"{a},{b}", "part": b, "apart": c, "x": "tags:x=1,y=2", "z": "tags:z=1,y=2"}
    for name, id_ in ids.items():
        scene.group(name, cloud={"id": id_})
    reports = scene.step().groups
    conflicts = {name for name in ids if reports[name].conditions[0].reason == "Conflict"}
    assert conflicts == {"pool", "part"}
