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


def ask(run, pods=4):
    for kind, body in (
        (Kind.POD_TEMPLATE, pod_template("worker", cpu="3", memory="1Gi")),
        (Kind.PROVISIONING_REQUEST, request("job", {"worker": pods})),
    ):
        body["metadata"]["namespace"] = "default"
        run.world.api.create(kind, body)
    return run


def status(run):
    return run.world.api.get(Kind.PROVISIONING_REQUEST, "job", "default").get("status", {})


def holding(run):
    return {each["type"] for each in status(run).get("conditions", ()) if each["status"] == "True"}


def consumers():
    return workload("job", 3000, annotations=consuming("job"))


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
    assert sum(host.node.ready for host in run.world.workloads.hosts.values()) == 4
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
