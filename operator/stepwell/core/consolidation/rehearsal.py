"""Tries a proposal out in the ledger: its new nodes, and a place for each of its pods."""

from collections import Counter
from collections.abc import Iterable

from stepwell.core.consolidation.gaps import Gaps
from stepwell.core.consolidation.proposals import Proposal
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.reschedule import Held, try_reschedule
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.pods import Pod
from stepwell.core.provisioning.offerings import Offering, Offerings
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin, by_group


class Rehearsal:
    def __init__(
        self,
        ledger: Ledger,
        offerings: Offerings,
        empty: Iterable[Candidate],
        *,
        may_hold: bool,
    ) -> None:
        """`empty` are the nodes that go unless some move needs them."""
        self._ledger = ledger
        self._gaps = Gaps(ledger)
        self._offerings = offerings
        self._idle = dict.fromkeys(each.info for each in empty)
        upcoming = (info for info in ledger.infos if info.origin is Origin.UPCOMING)
        # A trade that was called off leaves its nodes behind. The next one uses those first.
        self._spares = by_group(info for info in (*self._idle, *upcoming) if ledger.is_open(info))
        self._owed: Counter[str] = Counter()
        self._may_hold = may_hold
        self.held: set[NodeInfo] = set()  # the new nodes that only a hold would fill as planned

    def keep_room_for(self, candidate: Candidate) -> None:
        """For a marked node that this pass does not examine."""
        self._ledger.close(candidate.info)
        self._owed.update(candidate.node.requested)

    def rehearse(
        self, proposal: Proposal, *, is_near: bool, is_due: bool, cautious: bool
    ) -> list[NodeInfo] | Blocker | None:
        """Returns its new nodes, now planned. If it fails nothing is, and a cause may be returned.

        Only a move that `is_near` may keep an empty node, and one that `is_due` may take the room
        that is kept for others.
        """
        if not proposal.coming and (stranded := self._gaps.too_large(proposal.going[0])):
            return blockers.PodFitsNowhere(max(stranded, key=lambda pod: pod.shape.bulk))
        checkpoint = self._ledger.checkpoint()
        new = self._new_nodes(proposal, may_use_spares=is_near)
        outcome = None if new is None else self._place_pods(proposal, new, is_near, cautious)
        must_leave_room = self._owed and not proposal.coming and not is_due
        if (
            isinstance(outcome, list)
            and must_leave_room
            and not self._ledger.has_in_all(self._owed)
        ):
            outcome = blockers.RoomIsClaimed()
        if not isinstance(outcome, list):
            self._ledger.rollback(checkpoint)
            return outcome
        for info in outcome:
            self._ledger.close(info)
        self._gaps.forget()
        return outcome

    def _new_nodes(self, proposal: Proposal, *, may_use_spares: bool) -> list[NodeInfo] | None:
        """None if a maximum or a budget does not allow them."""
        new: list[NodeInfo] = []
        for offering in proposal.coming:
            spare = self._spare_for(offering, taken=new) if may_use_spares else None
            if not (spare or self._offerings.is_open(offering)):
                return None
            new.append(spare or self._ledger.buy(offering.info))
        return new

    def _spare_for(self, offering: Offering, taken: list[NodeInfo]) -> NodeInfo | None:
        for info in self._spares[offering.state.name]:
            is_taken = info.planned_pods or info.needed or info in taken
            is_open = self._ledger.is_open(info) and not (info.node and info.node.cordoned)
            if is_open and not is_taken and offering.info.zone in ("", info.zone):
                return info
        return None

    def _place_pods(
        self, proposal: Proposal, new: list[NodeInfo], is_near: bool, cautious: bool
    ) -> list[NodeInfo] | Blocker | None:
        idle = {info for info in self._idle if not info.planned_pods}

        def attempt(avoid: set[NodeInfo], held: Held | None = None) -> Pod | None:
            sources = {move.candidate.info: move.destination for move in proposal.moves}
            return try_reschedule(
                self._ledger, sources, new=new, cautious=cautious, avoid=avoid, held=held
            )

        stranded = attempt(avoid=idle)
        if not stranded:
            return new if all(info.planned_pods for info in new) else None
        if self._can_be_held(proposal):
            held = dict(zip(new, proposal.fillings, strict=True))
            if not attempt(avoid=idle, held=held):
                self.held.update(new)
                return new
        source = proposal.going[0].info
        better = {info for info in idle if is_near and not new and _is_better(info, source)}
        if better and not attempt(avoid=idle - better) and _is_worth_keeping(better, source):
            return new
        return blockers.PodFitsNowhere(stranded)

    def _can_be_held(self, proposal: Proposal) -> bool:
        """A successor with rules about other pods might wait on one that has yet to be evicted."""
        pods = (pod for each in proposal.going for pod in each.node.workloads)
        return (
            self._may_hold
            and len(proposal.fillings) > 1
            and all(each.state.group.scale_up.hold == "Auto" for each in proposal.coming)
            and not any(pod.shape.rules for pod in pods)
        )


def _is_better(idle: NodeInfo, source: NodeInfo) -> bool:
    return (idle.priority, -(idle.price or 0)) > (source.priority, -(source.price or 0))


def _is_worth_keeping(idle: set[NodeInfo], source: NodeInfo) -> bool:
    """Whether the empty nodes that have been given pods are better together than the source."""
    used = [info for info in idle if info.planned_pods]
    in_its_tier = [info.price or 0 for info in used if info.priority == source.priority]
    return bool(used) and (not in_its_tier or sum(in_its_tier) < (source.price or 0))
