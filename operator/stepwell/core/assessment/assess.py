"""Settles the fleet, and then settles it again without each thing that keeps its nodes."""

from collections.abc import Callable
from functools import reduce

from msgspec.structs import asdict

from stepwell.core.assessment import bills
from stepwell.core.assessment.obstructions import Lift, find_obstructions
from stepwell.core.assessment.staying import off_spot, on_their_architecture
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
from stepwell.core.model.selectors import ARCH
from stepwell.core.model.snapshot import Snapshot, with_only_booked_requests
from stepwell.core.settling.rounds import Settled, settle, without_pace
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.translation import translated

# Settling the fleet is about this share of the work. Pricing the blockers is the rest.
_SETTLING = 0.6


def assess(
    snapshot: Snapshot, memory: Memory, now: float, tell: Callable[[float], None]
) -> Assessed:
    """`tell` is called with a rough share of the work that is done."""
    snapshot, memory = without_pace(*translated(with_only_booked_requests(snapshot), memory, now))
    today = Fleet(snapshot, memory, now)
    templates = filter(None, (state.template for state in today.groups.values()))
    if len({template.labels.get(ARCH) for template in templates}) > 1:
        snapshot = on_their_architecture(snapshot)
    rested = settle(snapshot, memory, now, lambda rounds: tell(_SETTLING * rounds / (rounds + 3)))
    at_rest = Fleet(rested.snapshot, rested.memory, now)
    before, after = bills.node_costs(today), bills.node_costs(at_rest)
    total_now, total_after = _total(before, snapshot), _total(after, rested.snapshot)
    saving = bills.monthly(total_now.hourly_cost - total_after.hourly_cost)
    priced, together = _price_blockers(rested, total_after.hourly_cost, now, tell)
    to_spot = max(0, bills.pods_on_spot(after) - bills.pods_on_spot(before))
    without_spot = saving
    if to_spot:
        bill_off_spot = _bill_at_rest(off_spot(snapshot, today), memory, now)
        without_spot = bills.monthly(total_now.hourly_cost - bill_off_spot)
    assessment = Assessment(
        now=total_now,
        after=After(**asdict(total_after), evictions=rested.evictions, pods_moved_to_spot=to_spot),
        monthly_saving=saving,
        monthly_saving_without_spot=min(saving, without_spot),
        groups=[_group_bills(state, before, after) for state in today.groups.values()],
        blockers=sorted(priced, key=lambda each: (-(each.monthly_cost or 0), each.cause)),
        blockers_monthly_cost=together,
        namespaces=bills.by_namespace(today),
        idle_monthly_cost=bills.monthly(sum(n.hourly_cost * n.idle_share for n in before)),
    )
    waiting = sorted({pod.workload for pod in rested.snapshot.pending if not why_not_demand(pod)})
    return Assessed(assessment, before, after, waiting, rested.is_at_rest)


def _bill_at_rest(snapshot: Snapshot, memory: Memory, now: float) -> float:
    rested = settle(snapshot, memory, now)
    return bills.bill_of(bills.node_costs(Fleet(rested.snapshot, rested.memory, now))).hourly_cost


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


def _price_blockers(
    rested: Settled, hourly_cost: float, now: float, tell: Callable[[float], None]
) -> tuple[list[PricedBlocker], float]:
    """Each one, and what lifting them all would save."""

    def saving(*lifts: Lift) -> float:
        freed = reduce(lambda snapshot, lift: lift(snapshot), lifts, rested.snapshot)
        return bills.monthly(max(0, hourly_cost - _bill_at_rest(freed, rested.memory, now)))

    found = find_obstructions(rested.snapshot, rested.memory, now)
    priced, lifts = [], []
    for done, (each, where) in enumerate(found.items()):
        tell(_SETTLING + (1 - _SETTLING) * done / (len(found) + 1))
        cost = saving(each.lift) if each.lift else None
        # What keeps no node by itself is a blocker only if it costs something.
        if each.blockers or cost:
            workloads = sorted(where.workloads)
            priced.append(
                PricedBlocker(each.cause, len(where.nodes), cost, workloads, each.what, each.fix)
            )
            lifts += [each.lift] if each.lift else []
    dearest = max((each.monthly_cost or 0 for each in priced), default=0)
    return priced, max(dearest, saving(*lifts)) if len(lifts) > 1 else dearest
