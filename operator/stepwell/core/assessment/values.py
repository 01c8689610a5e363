"""An assessment. Its fields, in camel case, are the keys of `stepwell assess -o json`."""

from msgspec import Struct

from stepwell_providers.values import CapacityType


class Bill(Struct, frozen=True, rename="camel"):
    nodes: int
    hourly_cost: float


class Total(Bill, frozen=True):
    spot_hourly_cost: float  # the part that is for spot machines
    pending_pods: int


class After(Total, frozen=True):
    evictions: int
    pods_moved_to_spot: int


class GroupBills(Struct, frozen=True, rename="camel"):
    name: str
    capacity_type: CapacityType
    instance_types: tuple[str, ...]
    now: Bill
    after: Bill


class PricedBlocker(Struct, frozen=True, rename="camel"):
    cause: str
    nodes: int  # that it is found on, once the fleet is at rest
    monthly_cost: float | None  # what lifting it alone would save; None if that cannot be told
    workloads: list[str]
    what: str
    fix: str


class NamespaceCost(Struct, frozen=True, rename="camel"):
    name: str
    monthly_cost: float


class NodeCost(Struct, frozen=True):
    group: str
    hourly_cost: float
    idle_share: float
    is_spot: bool
    pods: int


class Assessment(Struct, frozen=True, rename="camel"):
    now: Total
    after: After
    monthly_saving: float
    monthly_saving_without_spot: float  # if no pod were moved onto a spot machine
    groups: list[GroupBills]
    blockers: list[PricedBlocker]  # the dearest first
    blockers_monthly_cost: float  # what lifting them all would save
    namespaces: list[NamespaceCost]  # today's bill, the dearest first
    idle_monthly_cost: float  # the rest of today's bill


class Assessed(Struct, frozen=True):
    assessment: Assessment
    fleet_now: list[NodeCost]
    fleet_after: list[NodeCost]
    left_waiting: list[str]  # workloads
    is_at_rest: bool
