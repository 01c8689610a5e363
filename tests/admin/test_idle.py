"""The arithmetic of `stepwell idle`."""

import pytest

from stepwell.core.model.groups import Group
from stepwell.core.model.memory import Boot, GroupMemory, Memory
from stepwell.core.model.nodes import GROUP_LABEL, Node
from stepwell.core.model.plan import Kept, Plan
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.model.resources import GPU, GPU_SLOTS
from stepwell.core.model.snapshot import CloudView, Snapshot
from stepwell.core.reporting.idle import BilledVolume, find_idle, idle_share
from stepwell_providers.values import CapacityType, Description

GIB = 2**30


def pod(requests, **fields):
    return Pod("uid", "p", "default/p", Shape("default", requests), **fields)


def node(*pods, name="n", group="a", extra=()):
    allocatable = {"cpu": 4000, "memory": 16 * GIB, **dict(extra)}
    return Node(name, name, f"id-{name}", allocatable, {GROUP_LABEL: group}, pods=pods)


def cloud(name):
    return CloudView(Description(name, name, ("t",), ("z",), CapacityType.ON_DEMAND, {}, {}, ()))


@pytest.mark.parametrize(
    ("subject", "share"),
    [
        (node(), 1),
        (node(pod({"cpu": 1000}, daemon=True)), 1),
        (node(pod({"cpu": 1000, "memory": 12 * GIB})), 0.25),
        (node(pod({"cpu": 2000}, daemon=True), pod({"cpu": 1000})), 0.5),
        (node(pod({"cpu": 9000})), 0),
        (node(pod({"cpu": 4000}), extra={GPU: 1}), 1),
        (node(pod({GPU_SLOTS: 8}), extra={GPU: 1, GPU_SLOTS: 10}), 0.2),
    ],
)
def test_a_node_is_as_idle_as_its_fullest_resource_or_its_accelerators(subject, share):
    assert idle_share(subject) == pytest.approx(share)


def test_each_waste_is_priced_where_it_can_be_and_counted_once():
    nodes = (
        node(pod({"cpu": 1000}), name="kept"),
        node(pod({"cpu": 4000}), name="full"),
        node(name="unpriced", group="b"),
        node(name="foreign", group="none"),
    )
    groups = Group("a", 9, hourly_price=0.1), Group("b", 9)
    snapshot = Snapshot(groups=groups, nodes=nodes, clouds={name: cloud(name) for name in "ab"})
    booting = {"lost": Boot(0), "young": Boot(900), "id-kept": Boot(0)}
    plan = Plan(kept=[Kept("kept", "a bare pod"), Kept("full", "fits nowhere")])
    volumes = [
        BilledVolume("old", 50 * GIB, "Released", "default/x", "pd-ssd"),
        BilledVolume("busy", GIB, "Bound", "default/y", "gp3", mounted=True),
    ]
    idle = find_idle(snapshot, Memory({"a": GroupMemory(booting=booting)}), plan, volumes, 1000)
    assert [(r.group, r.monthly_cost) for r in idle.room] == [("a", 54.75), ("b", None)]
    assert idle.room[0].unrequested == {"cpu": 3000, "memory": 32 * GIB}
    assert [(k.node, k.monthly_cost) for k in idle.kept] == [("kept", 54.75)]
    assert [(m.machine, m.monthly_cost) for m in idle.never_joined] == [("lost", 73)]
    assert [(v.reason, v.monthly_cost) for v in idle.volumes] == [("its claim was deleted", 8.5)]
    assert idle.monthly_cost == 54.75 + 73 + 8.5
