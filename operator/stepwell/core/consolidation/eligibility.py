"""Sorts the nodes in service into those that a move may be proposed for, and those that stay."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.limits import Limits
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.machines import Stage


@dataclass(slots=True)
class Eligible:
    empty: list[Candidate] = field(default_factory=list)
    busy: list[Candidate] = field(default_factory=list)
    with_jobs: list[Candidate] = field(default_factory=list)  # only their Jobs keep them
    kept: dict[str, Blocker] = field(default_factory=dict)  # by name: all but `empty` and `busy`


def sort_out(in_service: Iterable[Candidate], fleet: Fleet, limits: Limits) -> Eligible:
    """A node that stays loses its mark. The empty ones are counted against the minimums first."""
    eligible = Eligible()
    for candidate in sorted(in_service, key=_order):
        _, state, status, node = candidate
        fleet.timers.consolidate_at(status.marks.spared_until or 0)
        keeps_mark = not state.fresh
        blocker = _objection(candidate, limits, fleet.now)
        if not blocker and (blocker := limits.protection(node)):
            fleet.timers.consolidate_at(blocker.until)
            if limits.only_jobs_keep(node):
                eligible.with_jobs.append(candidate)
        if not blocker and (blocker := limits.workload_blocker(node)):
            keeps_mark = _awaits_an_allowance(candidate, fleet)
        if blocker:
            eligible.kept[node.name] = blocker
            if not keeps_mark:
                candidate.unmark()
        elif node.workloads:
            eligible.busy.append(candidate)
        else:
            eligible.empty.append(candidate)
            limits.earmark(state, status)
    return eligible


def _order(candidate: Candidate) -> tuple[object, ...]:
    """Those already marked keep their turn, but a dead node or a dearer one goes before them."""
    info, _, _, node = candidate
    return bool(node.workloads), -(info.price or 0), node.ready, not candidate.is_marked, node.name


def _objection(candidate: Candidate, limits: Limits, now: float) -> Blocker | None:
    info, state, status, node = candidate
    if blocker := _unfit_to_judge(candidate, now) or candidate.takes_pods:
        return blocker
    if limits.above_minimum(state) <= 0:
        return blockers.AtMinimum(state.minimum)
    if node.workloads and state.view.cannot_terminate:
        return blockers.CannotTerminate(state.view.cannot_terminate)
    blackout = state.blackout if node.workloads else None
    return info.needed or limits.paused_because(state, status) or blackout


def _unfit_to_judge(candidate: Candidate, now: float) -> Blocker | None:
    _, state, status, node = candidate
    if state.group.scale_down.policy == "Never":
        return blockers.PolicyNever()
    if not state.fresh:
        return blockers.GroupUnread()
    if status.stage not in (Stage.READY, Stage.UNREADY):
        return blockers.Starting()
    if node.workloads and not node.ready:
        return blockers.UnreadyWithPods()
    cooling_down = blockers.CoolingDown(status.marks.failed_surges)
    return cooling_down if status.is_cooling_down(now) else None


def _awaits_an_allowance(candidate: Candidate, fleet: Fleet) -> bool:
    """Another node's drain may have the allowance for now, so the wait is not started again."""
    if not candidate.is_marked:
        return False
    patience_ends = candidate.due_at + candidate.state.group.scale_down.drain_timeout
    fleet.timers.consolidate_at(patience_ends)
    return fleet.now < patience_ends
