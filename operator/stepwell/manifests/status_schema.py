"""The statuses of NodeGroup and NodeBudget. `status.py` writes them through these models."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, WithJsonSchema

from stepwell.manifests.fields import UNTYPED
from stepwell_providers.specs import Model

Time = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]


class Written(Model):
    model_config = ConfigDict(populate_by_name=True)


class ConditionStatus(Written):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word."""
    message: str
    """Why, in a sentence."""
    last_transition_time: Time
    """When its status last changed."""
    observed_generation: int
    """The generation of the spec that it was judged on."""


Conditions = Annotated[
    list[ConditionStatus],
    Field(
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    ),
]


class NodeCounts(Written):
    ready: int
    """Nodes that can take pods."""
    upcoming: int
    """Machines that are requested or starting."""
    draining: int
    """Nodes on their way out."""
    unready: int
    """Nodes that joined and are not Ready."""
    unhealthy: int | None = None
    """Nodes that are not Ready, or that a monitoring agent reports as faulty."""
    expired: int | None = None
    """Nodes that are past their age."""
    drifted: int | None = None
    """Machines of another launch or instance template than the group's."""
    minimum: int
    """The minimum in force: the spec's, a schedule's or the cloud group's."""
    maximum: int
    """The maximum in force: the spec's or the cloud group's."""


class TaintStatus(Written):
    key: str
    """The taint's key."""
    value: str | None = None
    """The taint's value."""
    effect: str
    """The taint's effect."""


class TemplateStatus(Written):
    allocatable: dict[str, str]
    """What a new node offers to pods, DaemonSets included."""
    labels: dict[str, str]
    """The labels that every new node has."""
    taints: list[TaintStatus] | None = None
    """The taints that every new node has."""


class PriceStatus(Written):
    hourly: float
    """In USD an hour."""
    source: str
    """Where the price is from: spec, cloud, catalogue or estimate."""
    region: str | None = None
    """Set if the price is this other region's, for want of the group's own."""


class RequestStatus(Written):
    nodes: int
    """How many machines were asked for."""
    zones: dict[str, int] | None = None
    """How many of them were aimed at each zone."""
    requested_at: Time
    """When."""
    accepted: int | None = None
    """How many the cloud accepted, once it has answered."""


class BackoffStatus(Written):
    zone: str | None = None
    """The zone that failed. Left out when the whole group did."""
    cause: str
    """The kind of failure, such as "sold out"."""
    message: str
    """The cloud's own words."""
    failures: int
    """How many times in a row it has failed."""
    failed_at: Time
    """When it last failed."""
    until: Time
    """When it may be tried again."""


class FlaggedStatus(Written):
    zone: str | None = None
    """The zone that is flagged. Left out when the whole group is."""
    flagged_at: Time
    """When the cloud last took one of its machines, or warned about one."""
    avoided_until: Time | None = None
    """Until when it is asked only after the lower tiers. Left out if it has not come to that."""
    until: Time
    """Until when it comes last in its tier, and no pods are moved back to it."""


class NodeGroupStatus(Written):
    """What Stepwell last saw of the group."""

    observed_generation: int | None = None
    """The generation of the spec that this status reflects."""
    state: str | None = None
    """The conditions in one word."""
    nodes: NodeCounts | None = None
    """The group's size."""
    capacity_type: str | None = None
    """Spot, OnDemand or Reserved."""
    instance_types: list[str] | None = None
    """The machine types that the cloud group launches."""
    zones: list[str] | None = None
    """The zones that it launches in."""
    template: TemplateStatus | None = None
    """The node that the group is expected to make."""
    price: PriceStatus | None = None
    """The price of one node; in a group of several types, of the dearest."""
    hourly_cost: float | None = None
    """What the group's machines cost, in USD an hour."""
    request: RequestStatus | None = None
    """The purchase that the cloud's own listing does not show yet."""
    backoffs: list[BackoffStatus] | None = None
    """The latest failure in each zone, kept until a machine joins there."""
    flagged: list[FlaggedStatus] | None = None
    """Where interruptions and rebalance warnings steer purchases. An entry outlasts its times."""
    surge_enabled: bool | None = None
    """Set while the operator may surge the pods that ask for it."""
    conditions: Conditions | None = None
    """What is well, and what needs attention."""
    memory: Annotated[dict[str, Any], WithJsonSchema({"type": "object", **UNTYPED})] | None = None
    """Internal: what the operator needs to carry on after a restart. Do not read or edit it."""


class ResourceUse(Written):
    used: str
    """What the groups' nodes have, those on their way included."""
    cap: str
    """The budget's cap."""


class NodeBudgetStatus(Written):
    """Use against the caps."""

    observed_generation: int | None = None
    """The generation of the spec that this status reflects."""
    state: str | None = None
    """The conditions in one word."""
    groups: list[str] | None = None
    """The NodeGroups that the selector chooses."""
    hourly_cost: float | None = None
    """What their machines cost, in USD an hour, those on their way included."""
    max_hourly_cost: float | None = None
    """The cap on that cost."""
    resources: dict[str, ResourceUse] | None = None
    """Each capped resource."""
    waiting_pods: int | None = None
    """Pods that this budget holds back."""
    conditions: Conditions | None = None
    """Whether the spec is valid, and whether a cap binds."""
