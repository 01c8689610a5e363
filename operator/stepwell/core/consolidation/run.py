"""One search for savings: who may go, what could be done, and what is done about it."""

import math
from typing import NamedTuple

from stepwell.core.consolidation import stillness
from stepwell.core.consolidation.commit import Committer
from stepwell.core.consolidation.eligibility import sort_out
from stepwell.core.consolidation.proposals import Appraiser, Proposal
from stepwell.core.consolidation.rehearsal import Rehearsal
from stepwell.core.consolidation.repacking import Repacker
from stepwell.core.consolidation.search import Methods
from stepwell.core.consolidation.steering import steer
from stepwell.core.consolidation.stock import Stock
from stepwell.core.consolidation.window import window_on
from stepwell.core.disruption import candidates
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.limits import Limits
from stepwell.core.disruption.trade_starter import TradeStarter
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.plan import Kept
from stepwell.core.model.search import Quotes, Search, Standing
from stepwell.core.model.snapshot import Options
from stepwell.core.provisioning.offerings import Offerings
from stepwell.core.provisioning.valuation import Valuation
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.state.fleet import Fleet

# Sets overlap, so the nodes that the chosen ones leave are tried together again, up to this often.
_ROUNDS_OF_SETS = 3
_MOST_QUOTES_KEPT = 20_000


class Consolidated(NamedTuple):
    kept: list[Kept]
    search: Search


class Consolidation:
    def __init__(
        self,
        fleet: Fleet,
        ledger: Ledger,
        offerings: Offerings,
        limits: Limits,
        starter: TradeStarter,
        options: Options,
        earlier: Search,
    ) -> None:
        now, effort = fleet.now, options.effort
        self._fleet = fleet
        self._limits = limits
        self._earlier = earlier
        self._in_service = candidates.in_service(ledger)
        for candidate in self._in_service:
            if candidate.status.marks.overdue:
                ledger.close(candidate.info)
        self._eligible = eligible = sort_out(self._in_service, fleet, limits)
        self._stillness = stillness.follow(earlier.stillness, self._in_service, now)
        self._valuation = valuation = Valuation(offerings)
        self._appraiser = Appraiser(
            fleet, valuation, self._stillness, skip_waits=options.skip_waits
        )
        movable = [each for each in eligible.busy + eligible.with_jobs if each.node.workloads]
        self._window = window_on(
            movable, earlier, self._appraiser, limits, most_pods=effort.pods, now=now
        )
        stock = Stock(fleet, offerings, starter)
        self._repacker = Repacker(
            ledger, offerings, stock, earlier.quotes, effort=effort.trades, now=now
        )
        self._methods = Methods(
            fleet,
            ledger,
            stock,
            valuation,
            self._appraiser,
            self._repacker,
            is_first_look=not earlier.stillness,
        )
        self._rehearsal = Rehearsal(ledger, offerings, eligible.empty, may_hold=options.hold)
        self._committer = Committer(
            fleet, ledger, limits, self._appraiser, self._rehearsal, starter
        )

    def run(self) -> Consolidated:
        eligible, committer = self._eligible, self._committer
        examined = [each for each in eligible.busy if each.node.name in self._window.names]
        for candidate in eligible.busy:
            if candidate.node.name not in self._window.names:
                self._pass_over(candidate)
        self._choose_moves(examined)
        self._mark_finishing()
        for candidate in examined:
            if candidate.info not in committer.chosen:
                self._keep(candidate)
        for candidate in eligible.empty:
            if candidate.info.planned_pods:
                self._keep(candidate)
            else:
                committer.give_back_empty(candidate)
        committer.close()
        steer(self._fleet, self._valuation, self._in_service, eligible.busy + eligible.with_jobs)
        kept = committer.kept | eligible.kept
        return Consolidated([Kept(*each) for each in kept.items()], self._next_search())

    def _choose_moves(self, examined: list[Candidate]) -> None:
        methods = self._methods
        proposals = [proposal for each in examined for proposal in methods.for_one_node(each)]
        proposals += methods.again(self._earlier.standing, examined)
        for _ in range(_ROUNDS_OF_SETS):
            proposals += methods.for_sets(filter(self._committer.is_free, examined))
            chosen = list(filter(self._committer.consider, self._ranked(proposals)))
            if not any(len(proposal.moves) > 1 for proposal in chosen):
                return
            proposals = []

    def _ranked(self, proposals: list[Proposal]) -> list[Proposal]:
        return sorted(proposals, key=self._appraiser.rank)

    def _keep(self, candidate: Candidate) -> None:
        candidate.unmark()
        self._committer.kept[candidate.node.name] = self._why_not_chosen(candidate)

    def _why_not_chosen(self, candidate: Candidate) -> Blocker:
        info, state, _, node = candidate
        if info.planned_pods:
            return blockers.TakesMovingPods()
        if self._limits.above_minimum(state) <= 0:
            return blockers.AtMinimum(state.minimum)
        return self._committer.kept.get(node.name) or blockers.PolicyEmpty()

    def _pass_over(self, candidate: Candidate) -> None:
        """No verdict this time: the node keeps its mark, or its lack of one."""
        _, state, status, node = candidate
        self._committer.kept[node.name] = blockers.NotExamined()
        if candidate.is_marked:
            self._rehearsal.keep_room_for(candidate)
            self._limits.earmark(state, status)
            self._fleet.timers.consolidate_at(candidate.due_at)

    def _mark_finishing(self) -> None:
        """New pods avoid a node that would go but for its Jobs, so that it empties by itself."""
        finishing = set()
        marked = [each for each in self._eligible.with_jobs if each.status.marks.finishing]
        unmarked = [each for each in self._eligible.with_jobs if not each.status.marks.finishing]
        # Those already marked go first, so that two nodes do not take turns. They are tried twice,
        # since a spread may let one's pods move only once another's have.
        for each in (*marked, *marked, *unmarked):
            if each.info not in finishing and self._would_go_but_for_its_jobs(each):
                finishing.add(each.info)
        for info, state, status, _ in self._in_service:
            if state.fresh and status.marks.finishing != (info in finishing):
                status.mark(finishing=info in finishing)

    def _would_go_but_for_its_jobs(self, candidate: Candidate) -> bool:
        """A node that this pass cannot judge keeps its `finishing` mark, or its lack of one."""
        is_marked = candidate.status.marks.finishing
        if not candidate.node.workloads:
            return not candidate.info.planned_pods  # its last Job is on its way out
        if candidate.node.name not in self._window.names:
            return is_marked
        proposals = self._ranked(self._methods.for_one_node(candidate))
        would_go = any(map(self._committer.consider_for_later, proposals))
        return would_go or (is_marked and self._repacker.ran_out_of_effort)

    def _next_search(self) -> Search:
        timers, window, soon = self._fleet.timers, self._window, self._fleet.now + 1
        next_round_at = min(
            self._earlier.next_round_at,
            soon if self._repacker.ran_out_of_effort else timers.next_consolidation,
        )
        timers.consolidate_at(soon if window.cursor else max(soon, next_round_at))
        unexamined = [
            each for each in self._earlier.standing if window.names.isdisjoint(each.going)
        ]
        return Search(
            window.cursor,
            next_round_at if window.cursor else math.inf,
            self._quotes_to_keep(),
            (*self._committer.standing, *filter(self._is_still_marked, unexamined)),
            self._stillness,
        )

    def _is_still_marked(self, standing: Standing) -> bool:
        found = (self._fleet.managed.get(name) for name in standing.going)
        return all(each and each[1].marks.unneeded_since is not None for each in found)

    def _quotes_to_keep(self) -> Quotes:
        quotes = self._repacker.quotes
        if not (self._window.cursor or self._earlier.cursor):
            return quotes
        # This pass saw only some of the nodes. The others' quotes are kept for their next turn.
        return dict([*self._earlier.quotes.items(), *quotes.items()][-_MOST_QUOTES_KEPT:])
