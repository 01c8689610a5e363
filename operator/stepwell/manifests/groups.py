"""NodeGroups and NodeBudgets, read into the values that the core and the providers take."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct, field

from stepwell.core.model.devices import Device
from stepwell.core.model.groups import (
    Group,
    NodeBudget,
    NodeSettings,
    Replace,
    ScaleDown,
    ScaleUp,
    Schedule,
    Window,
)
from stepwell.core.model.selectors import OS, Requirement
from stepwell.manifests import schema
from stepwell.manifests.errors import BadObject
from stepwell.manifests.fields import check_word, seconds, seconds_or_never, share
from stepwell.manifests.quantity import parse_quantity
from stepwell.manifests.resource_slices import read_device
from stepwell.manifests.selectors import equal_to
from stepwell.manifests.validation import read_spec
from stepwell.manifests.wire import Meta, Object, decode
from stepwell_providers.contract import GroupSpec
from stepwell_providers.values import Taint

FINALIZER = "stepwell.dev/drain"
PAUSED = "stepwell.dev/paused"


class GroupObject(Struct, frozen=True):
    name: str
    uid: str = ""
    version: str = ""  # resourceVersion
    generation: int = 0
    finalizers: tuple[str, ...] = ()
    deleting: bool = False  # it has a deletionTimestamp
    wants_finalizer: bool = False
    status: dict[str, Any] = {}  # as stored
    # Either these two, or why the spec is invalid.
    group: Group | None = None
    spec: GroupSpec | None = None
    error: str = ""
    labels: Mapping[str, str] = {}


class BudgetObject(Struct, frozen=True):
    name: str
    version: str = ""
    generation: int = 0
    status: dict[str, Any] = {}
    budget: NodeBudget | None = None
    error: str = ""


class _Custom(Object):
    spec: Any = None
    status: dict[str, Any] = field(default_factory=dict)


def read_group(obj: Mapping[str, Any]) -> GroupObject:
    """An invalid spec is reported in `error`. Only unreadable metadata raises BadObject."""
    custom = decode(obj, _Custom)
    meta = custom.metadata
    group, cloud, error = None, None, ""
    try:
        _check_name(meta.name)
        spec = read_spec(schema.NodeGroupSpec, obj)
        group, cloud = _group(meta, spec), _cloud(meta, spec)
    except BadObject as bad:
        error = str(bad)
    # Read from the raw spec, so that a slip in another field does not let the finalizer go.
    policy = custom.spec.get("deletionPolicy") if isinstance(custom.spec, Mapping) else None
    return GroupObject(
        name=meta.name,
        uid=meta.uid or meta.name,
        version=meta.resource_version,
        generation=meta.generation,
        finalizers=meta.finalizers,
        deleting=meta.deletion_timestamp is not None,
        wants_finalizer=policy == "Delete",
        status=custom.status,
        group=group,
        spec=cloud,
        error=error,
        labels=meta.labels or {},
    )


def may_surge(groups: Iterable[GroupObject]) -> bool:
    """Whether the operator that wrote their statuses has `surge.enabled`."""
    return any(obj.status.get("surgeEnabled") for obj in groups)


def stand_in(obj: GroupObject) -> Group:
    """For an invalid spec: nothing is done to the group, but its machines still count."""
    price = (obj.status.get("price") or {}).get("hourly")
    return Group(
        obj.name, 0, obj.labels, obj.generation, hourly_price=price, paused="all", invalid=True
    )


def read_budget(obj: Mapping[str, Any]) -> BudgetObject:
    """Like `read_group`."""
    custom = decode(obj, _Custom)
    meta = custom.metadata
    budget, error = None, ""
    try:
        _check_name(meta.name)
        budget = _budget(meta.name, read_spec(schema.NodeBudgetSpec, obj))
    except BadObject as bad:
        error = str(bad)
    return BudgetObject(
        meta.name, meta.resource_version, meta.generation, custom.status, budget, error
    )


def _check_name(name: str) -> None:
    if not name:
        raise BadObject("metadata.name: is required")
    try:
        check_word(name, "name")
    except ValueError as error:
        raise BadObject(f"metadata.name: {error}") from None


def _group(meta: Meta, spec: schema.NodeGroupSpec) -> Group:
    up, down = spec.scale_up, spec.scale_down
    return Group(
        name=meta.name,
        uid=meta.uid,
        labels=meta.labels,
        generation=meta.generation,
        priority=spec.priority,
        min_nodes=spec.min_nodes,
        max_nodes=spec.max_nodes,
        hourly_price=spec.hourly_price,
        unschedulable=spec.unschedulable,
        node=_settings(spec.node) if spec.node else NodeSettings(),
        scale_up=ScaleUp(
            provision_timeout=seconds(up.provision_timeout),
            backoff=seconds(up.backoff),
            headroom_nodes=up.headroom_nodes,
            cpu_only_pods=up.cpu_only_pods,
            hold=up.hold,
        ),
        scale_down=ScaleDown(
            policy=down.policy,
            after=seconds(down.after),
            max_unavailable=share(down.max_unavailable),
            drain_timeout=seconds(down.drain_timeout),
            move_back=down.move_back,
            move_back_after=seconds(down.move_back_after),
            jobs=down.jobs,
            local_data=down.local_data,
            local_volumes=down.local_volumes,
            blackouts=tuple(map(_window, down.blackouts)),
        ),
        replace=Replace(
            unhealthy_after=seconds_or_never(spec.replace.unhealthy_after),
            max_age=seconds_or_never(spec.replace.max_age),
            drifted=spec.replace.drifted,
        ),
        schedules=tuple(
            Schedule(_window(each), each.min_nodes, each.headroom_nodes) for each in spec.schedules
        ),
        paused=_paused(meta.annotations.get(PAUSED, "")),
        deleting=meta.deletion_timestamp is not None and spec.deletion_policy == "Delete",
    )


def _window(spec: schema.WindowSpec) -> Window:
    return Window(spec.cron, seconds(spec.duration), spec.time_zone)


def _paused(value: str) -> Literal["", "all", "scale-down"]:
    """Whoever misspells the brake still means to stop."""
    word = value.strip().lower()
    return "" if word in ("", "false") else "scale-down" if word == "scale-down" else "all"


def _settings(node: schema.NodeSpec) -> NodeSettings:
    gpu, rates = node.gpu, node.overcommit
    return NodeSettings(
        labels=node.labels,
        tags=_unique(node.tags),
        taints=_taints(node.taints),
        startup_taints=_taints(node.startup_taints),
        allocatable=_resources(node.allocatable),
        devices=tuple(device for each in node.devices for device in _devices(each)),
        gpu_replicas=gpu.replicas if gpu else 1,
        slots_per_gpu=gpu.slots_per_gpu if gpu else None,
        encoder_slots_per_gpu=gpu.encoder_slots_per_gpu if gpu else None,
        cpu_rate=rates.cpu if rates else None,
        memory_rate=rates.memory if rates else None,
    )


def _devices(spec: schema.DeviceSpec) -> list[Device]:
    return [
        read_device(spec.driver, spec.model_dump(by_alias=True, exclude_none=True))
    ] * spec.count


def _cloud(meta: Meta, spec: schema.NodeGroupSpec) -> GroupSpec:
    gpu, labels = (spec.node.gpu, spec.node.labels) if spec.node else (None, {})
    return GroupSpec(
        name=meta.name,
        uid=meta.uid or meta.name,
        cloud=spec.cloud,
        max_nodes=spec.max_nodes,
        instance_types=_unique(spec.instance_types),
        zones=_unique(spec.zones),
        capacity_type=spec.capacity_type,
        gpu_type=gpu.type if gpu else None,
        gpu_count=gpu.count if gpu else None,
        os=labels.get(OS, "linux"),
    )


def _budget(name: str, spec: schema.NodeBudgetSpec) -> NodeBudget:
    chosen = spec.selector or schema.SelectorSpec()
    selector = (
        *equal_to(chosen.match_labels),
        *(Requirement(e.key, e.operator, e.values) for e in chosen.match_expressions),
    )
    return NodeBudget(name, selector, spec.max_hourly_cost, _resources(spec.resources))


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _taints(taints: Iterable[schema.TaintSpec]) -> tuple[Taint, ...]:
    return tuple(Taint(taint.key, taint.value, taint.effect) for taint in taints)


def _resources(quantities: Mapping[str, object]) -> dict[str, int]:
    return {name: parse_quantity(name, value) for name, value in quantities.items()}
