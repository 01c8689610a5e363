"""Pairs a group's machines with their nodes, and says how far along each is.

BOOTING --Ready, rid of startup taints, devices shown--> READY <--> UNREADY
   '--provisionTimeout--> UNWANTED (terminated) or LOST (not ours to terminate)
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec.structs import replace

from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import DisruptionReason
from stepwell.core.model.groups import Group
from stepwell.core.model.memo import Memo
from stepwell.core.model.memory import Boot, GroupMemory
from stepwell.core.model.node_settings import capacity_type_of, effective, own_labels, published
from stepwell.core.model.nodes import DRIFTED_LABEL, Marks, Node, Problem
from stepwell.core.model.provider_ids import NodeIndex
from stepwell.core.model.resources import Resources
from stepwell.core.model.selectors import INSTANCE_TYPE, Labels
from stepwell.core.model.templates import Template, has_started
from stepwell_providers.values import CapacityType, Description, Machine, MachineState

# A Node may vanish before its cloud group is next read. For this long its machine counts as
# booting, since the cloud is expected to replace it.
VANISHED_GRACE = 30


class Stage(Enum):
    BOOTING = auto()
    READY = auto()
    UNREADY = auto()
    LOST = auto()  # no node, and none expected
    UNWANTED = auto()
    LEAVING = auto()


@dataclass(slots=True, eq=False)
class MachineStatus:
    """One machine of a group, its node if it has one, and what this pass wants of both."""

    machine: Machine
    node: Node | None
    stage: Stage
    boot: Boot | None = None
    template: Template | None = None  # of its own instance type, where that is known
    started: bool = False  # its boot has ended well, in this pass
    was_held: bool = False  # at some time in the boot that has just ended
    strangers: tuple[Node, ...] = ()  # if it has no node: the unpaired Nodes that could be its own
    written_off: bool = False  # it boots in a zone whose machines do not join, so it takes no pod
    problem: Problem | None = None  # why it is unhealthy, however briefly
    is_sick: bool = False  # it has a problem, and its group repairs such nodes
    overdue: tuple[DisruptionReason, ...] = ()  # why it should be replaced, the gravest first
    is_dead: bool = False  # it has not been Ready for `unhealthyAfter`
    # What this pass wants on its node.
    marks: Marks = field(default=Marks())
    labels: Labels = field(default_factory=dict)
    published: Resources = field(default_factory=dict)
    unschedulable: bool = False
    terminate_for: DisruptionReason | None = None  # terminate it now, for this reason
    drain_undone_by: Blocker | None = None  # in this pass
    forced_drain_blocked_by: Blocker | None = None

    @property
    def instance_type(self) -> str:
        labels = self.node.labels if self.node else {}
        return self.machine.instance_type or labels.get(INSTANCE_TYPE, "")

    @property
    def price(self) -> float | None:
        """In USD an hour. None, here as everywhere, means that no price is known."""
        labels = self.node.labels if self.node else {}
        capacity_type = self.machine.capacity_type or capacity_type_of(labels)
        return self.template.hourly(capacity_type) if self.template else None

    def mark(self, **changes: object) -> None:
        self.marks = replace(self.marks, **changes)

    def is_cooling_down(self, now: float) -> bool:
        """Whether its last drain was undone too short a while ago for another to be chosen."""
        return now < (self.marks.spared_until or 0)

    def discard(self, reason: DisruptionReason) -> None:
        """Terminate a machine that has no node, and so nothing to drain."""
        self.stage, self.terminate_for = Stage.UNWANTED, reason

    def apply_settings(self, group: Group, description: Description | None, memo: Memo) -> None:
        if self.node and description:
            lifecycle, declared = self.machine.capacity_type, description.capacity_type
            settings = memo(_settings, group, self.node, lifecycle, declared, self.machine.drifted)
            self.labels, self.published, self.unschedulable = settings
            self.marks = self.node.marks


def pair(
    group: Group,
    template: Template,
    machine: Machine,
    nodes: NodeIndex,
    memory: GroupMemory,
    ordering: bool,
    now: float,
) -> MachineStatus:
    """`ordering` says whether a machine first seen now is one that Stepwell asked for."""
    node = nodes.node_of(machine)
    if machine.state is MachineState.LEAVING or (node and node.deleting):
        return MachineStatus(machine, node, Stage.LEAVING)
    if node is None:
        return _without_a_node(group, machine, nodes, memory, ordering, now)
    boot = _boot_of_node(group, machine, node, memory, ordering, now)
    if boot and node.marks.hold:
        boot = replace(boot, held=True)
    stage = _stage_of_node(group, template, node, boot, now)
    if boot and stage in (Stage.READY, Stage.UNREADY):
        started = has_started(group, template, node, now)
        return MachineStatus(machine, node, stage, started=started, was_held=boot.held)
    return MachineStatus(machine, node, stage, boot)


def _without_a_node(
    group: Group,
    machine: Machine,
    nodes: NodeIndex,
    memory: GroupMemory,
    ordering: bool,
    now: float,
) -> MachineStatus:
    timeout = group.scale_up.provision_timeout
    born = now if machine.launched_at is None else machine.launched_at
    is_young = now < born + timeout
    boot = memory.booting.get(machine.provider_id) or Boot(now, ordered=ordering and is_young)
    if not boot.surplus and now < boot.since + timeout:
        is_expected = boot.ordered or is_young or now < boot.since + VANISHED_GRACE
        return MachineStatus(machine, None, Stage.BOOTING if is_expected else Stage.LOST, boot)
    strangers = tuple(nodes.strangers(machine))
    never_joined = not strangers and (boot.ordered or memory.had_node)
    stage = Stage.UNWANTED if never_joined else Stage.LOST
    return MachineStatus(machine, None, stage, boot, strangers=strangers)


def _boot_of_node(
    group: Group, machine: Machine, node: Node, memory: GroupMemory, ordering: bool, now: float
) -> Boot | None:
    """None for a node that has started at some time, whatever it looks like now."""
    boot, born = memory.booting.get(machine.provider_id), born_at(machine, node)
    if memory.started.get(machine.name, -math.inf) >= born or _was_ready(node, machine, boot):
        return None
    is_young = now < born + group.scale_up.provision_timeout
    if boot is None and is_young and not (node.workloads or node.marks.drain):
        return Boot(born, ordered=ordering)
    return boot


def born_at(machine: Machine, node: Node) -> float:
    """A VM that is recreated under its old name takes over its old Node."""
    return max(node.created, machine.launched_at or 0)


def _was_ready(node: Node, machine: Machine, boot: Boot | None) -> bool:
    """Whether an unready node shows that it has been Ready, for when no pass saw it so."""
    if node.ready or node.created < math.floor(machine.launched_at or 0):
        return False
    # A node that never starts also changes, from False to Unknown, so that alone is no proof.
    has_changed = node.ready_changed > node.created + 1
    return has_changed and (boot is None or any(not pod.daemon for pod in node.pods))


def _settings(
    group: Group, node: Node, lifecycle: CapacityType | None, declared: CapacityType, drifted: bool
) -> tuple[Labels, Resources, bool]:
    lifecycle = lifecycle or declared
    if declared is CapacityType.RESERVED and lifecycle is CapacityType.ON_DEMAND:
        lifecycle = declared  # to the cloud, a reservation is a way of billing an on-demand machine
    settings = effective(group, node.overrides, node.allocatable)
    labels = own_labels(group, settings.tags.value, lifecycle)
    if drifted:
        labels = {**labels, DRIFTED_LABEL: "true"}
    return labels, published(settings, node.allocatable), settings.unschedulable.value


def _stage_of_node(
    group: Group, template: Template, node: Node, boot: Boot | None, now: float
) -> Stage:
    if boot and boot.surplus and not node.workloads:
        return Stage.UNWANTED
    if boot and not has_started(group, template, node, now):
        if now < boot.since + group.scale_up.provision_timeout:
            return Stage.BOOTING
        if not node.workloads:
            return Stage.UNWANTED
    return Stage.READY if node.ready else Stage.UNREADY
