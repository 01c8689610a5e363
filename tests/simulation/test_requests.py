"""A ProvisioningRequest from its purchase to the end of its booking, and gangs in zones."""

import pytest

from stepwell.manifests.kinds import Kind
from stepwell_lab.capacity_requests import consuming, pod_template, request
from tests.simulation.objects import ZONES, node_group, of_kind, workload
from tests.simulation.stage import (
    ON_DEMAND,
    SPOT,
    kill_after,
    launches,
    live,
    running,
    scale,
    sell_out,
    sizes,
    start,
    zones,
)

GANG = of_kind(Kind.POD_GROUP, "train", {"minMember": 4}, namespace="default")
IN_THREE_ZONES = node_group("spot", priority=2, capacityType="Spot", zones=ZONES)


def ask(run, pods=4, name="job"):
    for kind, body in (
        (Kind.POD_TEMPLATE, pod_template(name, cpu="3", memory="1Gi")),
        (Kind.PROVISIONING_REQUEST, request(name, {name: pods})),
    ):
        body["metadata"]["namespace"] = "default"
        run.world.api.create(kind, body)
    return run


def status(run, name="job"):
    return run.world.api.get(Kind.PROVISIONING_REQUEST, name, "default").get("status", {})


def holding(run, name="job"):
    conditions = status(run, name).get("conditions", ())
    return {each["type"] for each in conditions if each["status"] == "True"}


def ready_nodes(run):
    return [host for host in run.world.workloads.hosts.values() if host.node.ready]


def consumers(name="job", **spec):
    return workload(
        name, 3000, kind="Job", restartPolicy="Never", annotations=consuming(name), **spec
    )


def run_short_after(run, machines, only_there=False):
    """Spot sells out once it has delivered so many: everywhere, or in that zone."""
    first = run.world.cloud._start

    def run_short(cloud_group, zone):
        first(cloud_group, zone)
        if cloud_group.name == "spot" and len(cloud_group.history) == machines:
            sell_out(run, "spot", [zone] if only_there else None)

    run.world.cloud._start = run_short


def test_a_request_is_provisioned_once_its_last_node_is_ready_and_its_pods_buy_nothing():
    run = ask(start(SPOT, ON_DEMAND))
    while "Provisioned" not in holding(run):
        run.wait(1)
    assert len(ready_nodes(run)) == 4
    assert status(run)["provisioningClassDetails"]["nodeGroup"] == "spot"
    run.wait(300)
    scale(run, job := consumers(), 4, then_wait=10)
    assert (running(job), launches(run)) == (4, {"spot": 4, "on-demand": 0})
    scale(run, job, 0, then_wait=120)
    assert (live(run), holding(run)) == ([], {"Accepted", "Provisioned"})


def test_a_booking_keeps_its_nodes_for_ten_minutes_and_no_longer():
    run = ask(start(SPOT))
    run.wait(600)
    assert (len(live(run)), holding(run)) == (4, {"Accepted", "Provisioned"})
    run.wait(200)
    assert (live(run), "BookingExpired" in holding(run)) == ([], True)


def test_a_booking_follows_the_free_room_when_anothers_pods_land_on_its_nodes():
    run = ask(ask(start(SPOT)), name="late")
    run.wait(100)
    scale(run, consumers(), 4, then_wait=300)
    scale(run, late := consumers("late"), 4, then_wait=10)
    assert (running(late), launches(run)) == (4, {"spot": 8})


def test_a_request_whose_first_node_is_taken_makes_do_with_the_room_that_this_left_free():
    run = ask(start(node_group("spot", priority=2, maxNodes=1), ON_DEMAND), 1, name="first")
    run.wait(100)
    ask(run, 6)
    while len(ready_nodes(run)) < 2:
        run.wait(0.1)
    assert len(ready_nodes(run)) < 7
    intruder = consumers("first", nodeSelector={"stepwell.dev/node-group": "on-demand"})
    scale(run, intruder, 1, then_wait=200)
    assert (running(intruder), "Provisioned" in holding(run)) == (1, True)
    assert launches(run) == {"spot": 1, "on-demand": 6}


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_of_two_requests_with_room_for_one_the_older_is_provisioned(names):
    run = start(node_group("spot", maxNodes=4))
    sell_out(run, "spot")
    for name in names:
        ask(run, name=name).wait(5)
    sell_out(run, "spot", [])
    run.wait(200)
    assert ["Provisioned" in holding(run, name) for name in names] == [True, False]


def test_the_status_says_what_has_become_of_a_booking():
    def message():
        return next(c["message"] for c in status(run)["conditions"] if c["type"] == "Provisioned")

    run = ask(start(SPOT))
    run.wait(100)
    scale(run, workload("intruder", 3000), 1, then_wait=10)
    assert "other pods have taken the room of 1 of its 4 pods" in message()
    scale(run, consumers(), 4, then_wait=100)
    assert message() == "its pods have come"


def test_a_lost_node_revokes_a_booking():
    run = ask(start(SPOT))
    run.wait(100)
    run.kill_kubelet(run.machine("spot-2"))
    run.wait(300)
    assert ("CapacityRevoked" in holding(run), launches(run), live(run)) == (True, {"spot": 4}, [])


def test_a_request_that_is_half_delivered_falls_back_whole():
    run = start(SPOT, ON_DEMAND)
    run_short_after(run, 2)
    ask(run).wait(200)
    assert (sizes(run), "Provisioned" in holding(run)) == ({"spot": 0, "on-demand": 4}, True)


def test_a_kill_after_any_write_changes_nothing_for_a_request():
    for writes in range(1, 200):
        run = start(SPOT, ON_DEMAND)
        fatal = kill_after(ask(run), writes)
        run.wait(200)
        scale(run, job := consumers(), 4, then_wait=60)
        assert (running(job), launches(run)) == (4, {"spot": 4, "on-demand": 0}), fatal
        assert holding(run) == {"Accepted", "Provisioned"}
        if not fatal:
            return
    pytest.fail("the operator never stopped writing")


def gang():
    return workload("train", 3000, labels={"scheduling.x-k8s.io/pod-group": "train"})


def test_a_gang_is_bought_in_one_zone():
    run = start(IN_THREE_ZONES, GANG)
    scale(run, gang(), 4, then_wait=100)
    assert list(zones(run, "spot").values()) == [4]


def test_a_gang_that_one_zone_half_delivers_tries_the_next_zone_before_the_next_tier():
    run = start(IN_THREE_ZONES, ON_DEMAND, GANG)
    run_short_after(run, 2, only_there=True)
    scale(run, train := gang(), 4, then_wait=300)
    assert (running(train), launches(run)) == (4, {"spot": 6, "on-demand": 0})
    assert list(zones(run, "spot").values()) == [4]
