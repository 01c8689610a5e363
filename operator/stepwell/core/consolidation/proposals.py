"""Proposals, which say what goes and what comes, and how each is priced and ranked."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stepwell.core.consolidation import eviction_price
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.trades import ceiling, hourly_cost
from stepwell.core.model.disruption import Destination, DisruptionReason
from stepwell.core.model.search import Filling, Standing, Stillness
from stepwell.core.provisioning.offerings import Offering
from stepwell.core.provisioning.valuation import Valuation
from stepwell.core.scheduling.node_info import NodeInfo
from stepwell.core.state.fleet import Fleet


class Move(NamedTuple):
    candidate: Candidate
    destination: Destination  # of its pods

    @property
    def climbs(self) -> bool:
        return self.destination is Destination.BETTER_TIER

    def may_buy(self, offering: Offering) -> bool:
        """Whether the offering is of the tier that the move is to."""
        info, _, _, node = self.candidate
        if not self.climbs:
            return offering.info.priority == info.priority
        return offering.info.priority > info.priority or any(
            offering.state.name in pod.shape.prefer for pod in node.workloads
        )


class Proposal(NamedTuple):
    moves: Sequence[Move]
    coming: Sequence[Offering]  # none for a removal
    saving: float  # in USD an hour
    merit: float  # the waste that it removes for each eviction
    wait: float  # in seconds, for the saving to earn the price of its evictions
    earned_at: float
    fillings: Sequence[Filling] = ()  # the solver's, for the new nodes

    @property
    def going(self) -> list[Candidate]:
        return [move.candidate for move in self.moves]

    @property
    def climbs(self) -> bool:
        return all(move.climbs for move in self.moves)

    @property
    def notice(self) -> float:
        """For how long its nodes are marked before it begins."""
        if self.coming and self.climbs:
            return 0
        return max(each.state.group.scale_down.after for each in self.going)

    @property
    def markable_at(self) -> float:
        return self.earned_at - self.notice

    @property
    def is_marked(self) -> bool:
        return all(each.is_marked for each in self.going)

    def reason(self, move: Move) -> DisruptionReason:
        if not self.coming:
            return DisruptionReason.UNDERUTILIZED
        return DisruptionReason.MOVED_BACK if move.climbs else DisruptionReason.REPLACED

    def as_standing(self) -> Standing:
        going = {move.candidate.node.name: move.destination for move in self.moves}
        coming = tuple(each.info.name for each in self.coming)
        return Standing(going, coming, self.fillings)


class _Account(NamedTuple):
    """What one busy node costs, and what emptying it would."""

    price: float  # in USD an hour
    waste: float  # in USD an hour
    evictions: float  # how many, with a dear pod counting as several
    to_evict: float  # in USD, for a move within its tier
    to_move_back: float  # in USD, for a move to a higher tier


class Appraiser:
    def __init__(
        self,
        fleet: Fleet,
        valuation: Valuation,
        stillness: Mapping[str, Stillness],
        *,
        skip_waits: bool,
    ) -> None:
        self._fleet = fleet
        self._valuation = valuation
        self._stillness = stillness
        self._skip_waits = skip_waits
        self._accounts: dict[NodeInfo, _Account] = {}

    def propose(
        self,
        moves: Sequence[Move],
        coming: Sequence[Offering] = (),
        *,
        fillings: Sequence[Filling] = (),
    ) -> Proposal | None:
        """None for a trade that does not pay, or whose one new node is like one that goes."""
        if not coming:
            price = sum(self._account(move.candidate).price for move in moves)
            return self._appraised(moves, (), price)
        cost = sum(hourly_cost(each.info) for each in coming)
        groups = {move.candidate.state for move in moves}
        if cost > ceiling(moves) or (len(coming) == 1 and coming[0].state in groups):
            return None
        worth = sum(move.candidate.worth for move in moves)
        saving = worth - cost if cost < math.inf else 0
        return self._appraised(moves, coming, saving)._replace(fillings=fillings)

    def rank(self, proposal: Proposal) -> tuple[bool, bool, float, int, float]:
        """Lower is first. Marked nodes keep their turn, and pods go down the ladder last."""
        has_its_turn = proposal.is_marked and self.is_near(proposal)
        descends = any(move.destination is Destination.ANY_TIER for move in proposal.moves)
        merit = round(proposal.merit, 6)  # so that a set that adds nothing ties with its nodes
        return not has_its_turn, descends, -merit, len(proposal.moves), -proposal.saving

    def promise(self, candidate: Candidate) -> float:
        """The merit of a move that removed all of the node's waste."""
        account = self._account(candidate)
        return account.waste / account.evictions

    def waste(self, candidate: Candidate) -> float:
        return self._account(candidate).waste

    def still_since(self, candidate: Candidate) -> float:
        return self._stillness[candidate.node.uid].since

    def markable_at(self, moves: Sequence[Move], saving: float) -> float:
        """When the nodes could be marked for a trade within their tier that saved so much."""
        return self._appraised(moves, (), saving).markable_at

    def is_near(self, proposal: Proposal) -> bool:
        """Whether its saving has so nearly earned its evictions that its nodes may be marked."""
        return self._has_come(proposal.markable_at)

    def is_wait_over(self, time: float) -> bool:
        """Whether `time` has come. If it has not, this asks for a search when it does."""
        self._fleet.timers.consolidate_at(time)
        return self._has_come(time)

    def _has_come(self, time: float) -> bool:
        return self._skip_waits or self._fleet.now >= time - 1e-3

    def _appraised(
        self, moves: Sequence[Move], coming: Sequence[Offering], saving: float
    ) -> Proposal:
        going = [move.candidate for move in moves]
        accounts = [self._account(each) for each in going]
        price = sum(account.to_evict for account in accounts)
        # Room that pods take within a tier could have served another move, so it is no gain.
        removed = sum(
            a.price if m.climbs else a.waste for m, a in zip(moves, accounts, strict=True)
        )
        if all(move.climbs for move in moves):
            since = max(each.node.created for each in going)
            wait = self._wait_to_move_back(moves, saving)
        else:
            since = max(map(self.still_since, going))
            after = max(each.state.group.scale_down.after for each in going)
            wait = after * eviction_price.waits_within_a_tier(price, saving)
        merit = min(saving, removed) / sum(account.evictions for account in accounts)
        return Proposal(moves, coming, saving, merit, wait, since + wait)

    def _wait_to_move_back(self, moves: Sequence[Move], saving: float) -> float:
        after = max(move.candidate.state.group.scale_down.move_back_after for move in moves)
        if ceiling(moves) == math.inf:
            return after  # the user has asked for it, whatever it saves
        price = sum(self._account(move.candidate).to_move_back for move in moves)
        return after * eviction_price.waits_to_move_back(price, saving)

    def _account(self, candidate: Candidate) -> _Account:
        info, state, _, node = candidate
        if info not in self._accounts:
            price, value = self._valuation.price(info), self._valuation.value(node.requested, state)
            self._accounts[info] = _Account(
                price,
                max(0, price - value),
                sum(map(eviction_price.dearness, node.workloads)),
                eviction_price.price_of(node.workloads, value),
                eviction_price.price_of(node.workloads),
            )
        return self._accounts[info]
