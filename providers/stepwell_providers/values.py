"""What a cloud tells us, and our orders to it. Plain values, so the pure core may import them.

Times are seconds since the epoch. CPU is in millicores; other resources are in their base unit.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import NamedTuple

# Followed by a CSI driver's name: how many of its volumes a node can attach.
ATTACHMENTS = "attachable-volumes-csi/"


class CapacityType(StrEnum):
    SPOT = "Spot"
    ON_DEMAND = "OnDemand"
    RESERVED = "Reserved"


class Taint(NamedTuple):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


@dataclass(frozen=True, slots=True)
class Price:
    hourly: float
    source: str  # "spec", "cloud", "catalogue" or "estimate"
    region: str = ""  # set if the figure is this other region's, for want of the group's own


@dataclass(frozen=True, slots=True)
class Variant:
    """What sets one of a group's instance types apart. `Description.sizes` has its size."""

    labels: Mapping[str, str] = field(default_factory=dict)  # beyond those of the whole group
    price: Price | None = None  # at the group's capacity type, in its dearest zone
    on_demand_price: Price | None = None  # in a spot group, which may have such machines too


@dataclass(frozen=True, slots=True)
class Description:
    """The slow-changing facts about a cloud group, and the node it is expected to make."""

    id: str  # the same for any two specs that name one cloud group
    name: str  # as the cloud's console and Cluster Autoscaler show it
    instance_types: tuple[str, ...]
    zones: tuple[str, ...]
    capacity_type: CapacityType
    allocatable: Mapping[str, int]  # of a mixed group: each resource's minimum
    labels: Mapping[str, str]  # those that every one of its nodes has, whatever its zone
    zone_labels: tuple[str, ...]  # label keys whose value is the node's zone
    taints: tuple[Taint, ...] = ()
    gpus: int = 0  # physical cards in a machine; `allocatable` may show each several times
    price: Price | None = None  # of its dearest type; None if any type's is unknown
    aims_at_zones: bool = False  # whether `launch` honours the zones it is given
    owned: bool = False  # created by Stepwell for this NodeGroup; only stored, in its status
    revision: str = ""  # changes when new machines may differ from old ones
    degraded: tuple[str, ...] = ()  # what could not be read, and what that costs the user
    # Of a mixed group: each type's own allocatable.
    sizes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    variants: Mapping[str, Variant] = field(default_factory=dict)  # by instance type
    # Labels that follow from a node's zone without being its name, such as the zone's ID.
    labels_by_zone: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # What the static pods of a new node request, in all, until a real node has shown it.
    static_pods: Mapping[str, int] = field(default_factory=dict)

    def labels_in(self, zone: str) -> dict[str, str]:
        """The labels that a node has for being in this zone."""
        return {**dict.fromkeys(self.zone_labels, zone), **self.labels_by_zone.get(zone, {})}

    @property
    def parts(self) -> list[str]:
        """The IDs of the cloud groups behind it. A GKE node pool has one for each zone."""
        return self.id.split(",") if self.id.startswith("projects/") else [self.id]

    @property
    def names(self) -> set[str]:
        """What another autoscaler may call it. Only its ID names a node pool's instance groups."""
        return {self.name, *re.split("[/, ]", self.id)[2:]}


class MachineState(Enum):
    LIVE = "Live"  # starting or running: only its Node tells which
    LEAVING = "Leaving"  # no longer counts towards the desired size


@dataclass(frozen=True, slots=True)
class Machine:
    """A machine that exists. A name that the cloud is still trying to fill is not one."""

    provider_id: str  # as in the Node's spec.providerID
    zone: str
    state: MachineState = MachineState.LIVE
    capacity_type: CapacityType | None = None  # its real lifecycle, where the cloud says
    launched_at: float | None = None
    instance_type: str = ""  # where the cloud says
    drifted: bool = False  # it is known to be of another template than a new machine would be

    @property
    def name(self) -> str:
        return self.provider_id.rpartition("/")[2]


class ErrorReason(StrEnum):
    """Why a call cannot work until someone mends something. It becomes a condition's reason."""

    NOT_FOUND = "NotFound"
    NOT_CREATED = "NotCreated"  # `prepare` has yet to create the group
    FORBIDDEN = "Forbidden"
    CONFLICT = "Conflict"
    INVALID = "Invalid"
    INVALID_SPEC = "InvalidSpec"
    UNSUPPORTED = "Unsupported"
    AMBIGUOUS = "Ambiguous"
    NOT_INSTALLED = "NotInstalled"


class FailureCause(StrEnum):
    """Why a launch failed. Every cause falls back; the value is the user's word for it."""

    SOLD_OUT = "sold out"
    QUOTA = "over its quota"
    PRICE = "priced above its maximum"
    NO_ADDRESSES = "out of IP addresses"
    MISCONFIGURED = "misconfigured"
    FORBIDDEN = "not permitted to launch"
    SILENT = "did not answer in time"
    NEVER_JOINED = "made a machine that never joined"
    UNKNOWN = "failed to launch"


@dataclass(frozen=True, slots=True)
class Failure:
    cause: FailureCause
    message: str  # the cloud's own words
    at: float  # by the cloud's clock, and the same each time this failure is read
    zone: str = ""  # empty unless the group's other zones may still work


@dataclass(frozen=True, slots=True)
class Observation:
    """A cloud group now. Sizes count machines, never weighted units."""

    desired: int
    minimum: int
    maximum: int
    machines: tuple[Machine, ...] = ()
    failures: tuple[Failure, ...] = ()  # recent ones; read only while desired exceeds live
    updating: bool = False  # someone is rolling the group
    # How many of the machines that it lacks have failed, and will be tried in no other zone. None
    # where the cloud does not tell them from those that are still coming.
    failed: int | None = None
    rebalances: bool = False  # the cloud itself replaces the machines that are at risk
    template: str = ""  # names what new machines are made from, where that is known

    @property
    def live(self) -> int:
        return sum(machine.state is not MachineState.LEAVING for machine in self.machines)

    @property
    def size(self) -> int:
        """Machines that exist or are promised."""
        return max(self.desired, self.live)


@dataclass(frozen=True, slots=True)
class Order:
    """A purchase that is safe to send twice."""

    token: str  # a UUID
    base: int  # the group's size when this was decided
    zones: Mapping[str, int] = field(default_factory=dict)  # machines by zone; "" is any zone

    @property
    def count(self) -> int:
        return sum(self.zones.values())

    @property
    def target(self) -> int:
        return self.base + self.count


@dataclass(frozen=True, slots=True)
class Receipt:
    """The answer to an order.

    A synchronous launch accepts what it delivered and explains the rest. Any other accepts the
    whole order, and its failures show up in later observations.
    """

    accepted: int
    failures: tuple[Failure, ...] = ()


class NoticeKind(Enum):
    INTERRUPTION = "Interruption"  # the cloud takes the machine at the deadline
    REBALANCE = "Rebalance"  # the cloud may take it soon
    RETIREMENT = "Retirement"  # the cloud will stop or restart it, for maintenance, in some days
    GONE = "Gone"  # it is stopping or has stopped


@dataclass(frozen=True, slots=True)
class Notice:
    machine: str  # its `name`
    kind: NoticeKind
    at: float
    deadline: float | None = None
