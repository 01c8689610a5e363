"""The phases of a drain, and the only code that moves a node from one to the next.

    (none)    In service.
    WAITING   Still serving, until the nodes that will take its pods are ready and it is its turn.
    QUIET     Tainted and out of load balancers. A binding that was in flight lands meanwhile.
    EVICTING  Pods go through the Eviction API, each in its workload's turn. When none is left the
              machine is terminated, once its volumes have detached and a live read agrees.

The phase is stored on the node, so a restart resumes it. Every transition restarts the drain's
clock, which its timeouts are counted from.
"""

from collections.abc import Mapping
from enum import Enum, auto

from msgspec.structs import replace

from stepwell.core.disruption.limits import Limits
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import DisruptionReason, Drain, Phase, Trade
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus

QUIET_PERIOD = 15


class Trigger(Enum):
    CHOSEN = auto()  # its pods, if it has any, fit on the other nodes
    CHOSEN_FOR_REPLACEMENT = auto()  # its pods need nodes that have yet to come
    WARNED = auto()  # the cloud is about to take the machine
    REPLACEMENT_READY = auto()
    QUIET_PERIOD_OVER = auto()
    SUCCESSOR_READY = auto()  # a pod that the next eviction waited for has turned Ready
    TAINT_MISSING = auto()  # not written yet, or taken off by someone else
    UNDONE = auto()


TRANSITIONS: Mapping[Phase | None, Mapping[Trigger, Phase | None]] = {
    None: {
        Trigger.CHOSEN: Phase.QUIET,
        Trigger.CHOSEN_FOR_REPLACEMENT: Phase.WAITING,
        Trigger.WARNED: Phase.EVICTING,
    },
    Phase.WAITING: {
        Trigger.REPLACEMENT_READY: Phase.QUIET,
        Trigger.WARNED: Phase.EVICTING,
        Trigger.UNDONE: None,
    },
    Phase.QUIET: {
        Trigger.QUIET_PERIOD_OVER: Phase.EVICTING,
        Trigger.TAINT_MISSING: Phase.QUIET,
        Trigger.WARNED: Phase.EVICTING,
        Trigger.UNDONE: None,
    },
    Phase.EVICTING: {
        Trigger.SUCCESSOR_READY: Phase.EVICTING,
        Trigger.TAINT_MISSING: Phase.QUIET,
        Trigger.WARNED: Phase.EVICTING,
        Trigger.UNDONE: None,
    },
}


class Lifecycle:
    def __init__(self, fleet: Fleet, limits: Limits) -> None:
        self._fleet = fleet
        self._limits = limits

    def begin(
        self,
        state: GroupState,
        status: MachineStatus,
        reason: DisruptionReason,
        *,
        saving: float | None = None,
        deadline: float | None = None,
        trade: Trade | None = None,
    ) -> None:
        phase = _next_phase(status, _first_trigger(reason, trade))
        assert phase
        self._enter(state, status, Drain(reason, phase, self._fleet.now, deadline, saving, trade))

    def advance(self, state: GroupState, status: MachineStatus, trigger: Trigger) -> Drain:
        phase = _next_phase(status, trigger)
        assert phase and status.marks.drain
        drain = replace(status.marks.drain, phase=phase, since=self._fleet.now)
        self._enter(state, status, drain)
        return drain

    def undo(
        self, state: GroupState, status: MachineStatus, cause: Blocker, cool_down: float
    ) -> None:
        """Put the node back in service. No new drain is chosen for it for `cool_down` seconds."""
        assert _next_phase(status, Trigger.UNDONE) is None
        spared_until = self._fleet.now + cool_down if cool_down else None
        status.mark(drain=None, unneeded_since=None, spared_until=spared_until)
        status.drain_undone_by = cause
        self._limits.count(state, status)
        self._fleet.timers.consolidate_at(cause.until)

    def _enter(self, state: GroupState, status: MachineStatus, drain: Drain) -> None:
        before = status.marks.drain
        status.mark(drain=drain)
        self._limits.count(state, status)
        if drain.phase is Phase.QUIET and (before is None or before.phase is Phase.WAITING):
            self._fleet.timers.requeue_at(self._fleet.now + QUIET_PERIOD)


def _first_trigger(reason: DisruptionReason, trade: Trade | None) -> Trigger:
    if reason.traits.unstoppable:
        return Trigger.WARNED
    return Trigger.CHOSEN_FOR_REPLACEMENT if trade or reason.traits.forced else Trigger.CHOSEN


def _next_phase(status: MachineStatus, trigger: Trigger) -> Phase | None:
    drain = status.marks.drain
    return TRANSITIONS[drain.phase if drain else None][trigger]
