"""Buys the cheapest nodes of one tier for pods that have no say in each other's place.

It translates demands and offerings into the solver's items and bins, and its answer back.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import chain

from stepwell.core.model import resources as r
from stepwell.core.packing.problem import Bin, Item, Limit, Pattern, Problem
from stepwell.core.packing.solve import Packer
from stepwell.core.provisioning.offerings import Offering
from stepwell.core.provisioning.scope import Scope
from stepwell.core.scheduling.demand import Demand, count_unplaced
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo


def buy_cheapest(scope: Scope, fitting: Mapping[Demand, list[Offering]], packer: Packer) -> None:
    """`fitting` gives each demand the offerings that it may buy."""
    ledger, offerings = scope.ledger, scope.offerings
    named = dict.fromkeys(chain.from_iterable(fitting.values()))
    on_sale = [offering for offering in named if offerings.is_open(offering)]
    wanted = {demand: set(fitting[demand]) for demand in fitting if demand.unplaced()}
    if not on_sale or not wanted:
        return
    bins = _alike_offerings(scope, on_sale, list(wanted.values()))
    items, queues = _items(ledger, wanted, bins)
    problem = _problem(scope, items, bins)
    patterns, failure = packer(problem)
    ledger.solver_failure = failure or ledger.solver_failure
    _carry_out(scope, problem, patterns, bins, queues)


def _alike_offerings(
    scope: Scope, on_sale: list[Offering], wanted: list[set[Offering]]
) -> list[list[Offering]]:
    """Offerings that differ in nothing that matters here are one bin, and share its growth."""
    traits = {
        offering: (
            offering.price,
            *scope.vacancy(offering.info),
            *(offering in each for each in wanted),
            *(cap.weights.get(offering.state.name) for cap in scope.offerings.caps),
        )
        for offering in on_sale
    }
    kinds = {(offering.state, each) for offering, each in traits.items()}
    kinds_in_group = Counter(state for state, _ in kinds)
    bins: dict[object, list[Offering]] = defaultdict(list)
    for offering, each in traits.items():
        # A group whose zones differ has one maximum over several bins, so it shares with no other.
        owner = offering.state if kinds_in_group[offering.state] > 1 else None
        bins[each, owner].append(offering)
    return list(bins.values())


def _items(
    ledger: Ledger, wanted: Mapping[Demand, set[Offering]], bins: list[list[Offering]]
) -> tuple[list[Item], list[deque[Demand]]]:
    """Demands that are alike to the solver are one item. Returns each item's demands, too."""
    queues: dict[tuple[tuple[int, ...], frozenset[int], str], deque[Demand]] = defaultdict(deque)
    for demand, fitting in wanted.items():
        allowed = frozenset(n for n, alike in enumerate(bins) if alike[0] in fitting)
        apart = demand.shape.key if ledger.topology.most_per_node(demand.shape) else ""
        queues[ledger.size_of(demand.shape), allowed, apart].append(demand)
    items = [
        Item(size, count_unplaced(queue), allowed, ledger.topology.most_per_node(queue[0].shape))
        for (size, allowed, _), queue in queues.items()
    ]
    return items, list(queues.values())


def _problem(scope: Scope, items: list[Item], bins: list[list[Offering]]) -> Problem:
    """Only the resources that some pod asks for become dimensions."""
    ledger = scope.ledger
    totals = [sum(i.size[d] * i.count for i in items) for d in range(len(ledger.resources))]
    asked = [d for d, total in enumerate(totals) if total]

    def item_of(item: Item) -> Item:
        return Item(tuple(item.size[d] for d in asked), item.count, item.bins, item.most_per_bin)

    def bin_of(alike: list[Offering]) -> Bin:
        offering, zones = alike[0], {each.info.zone for each in alike}
        free = scope.vacancy(offering.info)
        capacity = (totals[d] if free[d] > r.UNLIMITED // 2 else max(0, free[d]) for d in asked)
        return Bin(tuple(capacity), offering.price, district=zones.pop() if len(zones) == 1 else "")

    return Problem(
        tuple(map(item_of, items)),
        tuple(map(bin_of, bins)),
        tuple(limit for limit in _limits(scope, bins) if any(limit.weights)),
    )


def _limits(scope: Scope, bins: list[list[Offering]]) -> Iterator[Limit]:
    """The groups' maximums, then the NodeBudgets' caps."""
    offerings = scope.offerings
    groups = [frozenset(offering.state for offering in alike) for alike in bins]
    for states in dict.fromkeys(groups):
        weights = tuple(float(each == states) for each in groups)
        yield Limit(weights, sum(map(offerings.available, states)))
    for cap in offerings.caps:
        weights = tuple(cap.weights.get(alike[0].state.name) or 0 for alike in bins)
        yield Limit(weights, cap.left(scope.ledger.bought))


def _carry_out(
    scope: Scope,
    problem: Problem,
    packing: list[Pattern],
    bins: list[list[Offering]],
    queues: list[deque[Demand]],
) -> None:
    ledger, offerings = scope.ledger, scope.offerings
    patterns = [
        (pattern, [offering for n in _equals(problem, pattern) for offering in bins[n]])
        for pattern in packing
    ]
    # Patterns with a choice of group go last, so that they leave the others their only one.
    for pattern, choices in sorted(patterns, key=lambda pair: len(pair[1])):
        models: dict[Offering, tuple[NodeInfo, dict[Demand, int]]] = {}
        for _ in range(pattern.copies):
            offering = min(filter(offerings.is_open, choices), key=offerings.crowding, default=None)
            if offering is None:
                break
            model, pods = models.get(offering, (None, {}))
            if model and all(demand.unplaced() >= n for demand, n in pods.items()):
                floors = (floor.shape for floor in scope.floors_on(offering.info))
                ledger.buy_another(model, [*floors, *(demand.shape for demand in pods)])
            else:
                info = scope.buy(offering.info)
                models[offering] = info, _fill(ledger, info, pattern, queues)


def _fill(
    ledger: Ledger, info: NodeInfo, pattern: Pattern, queues: list[deque[Demand]]
) -> dict[Demand, int]:
    """Plan one copy of the pattern on the node. Returns how many pods each demand placed."""
    placed = {}
    for item, wanted in pattern.items.items():
        queue = queues[item]
        while wanted:
            if n := min(wanted, queue[0].unplaced()):
                ledger.place(queue[0].shape, info, n)
                placed[queue[0]] = n
                wanted -= n
            else:
                queue.popleft()
    return placed


def _equals(problem: Problem, pattern: Pattern) -> list[int]:
    """The bins that are just as good for this pattern, so that they can share the growth."""
    return [
        n
        for n, other in enumerate(problem.bins)
        if other == problem.bins[pattern.bin]
        and all(n in problem.items[item].bins for item in pattern.items)
    ]
