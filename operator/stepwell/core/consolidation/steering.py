"""Sends new pods to the fuller nodes, so that the emptier ones run dry with no eviction.

Left alone, kube-scheduler does the opposite: it gives each pod to the emptiest node.
"""

from collections import defaultdict
from collections.abc import Sequence

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.reschedule import is_reserved
from stepwell.core.provisioning.valuation import Pool, Valuation
from stepwell.core.state.fleet import Fleet

# A node is filled last if it wastes this share of its price, and is among the sixth of its pool
# and zone that waste most money. The others leave a soft spread enough nodes to choose from.
_WASTEFUL, _ONE_IN = 0.1, 6
_STICKINESS = 0.05  # of a node's price, so that a mark does not come and go with one small pod
# Pods count as arriving for this many times `scaleDown.after` since the last one did.
_ARRIVING_FOR = 6


def steer(
    fleet: Fleet,
    valuation: Valuation,
    in_service: Sequence[Candidate],
    movable: Sequence[Candidate],
) -> None:
    last_arrival = max((each.node.last_binding for each in in_service), default=0)
    is_moving = any(
        s.marks.is_going and s.node and s.node.workloads for _, s in fleet.managed.values()
    )
    neighbours: dict[tuple[Pool, str], list[Candidate]] = defaultdict(list)
    for candidate in _of_lowest_tiers(movable, valuation):
        settings = candidate.state.group.scale_down
        is_arriving = fleet.now < last_arrival + _ARRIVING_FOR * settings.after
        if (is_arriving or is_moving) and not candidate.status.marks.is_going:
            neighbours[valuation.pool(candidate.state), candidate.info.zone].append(candidate)
    last = {each.info for nodes in neighbours.values() for each in _emptiest(nodes, valuation)}
    for info, state, status, _ in in_service:
        if info in last:
            fleet.timers.consolidate_at(last_arrival + _ARRIVING_FOR * state.group.scale_down.after)
        if not status.marks.bought_for and status.marks.fill_last != (info in last):
            status.mark(fill_last=info in last)


def _of_lowest_tiers(movable: Sequence[Candidate], valuation: Valuation) -> list[Candidate]:
    """Pods that avoided a better node might keep a worse one in use. A reserved one is paid for."""
    pools = {valuation.pool(each.state) for each in movable}
    lowest = {pool for pool in pools if not any(map(pool.is_above, pools))}
    return [
        each
        for each in movable
        if valuation.pool(each.state) in lowest and not is_reserved(each.info)
    ]


def _emptiest(candidates: list[Candidate], valuation: Valuation) -> list[Candidate]:
    def share(each: Candidate) -> float:
        return valuation.wasted_share(each.info) + _STICKINESS * each.status.marks.fill_last

    wasteful = [each for each in candidates if share(each) >= _WASTEFUL]
    wasteful.sort(key=lambda each: share(each) * valuation.price(each.info), reverse=True)
    return wasteful[: len(candidates) // _ONE_IN]
