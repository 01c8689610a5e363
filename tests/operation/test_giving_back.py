"""Machines go back when they are not needed, and never under a running pod."""

import pytest

from stepwell_lab import workloads
from tests.operation.ladders import (
    AT_ONCE,
    Lane,
    draining,
    launch_paths,
    name_of,
    on_aws,
    on_both_clouds,
    on_both_clouds_in_full,
    our_taints,
    start,
)

NO_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"


@pytest.mark.extended
@on_both_clouds
def test_the_fleet_climbs_back_to_spot_and_is_emptied_when_its_workload_goes(lab):
    lanes = launch_paths(lab)
    for lane in lanes:
        lane.add_spot_over_on_demand(stock=3, scaleUp={"backoff": "2s"}, scaleDown=AT_ONCE)
    start(lab)
    for lane in lanes:
        lane.deploy(10)
    for lane in lanes:
        lane.wait_until_running(10)
        lab.wait_for(lambda lane=lane: len(lane.purchases("spot")) > 1)  # a probe, which fails
        assert lane.machines() == {"spot": 3, "on-demand": 7}
    assert not [write for write in lab.writes() if "eviction" in write.resource]

    for lane in lanes:
        lab.cloud.set_stock(lane["spot"], None)
    for lane in lanes:
        lab.wait_for(lambda lane=lane: lane.machines() == {"spot": 10}, 90)
        lane.wait_until_running(10)
        assert lab.cloud.launched(lane["spot"]) == 10
        assert lab.cloud.launched(lane["on-demand"]) == 7

    for lane in lanes:
        lab.api.delete("Deployment", lane["web"])
    lab.wait_for(lambda: not lab.cloud.instances(), 45)
    assert not any(lab.cloud.desired(lane[g]) for lane in lanes for g in ("spot", "on-demand"))


@pytest.mark.extended
def test_a_tight_repacking_moves_each_pod_once_to_the_node_that_is_held_for_it(lab):
    lane = Lane(lab, "tight")
    lane.add_group("main", 0, "m5.xlarge", scaleDown=AT_ONCE)
    pause(lane, "scale-down")
    start(lab)
    for n, pair in enumerate([(1960, 880), (1660, 1170), (1470, 1370), (1470, 1320)]):
        for cpu in pair:
            lane.deploy(1, f"app-{n}-{cpu}", cpu=f"{cpu}m")
            lane.wait_until_running(1, f"app-{n}-{cpu}")
    assert lane.machines() == {"main": 4}

    pause(lane, None)
    lab.wait_for(lambda: lane.machines() == {"main": 3} and lab.running() == 8, 120)
    lab.wait_for(lambda: not any(map(our_taints, lab.nodes())))
    assert lab.cloud.launched(lane["main"]) == 7
    assert sum("eviction" in write.resource for write in lab.writes()) == 8
    tolerated = {each["key"] for pod in lab.pods() for each in pod["spec"]["tolerations"]}
    assert "stepwell.dev/hold" in tolerated


def two_half_empty_nodes(lab, name, **scale_down):
    """Each with one pod of `web`, and kept so until `unpause`."""
    lane = Lane(lab, name)
    lane.add_group("main", 0, scaleDown=AT_ONCE | scale_down)
    pause(lane, "scale-down")
    lane.deploy(2, "filler", cpu="1100m")
    lane.deploy(2, cpu="500m")
    return lane


def pause(lane, value):
    annotations = {"stepwell.dev/paused": value}
    lane.lab.api.patch("NodeGroup", lane["main"], {"metadata": {"annotations": annotations}})


def settle(lane):
    lane.wait_until_running(2, "filler")
    lane.wait_until_running(2)
    lab = lane.lab
    lab.api.delete("Deployment", lane["filler"])
    lab.wait_for(lambda: not lab.pods(lane["filler"]))
    # The scheduler may have put both on one node. A new pod goes to the emptier.
    if len({pod["spec"]["nodeName"] for pod in lab.pods(lane["web"])}) == 1:
        lab.api.delete("Pod", name_of(lab.pods(lane["web"])[0]))
        lab.wait_for(lambda: len({p["spec"]["nodeName"] for p in lab.pods(lane["web"])}) == 2)


def test_a_budget_that_allows_nothing_keeps_its_node_and_a_stuck_drain_is_undone(lab):
    kept, stuck = two_half_empty_nodes(lab, "kept"), two_half_empty_nodes(lab, "stuck")
    lab.api.patch("NodeGroup", stuck["main"], {"spec": {"scaleDown": {"drainTimeout": "4s"}}})
    lab.api.apply(workloads.disruption_budget(kept["web"], maxUnavailable=0))
    operator = start(lab)
    for lane in (kept, stuck):
        settle(lane)
    pods = lab.pods(stuck["web"])
    for pod in pods:  # so that an evicted pod never finishes going
        lab.api.patch("Pod", name_of(pod), {"metadata": {"finalizers": ["example.com/linger"]}})
    for lane in (kept, stuck):
        pause(lane, None)

    [node] = lab.wait_for(lambda: draining(stuck.nodes("main")))
    assert NO_BALANCERS in lab.api.get("Node", node)["metadata"]["labels"]
    [why] = lab.wait_for(lambda: [e["why"] for e in operator.log() if "why" in e], 40)
    assert why.startswith("its drain was stuck on default/") and why.endswith(
        "is still terminating"
    )
    assert our_taints(lab.api.get("Node", node)) == []
    assert NO_BALANCERS not in lab.api.get("Node", node)["metadata"]["labels"]
    assert stuck.machines() == kept.machines() == {"main": 2}
    assert not any(our_taints(each) for each in kept.nodes("main"))
    assert not any(e.get("pod", "").startswith("default/kept") for e in operator.log())


def test_a_pod_bound_as_the_taint_lands_is_not_lost_and_a_users_cordon_stays(lab):
    lane = Lane(lab, "a")
    lane.add_group("main", 0, scaleDown=AT_ONCE)
    start(lab)
    lane.deploy(1)
    lane.wait_until_running(1)
    [node] = map(name_of, lane.nodes("main"))
    lab.api.patch("Node", node, {"spec": {"unschedulable": True}})
    lab.scale(lane["web"], 0)

    lab.wait_for(lambda: draining(lane.nodes("main")))
    lab.api.create(workloads.pod("late", nodeName=node))
    lab.wait_for(lambda: not our_taints(lab.api.get("Node", node)))
    lab.stays(lambda: lab.pods("late") and lane.machines() == {"main": 1}, 2)
    assert lab.api.get("Node", node)["spec"]["unschedulable"]


@pytest.mark.extended
@on_both_clouds
def test_a_kill_in_mid_drain_leaves_no_node_tainted_and_forgotten(lab):
    lane = two_half_empty_nodes(lab, "a")
    operator = start(lab)
    settle(lane)
    pause(lane, None)
    lab.wait_for(lambda: draining(lane.nodes("main")))
    operator.kill()

    lab.start_operator()
    lab.wait_for(lambda: len(lane.nodes("main")) == 1, 45)
    lane.wait_until_running(2)
    assert our_taints(lane.nodes("main")[0]) == []
    assert (lab.cloud.launched(), lab.cloud.desired(lane["main"])) == (2, 1)


@on_both_clouds_in_full
@pytest.mark.parametrize("notice", [120, None], ids=["warned", "unwarned"])
def test_an_interruption_buys_one_replacement_down_the_ladder_if_need_be(lab, notice):
    lanes = {"spot": Lane(lab, "plenty"), "on-demand": Lane(lab, "short", synchronous=False)}
    lanes["spot"].add_spot_over_on_demand()
    lanes["on-demand"].add_spot_over_on_demand(stock=2)
    warned = notice and on_aws(lab)  # GCP has no queue of warnings
    start(lab, **({"interruptionQueue": lab.cloud.interruption_queue()} if warned else {}))
    for lane in lanes.values():
        lane.deploy(2)
    for lane in lanes.values():
        lane.wait_until_running(2)
    victims = [lab.cloud.instances(lane["spot"])[0] for lane in lanes.values()]
    for victim in victims:
        lab.cloud.interrupt(victim.provider_id, notice=notice if warned else notice and 1)

    lab.wait_for(lambda: not any(victim in lab.cloud.instances() for victim in victims))
    for group, lane in lanes.items():
        expected = {"spot": 2} if group == "spot" else {"spot": 1, "on-demand": 1}
        lab.wait_for(lambda lane=lane, expected=expected: lane.machines() == expected, 45)
        lane.wait_until_running(2)
    lab.stays(lambda: lab.cloud.launched() == 6, 3)
    assert sum(lab.cloud.desired(lane[g]) for lane in lanes.values() for g in lanes) == 4
    if not warned:  # the cloud took them with their pods on
        assert {loss.node for loss in lab.kubelets.losses} == {v.node_name for v in victims}
        lab.kubelets.losses.clear()


@pytest.mark.extended
def test_a_machine_that_never_joins_is_terminated_and_its_pods_move_down(lab):
    lane = Lane(lab, "a")
    lane.add_spot_over_on_demand(spot={"scaleUp": {"provisionTimeout": "3s"}})
    lab.kubelets.configure(lane["spot"], joins=False)
    start(lab)
    lane.deploy(2)
    lane.wait_until_running(2)

    lab.wait_for(lambda: lane.machines() == {"on-demand": 2})
    assert lab.cloud.desired(lane["spot"]) == 0
    assert lab.condition(lane["spot"], "BackedOff")["reason"] == "NeverJoined"
