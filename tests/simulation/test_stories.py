"""Stories with exact answers, where a storm's checks can only bound them."""

from dataclasses import replace
from itertools import count

import pytest

from stepwell.manifests.kinds import Kind
from tests.simulation.objects import ZONES, node_group, of_kind, workload
from tests.simulation.stage import (
    ON_DEMAND,
    SPOT,
    group,
    kill_after,
    launches,
    scale,
    sell_out,
    sizes,
    start,
)

BOTH_PATHS = pytest.mark.parametrize("synchronous", [True, False])


def ladder(synchronous, *objects):
    run = start(*objects or (SPOT, ON_DEMAND), stopping=3, starting=2)
    for each in run.world.cloud.groups.values():
        each.description = replace(each.description, aims_at_zones=synchronous)
    return run


def down_and_back(run):
    web = workload("web", 3000)
    sell_out(run, "spot")
    scale(run, web, 2, then_wait=100)
    sell_out(run, "spot", zones=())
    run.come_to_rest()
    return launches(run), sizes(run), web.evictions


@BOTH_PATHS
def test_a_restart_after_any_one_write_adds_no_purchase_and_no_eviction(synchronous):
    expected = {"spot": 2, "on-demand": 2}, {"spot": 2, "on-demand": 0}, 2
    for fatal in count(1):
        run = ladder(synchronous)
        killed = kill_after(run, fatal)
        assert down_and_back(run) == expected, f"killed after write {fatal}"
        if not killed:
            break
    assert fatal > 25


@BOTH_PATHS
@pytest.mark.parametrize("notice", [120, 0])
def test_an_interruption_buys_one_replacement(synchronous, notice):
    run, web = ladder(synchronous), workload("web", 3000)
    scale(run, web, 3, then_wait=200)
    run.world.cloud.interrupt(group(run, "spot").live[0], notice)
    run.wait(60)
    assert all(pod.running_since for pod in web.pods)
    run.come_to_rest()
    assert (launches(run), sizes(run)) == ({"spot": 4, "on-demand": 0}, {"spot": 3, "on-demand": 0})


@BOTH_PATHS
def test_an_unwarned_loss_in_a_shortage_falls_back(synchronous):
    run, web = ladder(synchronous), workload("web", 3000)
    scale(run, web, 3, then_wait=200)
    sell_out(run, "spot")
    run.world.cloud.interrupt(group(run, "spot").live[0], notice=0)
    run.wait(90)
    assert all(pod.running_since for pod in web.pods)
    assert launches(run) == {"spot": 3, "on-demand": 1}


@BOTH_PATHS
def test_the_fleet_moves_back_to_spot_with_one_eviction_for_each_pod(synchronous):
    run, web = ladder(synchronous), workload("web", 3000)
    scale(run, web, 3, then_wait=60)
    sell_out(run, "spot")
    scale(run, web, 10, then_wait=300)
    assert (len(group(run, "spot").live), sizes(run)["on-demand"], web.evictions) == (3, 7, 0)
    sell_out(run, "spot", zones=())
    run.come_to_rest()
    assert sizes(run) == {"spot": 10, "on-demand": 0}
    assert (launches(run), web.evictions) == ({"spot": 10, "on-demand": 7}, 7)


def test_a_gang_that_is_half_delivered_moves_down_whole():
    spot = node_group("spot", priority=2, zones=ZONES[:1])
    run = start(
        spot, ON_DEMAND, of_kind(Kind.POD_GROUP, "train", {"minMember": 4}, namespace="default")
    )
    first = run.world.cloud._start

    def run_short(cloud_group, zone):
        first(cloud_group, zone)
        if cloud_group.name == "spot" and len(cloud_group.live) == 2:
            sell_out(run, "spot")

    run.world.cloud._start = run_short
    gang = workload("train", 3000, labels={"scheduling.x-k8s.io/pod-group": "train"})
    scale(run, gang, 4, then_wait=300)
    assert all(pod.running_since for pod in gang.pods)
    assert (launches(run), sizes(run)) == ({"spot": 2, "on-demand": 4}, {"spot": 0, "on-demand": 4})


def test_a_deleted_group_hands_its_pods_down_the_ladder_and_goes():
    create = {"launchTemplate": "nodes", "subnets": ["subnet-1"]}
    aws = {"region": "us-east-1", "create": create}
    run = start(node_group("own", priority=2, aws=aws, deletionPolicy="Delete"), ON_DEMAND)
    web = workload("web", 3000)
    scale(run, web, 2, then_wait=100)
    waited = web.downtime
    run.at_risk |= set(run.world.workloads.hosts)
    run.world.api.delete(Kind.NODE_GROUP, "own")
    run.wait(200)
    assert (sizes(run), web.evictions) == ({"own": 0, "on-demand": 2}, 2)
    assert web.downtime == waited
    assert list(run.world.api.objects[Kind.NODE_GROUP]) == [("", "on-demand")]


def test_a_new_process_does_not_show_a_group_as_loading():
    run = start(SPOT, ON_DEMAND)
    scale(run, workload("web", 3000), 2, then_wait=300)
    written = []
    run.world.api.watchers.append(lambda kind, old, new: written.append(kind))
    run.process.kill()
    run.wait(120)
    assert run.process.alive
    assert written == []


def test_a_warning_outlives_an_operator_that_dies_as_it_reads_the_queue():
    run, web = start(SPOT), workload("web", 3000)
    scale(run, web, 1, then_wait=100)
    run.world.cloud.interrupt(group(run, "spot").live[0], notice=120)
    run.process.kill()
    run.wait(90)
    assert [pod.host.node.name for pod in web.pods] == ["spot-2"]
    assert run.queue == []
