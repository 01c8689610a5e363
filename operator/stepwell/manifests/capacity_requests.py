"""ProvisioningRequests and their PodTemplates, and the status that answers one."""

from typing import Annotated, NamedTuple

import msgspec
from msgspec import field

from stepwell.core.model.capacity_requests import PodSet, ProvisioningRequest
from stepwell.core.model.plan import RequestVerdict
from stepwell.manifests.pod_wire import Positive
from stepwell.manifests.wire import (
    Condition,
    Json,
    Object,
    Source,
    Wire,
    as_mapping,
    decode,
    epoch,
    rfc3339,
)

_DETAILS = "provisioningClassDetails"


class _Reference(Wire):
    name: str


class _PodSet(Wire):
    pod_template_ref: _Reference
    count: Positive


class _Spec(Wire):
    provisioning_class_name: str
    pod_sets: Annotated[tuple[_PodSet, ...], msgspec.Meta(min_length=1, max_length=32)]
    parameters: dict[str, str] = field(default_factory=dict)


class _Status(Wire):
    conditions: tuple[Condition, ...] = ()
    provisioning_class_details: dict[str, str] = field(default_factory=dict)


class _Request(Object, kw_only=True):
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class RequestObject(NamedTuple):
    request: ProvisioningRequest  # without its pods
    version: str
    generation: int
    status: Json


def read_request(source: Source) -> RequestObject:
    found = decode(source, _Request)
    meta, spec, status = found.metadata, found.spec, found.status
    request = ProvisioningRequest(
        namespace=meta.namespace or "default",
        name=meta.name,
        uid=meta.uid,
        created=epoch(meta.creation_timestamp),
        provisioning_class=spec.provisioning_class_name,
        pod_sets=tuple(PodSet(each.pod_template_ref.name, each.count) for each in spec.pod_sets),
        parameters=spec.parameters,
        true_since={c.type: epoch(c.last_transition_time) for c in status.conditions if c.holds},
        details=status.provisioning_class_details,
    )
    return RequestObject(
        request, meta.resource_version, meta.generation, as_mapping(source).get("status") or {}
    )


def request_status(obj: RequestObject, verdict: RequestVerdict, now: float) -> Json:
    """It equals the stored one unless the verdict has news. Others' conditions stay."""
    status = dict(obj.status)
    conditions = {each.get("type"): each for each in status.get("conditions") or ()}
    for new in verdict.conditions:
        old = conditions.get(new.type, {})
        since = old.get("lastTransitionTime") if old.get("status") == str(new.status) else None
        conditions[new.type] = {
            "type": new.type,
            "status": str(new.status),
            "reason": new.reason,
            "message": new.message[:4096],
            "lastTransitionTime": since or rfc3339(now),
            "observedGeneration": obj.generation,
        }
    if verdict.conditions:
        status["conditions"] = list(conditions.values())
    if verdict.details:
        status[_DETAILS] = {**(status.get(_DETAILS) or {}), **verdict.details}
    return status
