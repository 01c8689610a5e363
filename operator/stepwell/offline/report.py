"""A plan in the words and keys that users read."""

from typing import Any

from stepwell.core.model.nodes import GROUP_LABEL
from stepwell.core.model.plan import Plan, RequestVerdict
from stepwell.core.model.pods import Pod
from stepwell.core.model.prices import caveat
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.model.text import count, some

_DIGITS = 6  # AWS lists prices to a millionth of a dollar


def to_json(plan: Plan) -> dict[str, Any]:
    """A group with no known price has a null cost, and adds nothing to the total."""
    scale_up: list[dict[str, Any]] = [
        {
            "group": purchase.group,
            "nodes": purchase.nodes,
            "hourlyCost": _dollars(purchase.hourly_cost),
            "packing": [{"nodes": row.nodes, "pods": dict(row.pods)} for row in purchase.packing],
            **({"priceIs": said} if (said := _price_caveat(plan, purchase.group)) else {}),
        }
        for purchase in plan.purchases
    ]
    failure = {"solverFailure": plan.solver_failure} if plan.solver_failure else {}
    return {
        "scaleUp": scale_up,
        "scaleDown": [
            {"node": each.node, "group": each.group, "reason": each.reason.value}
            for each in plan.removals
        ],
        "kept": [{"node": each.node, "reason": each.reason} for each in plan.kept],
        "unplaced": [
            {"workload": each.workload, "pods": each.pods, "reasons": dict(each.reasons)}
            for each in plan.unplaced
        ],
        "hourlyCost": _dollars(sum(row["hourlyCost"] or 0.0 for row in scale_up)),
        **({"requests": list(map(request_to_json, plan.requests))} if plan.requests else {}),
        **failure,
    }


def request_to_json(verdict: RequestVerdict) -> dict[str, str]:
    return {
        "request": verdict.request.full_name,
        "state": verdict.state,
        "message": verdict.message,
    }


def _price_caveat(plan: Plan, group: str) -> str | None:
    template = plan.groups[group].template
    price = template.price if template else None
    return caveat(price.source, price.region) if price else None


def _dollars(amount: float | None) -> float | None:
    return None if amount is None else round(float(amount), _DIGITS)


def warnings(snapshot: Snapshot, plan: Plan) -> list[str]:
    """What the operator would say in Events and conditions, and a plan's keys have no room for."""
    found = [] if snapshot.groups else ["the input has no NodeGroup"]
    names = {group.name for group in snapshot.groups}
    others = [n.name for n in snapshot.nodes if n.labels.get(GROUP_LABEL) not in names]
    if names and others:
        found.append(
            f"no NodeGroup has {count(len(others), 'node')}, so no group's size counts them: "
            f"{some(others)}; if one does, give them the label {GROUP_LABEL}"
        )
    found += [
        f"{name} is left out: {view.read_fault.message}"
        for name, view in snapshot.clouds.items()
        if view.read_fault and not view.description
    ]
    if not snapshot.options.surge and any(pod.surge for n in snapshot.nodes for pod in n.pods):
        found.append("some pods ask to surge; for files, --surge plans as if surge.enabled were on")
    if plan.solver_failure:
        found.append(f"the solver failed, so a cheaper packing may exist: {plan.solver_failure}")
    found += [
        f"{event.subject.workload}: {event.message}"
        for event in plan.events
        if isinstance(event.subject, Pod)
        if event.warning and event.reason != "NoGroupFits"  # `unplaced` says it
    ]
    found += [
        f"{purchase.group} has no known price, so the total leaves it out; set spec.hourlyPrice"
        for purchase in plan.purchases
        if purchase.hourly_cost is None
    ]
    found += [
        f"the price of {purchase.group} is {said}; set spec.hourlyPrice to what you pay"
        for purchase in plan.purchases
        if (said := _price_caveat(plan, purchase.group))
    ]
    found += [
        f"{name}: {condition.type}: {condition.message}"
        for name, report in plan.groups.items()
        for condition in report.conditions
        if condition.status and condition.type in ("Conflict", "TemplateMismatch")
    ]
    return list(dict.fromkeys(found))
