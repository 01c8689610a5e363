"""A NodeGroup's conditions. `Ready` is always listed, and the others only while they hold."""

from collections.abc import Iterator, Mapping

from stepwell.core.model.causes import blockers, obstacles
from stepwell.core.model.causes.blockers import Blocker, Overdue
from stepwell.core.model.plan import Condition
from stepwell.core.model.snapshot import FaultKind
from stepwell.core.model.text import count
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import Stage
from stepwell.core.state.orders import PATIENCE

_NODES_NAMED = 5
_BRAKES = {
    blockers.ManyUnhealthy: "ManyNodesUnhealthy",
    blockers.TemplateDoesNotJoin: "TemplateDoesNotJoin",
}


def conditions_of(
    state: GroupState,
    now: float,
    *,
    brake: Blocker | None,
    overdue: Mapping[str, Overdue],
    pods_needing_aim: int,
    advice: str,
) -> Iterator[Condition]:
    yield _readiness(state, now)
    yield from _backed_off(state, now)
    yield from _stopped(state, brake)
    if state.blackout:
        message = f"No busy node is drained for cost, age or drift, {state.blackout.ending}"
        yield Condition("Blackout", True, "InWindow", message)
    if overdue:
        yield from _replacement_blocked(state, overdue)
    if shortcomings := list(_shortcomings(state, pods_needing_aim)):
        reasons, messages = zip(*shortcomings, strict=True)
        yield Condition("Degraded", True, reasons[0], "; ".join(messages))
    if state.mismatch:
        yield Condition("TemplateMismatch", True, "NodeDiffers", str(state.mismatch))
    yield from _not_joining(state)
    if advice:
        yield Condition("Advice", True, "LadderCanBeBetter", advice)


def _readiness(state: GroupState, now: float) -> Condition:
    fault = state.view.read_fault
    if state.conflict:
        return Condition("Ready", False, "Conflict", f"This group {state.conflict}")
    if state.group.deleting:
        return Condition("Ready", False, "Deleting", _progress_of_deletion(state))
    if fault and fault.kind is FaultKind.BEHIND and now < fault.since + PATIENCE:
        return Condition("Ready", True, "Observed")  # reads lag now and then, and soon catch up
    if fault and fault.kind is not FaultKind.LOADING:
        return Condition("Ready", False, fault.reason or fault.kind.name.title(), fault.message)
    if not state.fresh:
        return Condition("Ready", False, "Loading", "Reading the cloud group")
    return Condition("Ready", True, "Observed")


def _progress_of_deletion(state: GroupState) -> str:
    kept = [
        f"{status.node.name} stays: {status.forced_drain_blocked_by}"
        for status in state.machines
        if status.node and status.forced_drain_blocked_by
    ]
    return ". ".join(["Draining, before its cloud group is deleted", *kept[:_NODES_NAMED]])


def _backed_off(state: GroupState, now: float) -> Iterator[Condition]:
    if in_force := [backoff for backoff in state.memory.backoffs if now < backoff.until]:
        said = (f"{obstacles.BackedOff(b.cause, b.zone)}: {b.message}" for b in in_force)
        reason = in_force[0].cause.name.title().replace("_", "")
        yield Condition("BackedOff", True, reason, "; ".join(said))


def _stopped(state: GroupState, brake: Blocker | None) -> Iterator[Condition]:
    if state.conflict:
        yield Condition("Conflict", True, "SecondWriter", f"This group {state.conflict}")
    if state.is_rolling:
        yield Condition("Updating", True, "BeingRolled", "No node is removed until this is over")
    if state.group.paused:
        yield Condition("Paused", True, "Annotation", f"stepwell.dev/paused: {state.group.paused}")
    elif brake:
        yield Condition("Paused", True, "ManyNodesUnready", str(brake))


def _replacement_blocked(state: GroupState, overdue: Mapping[str, Overdue]) -> Iterator[Condition]:
    names = (m.node.name for m in state.machines if m.node and m.overdue and not m.marks.drain)
    stuck = sorted(name for name in names if name in overdue and not overdue[name].cause.is_routine)
    if not stuck:
        return
    causes = {type(overdue[name].cause) for name in stuck}
    reason = next((word for cause, word in _BRAKES.items() if cause in causes), "NodesStay")
    said = [f"{name} stays: {overdue[name]}" for name in stuck[:_NODES_NAMED]]
    if unnamed := len(stuck) - len(said):
        said.append(f"So do {unnamed} more")
    yield Condition("ReplacementBlocked", True, reason, ". ".join(said))


def _not_joining(state: GroupState) -> Iterator[Condition]:
    lost = sum(status.stage is Stage.LOST for status in state.machines)
    machines = count(lost, "machine")
    if strangers := [node.name for status in state.machines for node in status.strangers]:
        message = (
            f"{machines} cannot be paired with a Node, and will not be terminated: "
            f"the spec.providerID of {strangers[0]} names no machine"
        )
        yield Condition("NodesNotJoining", True, "UnknownProviderID", message)
    elif lost and not state.memory.had_node:
        message = f"{machines} never joined this cluster. Is this the right group?"
        yield Condition("NodesNotJoining", True, "NoNodeSeen", message)


def _shortcomings(state: GroupState, pods_needing_aim: int) -> Iterator[tuple[str, str]]:
    """Each as a reason and a message."""
    node, write_fault = state.group.node, state.view.write_fault
    if write_fault and write_fault.kind is not FaultKind.THROTTLED:
        yield "ChangeFailed", write_fault.message
    if pods_needing_aim:
        waiting = count(pods_needing_aim, "waiting pod")
        yield "CannotAim", f"this group cannot be aimed at the zone needed by {waiting}"
    if state.view.unprepared:
        yield "NotPrepared", state.view.unprepared
    if state.template and not state.template.gpus:
        for field, slots in (
            ("slotsPerGPU", node.slots_per_gpu),
            ("encoderSlotsPerGPU", node.encoder_slots_per_gpu),
        ):
            if slots:
                yield "NoGPU", f"spec.node.gpu.{field} is set, but the group's machines have no GPU"
    if state.memory.description:
        yield from (("PartlyRead", what) for what in state.memory.description.degraded)
