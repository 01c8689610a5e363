"""Money spent on nothing: unrequested room, machines that never joined, and unused volumes."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from stepwell.core.model.memory import Memory
from stepwell.core.model.node_settings import capacity_type_of
from stepwell.core.model.nodes import Node, nodes_by_group
from stepwell.core.model.plan import Plan
from stepwell.core.model.prices import known_sum
from stepwell.core.model.provider_ids import NodeIndex, zone_in
from stepwell.core.model.resources import (
    CPU,
    CPU_CLAIMS,
    MEMORY,
    MEMORY_CLAIMS,
    SUBSET,
    Resources,
    has_accelerator,
    total,
)
from stepwell.core.model.selectors import INSTANCE_TYPE, Labels
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.model.templates import Template
from stepwell.core.state.fleet import Fleet
from stepwell_providers.values import Machine

HOURS_A_MONTH = 730
GIB = 2**30

# USD for a GiB for a month: list prices of storage alone, in us-east-1 and us-central1.
# docs/operating.md names the sources.
DISK_PRICES = {
    "gp2": 0.10,
    "gp3": 0.08,
    "io1": 0.125,
    "io2": 0.125,
    "st1": 0.045,
    "sc1": 0.015,
    "standard": 0.05,
    "pd-standard": 0.04,
    "pd-balanced": 0.10,
    "pd-ssd": 0.17,
    "pd-extreme": 0.125,
}


class BilledVolume(Struct, frozen=True):
    name: str
    size: int
    phase: str
    claim: str = ""  # namespace/name
    disk_type: str = ""  # empty unless it is an EBS volume or a GCE disk of a known type
    mounted: bool = False  # by a pod that has not finished


class IdleGroup(Struct, frozen=True, rename="camel"):
    group: str
    nodes: int
    unrequested: Resources
    idle_share: float
    monthly_cost: float | None


class KeptNode(Struct, frozen=True, rename="camel"):
    node: str
    group: str
    reason: str
    idle_share: float
    monthly_cost: float | None  # of its idle share, which its group's room counts too


class StrayMachine(Struct, frozen=True, rename="camel"):
    machine: str
    group: str
    seconds: int
    monthly_cost: float | None


class UnusedVolume(Struct, frozen=True, rename="camel"):
    volume: str
    claim: str
    reason: str
    bytes: int
    monthly_cost: float | None


class Idle(Struct, frozen=True, rename="camel"):
    """Each list has its dearest entry first."""

    room: list[IdleGroup]
    kept: list[KeptNode]
    never_joined: list[StrayMachine]
    volumes: list[UnusedVolume]
    monthly_cost: float  # of all that has a price, each part counted once


def find_idle(
    snapshot: Snapshot, memory: Memory, plan: Plan, volumes: Iterable[BilledVolume], now: float
) -> Idle:
    """`plan` may leave groups out, whose nodes then have no verdict."""
    states = Fleet(snapshot, memory, now).groups
    templates = {name: state.template for name, state in states.items() if state.template}
    members = nodes_by_group(snapshot.nodes)
    managed = {group.name: members[group.name] for group in snapshot.groups}
    room = [
        _idle_group(name, nodes, templates.get(name)) for name, nodes in managed.items() if nodes
    ]
    kept = _kept(plan, managed, templates)
    strays = _strays(snapshot, memory, templates, now)
    unused = [_unused(volume) for volume in volumes if not volume.mounted]
    for rows in (room, kept, strays, unused):
        rows.sort(key=lambda row: -(row.monthly_cost or 0))
    cost = sum(row.monthly_cost or 0 for rows in (room, strays, unused) for row in rows)
    return Idle(room, kept, strays, unused, round(cost, 2))


def _monthly_price(template: Template | None, labels: Labels) -> float | None:
    """Of a machine with these labels. With none, of the dearest that its group may have."""
    if template is None:
        return None
    hourly = template.of_type(labels.get(INSTANCE_TYPE, "")).hourly(capacity_type_of(labels))
    return None if hourly is None else hourly * HOURS_A_MONTH


def idle_share(node: Node) -> float:
    """How much of a node its workloads leave free, judged by the resource that they fill most."""
    return max(0.0, 1 - share_taken(node.requested, room_for_workloads(node)))


def room_for_workloads(node: Node) -> Resources:
    """An accelerator node is judged by its accelerators alone, which are what it is paid for.

    DaemonSets' room is overhead: neither used nor free.
    """
    overhead = total(pod.shape.requests for pod in node.pods if pod.daemon)
    names = _accelerators(node.allocatable) or [CPU, MEMORY, CPU_CLAIMS, MEMORY_CLAIMS]
    return {name: node.allocatable.get(name, 0) - overhead.get(name, 0) for name in names}


def share_taken(requests: Resources, room: Resources) -> float:
    return max((requests.get(name, 0) / has for name, has in room.items() if has > 0), default=0)


def _accelerators(resources: Resources) -> list[str]:
    return [name for name, amount in resources.items() if has_accelerator({name: amount})]


def _idle_group(group: str, nodes: Sequence[Node], template: Template | None) -> IdleGroup:
    unrequested = total(
        {
            name: max(0, node.allocatable.get(name, 0) - node.used.get(name, 0))
            for name in (CPU, MEMORY, *_accelerators(node.allocatable))
            if SUBSET not in name
        }
        for node in nodes
    )
    shares = [idle_share(node) for node in nodes]
    prices = (_monthly_price(template, node.labels) for node in nodes)
    cost = known_sum(price and share * price for share, price in zip(shares, prices, strict=True))
    mean_share = round(sum(shares) / len(nodes), 3)
    return IdleGroup(group, len(nodes), unrequested, mean_share, _cost(1, cost))


def _kept(
    plan: Plan, managed: Mapping[str, Sequence[Node]], templates: Mapping[str, Template]
) -> list[KeptNode]:
    reasons = {kept.node: kept.reason for kept in plan.kept}
    return [
        KeptNode(
            node.name,
            name,
            reasons[node.name],
            round(idle, 3),
            _cost(idle, _monthly_price(templates.get(name), node.labels)),
        )
        for name, nodes in managed.items()
        for node in nodes
        if node.name in reasons and (idle := idle_share(node))
    ]


def _strays(
    snapshot: Snapshot, memory: Memory, templates: Mapping[str, Template], now: float
) -> list[StrayMachine]:
    joined = NodeIndex(snapshot.nodes)
    return [
        StrayMachine(
            machine,
            group.name,
            int(now - boot.since),
            _cost(1, _monthly_price(templates.get(group.name), {})),
        )
        for group in snapshot.groups
        if group.name in memory.groups
        for machine, boot in memory.groups[group.name].booting.items()
        if now - boot.since >= group.scale_up.provision_timeout
        if not joined.node_of(Machine(machine, zone_in(machine)))
    ]


def _unused(volume: BilledVolume) -> UnusedVolume:
    reasons = {"Released": "its claim was deleted", "Failed": "it could not be reclaimed"}
    reason = reasons.get(volume.phase, "no pod uses its claim" if volume.claim else "unclaimed")
    cost = _cost(volume.size / GIB, DISK_PRICES.get(volume.disk_type))
    return UnusedVolume(volume.name, volume.claim, reason, volume.size, cost)


def _cost(amount: float, price: float | None) -> float | None:
    return None if price is None else round(amount * price, 2)
