"""Nodes, without their pods and attach limits, which the inventory adds."""

from datetime import datetime

from msgspec import field

from stepwell.core.model.nodes import Node, Problem
from stepwell.manifests.marks import read_marks, read_overrides
from stepwell.manifests.pods import DO_NOT_DISRUPT, KARPENTER_OPT_OUT, is_true
from stepwell.manifests.provenance import API_SERVER, Provenance
from stepwell.manifests.quantity import from_millis, parse_list
from stepwell.manifests.wire import (
    Condition,
    Meta,
    Object,
    Quantities,
    Source,
    Wire,
    decode,
    epoch,
    salvage,
)
from stepwell_providers.values import Taint

_OPT_OUTS = (
    DO_NOT_DISRUPT,
    KARPENTER_OPT_OUT,
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
)
# The status at which each condition is bad news.
_UNHEALTHY_AT = {
    # The EKS node monitoring agent's.
    "AcceleratedHardwareReady": "False",
    "ContainerRuntimeReady": "False",
    "KernelReady": "False",
    "NetworkingReady": "False",
    "StorageReady": "False",
    # node-problem-detector's.
    "ContainerRuntimeUnhealthy": "True",
    "KernelDeadlock": "True",
    "KubeletUnhealthy": "True",
    "ReadonlyFilesystem": "True",
}


class _Taint(Wire):
    key: str
    effect: str
    value: str = ""
    time_added: datetime | None = None

    def as_value(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


class _Spec(Wire):
    provider_id: str = field(default="", name="providerID")
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _Status(Wire):
    capacity: Quantities = field(default_factory=dict)
    allocatable: Quantities = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class _NodeObject(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def read_node(source: Source, provenance: Provenance = API_SERVER) -> Node:
    """Its `version` is left empty, so that a heartbeat leaves the value equal."""
    node = decode(source, _NodeObject)
    meta, spec, status = node.metadata, node.spec, node.status
    ready = next((condition for condition in status.conditions if condition.type == "Ready"), None)
    sizes = parse_list(status.allocatable, "status.allocatable") or parse_list(
        status.capacity, "status.capacity"
    )
    return Node(
        name=meta.name,
        uid=meta.uid or meta.name,
        provider_id=spec.provider_id
        or ("" if provenance.has_status else f"offline:///{meta.name}"),
        allocatable={name: from_millis(name, amount) for name, amount in sizes.items()},
        labels=meta.labels,
        taints=tuple(taint.as_value() for taint in spec.taints),
        taints_added={t.as_value(): epoch(t.time_added) for t in spec.taints if t.time_added},
        created=epoch(meta.creation_timestamp),
        ready=ready.holds if ready else not provenance.has_status,
        ready_changed=epoch(ready.last_transition_time) if ready else 0,
        problem=_oldest_problem(status.conditions),
        cordoned=spec.unschedulable,
        deleting=meta.deletion_timestamp is not None,
        do_not_disrupt=any(is_true(meta.annotations.get(key, "")) for key in _OPT_OUTS),
        marks=read_marks(meta.annotations),
        overrides=read_overrides(meta.annotations, strict=provenance.strict),
    )


def _oldest_problem(conditions: tuple[Condition, ...]) -> Problem | None:
    problems = (
        Problem(f"{each.type}={each.status}", epoch(each.last_transition_time))
        for each in conditions
        if _UNHEALTHY_AT.get(each.type) == str(each.status)
    )
    return min(problems, key=lambda problem: problem.since, default=None)


def unreadable_node(source: Source, meta: Meta) -> Node:
    """Offers no room and is never removed. Left out, it would pass for one that never joined."""
    provider_id = salvage(source, "spec", "providerID")
    return Node(meta.name, meta.uid, provider_id, {}, do_not_disrupt=True)
