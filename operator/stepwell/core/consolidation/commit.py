"""Takes proposals in turn, checks each against the limits, and acts on those that pass.

A chosen proposal first waits until its saving has nearly earned its evictions. Its nodes are then
marked unneeded for `scaleDown.after`, and after that it begins. All along it holds its place in the
ledger, so that no later one counts on a node that is to go, or on room that is spoken for.
"""

from stepwell.core.consolidation.proposals import Appraiser, Proposal
from stepwell.core.consolidation.rehearsal import Rehearsal
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.lifecycle import Lifecycle
from stepwell.core.disruption.limits import Limits
from stepwell.core.disruption.reschedule import is_reserved
from stepwell.core.disruption.trade_starter import Start, TradeStarter
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import DisruptionReason
from stepwell.core.model.search import Standing
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet


class Committer:
    def __init__(
        self,
        fleet: Fleet,
        ledger: Ledger,
        limits: Limits,
        appraiser: Appraiser,
        rehearsal: Rehearsal,
        starter: TradeStarter,
    ) -> None:
        self._fleet = fleet
        self._ledger = ledger
        self._limits = limits
        self._appraiser = appraiser
        self._rehearsal = rehearsal
        self._starter = starter
        self._lifecycle = Lifecycle(fleet, limits)
        self._not_bought: list[NodeInfo] = []  # planned for the trades that do not begin now
        self.chosen: set[NodeInfo] = set()
        self.kept: dict[str, Blocker] = {}  # what each node waits for, or why it was not chosen
        self.standing: list[Standing] = []

    def consider(self, proposal: Proposal) -> bool:
        """Returns whether it is chosen."""
        if not self._is_allowed(proposal):
            return False
        is_near = self._appraiser.is_near(proposal)
        is_waiting = is_near and proposal.is_marked
        is_due = is_waiting and self._appraiser.is_wait_over(self._due_at(proposal))
        # The cautious check costs four times as much, so it is made as the wait begins and ends.
        cautious = is_near and (is_due or not proposal.is_marked)
        new = self._choose(proposal, is_near=is_near, is_due=is_due, cautious=cautious)
        if new is None:
            return False
        wait = self._wait(proposal) if is_near else self._wait_until_earned(proposal)
        start = Start(wait, new) if wait else self._begin(proposal, new)
        if start:
            self.kept |= {each.node.name: start.wait for each in proposal.going}
            self._not_bought += start.not_bought
        if proposal.coming and proposal.is_marked and not proposal.going[0].status.marks.drain:
            self.standing.append(proposal.as_standing())
        return True

    def consider_for_later(self, proposal: Proposal) -> bool:
        """For a node whose pods cannot move now. Returns whether it would go if they could."""
        new = None
        if self._is_allowed(proposal):
            new = self._choose(proposal, is_near=False, is_due=False, cautious=False)
        self._not_bought += new or ()
        return new is not None

    def give_back_empty(self, candidate: Candidate) -> None:
        candidate.mark_unneeded(self._fleet.now)
        if self._appraiser.is_wait_over(candidate.due_at):
            self._begin_removal(candidate, DisruptionReason.EMPTY)
        else:
            self.kept[candidate.node.name] = blockers.Unneeded(candidate.due_at - self._fleet.now)

    def close(self) -> None:
        for info in self._not_bought:
            if info.origin is Origin.PLANNED:
                self._ledger.drop(info)

    # Choosing.

    def is_free(self, candidate: Candidate) -> bool:
        return candidate.info not in self.chosen and not candidate.info.planned_pods

    def _is_allowed(self, proposal: Proposal) -> bool:
        going = proposal.going
        if not all(map(self.is_free, going)):
            return False
        if any(map(self._starter.is_being_probed, proposal.coming)):
            return False
        states = [each.state for each in going]
        if any(states.count(state) > self._limits.above_minimum(state) for state in states):
            return False
        return not (proposal.coming and self._starter.was_called_off(going))

    def _choose(
        self, proposal: Proposal, *, is_near: bool, is_due: bool, cautious: bool
    ) -> list[NodeInfo] | None:
        outcome = self._rehearsal.rehearse(
            proposal, is_near=is_near, is_due=is_due, cautious=cautious
        )
        if not isinstance(outcome, list):
            if outcome and not proposal.coming:
                self.kept[proposal.going[0].node.name] = outcome
            return None
        for info, state, status, node in proposal.going:
            self.chosen.add(info)
            self.kept.pop(node.name, None)
            self._limits.earmark(state, status)
        return outcome

    # Waiting.

    def _due_at(self, proposal: Proposal) -> float:
        return max(each.due_at for each in proposal.going) if proposal.notice else 0

    def _wait_until_earned(self, proposal: Proposal) -> Blocker:
        self._fleet.timers.consolidate_at(proposal.markable_at)
        for each in proposal.going:
            each.unmark()
        is_known = all(each.worth and not is_reserved(each.info) for each in proposal.going)
        evictions = sum(len(each.node.workloads) for each in proposal.going)
        saving = proposal.saving if is_known else None
        return blockers.SavingNotEarned(saving, evictions, proposal.wait, proposal.climbs)

    def _wait(self, proposal: Proposal) -> Blocker | None:
        """What a proposal that has nearly earned its price still waits for."""
        now, limits = self._fleet.now, self._limits
        for each in proposal.going:
            if proposal.notice:
                each.mark_unneeded(now)
            else:
                each.unmark()
        due_at = self._due_at(proposal)
        if not self._appraiser.is_wait_over(due_at):
            waiting = blockers.ReplacedSoon if proposal.coming else blockers.Unneeded
            return waiting(due_at - now)
        turns = limits.trades_allowed if proposal.coming else limits.drains_allowed
        for _, state, _, node in proposal.going:
            # The drains that this pass has begun may have changed the answers.
            if blocker := limits.protection(node) or limits.workload_blocker(node):
                return blocker
            if turns(state) <= 0:
                return blockers.UnneededAndAwaitsTurn()
        return None

    # Beginning.

    def _begin(self, proposal: Proposal, new: list[NodeInfo]) -> Start | None:
        """None for a removal, which waits for nothing."""
        if not new:
            [move] = proposal.moves
            self._begin_removal(move.candidate, proposal.reason(move))
            return None
        if not self._rehearsal.held.isdisjoint(new) and self._is_a_trade_held():
            return Start(blockers.UnneededAndAwaitsTurn(), new)
        going = [(move.candidate, proposal.reason(move)) for move in proposal.moves]
        saving = max(0, proposal.saving)
        return self._starter.start(going, new, saving=saving, held=self._rehearsal.held)

    def _begin_removal(self, candidate: Candidate, reason: DisruptionReason) -> None:
        info, state, status, node = candidate
        saving = None if is_reserved(info) else info.price
        self._lifecycle.begin(state, status, reason, saving=saving)
        self._limits.spend_pdbs(node)

    def _is_a_trade_held(self) -> bool:
        """Two at once would seat each other's pods, and each would then miss its own places."""
        drains = (status.marks.drain for _, status in self._fleet.managed.values())
        return any(drain and drain.trade and drain.trade.coming[0].pods for drain in drains)
