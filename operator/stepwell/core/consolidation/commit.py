"""Takes proposals in turn, checks each against the limits, and acts on those that pass.

A chosen proposal first waits until its saving has nearly earned its evictions. Its nodes are then
marked unneeded for `scaleDown.after`, and after that it begins. All along it holds its place in the
ledger, so that no later one counts on a node that is to go, or on room that is spoken for.
"""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b

import msgspec

from stepwell.core.consolidation.proposals import Appraiser, Proposal
from stepwell.core.consolidation.rehearsal import Rehearsal
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.lifecycle import Lifecycle
from stepwell.core.disruption.limits import Limits
from stepwell.core.disruption.reschedule import is_reserved
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import Coming, DisruptionReason, Trade
from stepwell.core.model.search import Standing
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState


class Committer:
    def __init__(
        self,
        fleet: Fleet,
        ledger: Ledger,
        limits: Limits,
        appraiser: Appraiser,
        rehearsal: Rehearsal,
    ) -> None:
        self._fleet = fleet
        self._ledger = ledger
        self._limits = limits
        self._appraiser = appraiser
        self._rehearsal = rehearsal
        self._lifecycle = Lifecycle(fleet, limits)
        self._not_bought: list[NodeInfo] = []  # planned for the trades that do not begin now
        self._probed: set[GroupState] = set()
        self.chosen: set[NodeInfo] = set()
        self.kept: dict[str, Blocker] = {}  # what each node waits for, or why it was not chosen
        self.standing: list[Standing] = []

    def consider(self, proposal: Proposal) -> bool:
        """Returns whether it is chosen."""
        if not self._is_allowed(proposal):
            return False
        is_near = self._appraiser.is_near(proposal.earned_at - proposal.notice)
        is_due = is_near and proposal.is_marked and self._is_over(self._due_at(proposal))
        # The cautious check costs four times as much, so it is made as the wait begins and ends.
        cautious = is_near and (is_due or not proposal.is_marked)
        new = self._choose(proposal, is_near=is_near, is_due=is_due, cautious=cautious)
        if new is None:
            return False
        wait = self._wait(proposal) if is_near else self._wait_until_earned(proposal)
        if wait := wait or self._begin(proposal, new):
            self.kept |= {each.node.name: wait for each in proposal.going}
        if not proposal.going[0].status.marks.drain:
            self._not_bought += new
            if proposal.coming and proposal.is_marked:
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
        info, state, status, node = candidate
        candidate.mark_unneeded(self._fleet.now)
        if self._is_over(candidate.due_at):
            saving = None if is_reserved(info) else info.price
            self._lifecycle.begin(state, status, DisruptionReason.EMPTY, saving=saving)
            self._limits.spend_pdbs(node)
        else:
            self.kept[node.name] = blockers.Unneeded(candidate.due_at - self._fleet.now)

    def close(self) -> None:
        for info in self._not_bought:
            if info.origin is Origin.PLANNED:
                self._ledger.drop(info)

    # Choosing.

    def is_free(self, candidate: Candidate) -> bool:
        return candidate.info not in self.chosen and not candidate.info.planned_pods

    def _is_allowed(self, proposal: Proposal) -> bool:
        going = proposal.going
        if not all(map(self.is_free, going)) or any(
            o.state in self._probed for o in proposal.coming
        ):
            return False
        states = [each.state for each in going]
        if any(states.count(state) > self._limits.above_minimum(state) for state in states):
            return False
        called_off = {each.status.marks.called_off for each in going} - {""}
        return not (proposal.coming and called_off and self._facts(going) in called_off)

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

    def _is_over(self, time: float) -> bool:
        self._fleet.timers.consolidate_at(time)
        return self._appraiser.is_near(time)

    def _due_at(self, proposal: Proposal) -> float:
        return max(each.due_at for each in proposal.going) if proposal.notice else 0

    def _wait_until_earned(self, proposal: Proposal) -> Blocker:
        self._fleet.timers.consolidate_at(proposal.earned_at - proposal.notice)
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
            each.mark_unneeded(now) if proposal.notice else each.unmark()
        if not self._is_over(due_at := self._due_at(proposal)):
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

    def _begin(self, proposal: Proposal, new: list[NodeInfo]) -> Blocker | None:
        if not new:
            [move] = proposal.moves
            info, state, status, node = move.candidate
            saving = None if is_reserved(info) else info.price
            self._lifecycle.begin(state, status, proposal.reason(move), saving=saving)
            self._limits.spend_pdbs(node)
            return None
        if not self._rehearsal.held.isdisjoint(new) and self._is_a_trade_held():
            return blockers.UnneededAndAwaitsTurn()
        to_buy = [
            (offering, info)
            for offering, info in zip(proposal.coming, new, strict=True)
            if info.origin is Origin.PLANNED
        ]
        groups = tuple(dict.fromkeys(offering.state.name for offering, _ in to_buy))
        if not all(self._fleet.can_order(offering.state) for offering, _ in to_buy):
            self._fleet.timers.consolidate_at(self._fleet.now + 1)
            return blockers.AwaitsPurchase(groups)
        # A group that failed last time is trusted with one node, until that one has joined.
        probes = [(offering, info) for offering, info in to_buy if offering.last_failure]
        self._probed.update(offering.state for offering, _ in probes)
        if probes and len(new) > 1:
            offering, info = probes[0]
            new.remove(info)
            return blockers.AwaitsProbe(offering.state.name)
        self._begin_trade(proposal, new)
        return blockers.AwaitsPurchase(groups) if groups else blockers.AwaitsUpcomingNode()

    def _is_a_trade_held(self) -> bool:
        """Two at once would seat each other's pods, and each would then miss its own places."""
        drains = (status.marks.drain for _, status in self._fleet.managed.values())
        return any(drain and drain.trade and drain.trade.coming[0].pods for drain in drains)

    def _begin_trade(self, proposal: Proposal, new: list[NodeInfo]) -> None:
        """The old nodes share the trade's saving in proportion to their prices."""
        going, saving, held = proposal.going, max(0, proposal.saving), self._rehearsal.held
        trade = Trade(
            self._facts(going),
            self._fleet.now,
            going=tuple(each.node.name for each in going),
            coming=tuple(
                Coming(
                    each.state.name, each.info.zone, dict(info.planned_pods) if info in held else {}
                )
                for each, info in zip(proposal.coming, new, strict=True)
            ),
            saving=round(saving, 6) or None,
        )
        worth = sum(each.worth for each in going)
        for move in proposal.moves:
            _, state, status, _ = move.candidate
            share = round(saving * move.candidate.worth / worth, 6) if saving else None
            self._lifecycle.begin(state, status, proposal.reason(move), saving=share, trade=trade)
        _name_the_pods(new, going)
        for info in new:
            if info.status and info.node:
                info.status.mark(bought_for=trade.id)

    def _facts(self, going: Sequence[Candidate]) -> str:
        """A digest of what a trade of these nodes is chosen on, the same in every process."""
        pods = sorted(uid for each in going for uid in each.node.tenancy)
        return blake2b(self._fleets_facts + msgspec.json.encode(pods), digest_size=8).hexdigest()

    @cached_property
    def _fleets_facts(self) -> bytes:
        busy = sorted(i.node.uid for i in self._ledger.infos if i.node and i.node.workloads)
        groups = [(s.name, s.group.generation, s.price) for s in self._fleet.groups.values()]
        return blake2b(msgspec.json.encode((busy, groups))).digest()


def _name_the_pods(new: list[NodeInfo], going: list[Candidate]) -> None:
    pods = [pod for each in going for pod in each.node.workloads]
    for info in new:
        for key, count in info.planned_pods.items():
            alike = [pod for pod in pods if pod.shape.key == key][:count]
            info.moving += alike
            pods = [pod for pod in pods if pod not in alike]
