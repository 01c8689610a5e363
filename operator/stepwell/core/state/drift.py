"""Follows a group's change of template, and whether the new one makes nodes that work."""

from msgspec.structs import replace

from stepwell.core.model.memory import Drift
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import Stage
from stepwell_providers.values import FailureCause


def follow(state: GroupState, now: float) -> None:
    seen, drift = state.view.observation, state.memory.drift
    if seen is None or not (seen.template or state.view.inferred):
        return  # nothing is known that could replace what is stored
    if not any(status.machine.drifted for status in state.live_machines):
        drift = None
    elif drift is None or seen.template not in ("", drift.template):
        drift = Drift(seen.template, now)
    elif _has_joined(state):
        drift = replace(drift, failed_in_generation=None)
    elif _has_failed_to_join(state):
        drift = replace(drift, failed_in_generation=state.group.generation)
    if drift != state.memory.drift:
        state.memory = replace(state.memory, drift=drift)


def is_untried(state: GroupState) -> bool:
    """Whether the group has a new template, and no Ready node of it yet."""
    return state.memory.drift is not None and not _has_joined(state)


def is_broken(state: GroupState, now: float) -> bool:
    """A template that has worked gets another try after the back-off. Any other needs a change."""
    drift = state.memory.drift
    if drift is None:
        return False
    is_backed_off = any(
        backoff.cause is FailureCause.NEVER_JOINED and now < backoff.until
        for backoff in state.memory.backoffs
    )
    return is_backed_off or drift.failed_in_generation == state.group.generation


def _has_joined(state: GroupState) -> bool:
    return any(m.stage is Stage.READY and not m.machine.drifted for m in state.machines)


def _has_failed_to_join(state: GroupState) -> bool:
    """A drifted machine that fails to join does not count, as it is of an earlier template."""
    has_failed = any(failure.cause is FailureCause.NEVER_JOINED for failure in state.failures)
    past_booting = (m for m in state.live_machines if m.stage is not Stage.BOOTING)
    return has_failed and any(not status.machine.drifted for status in past_booting)
