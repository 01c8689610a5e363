"""Finds nodes whose pods would fit on one new node together.

It is a knapsack: the new node is the bin, each old node's pods are one item, and an item's worth is
its node's price. Any node that suits the new one may be an item, whatever its group or tier.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from stepwell.core.consolidation.proposals import Move
from stepwell.core.disruption.reschedule import may_move
from stepwell.core.disruption.trades import ceiling, hourly_cost
from stepwell.core.model.pods import Shape
from stepwell.core.model.selectors import matches
from stepwell.core.packing.arrays import Flags, Ints, fill
from stepwell.core.provisioning.offerings import Offering
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo

# For each offering: how many of the most promising nodes are items, and how many start a filling.
_MOST_ITEMS, _MOST_SEEDS = 96, 32


class Merger:
    def __init__(self, ledger: Ledger, moves: Sequence[Move]) -> None:
        """`moves` come in the order of their promise."""
        self._ledger = ledger
        self._moves = moves
        requests = (move.candidate.node.requested for move in moves)
        sizes = [[each.get(name, 0) for name in ledger.resources] for each in requests]
        self._sizes: Ints = np.array(sizes, np.int64).reshape(len(moves), len(ledger.resources))
        self._worth = np.array([move.candidate.worth for move in moves])
        self._most_to_pay = np.array([ceiling([move]) for move in moves])
        self._shapes = [_distinct_shapes(move) for move in moves]
        self._apart = [_kept_apart(move) for move in moves]
        # Moves of one kind suit the same offerings, so only the first is asked.
        firsts: dict[Hashable, int] = {}
        self._first_alike = [firsts.setdefault(self._kind(n), n) for n in range(len(moves))]

    def merges(self, offering: Offering) -> Iterator[list[Move]]:
        room = np.array(self._ledger.vacancy(offering.info), np.int64).clip(min=0)
        small_enough = np.flatnonzero((self._sizes <= room).all(axis=1)).tolist()
        suits = cache(partial(self._suits, offering=offering))
        items = [index for index in small_enough if suits(self._first_alike[index])][:_MOST_ITEMS]
        if len(items) < 2:
            return
        sizes, seeds = self._sizes[items].T, min(len(items), _MOST_SEEDS)
        # Each row is one filling: its seed, and the other items that best fill what that leaves.
        is_seed = np.eye(seeds, len(items), dtype=np.int64)
        most = (1 - is_seed) * ~self._clashes(items, seeds)
        taken = is_seed + fill(sizes, room[:, None] - sizes[:, :seeds], most, self._worth[items])
        most_to_pay = np.where(taken, self._most_to_pay[items], 0).sum(axis=1)
        paying = taken[(taken.sum(axis=1) > 1) & (most_to_pay >= hourly_cost(offering.info))]
        for columns in dict.fromkeys(tuple(row.nonzero()[0]) for row in paying):
            yield self._without_clashes(items[column] for column in columns)

    def _kind(self, index: int) -> Hashable:
        (info, state, _, _), destination = self._moves[index]
        shapes = self._shapes[index]
        domains = (info.domain(r.topology_key) for s in shapes.values() for r in s.wide_rules)
        return state, destination, tuple(shapes), tuple(domains)

    def _suits(self, index: int, offering: Offering) -> bool:
        move, target = self._moves[index], offering.info
        source = move.candidate.info
        return (
            offering.state is not source.state
            and move.may_buy(offering)
            and all(
                not filters.placement_obstacle(shape.placement, target)
                and _keeps_its_zone(shape, source, target)
                and may_move(shape, source, target, move.destination)
                for shape in self._shapes[index].values()
            )
        )

    def _without_clashes(self, indices: Iterable[int]) -> list[Move]:
        chosen: list[Move] = []
        seen: set[str] = set()
        for index in indices:
            if seen.isdisjoint(self._apart[index]):
                chosen.append(self._moves[index])
                seen |= self._apart[index]
        return chosen

    def _clashes(self, items: list[int], seeds: int) -> Flags:
        """Whether two nodes cannot go in one trade: a row for each seed, a column for each item."""
        apart = [self._apart[index] for index in items]
        clashes = np.zeros((seeds, len(items)), np.bool_)
        for seed in range(seeds):
            if apart[seed]:
                clashes[seed] = [not apart[seed].isdisjoint(other) for other in apart]
        return clashes


def _distinct_shapes(move: Move) -> dict[Hashable, Shape]:
    """One of each kind, as far as the choice of a machine can tell them apart."""
    shapes = (pod.shape for pod in move.candidate.node.workloads)
    return {(s.placement, s.prefer, s.wants_accelerator, s.wide_rules): s for s in shapes}


def _keeps_its_zone(shape: Shape, source: NodeInfo, target: NodeInfo) -> bool:
    return all(
        source.domain(rule.topology_key) == target.domain(rule.topology_key)
        for rule in shape.wide_rules
    )


def _kept_apart(move: Move) -> set[str]:
    """Two nodes that share one of these cannot go in one trade.

    Such pods refuse each other's company or, if they are Stepwell's own, keep each other's node.
    """
    node = move.candidate.node
    repelling = {
        pod.shape.key for pod in node.repellers if pod.is_workload and _is_solitary(pod.shape)
    }
    return repelling | {"stepwell" for pod in node.workloads if pod.is_stepwell}


def _is_solitary(shape: Shape) -> bool:
    return bool(shape.host_ports) or any(
        matches(term.selector, shape.labels) for term in shape.anti_affinity
    )
