"""Brings each node's labels, taints, cordon and published resources in line with the pass."""

from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.model.disruption import Phase
from stepwell.core.model.nodes import (
    DRAIN_TAINT,
    FILL_LAST_TAINT,
    GROUP_LABEL,
    NO_LOAD_BALANCERS_LABEL,
    OUT_OF_SERVICE,
    UNNEEDED_TAINT,
    Hold,
    Marks,
    Node,
    hold_taint,
    is_own_taint,
)
from stepwell.core.model.plan import AwaitedNode, NodeChange, Publish
from stepwell.core.model.provider_ids import NodeIndex
from stepwell.core.model.resources import PUBLISHED, Resources
from stepwell.core.model.selectors import Labels
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.provisioning.hold import can_be_held
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage
from stepwell_providers.values import Taint


class NodeWrites(NamedTuple):
    changes: list[NodeChange]
    publishes: list[Publish]


def reconcile_nodes(snapshot: Snapshot, fleet: Fleet) -> NodeWrites:
    writes = NodeWrites([], [])
    for node in snapshot.nodes:
        state, status = fleet.managed.get(node.name, (None, None))
        if status and status.stage is Stage.LEAVING:
            change = _leaving(node)
        elif state and status and not state.conflict:
            change = _managed(node, state, status, fleet)
            writes.publishes.extend(fleet.memo(_publishes, node, status.published))
        else:
            change = _tidy(node, fleet, conflicted=state is not None)
        if change:
            undone_by = status.drain_undone_by if status else None
            writes.changes.append(replace(change, undone_by=undone_by))
    return writes


def released(node: Node) -> NodeChange | None:
    """Undo all that keeps pods or traffic off the node. Labels that pods select on stay."""
    return change_to(node, Marks(), _kept_labels(node), unschedulable=False)


def held_on_arrival(node: Node, awaited: AwaitedNode) -> NodeChange | None:
    """The taint alone. The next pass says which pods the node is held for."""
    is_its_node = NodeIndex([node]).node_of(awaited.machine) is node
    if not is_its_node or node.marks != Marks() or not can_be_held(node, awaited.group):
        return None
    return change_to(node, Marks(hold=Hold(awaited.until, {})), {}, unschedulable=False)


def _managed(
    node: Node, state: GroupState, status: MachineStatus, fleet: Fleet
) -> NodeChange | None:
    marks = status.marks
    if marks.out_of_service:
        marks = replace(marks, out_of_service=False)
    if marks.spared_until and not status.is_cooling_down(fleet.now):
        marks = replace(marks, spared_until=None)
    unschedulable = status.unschedulable if state.writable else marks.cordoned
    return fleet.memo(change_to, node, marks, status.labels, unschedulable)


def _leaving(node: Node) -> NodeChange | None:
    marks = replace(node.marks, out_of_service=_is_out_of_service(node))
    if marks == node.marks:
        return None
    return change_to(node, marks, _kept_labels(node), marks.cordoned)


def _is_out_of_service(node: Node) -> bool:
    """For a node whose machine has been terminated.

    A dead kubelet never unmounts its disks, and Kubernetes would wait six minutes for that.
    """
    if node.ready:
        return False
    if node.marks.out_of_service:
        return True
    was_drained = node.marks.drain is not None and node.marks.drain.phase is Phase.EVICTING
    has_anothers_taint = any(taint.key == OUT_OF_SERVICE.key for taint in node.taints)
    return was_drained and not has_anothers_taint and any(pod.claims for pod in node.pods)


def _tidy(node: Node, fleet: Fleet, *, conflicted: bool) -> NodeChange | None:
    """No node stays tainted and forgotten, whatever became of its group."""
    state = fleet.groups.get(node.labels.get(GROUP_LABEL, ""))
    if state is None or conflicted:
        return released(node)
    # Its group is unread, or its machine is on its way out: only the deadlines apply.
    marks = node.marks
    if marks.hold:
        fleet.timers.requeue_at(marks.hold.deadline(node))
        if fleet.now >= marks.hold.deadline(node):
            marks = replace(marks, hold=None)
    if marks.drain:
        forgotten_at = marks.drain.since + 2 * state.group.scale_down.drain_timeout + 300
        fleet.timers.requeue_at(forgotten_at)
        if fleet.now >= forgotten_at:
            marks = replace(marks, drain=None, unneeded_since=None)
    if fleet.has_lost_its_machine(node):
        marks = replace(marks, out_of_service=_is_out_of_service(node))
    if state not in fleet.loading:
        marks = replace(marks, fill_last=False, bought_for="", kept_for=None, overdue=False)
    return change_to(node, marks, _kept_labels(node), marks.cordoned)


def _kept_labels(node: Node) -> Labels:
    owned = (key for key in node.marks.labels if key != NO_LOAD_BALANCERS_LABEL)
    return {key: node.labels[key] for key in owned if key in node.labels}


def change_to(node: Node, marks: Marks, labels: Labels, unschedulable: bool) -> NodeChange | None:
    """The change that gives the node these marks, labels and cordon, unless it has them."""
    if marks.is_draining:
        labels = {**labels, NO_LOAD_BALANCERS_LABEL: node.labels.get(NO_LOAD_BALANCERS_LABEL, "")}
    taints, differing = _taints(node, marks), _differing_labels(node, labels)
    # What was there before us is not ours to take away: a kubelet's label, or a user's cordon.
    owned = tuple(sorted(k for k in labels if k in node.marks.labels or k not in node.labels))
    marks = replace(marks, labels=owned, cordoned=unschedulable and not node.has_users_cordon)
    cordoned = unschedulable or node.has_users_cordon
    present = {taint for taint in node.taints if is_own_taint(taint)}
    if differing or (marks, cordoned, set(taints)) != (node.marks, node.cordoned, present):
        return NodeChange(node, marks, differing, taints, cordoned)
    return None


def _taints(node: Node, marks: Marks) -> tuple[Taint, ...]:
    """The scheduler counts soft taints, so a node that is going has both, and comes last of all."""
    taints = [hold_taint(node.name)] if marks.has_hold_taint else []
    if marks.out_of_service:
        taints.append(OUT_OF_SERVICE)
    if marks.drain and marks.is_draining:
        return (*taints, Taint(DRAIN_TAINT, marks.drain.reason))
    if marks.has_unneeded_taint:
        taints.append(Taint(UNNEEDED_TAINT, "", "PreferNoSchedule"))
    if marks.is_going or marks.fill_last:
        taints.append(Taint(FILL_LAST_TAINT, "", "PreferNoSchedule"))
    return tuple(taints)


def _differing_labels(node: Node, wanted: Labels) -> dict[str, str | None]:
    changed = {key: value for key, value in wanted.items() if node.labels.get(key) != value}
    removed = (key for key in node.marks.labels if key not in wanted and key in node.labels)
    return {**changed, **dict.fromkeys(removed)}


def _publishes(node: Node, wanted: Resources) -> list[Publish]:
    differing = {
        name: wanted.get(name)
        for name in PUBLISHED
        if wanted.get(name, 0) != node.allocatable.get(name, 0)
    }
    return [Publish(node, differing)] if differing else []
