"""Where a running pod may be moved to, and the planning of some nodes' pods on the others."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from stepwell.core.model.disruption import Destination
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.model.search import Filling
from stepwell.core.model.selectors import OS
from stepwell.core.provisioning.offerings import standing
from stepwell.core.scheduling.capacity import Scoring
from stepwell.core.scheduling.demand import Demand, classes, count_unplaced
from stepwell.core.scheduling.ledger import Accept, Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell_providers.values import CapacityType

Held = Mapping[NodeInfo, Filling]


class _Way(NamedTuple):
    """One way in which evicted pods may come to be placed."""

    scoring: Scoring
    smallest_first: bool = False


_PACKED = _Way(Scoring.MOST_ALLOCATED)
_LARGEST_FIRST = _Way(Scoring.LEAST_ALLOCATED)
_SMALLEST_FIRST = _Way(Scoring.LEAST_ALLOCATED, smallest_first=True)


def is_reserved(info: NodeInfo) -> bool:
    description = info.state.memory.description if info.state else None
    return description is not None and description.capacity_type is CapacityType.RESERVED


def is_ready_for_pods(info: NodeInfo) -> bool:
    """Whether it has started, and is not held for the waiting pods that it was bought for."""
    return info.origin is Origin.EXISTING and not (info.node and info.node.marks.hold)


def may_move(shape: Shape, source: NodeInfo, target: NodeInfo, destination: Destination) -> bool:
    """Whether the move serves its purpose, and leaves the pod no worse off on its own ladder."""
    if target.status and target.status.is_sick:
        return False
    if source.labels.get(OS, "linux") != target.labels.get(OS, "linux"):
        return False  # the scheduler may allow it, but the pod's image would not start
    if not _is_within(destination, shape, source, target):
        return False
    if is_reserved(source) and not is_reserved(target) and destination is not Destination.ANYWHERE:
        return False  # that money is spent already
    # A CPU-only pod would keep a dear node busy, and crowd out the pods that it is there for.
    return shape.wants_accelerator or source.is_accelerator or not target.is_accelerator


def _is_within(destination: Destination, shape: Shape, source: NodeInfo, target: NodeInfo) -> bool:
    here, there = standing(shape, source.state), standing(shape, target.state)
    match destination:
        case Destination.ANYWHERE:
            return True
        case Destination.ANY_TIER:
            return there.preference <= here.preference
        case Destination.SAME_TIER_OR_BETTER:
            return there <= here
        case Destination.BETTER_TIER:
            return target.state is not None and there < here


def try_reschedule(
    ledger: Ledger,
    sources: Mapping[NodeInfo, Destination],
    *,
    new: Collection[NodeInfo] = (),
    upcoming: bool = False,
    cautious: bool = False,
    avoid: Container[NodeInfo] = (),
    held: Held | None = None,
) -> Pod | None:
    """Plan the nodes' pods elsewhere, or change nothing and return the pod that is stranded.

    The nodes drain one after another. `new` are the nodes that are bought for them, which take the
    pods first. With `upcoming`, all that are on their way count too.
    The scheduler will place the pods in its own way and order, so with `cautious` they must also
    fit when each goes to the emptiest node, largest first and smallest first. The `held` nodes
    take the pods of their fillings before all that.
    """
    start = ledger.checkpoint()

    def is_usable(info: NodeInfo) -> bool:
        return info in new or ((upcoming or is_ready_for_pods(info)) and info not in avoid)

    def is_preferred(info: NodeInfo) -> bool:
        is_shunned = info not in new and info.status and info.status.marks.repels_softly
        return not is_shunned and is_usable(info)

    def attempt(way: _Way) -> Pod | None:
        ledger.rollback(start)
        is_packed = way.scoring is Scoring.MOST_ALLOCATED
        first = new.__contains__ if new and is_packed else is_preferred
        return _move_all(ledger, sources, way, held or {}, choices=(first, is_usable))

    shapes = {pod.shape.key for info in sources if info.node for pod in info.node.workloads}
    # The plan that is kept is the last. It uses the fullest nodes, so that the emptier can go next.
    kept = _PACKED
    stranded = attempt(kept)
    if stranded and stranded.shape.rules and len(shapes) > 1:
        kept = _LARGEST_FIRST  # which leaves more room beside each pod for those that follow it
        stranded = attempt(kept)
    if cautious and len(shapes) > 1 and not stranded:
        stranded = attempt(_LARGEST_FIRST) or attempt(_SMALLEST_FIRST) or attempt(kept)
    if stranded:
        ledger.rollback(start)
    return stranded


def reschedule_as_the_scheduler_would(
    ledger: Ledger, sources: Collection[NodeInfo], choices: Sequence[Accept], held: Held
) -> Pod | None:
    """Plan each evicted pod on the emptiest node. If one is stranded, nothing is planned."""
    start = ledger.checkpoint()
    anywhere = dict.fromkeys(sources, Destination.ANYWHERE)
    if stranded := _move_all(ledger, anywhere, _LARGEST_FIRST, held, choices):
        ledger.rollback(start)
    return stranded


def _move_all(
    ledger: Ledger,
    sources: Mapping[NodeInfo, Destination],
    way: _Way,
    held: Held,
    choices: Sequence[Accept],
) -> Pod | None:
    """A pod takes a node of the second choice only if none of the first has room."""
    for source in sources:
        ledger.close(source)
    for source, destination in sources.items():
        assert source.node
        ledger.vacate(source)
        demands = classes(source.node.workloads, ledger)
        for (info, filling), demand in product(held.items(), demands):
            if demand.shape.key in filling:
                places = info.vacant_places(filling)[demand.shape.key]
                ledger.fill_node(demand.shape, info, min(places, demand.unplaced()))
        move = partial(_move_alike, ledger, source, destination, way.scoring, choices)
        if stranded := _move(demands[::-1] if way.smallest_first else demands, move):
            return stranded
    return None


def _move(demands: list[Demand], move_alike: Callable[[Demand], None]) -> Pod | None:
    """Pods that want company go once the others are placed, and may be the company of more."""
    waiting = sorted(demands, key=lambda demand: bool(demand.shape.affinity))
    while waiting:
        left = count_unplaced(waiting)
        for demand in waiting:
            move_alike(demand)
            if demand.unplaced() and not (demand.shape.affinity or demand.shape.spread):
                return demand.pods[-1]
        waiting = [demand for demand in waiting if demand.unplaced()]
        if waiting and count_unplaced(waiting) == left:
            return waiting[0].pods[-1]
    return None


def _move_alike(
    ledger: Ledger,
    source: NodeInfo,
    destination: Destination,
    scoring: Scoring,
    choices: Sequence[Accept],
    demand: Demand,
) -> None:
    def accept(choice: Accept, info: NodeInfo) -> bool:
        return choice(info) and may_move(demand.shape, source, info, destination)

    accepts = [partial(accept, choice) for choice in choices]
    while left := demand.unplaced():
        # Which node is the emptiest changes with every pod.
        count = 1 if scoring is Scoring.LEAST_ALLOCATED else left
        if not any(ledger.fill(demand.shape, count, each, scoring=scoring) for each in accepts):
            return
