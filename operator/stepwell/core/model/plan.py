"""The result of a pass: what to do, and what to tell the user."""

import math
from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct, field

from stepwell.core.model.capacity_requests import ProvisioningRequest
from stepwell.core.model.causes.blockers import AWAITING, Blocker, Overdue
from stepwell.core.model.disruption import DisruptionReason, Drain
from stepwell.core.model.groups import Group
from stepwell.core.model.nodes import Marks, Node
from stepwell.core.model.pods import Pod
from stepwell.core.model.resources import Resources
from stepwell.core.model.templates import Template
from stepwell_providers.values import FailureCause, Machine, Notice, Order, Taint

# What the user is told.


class Filling(Struct, frozen=True):
    nodes: int
    pods: Mapping[str, int]  # on each of them, by workload


class Purchase(Struct, frozen=True):
    group: str
    nodes: int
    hourly_cost: float | None  # of them all
    packing: tuple[Filling, ...]


class Removal(Struct, frozen=True):
    node: str
    group: str
    reason: DisruptionReason


class Kept(Struct, frozen=True):
    node: str
    blocker: Blocker

    @property
    def reason(self) -> str:
        return str(self.blocker)

    @property
    def is_next_to_go(self) -> bool:
        blocker = self.blocker
        return isinstance(blocker.cause if isinstance(blocker, Overdue) else blocker, AWAITING)


class Unplaced(Struct, frozen=True):
    workload: str
    pods: int
    reasons: Mapping[str, str]  # by group, down the ladder


class Planned(Struct, frozen=True):
    """Waiting pods that have room, or will have."""

    pods: tuple[Pod, ...]
    group: str  # empty on a node of no group
    node: str  # empty until it has one
    passed_over: Mapping[str, str] = {}  # the better groups, and why not


class Event(Struct, frozen=True):
    subject: Pod | Node | Group | ProvisioningRequest
    reason: str
    message: str
    warning: bool = False
    topic: str = ""  # its subject is told again only when this changes


class Condition(Struct, frozen=True):
    type: str
    status: bool
    reason: str
    message: str = ""


class RequestVerdict(Struct, frozen=True):
    request: ProvisioningRequest
    state: str  # Ignored, Waiting, Provisioned, or the condition that has ended it
    message: str
    # To be set in its status, beside what is there.
    conditions: tuple[Condition, ...] = ()
    details: Mapping[str, str] = {}


class GroupReport(Struct, frozen=True):
    ready: int
    upcoming: int
    draining: int
    unready: int
    minimum: int  # in force now: the spec's, a schedule's or the cloud's
    maximum: int
    hourly_cost: float | None
    template: Template | None
    conditions: tuple[Condition, ...]
    shortages: tuple[FailureCause, ...] = ()  # first seen in this pass
    # These overlap with the counts above, and with each other.
    unhealthy: int = 0
    expired: int = 0
    drifted: int = 0
    may_surge: bool = False


class BudgetReport(Struct, frozen=True):
    hourly_cost: float | None
    resources: Resources
    groups: tuple[str, ...]
    waiting_pods: int  # held back by this budget


# What is done.


class Launch(Struct, frozen=True):
    order: Order
    repeat: bool = False  # it may have been sent before
    fallback: bool = False


class Withdraw(Struct, frozen=True):
    keep: tuple[Machine, ...] = ()  # these exist, whatever the provider's own read may show
    only_failed: bool = False


class Termination(Struct, frozen=True):
    machine: Machine
    reason: DisruptionReason
    node: Node | None = None
    # Read the node live, and keep it if it has work. False when the cloud takes it anyway.
    verify: bool = True
    is_dead: bool = False  # its pods do not run, so the live read need only find it dead still


class Terminate(Struct, frozen=True):
    terminations: tuple[Termination, ...]


class Retire(Struct, frozen=True):
    """The group is being deleted and has no machine left."""


CloudChange = Launch | Withdraw | Terminate | Retire


class NodeChange(Struct, frozen=True):
    """The whole of what Stepwell wants on a node, to be set by compare-and-set."""

    node: Node
    marks: Marks
    labels: Mapping[str, str | None]  # those that differ; None removes one
    taints: tuple[Taint, ...]  # Stepwell's own; the node's others stay
    cordoned: bool
    undone_by: Blocker | None = None  # if this change undoes a drain


class Publish(Struct, frozen=True):
    node: Node
    resources: Mapping[str, int | None]  # extended resources that differ; None removes one


class Tolerate(Struct, frozen=True):
    pod: Pod
    node: str


class AwaitedNode(Struct, frozen=True):
    """A machine whose Node is to be held as it registers, without waiting for a pass."""

    machine: Machine
    group: Group
    until: float


class HoldLoss(StrEnum):
    NOT_PLACED = "not_placed"  # the node was open to pods before it had the taint
    DEADLINE = "deadline"  # it ended while pods still waited for that node


class LostHold(Struct, frozen=True):
    group: str
    cause: HoldLoss


class Holding(Struct, frozen=True):
    tolerations: list[Tolerate] = []
    awaited: Mapping[str, AwaitedNode] = {}  # by the machine's name
    lost: list[LostHold] = []


class Evict(Struct, frozen=True):
    pod: Pod
    drain: Drain
    recorded_in: str = ""  # the group whose status must be stored first


class Detach(Struct, frozen=True):
    """Take the pod out of its ReplicaSet, which then makes its successor."""

    pod: Pod
    drain: Drain


class DeletionCost(Struct, frozen=True):
    pod: Pod
    cost: int


class Plan(Struct):
    purchases: list[Purchase] = []
    removals: list[Removal] = []
    kept: list[Kept] = []
    unplaced: list[Unplaced] = []
    planned: list[Planned] = []
    displaced: list[Pod] = []  # still on a node that must go, and counted as waiting
    events: list[Event] = []
    groups: dict[str, GroupReport] = {}
    budgets: dict[str, BudgetReport] = {}
    requests: list[RequestVerdict] = []
    solver_failure: str = ""  # the purchases are sound, but may cost more than they need to

    cloud: dict[str, CloudChange] = {}  # at most one for each group
    # The groups that Stepwell may change at all, each with the ID of the cloud group that was
    # checked for other writers. The ID is empty until the cloud group has been found.
    writable: dict[str, str] = {}
    loading: set[str] = set()  # those whose first read from the cloud should come any moment
    stored_notices: set[Notice] = set()  # the cloud's queue may forget these
    node_changes: list[NodeChange] = []
    publishes: list[Publish] = []
    holding: Holding = field(default_factory=Holding)
    evictions: list[Evict] = []
    detachments: list[Detach] = []
    reattachments: list[Pod] = []  # detached for a drain that has ended
    deletion_costs: list[DeletionCost] = []

    puts_search_off: bool = False  # it looked for no savings, because pods come first
    requeue_at: float = math.inf  # when the answer may change with no new input
    consolidate_at: float = math.inf  # the same, for a pass that consolidates

    @property
    def launches(self) -> bool:
        return any(isinstance(change, Launch) for change in self.cloud.values())
