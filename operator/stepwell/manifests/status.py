"""The statuses that Stepwell writes, and the memory that it reads back from them.

A status equals the stored one unless something has changed, so steady input writes nothing.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from stepwell.core.model.memory import Backoff, GroupMemory, OpenOrder, Promise
from stepwell.core.model.plan import BudgetReport, Condition, GroupReport
from stepwell.core.model.resources import SUBSET
from stepwell.core.model.risk import risks_of
from stepwell.core.model.templates import Template
from stepwell.manifests import status_schema as schema
from stepwell.manifests.groups import BudgetObject, GroupObject
from stepwell.manifests.patches import taint_body
from stepwell.manifests.quantity import format_list, format_quantity
from stepwell.manifests.wire import Json, readable_fields, rfc3339
from stepwell_providers.values import Price

# Raised only if a stored field ever changes its meaning. Adding one needs no new format.
MEMORY_FORMAT = 1
_MOST_PROMISE_BYTES = 256 * 1024  # etcd refuses an object of 1.5 MiB

# The first of these that holds is the state. Advice is no state.
_STATES = (
    "Paused",
    "Updating",
    "NodesNotJoining",
    "BackedOff",
    "ReplacementBlocked",
    "TemplateMismatch",
    "Degraded",
)


def group_status(obj: GroupObject, report: GroupReport, memory: GroupMemory, now: float) -> Json:
    cloud, template = memory.description, report.template
    price = template.price if template else None
    capacity_type = (obj.spec and obj.spec.capacity_type) or (cloud and cloud.capacity_type)
    status = schema.NodeGroupStatus(
        observed_generation=obj.generation,
        state="Deleting" if obj.deleting else _state(report.conditions),
        nodes=schema.NodeCounts(
            ready=report.ready,
            upcoming=report.upcoming,
            draining=report.draining,
            unready=report.unready,
            unhealthy=report.unhealthy,
            expired=report.expired,
            drifted=report.drifted,
            minimum=report.minimum,
            maximum=report.maximum,
        ),
        capacity_type=capacity_type.value if capacity_type else None,
        instance_types=list(cloud.instance_types) if cloud else None,
        zones=list(cloud.zones) if cloud else None,
        template=_template(template) if template else None,
        price=_price(price) if price else None,
        hourly_cost=None if report.hourly_cost is None else _usd(report.hourly_cost),
        request=_request(memory.request) if memory.request else None,
        backoffs=[_backoff(backoff) for backoff in memory.backoffs] or None,
        flagged=_flagged(memory) or None,
        surge_enabled=report.may_surge or None,
        conditions=_conditions(obj, report.conditions, now),
    )
    memory = replace(memory, promises=_storable(memory.promises))
    stored = msgspec.json.decode(msgspec.json.encode(memory, enc_hook=dict))
    return _dump(status) | {"memory": {"format": MEMORY_FORMAT, **stored}}


def invalid_status(obj: GroupObject, now: float) -> Json:
    """The memory stays, so that an open request is not lost to a slip in the spec."""
    conditions = _conditions(obj, [Condition("Ready", False, "InvalidSpec", obj.error)], now)
    status = schema.NodeGroupStatus(
        observed_generation=obj.generation, state="InvalidSpec", conditions=conditions
    )
    return _dump(status) | {key: obj.status[key] for key in ["memory"] if key in obj.status}


def read_memory(status: Mapping[str, Any]) -> GroupMemory:
    return readable_fields(status.get("memory"), GroupMemory)


def budget_status(obj: BudgetObject, report: BudgetReport | None, now: float) -> Json:
    budget = obj.budget
    if budget is None or report is None:
        reason = "InvalidSpec" if budget is None else "Loading"
        conditions = _conditions(obj, [Condition("Ready", False, reason, obj.error)], now)
        return _dump(
            schema.NodeBudgetStatus(
                observed_generation=obj.generation, state=reason, conditions=conditions
            )
        )
    binds = report.waiting_pods > 0
    reached = Condition("Reached", binds, "PodsWaiting" if binds else "NoPodWaiting")
    use = {
        name: schema.ResourceUse(
            used=format_quantity(name, report.resources.get(name, 0)),
            cap=format_quantity(name, cap),
        )
        for name, cap in budget.resources.items()
    }
    status = schema.NodeBudgetStatus(
        observed_generation=obj.generation,
        state="Reached" if binds else "Ready",
        groups=list(report.groups),
        hourly_cost=None if report.hourly_cost is None else _usd(report.hourly_cost),
        max_hourly_cost=budget.max_hourly_cost,
        resources=use or None,
        waiting_pods=report.waiting_pods,
        conditions=_conditions(obj, [Condition("Ready", True, "Enforced"), reached], now),
    )
    return _dump(status)


def _dump(status: schema.Written) -> Json:
    return status.model_dump(by_alias=True, exclude_none=True)


def _usd(amount: float) -> float:
    """Rounded, so that the order of a sum cannot cause a write."""
    return round(amount, 6)


def _state(conditions: Iterable[Condition]) -> str:
    by_type = {condition.type: condition for condition in conditions}
    holding = {name for name, condition in by_type.items() if condition.status}
    if "Conflict" in holding:
        return "Conflict"
    if "Ready" not in holding:
        return by_type["Ready"].reason if "Ready" in by_type else "Unknown"
    return next((state for state in _STATES if state in holding), "Ready")


def _conditions(
    obj: GroupObject | BudgetObject, conditions: Iterable[Condition], now: float
) -> list[schema.ConditionStatus]:
    since = {
        (old.get("type"), old.get("status")): old.get("lastTransitionTime")
        for old in obj.status.get("conditions") or ()
    }
    return [
        schema.ConditionStatus(
            type=condition.type,
            status="True" if condition.status else "False",
            reason=condition.reason,
            message=condition.message,
            last_transition_time=since.get((condition.type, str(condition.status))) or rfc3339(now),
            observed_generation=obj.generation,
        )
        # The API server refuses two of one type.
        for condition in {condition.type: condition for condition in conditions}.values()
    ]


def _template(template: Template) -> schema.TemplateStatus:
    return schema.TemplateStatus(
        allocatable=format_list({k: n for k, n in template.allocatable.items() if SUBSET not in k}),
        labels=dict(template.labels),
        taints=[schema.TaintStatus(**taint_body(taint)) for taint in template.taints] or None,
    )


def _price(price: Price) -> schema.PriceStatus:
    hourly, region = _usd(price.hourly), price.region or None
    return schema.PriceStatus(hourly=hourly, source=price.source, region=region)


def _request(request: OpenOrder) -> schema.RequestStatus:
    return schema.RequestStatus(
        nodes=request.order.count,
        zones={zone: count for zone, count in request.order.zones.items() if zone} or None,
        requested_at=rfc3339(request.at),
        accepted=request.accepted,
    )


def _backoff(backoff: Backoff) -> schema.BackoffStatus:
    return schema.BackoffStatus(
        zone=backoff.zone or None,
        cause=backoff.cause.value,
        message=backoff.message,
        failures=backoff.failures,
        failed_at=rfc3339(backoff.failed_at),
        until=rfc3339(backoff.until),
    )


def _flagged(memory: GroupMemory) -> list[schema.FlaggedStatus]:
    """It does not depend on the time, so a flag that ends causes no write."""
    risks = risks_of(memory)
    return [
        schema.FlaggedStatus(
            zone=record.zone or None,
            flagged_at=rfc3339(record.at),
            avoided_until=rfc3339(risk.avoided_until) if risk.avoided_until > record.at else None,
            until=rfc3339(risk.flagged_until),
        )
        for record in memory.interruptions
        if (risk := risks[record.zone]).flagged_until > record.at
    ]


def _storable(promises: tuple[Promise, ...]) -> tuple[Promise, ...]:
    """Those past the limit keep only their zones. The running operator still knows their pods."""
    kept = []
    rest: Counter[tuple[str, bool, str]] = Counter()
    size = 0
    for promise in promises:
        size += len(msgspec.json.encode(promise, enc_hook=dict))
        if size <= _MOST_PROMISE_BYTES:
            kept.append(promise)
        else:
            rest[promise.zone, promise.hold, promise.gang] += promise.nodes
    return (*kept, *(Promise(zone, n, {}, hold, gang) for (zone, hold, gang), n in rest.items()))
