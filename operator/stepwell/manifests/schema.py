"""The specs of NodeGroup and NodeBudget: the one source of `crds/` and of offline validation."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stepwell.manifests.fields import (
    MOST_SLOTS,
    Count,
    CountOrPercent,
    Cron,
    Dollars,
    Duration,
    DurationOrNever,
    Floor,
    HourlyPrice,
    Integer,
    Key,
    LabelMap,
    LabelValue,
    PositiveDuration,
    Quantity,
    Rate,
    ResourceList,
    Tag,
    TimeZone,
)
from stepwell_providers.specs import AwsSpec, GcpSpec, Model, Name, enforced, one_of
from stepwell_providers.values import CapacityType


class TaintSpec(Model):
    key: Key
    """The taint's key."""
    value: LabelValue = ""
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"
    """What happens to pods that do not tolerate it."""


class GpuSpec(Model):
    type: Name | None = None
    """On GCP, the accelerator to attach, such as nvidia-tesla-t4."""
    count: Annotated[int, Field(ge=1, le=64)] | None = None
    """On GCP, how many to attach to each machine."""
    replicas: Annotated[int, Field(ge=1, le=MOST_SLOTS)] = 1
    """How many times the device plugin shows each GPU (time-slicing)."""
    slots_per_gpu: Annotated[int, Field(ge=0, le=MOST_SLOTS)] | None = Field(
        None, alias="slotsPerGPU"
    )
    """Slots on each GPU, published on nodes as stepwell.dev/gpu-slots."""
    encoder_slots_per_gpu: Annotated[int, Field(ge=0, le=MOST_SLOTS)] | None = Field(
        None, alias="encoderSlotsPerGPU"
    )
    """Encoder slots on each GPU, published on nodes as stepwell.dev/gpu-encoder-slots."""


class OvercommitSpec(Model):
    cpu: Rate | None = None
    """Allocatable CPU times this rate is published on nodes as stepwell.dev/cpu-milli."""
    memory: Rate | None = None
    """Allocatable memory times this rate is published on nodes as stepwell.dev/memory-mib."""


class AttributeSpec(Model):
    model_config = enforced(one_of("string", "int", "bool", "version"))

    string: Annotated[str, Field(max_length=64)] | None = None
    """Text."""
    whole: Integer | None = Field(None, alias="int")
    """A whole number."""
    flag: bool | None = Field(None, alias="bool")
    """True or false."""
    version: Annotated[str, Field(max_length=64, pattern=r"^[0-9]+\.[0-9]+\.[0-9]+")] | None = None
    """A semantic version, such as 7.5.0."""

    @model_validator(mode="after")
    def _has_one_value(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("set exactly one of string, int, bool and version")
        return self


class CapacitySpec(Model):
    value: Quantity
    """How much each device has."""


class DeviceSpec(Model):
    driver: Name
    """The DRA driver's name, such as gpu.nvidia.com."""
    count: Annotated[int, Field(ge=1, le=128)] = 1
    """How many such devices a node has."""
    attributes: Annotated[dict[Key, AttributeSpec], Field(max_length=32)] = Field(
        default_factory=dict
    )
    """As in a ResourceSlice."""
    capacity: Annotated[dict[Key, CapacitySpec], Field(max_length=32)] = Field(default_factory=dict)
    """As in a ResourceSlice."""


class NodeSpec(Model):
    labels: LabelMap = Field(default_factory=dict)
    """Labels to put on the group's nodes. Keys under kubernetes.io only describe the nodes."""
    tags: Annotated[tuple[Tag, ...], Field(max_length=256)] = ()
    """Each becomes the node label tag.stepwell.dev/<tag>, with the value "true"."""
    taints: Annotated[tuple[TaintSpec, ...], Field(max_length=64)] = ()
    """The taints that the group's kubelets register with. Stepwell does not add them."""
    startup_taints: Annotated[tuple[TaintSpec, ...], Field(max_length=64)] = ()
    """Taints that something removes once a node is usable. Pods need not tolerate them."""
    allocatable: ResourceList = Field(default_factory=dict)
    """Replaces the predicted size of a node, resource by resource. It never changes a node."""
    devices: Annotated[tuple[DeviceSpec, ...], Field(max_length=64)] = ()
    """What DRA drivers will publish on each node. It replaces the prediction."""
    gpu: GpuSpec | None = None
    """How the nodes' GPUs are attached and shared."""
    overcommit: OvercommitSpec | None = None
    """Rates, of at least 1, at which pods may claim more than a node has."""


class ScaleUpSpec(Model):
    provision_timeout: PositiveDuration = "10m"
    """How long a requested machine may take to become a node before the next group is tried."""
    backoff: Duration = "3m"
    """The first pause after a shortage. It doubles with each further one, up to 30m."""
    headroom_nodes: Floor = 0
    """Spare nodes to keep on top of demand."""
    cpu_only_pods: Literal["LastResort", "Never"] = "LastResort"
    """Whether a node with accelerators may be bought for pods that use none."""
    hold: Literal["Auto", "Never"] = "Auto"
    """Whether a new node may be kept, by a brief taint, for the pods planned on it."""


class WindowSpec(Model):
    cron: Cron
    """When the window opens: minute, hour, day of month, month and day of week."""
    duration: PositiveDuration
    """How long the window stays open, such as 10h."""
    time_zone: TimeZone = "UTC"
    """The time zone of the cron line, such as Europe/Paris."""


class ScaleDownSpec(Model):
    policy: Literal["Never", "Empty", "Underutilized"] = "Underutilized"
    """Which nodes may go: none, empty ones, or also those whose pods fit elsewhere."""
    after: Duration = "10m"
    """How long a node must be unneeded before it goes."""
    max_unavailable: CountOrPercent = "10%"
    """How many nodes may drain at once: a number, or a percentage that is rounded up.
    Empty nodes do not count."""
    drain_timeout: PositiveDuration = "15m"
    """How long a drain may go without progress before it is abandoned and undone.
    An evicted pod also counts against its workload for no longer than this."""
    move_back: Literal["Never", "IfCheaper", "Always"] = "IfCheaper"
    """When to trade this group's nodes for those of a higher priority."""
    move_back_after: Duration = "10m"
    """How old a node must be before it is traded for a higher tier's."""
    jobs: Literal["Keep", "Evict"] = "Keep"
    """Whether a pod whose restartPolicy is Never or OnFailure keeps its node until it finishes."""
    local_data: Literal["Keep", "Evict"] = "Keep"
    """Whether a pod with a hostPath, or an emptyDir on disk, keeps its node."""
    local_volumes: Literal["Keep", "Delete"] = "Keep"
    """Whether a bound PersistentVolume on a node's own disk keeps the node.
    With Delete, its data is lost when the node goes."""
    blackouts: Annotated[tuple[WindowSpec, ...], Field(max_length=64)] = ()
    """Windows in which no drain of a busy node begins to save money, or for age or drift."""


class ReplaceSpec(Model):
    unhealthy_after: DurationOrNever = "20m"
    """How long a node may be unready, or have a bad condition, before it is replaced. Or Never."""
    max_age: DurationOrNever = "Never"
    """The age by which a node is due to be replaced, such as 720h. Or Never."""
    drifted: Literal["Report", "Replace"] = "Report"
    """Whether nodes of an older launch or instance template are only counted, or replaced too."""


class ScheduleSpec(WindowSpec):
    min_nodes: Floor = 0
    """The least number of nodes while the window is open."""
    headroom_nodes: Floor = 0
    """The least number of spare nodes while the window is open."""


_CREATES = "(has(self.aws) && has(self.aws.create) || has(self.gcp) && has(self.gcp.create))"
_ATTACHES = (
    "has(self.node) && has(self.node.gpu) && (has(self.node.gpu.type) || has(self.node.gpu.count))"
)
_DELETE_NEEDS_CREATE = "deletionPolicy Delete is only for a group with aws.create or gcp.create"
_CREATE_NEEDS_TYPES = "instanceTypes is required to create a group"
_GPUS_ARE_BUILT_IN = (
    "node.gpu.type and node.gpu.count are for GCP; on AWS the instance type decides"
)


class NodeGroupSpec(Model):
    """A cloud group of machines, and its place on the ladder."""

    model_config = enforced(
        one_of("aws", "gcp"),
        {"rule": "self.minNodes <= self.maxNodes", "message": "minNodes may not exceed maxNodes"},
        {"rule": f"self.deletionPolicy != 'Delete' || {_CREATES}", "message": _DELETE_NEEDS_CREATE},
        {
            "rule": f"!{_CREATES} || has(self.instanceTypes) && size(self.instanceTypes) > 0",
            "message": _CREATE_NEEDS_TYPES,
        },
        {"rule": f"!(has(self.aws) && {_ATTACHES})", "message": _GPUS_ARE_BUILT_IN},
    )

    priority: Integer = 0
    """Higher is bought first and released last. Groups of equal priority form a tier."""
    capacity_type: CapacityType | None = None
    """Spot, OnDemand or Reserved. Read from the cloud when left out; OnDemand offline."""
    min_nodes: Floor = 0
    """The least number of nodes. The cloud group's own minimum holds too."""
    max_nodes: Count
    """The greatest number of nodes. The cloud group's own maximum holds too."""
    instance_types: Annotated[tuple[Name, ...], Field(max_length=256)] = ()
    """The machine types. Read from the cloud when left out; required offline and to create."""
    zones: Annotated[tuple[Name, ...], Field(max_length=64)] = ()
    """The zones of its machines. Read from the cloud when left out; required offline."""
    hourly_price: HourlyPrice | None = None
    """A node's price in USD an hour. When left out, the cloud's price or else the catalogue's."""
    unschedulable: bool = False
    """Cordon the group's nodes and buy no more."""
    aws: AwsSpec | None = None
    """The Auto Scaling group behind this group. Set either aws or gcp."""
    gcp: GcpSpec | None = None
    """The managed instance group behind this group. Set either aws or gcp."""
    node: NodeSpec | None = None
    """What the group's nodes look like, and what Stepwell puts on them."""
    scale_up: ScaleUpSpec = ScaleUpSpec()
    """How nodes are bought."""
    scale_down: ScaleDownSpec = ScaleDownSpec()
    """How nodes are given back."""
    replace: ReplaceSpec = ReplaceSpec()
    """When nodes are replaced for their health, their age or their template."""
    schedules: Annotated[tuple[ScheduleSpec, ...], Field(max_length=64)] = ()
    """Windows that raise the minimum or the headroom. Where they overlap, the highest counts."""
    deletion_policy: Literal["Retain", "Delete"] = "Retain"
    """What deleting this NodeGroup does to its cloud group. Delete drains the nodes first,
    and is only for a group that Stepwell created."""

    @property
    def cloud(self) -> AwsSpec | GcpSpec:
        cloud = self.aws or self.gcp
        assert cloud is not None
        return cloud

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self.require_one_of("aws", "gcp")
        if self.min_nodes > self.max_nodes:
            raise ValueError(
                f"minNodes ({self.min_nodes}) may not exceed maxNodes ({self.max_nodes})"
            )
        if self.deletion_policy == "Delete" and not self.cloud.create:
            raise ValueError(_DELETE_NEEDS_CREATE)
        if self.cloud.create and not self.instance_types:
            raise ValueError(_CREATE_NEEDS_TYPES)
        if self.aws and self.node and (gpu := self.node.gpu) and (gpu.type or gpu.count):
            raise ValueError(_GPUS_ARE_BUILT_IN)
        return self


_VALUES_SUIT_OPERATOR = "In and NotIn need values; Exists and DoesNotExist take none"


class RequirementSpec(Model):
    model_config = enforced(
        {
            "rule": "(self.operator in ['In', 'NotIn'])"
            " == (has(self.values) && size(self.values) > 0)",
            "message": _VALUES_SUIT_OPERATOR,
        }
    )

    key: Key
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""
    values: Annotated[tuple[LabelValue, ...], Field(max_length=256)] = ()
    """The values for In and NotIn."""

    @model_validator(mode="after")
    def _values_suit_operator(self) -> Self:
        if (self.operator in ("In", "NotIn")) != bool(self.values):
            raise ValueError(_VALUES_SUIT_OPERATOR)
        return self


class SelectorSpec(Model):
    match_labels: LabelMap = Field(default_factory=dict)
    """Labels that a NodeGroup must have."""
    match_expressions: Annotated[tuple[RequirementSpec, ...], Field(max_length=64)] = ()
    """Requirements that a NodeGroup's labels must all meet."""


class NodeBudgetSpec(Model):
    """Caps across NodeGroups. A budget stops purchases and never evicts."""

    selector: SelectorSpec | None = None
    """Chooses NodeGroups by their own labels. All of them when left out."""
    max_hourly_cost: Dollars | None = None
    """The most that their machines may cost, in USD an hour, those on their way included."""
    resources: ResourceList = Field(default_factory=dict)
    """The most of each resource that their nodes may have in all, such as nvidia.com/gpu."""
