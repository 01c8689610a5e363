"""The methods that propose moves. Each goes by sizes and prices, and `commit.py` tests the fit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from stepwell.core.consolidation.merging import Merger
from stepwell.core.consolidation.proposals import Appraiser, Move, Proposal
from stepwell.core.consolidation.repacking import Repacker, is_zonal
from stepwell.core.consolidation.stock import Stock
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.reschedule import is_reserved
from stepwell.core.disruption.trades import LEAST_SAVING
from stepwell.core.model.disruption import Destination
from stepwell.core.model.search import Standing
from stepwell.core.packing.solve import pack_quickly, solve
from stepwell.core.provisioning.valuation import Pool, Valuation
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.state.fleet import Fleet

# How many of a pool's most wasteful nodes are repacked together.
_QUICK_SETS, _THOROUGH_SETS = (2, 3, 4), (6, 10, 16)
# A thorough packing is dear, so this share of the pool's wasteful nodes must first have been still
# for this many times `scaleDown.after`.
_NEARLY_ALL, _STILL_FOR = 0.8, 12
_MOST_PODS_IN_A_SET = 100
# A large enough set always has some saving, which is not worth evicting well-packed pods for.
_LEAST_WASTE = 0.1


class Methods:
    def __init__(
        self,
        fleet: Fleet,
        ledger: Ledger,
        stock: Stock,
        valuation: Valuation,
        appraiser: Appraiser,
        repacker: Repacker,
        *,
        is_first_look: bool,
    ) -> None:
        self._fleet = fleet
        self._ledger = ledger
        self._stock = stock
        self._valuation = valuation
        self._appraiser = appraiser
        self._repacker = repacker
        self._is_first_look = is_first_look

    def for_one_node(self, candidate: Candidate) -> list[Proposal]:
        trades = (self._repack([move]) for move in self._trade_moves(candidate))
        return list(filter(None, chain(self._remove(candidate), *trades)))

    def for_sets(self, candidates: Iterable[Candidate]) -> list[Proposal]:
        promising = sorted(candidates, key=self._appraiser.promise, reverse=True)
        moves = [move for candidate in promising for move in self._trade_moves(candidate)]
        return list(filter(None, chain(self._merge(moves), self._repack_sets(moves))))

    def again(
        self, standing: Iterable[Standing], candidates: Iterable[Candidate]
    ) -> list[Proposal]:
        """The trades whose nodes an earlier search marked, as far as they can still be made."""
        named = {each.node.name: each for each in candidates}
        proposals = []
        for going, names, fillings in standing:
            moves = [Move(named[name], to) for name, to in going.items() if name in named]
            is_allowed = all(move in self._trade_moves(move.candidate) for move in moves)
            if len(moves) == len(going) and is_allowed and (coming := self._stock.named(names)):
                proposals.append(self._appraiser.propose(moves, coming, fillings=fillings))
        return list(filter(None, proposals))

    # Where a node's pods may go.

    def _trade_moves(self, candidate: Candidate) -> list[Move]:
        if is_reserved(candidate.info):
            return []
        moves = []
        if self._may_move_back(candidate):
            moves.append(Move(candidate, Destination.BETTER_TIER))
        if candidate.state.group.scale_down.policy == "Underutilized":
            moves.append(Move(candidate, Destination.SAME_TIER_OR_BETTER))
        return moves

    def _may_move_back(self, candidate: Candidate) -> bool:
        settings, node = candidate.state.group.scale_down, candidate.node
        has_better = candidate.info.priority < self._highest_tier or any(
            pod.shape.prefer for pod in node.workloads
        )
        if settings.move_back == "Never" or not has_better:
            return False
        return self._appraiser.is_wait_over(node.created + settings.move_back_after)

    @cached_property
    def _highest_tier(self) -> int:
        return max(state.group.priority for state in self._fleet.groups.values())

    @cached_property
    def _lowest_tier_in_use(self) -> float:
        """Nodes of no group count as of priority 0."""
        return min((info.priority for info in self._ledger.infos), default=math.inf)

    # The methods.

    def _remove(self, candidate: Candidate) -> Iterator[Proposal | None]:
        """Its pods go to the nodes that are there."""
        if candidate.state.group.scale_down.policy != "Underutilized":
            return
        destinations = [Destination.SAME_TIER_OR_BETTER]
        if self._may_move_back(candidate):
            destinations.append(Destination.BETTER_TIER)
        if candidate.info.priority > self._lowest_tier_in_use:
            destinations.append(Destination.ANY_TIER)
        for destination in destinations:
            yield self._appraiser.propose([Move(candidate, destination)])

    def _repack(
        self, moves: Sequence[Move], *, thorough: bool = False
    ) -> Iterator[Proposal | None]:
        """New nodes take all their pods."""
        if not (moves[0].climbs or self._is_worth_a_quote(moves)):
            return
        names, fillings = self._repacker.quote(moves, solve if thorough else pack_quickly)
        if coming := self._stock.named(names):
            yield self._appraiser.propose(moves, coming, fillings=fillings)

    def _merge(self, moves: Sequence[Move]) -> Iterator[Proposal | None]:
        """One new node takes the pods of several."""
        if len(moves) < 2:
            return
        merger = Merger(self._ledger, moves)
        for offering in self._stock.on_sale:
            for merged in merger.merges(offering):
                yield self._appraiser.propose(merged, [offering])

    def _repack_sets(self, moves: Sequence[Move]) -> Iterator[Proposal | None]:
        """For the nodes that no one machine merges, such as three that would fit on two."""
        pools: dict[tuple[Pool, Destination, str], list[Move]] = defaultdict(list)
        for move in moves:
            info, state, _, node = move.candidate
            is_worth_it = move.climbs or self._valuation.wasted_share(info) >= _LEAST_WASTE
            if is_worth_it and not any(pod.is_stepwell for pod in node.workloads):
                zone = info.zone if any(map(is_zonal, node.workloads)) else ""
                pools[self._valuation.pool(state), move.destination, zone].append(move)
        for pool in pools.values():
            still = [move for move in pool if self._has_long_been_still(move.candidate)]
            for chosen in _first_few(pool, _QUICK_SETS):
                yield from self._repack(chosen)
            if len(still) >= _NEARLY_ALL * len(pool):
                for chosen in _first_few(still, _THOROUGH_SETS):
                    yield from self._repack(chosen, thorough=True)

    def _has_long_been_still(self, candidate: Candidate) -> bool:
        wait = _STILL_FOR * candidate.state.group.scale_down.after
        return self._appraiser.is_wait_over(self._appraiser.still_since(candidate) + wait)

    def _is_worth_a_quote(self, moves: Sequence[Move]) -> bool:
        """For a trade within a tier, which saves no more than its nodes waste.

        If even that saving would have to wait, the search can wait too. But a command has only its
        first look, and must be able to say what the node waits for.
        """
        waste = sum(self._appraiser.waste(move.candidate) for move in moves)
        if waste < LEAST_SAVING * sum(move.candidate.worth for move in moves) - 1e-9:
            return False
        is_ripe = self._appraiser.is_wait_over(self._appraiser.markable_at(moves, waste))
        return is_ripe or self._is_first_look


def _first_few(moves: list[Move], sizes: Sequence[int]) -> Iterator[list[Move]]:
    for size in dict.fromkeys(min(size, len(moves)) for size in sizes):
        pods = sum(len(move.candidate.node.workloads) for move in moves[:size])
        if size == 2 or (size > 2 and pods <= _MOST_PODS_IN_A_SET):
            yield moves[:size]
