"""Settles the fleet, and then settles it again without each thing that keeps its nodes."""

from collections.abc import Callable

from msgspec.structs import asdict

from stepwell.core.assessment import bills
from stepwell.core.assessment.obstructions import Found, Obstruction, find_obstructions
from stepwell.core.assessment.values import (
    After,
    Assessed,
    Assessment,
    GroupBills,
    NodeCost,
    PricedBlocker,
    Total,
)
from stepwell.core.model.memory import Memory
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.settling.rounds import Settled, settle, without_pace
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState

_SETTLING = 0.6  # about this share of the work. Pricing the blockers is the rest


def assess(
    snapshot: Snapshot, memory: Memory, now: float, tell: Callable[[float], None] = lambda _: None
) -> Assessed:
    """`tell` is called with a rough share of the work that is done."""
    snapshot, memory = without_pace(snapshot, memory)
    today = Fleet(snapshot, memory, now)
    rested = settle(snapshot, memory, now, lambda rounds: tell(_SETTLING * rounds / (rounds + 3)))
    at_rest = Fleet(rested.snapshot, rested.memory, now)
    before, after = bills.node_costs(today), bills.node_costs(at_rest)
    total_now, total_after = _total(before, snapshot), _total(after, rested.snapshot)
    found, priced = find_obstructions(rested.snapshot, at_rest), list[PricedBlocker]()
    for obstruction, where in found.items():
        tell(_SETTLING + (1 - _SETTLING) * len(priced) / len(found))
        priced.append(_priced(obstruction, where, rested, total_after.hourly_cost, now))
    assessment = Assessment(
        now=total_now,
        after=After(**asdict(total_after), evictions=rested.evictions),
        monthly_saving=bills.monthly(total_now.hourly_cost - total_after.hourly_cost),
        groups=[_group_bills(state, before, after) for state in today.groups.values()],
        blockers=sorted(priced, key=lambda each: (-(each.monthly_cost or 0), each.cause)),
        namespaces=bills.by_namespace(today),
        idle_monthly_cost=bills.monthly(sum(n.hourly_cost * n.idle_share for n in before)),
    )
    return Assessed(assessment, before, after, rested.is_at_rest)


def _total(costs: list[NodeCost], snapshot: Snapshot) -> Total:
    whole, spot = bills.bill_of(costs), bills.bill_of(each for each in costs if each.is_spot)
    pending = sum(not why_not_demand(pod) for pod in snapshot.pending)
    return Total(whole.nodes, whole.hourly_cost, spot.hourly_cost, pending)


def _group_bills(state: GroupState, before: list[NodeCost], after: list[NodeCost]) -> GroupBills:
    cloud = state.memory.description
    assert cloud
    now, then = (
        bills.bill_of(n for n in each if n.group == state.name) for each in (before, after)
    )
    return GroupBills(state.name, cloud.capacity_type, cloud.instance_types, now, then)


def _priced(
    obstruction: Obstruction, found: Found, rested: Settled, hourly_cost: float, now: float
) -> PricedBlocker:
    cause, _, what, fix, lift = obstruction
    saving = None
    if lift:
        freed = settle(lift(rested.snapshot), rested.memory, now)
        lower = bills.bill_of(bills.node_costs(Fleet(freed.snapshot, freed.memory, now)))
        saving = bills.monthly(max(0, hourly_cost - lower.hourly_cost))
    return PricedBlocker(cause, len(found.nodes), saving, sorted(found.workloads), what, fix)
