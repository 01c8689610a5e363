"""Spare nodes on top of demand.

The scheduler likes an empty node best, so a spare seldom stays empty. A node whose pods would fit
on the others therefore counts as spare, and is kept as it is. Emptying it would only send those
pods to the next spare, for ever.
"""

from stepwell.core.disruption import candidates
from stepwell.core.disruption.reschedule import try_reschedule
from stepwell.core.model.causes import blockers
from stepwell.core.model.disruption import Destination, Phase
from stepwell.core.provisioning.offerings import Offerings, grow
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState

# Beyond the spares that are missing, how many more of the emptiest nodes are tried.
_EXTRA_TRIES = 3


def keep_headroom(fleet: Fleet, ledger: Ledger, offerings: Offerings) -> None:
    all_spares = []
    for state in fleet.groups.values():
        if not state.headroom:
            continue
        spares = _find_spares(ledger, offerings, state)
        all_spares += spares
        for info in spares:
            info.needed = blockers.Headroom()
        missing = state.headroom - len(spares) - _being_replaced(state)
        for info in grow(ledger, offerings, state, missing):
            ledger.close(info)
    _steer_trades_past(all_spares, ledger)


def _being_replaced(state: GroupState) -> int:
    """The overdue spares, whose successors are bought already."""
    vacant = (m.marks.drain for m in state.live_machines if m.node and not m.node.workloads)
    return sum(bool(drain and drain.trade and drain.reason.traits.is_upkeep) for drain in vacant)


def _steer_trades_past(spares: list[NodeInfo], ledger: Ledger) -> None:
    """A traded pod that took a spare would have it bought again, and then be traded again.

    A higher tier's spare is left open, since a pod that lands there has moved back all the same.
    """
    traded_tiers = {
        candidate.info.priority
        for candidate, drain in candidates.draining(ledger)
        if drain.is_trade and drain.phase is not Phase.WAITING
    }
    in_the_way = {info for info in spares if any(info.priority <= tier for tier in traded_tiers)}
    for info in ledger.infos:
        status, is_in_the_way = info.status, info in in_the_way
        if status and not status.marks.bought_for and status.marks.kept_clear != is_in_the_way:
            status.mark(kept_clear=is_in_the_way)


def _find_spares(ledger: Ledger, offerings: Offerings, state: GroupState) -> list[NodeInfo]:
    """Vacant nodes first, then the emptiest of the busy ones. No more pods are planned on them."""
    spares = vacant_spares(ledger, state)
    for info in spares:
        ledger.close(info)
    busy = [
        info
        for info in _in_service(ledger, state)
        if info.origin is Origin.EXISTING and not _is_vacant(info)
    ]
    for info in sorted(busy, key=ledger.load)[: state.headroom - len(spares) + _EXTRA_TRIES]:
        if len(spares) == state.headroom:
            break
        if not info.planned_pods and _take_as_spare(ledger, offerings, state, info):
            spares.append(info)
    return spares


def _take_as_spare(ledger: Ledger, offerings: Offerings, state: GroupState, busy: NodeInfo) -> bool:
    """Keep room elsewhere for a busy node's pods, unless that costs more than a new spare."""
    releasable = [info for info in ledger.infos if _could_be_given_back(info, state)]
    checkpoint = ledger.checkpoint()
    if try_reschedule(ledger, {busy: Destination.ANY_TIER}):
        return False
    kept_for = sum(info.price or 0 for info in releasable if info.planned_pods)
    is_dearer = state.price is not None and kept_for > state.price
    if is_dearer and any(map(offerings.is_open, offerings.of_group(state))):
        ledger.rollback(checkpoint)
        return False
    return True


def _could_be_given_back(info: NodeInfo, headroom_group: GroupState) -> bool:
    """A higher tier's empty node is left out: a trade would only buy it again."""
    state = info.state
    if state is None or info.priority > headroom_group.group.priority:
        return False
    return info.is_empty and state.size > state.minimum and state.group.scale_down.policy != "Never"


def vacant_spares(ledger: Ledger, state: GroupState) -> list[NodeInfo]:
    if not state.headroom:
        return []
    vacant = filter(_is_vacant, _in_service(ledger, state))
    return sorted(vacant, key=lambda info: bool(info.planned_pods))[: state.headroom]


def _in_service(ledger: Ledger, state: GroupState) -> list[NodeInfo]:
    infos = [info for info in ledger.infos if info.state is state and ledger.is_open(info)]
    return [i for i in infos if not (i.node and (i.node.cordoned or i.node.marks.drain))]


def _is_vacant(info: NodeInfo) -> bool:
    """Pods that a drain has yet to move may land elsewhere, so they use up no spare until then."""
    return not (info.assigned or (info.node and info.node.workloads))
