"""A node that pods can be planned on: one that exists, is on its way, or could be bought."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from stepwell.core.model import resources as r
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import Placement, Pod, Shape
from stepwell.core.model.selectors import HOSTNAME, Labels
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus
from stepwell_providers.values import Taint


class Origin(Enum):
    EXISTING = auto()
    UPCOMING = auto()  # paid for, and not yet usable
    PLANNED = auto()  # this pass buys it
    TEMPLATE = auto()  # it could be bought; only its copies enter the ledger


@dataclass(eq=False)
class NodeInfo:
    name: str
    origin: Origin
    labels: Labels
    allocatable: r.Resources
    taints: tuple[Taint, ...] = ()  # without Stepwell's own, and those that pass with start-up
    state: GroupState | None = None
    status: MachineStatus | None = None
    node: Node | None = None
    zone: str = ""
    # The labels of each zone that it may come up in, where the cloud chooses among several.
    possible_zones: tuple[Labels, ...] = ()
    possible_types: tuple[Labels, ...] = ()  # likewise, of each instance type
    daemons: tuple[Shape, ...] = ()  # the daemons that will run there, and do not yet
    usable: bool = True  # pods can be scheduled there
    verdicts: dict[Placement, Obstacle | None] = field(default_factory=dict)  # a cache for filters

    # Set by the ledger.
    index: int = -1
    planned_pods: dict[str, int] = field(default_factory=dict)  # by shape key

    # Set by provisioning.
    assigned: list[Pod] = field(default_factory=list)  # the waiting pods among `planned_pods`
    promised: Mapping[str, int] = field(default_factory=dict)  # by an earlier pass, by shape key
    honoured: dict[str, int] = field(default_factory=dict)  # the part of `promised` planned now
    hold: bool = False  # keep it for its pods once it has a node
    gang: str = ""  # the gang that it was bought for

    # Why it stays even with no pod planned on it: for a preempting pod, or as headroom.
    needed: Blocker | None = None
    # The running pods that a trade buys it for. They get no promise, since a waiting pod of the
    # same shape would claim that promise, even where its spread keeps it off the node.
    moving: list[Pod] = field(default_factory=list)

    @property
    def group_name(self) -> str:
        return self.state.name if self.state else ""

    @property
    def priority(self) -> int:
        return self.state.group.priority if self.state else 0

    @cached_property
    def price(self) -> float | None:
        """Its machine's own, or else the most that its group's next one may cost."""
        if self.status:
            return self.status.price
        return self.state.price if self.state else None

    @property
    def bound_pods(self) -> tuple[Pod, ...]:
        return self.node.pods if self.node else ()

    @property
    def is_empty(self) -> bool:
        return not self.planned_pods and not (self.node and self.node.workloads)

    @cached_property
    def is_accelerator(self) -> bool:
        return r.has_accelerator(self.allocatable)

    def filling(self) -> Mapping[str, int]:
        """The pods to keep it for. One that has gone keeps its place until another takes it."""
        assigned = Counter(pod.shape.key for pod in self.assigned)
        fewer = all(n <= self.promised.get(key, 0) for key, n in assigned.items())
        return self.promised if fewer else dict(assigned)

    def vacant_places(self, filling: Mapping[str, int]) -> Counter[str]:
        """The pods of a filling that are neither there nor planned there."""
        bound = Counter(pod.shape.key for pod in self.bound_pods)
        return Counter(filling) - bound - Counter(self.planned_pods)

    def domain(self, topology_key: str) -> str | None:
        if topology_key == HOSTNAME and self.node is None:
            return self.name
        return self.labels.get(topology_key)

    @property
    def used(self) -> r.Resources:
        """What the pods that are there, or come with the node, request."""
        if self.daemons:
            return self._used_with_daemons
        return self.node.used if self.node else {}

    @cached_property
    def _used_with_daemons(self) -> r.Resources:
        bound = self.node.used if self.node else {}
        return r.total([bound, *(daemon.requests for daemon in self.daemons)])

    def free(self, name: str, used: r.Resources) -> int:
        has = self.allocatable.get(name)
        return (r.unstated(name) if has is None else has) - used.get(name, 0)

    def copy(self, name: str, origin: Origin) -> "NodeInfo":
        """Another empty node like this template."""
        return NodeInfo(
            name,
            origin,
            self.labels,
            self.allocatable,
            self.taints,
            self.state,
            zone=self.zone,
            possible_zones=self.possible_zones,
            possible_types=self.possible_types,
            daemons=self.daemons,
            verdicts=self.verdicts,
        )


def by_group(infos: Iterable[NodeInfo]) -> defaultdict[str, list[NodeInfo]]:
    found = defaultdict(list)
    for info in infos:
        found[info.group_name].append(info)
    return found
