"""What may have changed since a drain began, so that it must be undone."""

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.limits import Limits
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import DisruptionReason


def why_it_is_moot(
    candidate: Candidate, reason: DisruptionReason, limits: Limits
) -> Blocker | None:
    info, state, status, node = candidate
    traits = reason.traits
    if info.assigned or (traits.needs_empty_node and node.workloads):
        return blockers.NeededAfterAll()
    if reason is DisruptionReason.GROUP_DELETED and not state.group.deleting:
        return blockers.GroupNoLongerDeleting()
    if traits.obeys_policy and state.group.scale_down.policy == "Never":
        return blockers.PolicyNever()
    if traits.obeys_minimum and not status.is_dead and limits.is_under_minimum(state):
        return blockers.AtMinimum(state.minimum)
    if traits.is_upkeep and reason not in status.overdue:
        return blockers.NoLongerOverdue()
    return limits.upkeep_brake(state, status, reason) if traits.is_upkeep else None


def blackout_for(candidate: Candidate, reason: DisruptionReason) -> Blocker | None:
    """The blackout that forbids such a drain to begin."""
    is_bound = reason.traits.obeys_blackouts and candidate.node.workloads
    return candidate.state.blackout if is_bound else None
