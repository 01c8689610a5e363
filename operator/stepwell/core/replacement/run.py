"""Gives the overdue nodes their turns: the unhealthy first, then zone by zone, oldest first."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.disruption import candidates
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.lifecycle import Lifecycle
from stepwell.core.disruption.limits import Limits
from stepwell.core.disruption.objections import blackout_for
from stepwell.core.disruption.trade_starter import TradeStarter
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker, Overdue
from stepwell.core.model.disruption import DisruptionReason
from stepwell.core.model.memory import Setback
from stepwell.core.provisioning.offerings import Offerings
from stepwell.core.replacement.homes import Homes
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import born_at

_COMPLAINTS = {
    DisruptionReason.EXPIRED: "due for its maxAge",
    DisruptionReason.DRIFTED: "of an older template",
}


class Replaced(NamedTuple):
    overdue: Mapping[str, Overdue]  # by node: what each waits for, or why it stays
    setbacks: Mapping[str, Setback]


class Replacement:
    def __init__(
        self,
        fleet: Fleet,
        ledger: Ledger,
        offerings: Offerings,
        limits: Limits,
        starter: TradeStarter,
        earlier: Mapping[str, Setback],
        effort: int,
    ) -> None:
        """`effort` is how many nodes may be tried in vain."""
        self._fleet = fleet
        self._ledger = ledger
        self._offerings = offerings
        self._limits = limits
        self._starter = starter
        self._in_service = candidates.in_service(ledger)
        self._overdue = {each.info: each for each in self._in_service if each.status.overdue}
        uids = {each.node.uid for each in self._overdue.values()}
        self._setbacks = {uid: setback for uid, setback in earlier.items() if uid in uids}
        self._effort_left = effort
        self._turns_kept: set[GroupState] = set()  # for a node whose purchase has to wait
        self._zones_under_way: dict[GroupState, str] = {
            each.state: each.info.zone
            for each, drain in candidates.draining(ledger)
            if drain.reason in _COMPLAINTS
        }

    def run(self) -> Replaced:
        verdicts = {}
        for candidate in sorted(self._overdue.values(), key=self._order):
            if blocker := self._replace(candidate):
                verdicts[candidate.node.name] = Overdue(_complaint(candidate), blocker)
        self._steer_pods_away()
        return Replaced(verdicts, self._setbacks)

    def _order(self, candidate: Candidate) -> tuple[bool, float, bool, float, str]:
        """The nodes that could not be replaced before come last, and take turns to be tried."""
        info, state, status, node = candidate
        setback = self._setbacks.get(node.uid)
        is_elsewhere = info.zone != state.memory.replacing_in
        is_healthy = DisruptionReason.UNHEALTHY not in status.overdue
        born = born_at(status.machine, node)
        return (
            is_healthy,
            setback.at if setback else 0,
            is_healthy and is_elsewhere,
            born,
            node.name,
        )

    def _replace(self, candidate: Candidate) -> Blocker | None:
        """Returns what it waits for, unless its drain has begun."""
        reason, setback = candidate.status.overdue[0], self._setbacks.get(candidate.node.uid)
        if blocker := self._objection(candidate, reason):
            self._fleet.timers.consolidate_at(blocker.until)
            return blocker
        if wait := self._wait_for_a_turn(candidate, reason):
            return setback.blocker if setback else wait
        if self._effort_left <= 0:
            if setback:
                return setback.blocker
            self._fleet.timers.consolidate_at(self._fleet.now + 1)
            return blockers.NotExamined()
        return self._try(candidate, reason)

    def _objection(self, candidate: Candidate, reason: DisruptionReason) -> Blocker | None:
        _, state, status, node = candidate
        limits = self._limits
        if not state.fresh:
            return blockers.GroupUnread()
        if state.view.cannot_terminate and node.workloads:
            return blockers.CannotTerminate(state.view.cannot_terminate)
        if status.is_cooling_down(self._fleet.now):
            self._fleet.timers.consolidate_at(status.marks.spared_until or 0)
            return blockers.CoolingDown(status.marks.failed_surges)
        return (
            limits.upkeep_brake(state, status, reason)
            or limits.paused_because(state, status)
            or limits.protection(node)
            or blackout_for(candidate, reason)
            or limits.workload_blocker(node)
            or candidate.takes_pods
            or candidate.info.needed
            or (blockers.FailedBefore() if self._starter.was_called_off([candidate]) else None)
        )

    def _wait_for_a_turn(self, candidate: Candidate, reason: DisruptionReason) -> Blocker | None:
        info, state, _, _ = candidate
        zone = self._zones_under_way.get(state, info.zone)
        if reason in _COMPLAINTS and zone != info.zone:
            return blockers.AwaitsZone(zone)
        if state in self._turns_kept or self._limits.trades_allowed(state) <= 0:
            return blockers.UnneededAndAwaitsTurn()
        return None

    def _try(self, candidate: Candidate, reason: DisruptionReason) -> Blocker | None:
        info, state, status, node = candidate
        ledger, checkpoint = self._ledger, self._ledger.checkpoint()
        homes = Homes(self._fleet, ledger, self._offerings, self._limits, candidate, self._overdue)
        new = homes.plan()
        if not isinstance(new, list):
            self._effort_left -= 1
            self._setbacks[node.uid] = Setback(new, self._fleet.now)
            return new
        self._setbacks.pop(node.uid, None)
        if probed := self._group_being_probed(new):
            ledger.rollback(checkpoint)
            self._turns_kept.add(state)
            return blockers.AwaitsProbe(probed)
        wait = self._begin(candidate, reason, new)
        if status.marks.drain is None:
            self._turns_kept.add(state)
        elif reason in _COMPLAINTS:
            self._zones_under_way[state] = info.zone
            state.memory = replace(state.memory, replacing_in=info.zone)
        return wait

    def _group_being_probed(self, new: list[NodeInfo]) -> str:
        offerings = (self._starter.offering_of(i) for i in new if i.origin is Origin.PLANNED)
        return next((o.state.name for o in offerings if self._starter.is_being_probed(o)), "")

    def _begin(
        self, candidate: Candidate, reason: DisruptionReason, new: list[NodeInfo]
    ) -> Blocker | None:
        _, state, status, node = candidate
        if not new:
            Lifecycle(self._fleet, self._limits).begin(state, status, reason)
            self._limits.spend_pdbs(node)
            return None
        wait, not_bought = self._starter.start([(candidate, reason)], new)
        candidate.info.needed = wait  # its pods are planned elsewhere, so no saving may move them
        for info in new:
            self._ledger.close(info)
            info.needed = blockers.TakesMovingPods()
        for info in not_bought:
            self._ledger.drop(info)
        return wait

    def _steer_pods_away(self) -> None:
        """An evicted pod should neither move twice nor land on a sick node.

        An overdue node that only Jobs keep must run dry.
        """
        marks = [status.marks for _, status in self._fleet.managed.values()]
        is_under_way = any(each.drain and each.drain.reason.traits.is_upkeep for each in marks)
        any_is_going = any(each.is_going for each in marks)
        for _, state, status, node in self._in_service:
            is_shunned = (status.is_sick and node.ready and any_is_going) or (
                bool(status.overdue) and (is_under_way or self._limits.only_jobs_keep(node))
            )
            if state.fresh and status.marks.overdue != is_shunned:
                status.mark(overdue=is_shunned)


def _complaint(candidate: Candidate) -> str:
    status = candidate.status
    if status.problem and status.overdue[0] is DisruptionReason.UNHEALTHY:
        return f"unhealthy ({status.problem.condition})"
    return _COMPLAINTS[status.overdue[0]]
