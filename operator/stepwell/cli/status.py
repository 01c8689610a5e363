"""`stepwell status`: the statuses that the operator wrote, as one page."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.cluster import Context, Kubeconfig, connect
from stepwell.cli.output import (
    Format,
    Output,
    console,
    dollars,
    print_json,
    print_requests,
    print_table,
    remark,
    say,
)
from stepwell.manifests.wire import Json

if TYPE_CHECKING:
    from stepwell.kube.client import Client


_REFRESH_SECONDS = 2
# Well over the Lease's duration, as this compares the leader's clock with ours.
_SILENT_AFTER = 30
_COUNTS = ("ready", "upcoming", "draining", "unready", "minimum", "maximum")
_TO_REPLACE = ("unhealthy", "expired", "drifted")
# The conditions that BackedOff outranks in a NodeGroup's stored `state`.
_BEHIND_A_BACKOFF = ("ReplacementBlocked", "TemplateMismatch", "Degraded")
_GROUP_FIELDS = ("capacityType", "instanceTypes", "nodes", "price", "hourlyCost", "request")
_BUDGET_FIELDS = ("groups", "hourlyCost", "maxHourlyCost", "resources", "waitingPods")
# By the status of a ProvisioningRequest's condition `Provisioned`.
_REQUEST_STATES = {"True": "Provisioned", "False": "Waiting"}


def status(
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Show it again whenever it changes.")
    ] = False,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the ladder, its back-offs, open requests, cost and budgets."""
    with connect(kubeconfig, context) as api:
        from stepwell.kube.client import require_crds

        require_crds(api)
        for report in _changes(api, output) if watch else [_read(api)]:
            if output is Format.JSON:
                print_json(report)
            else:
                _print(report, time.time())


def _changes(api: "Client", output: Format) -> Iterator[Json]:
    """A terminal is redrawn at every look, so that its countdowns run."""
    from stepwell.kube.errors import ApiError

    redraw = output is Format.TABLE and console().is_terminal
    shown: Json | None = None
    failing = False
    while True:
        try:
            report = _read(api)
        except ApiError as error:
            if not failing:
                remark(f"error: {error}; trying again")
            failing = True
        else:
            if redraw:
                console().clear()
                yield report
            elif failing or report != shown:
                if shown and output is Format.TABLE:
                    say()
                yield report
            shown, failing = report, False
        time.sleep(_REFRESH_SECONDS)


def _read(api: "Client") -> Json:
    from stepwell.manifests.kinds import Kind

    groups = [_group(each) for each in api.list(Kind.NODE_GROUP)]
    return {
        "leader": _leader(api),
        "groups": sorted(groups, key=lambda group: (-group["priority"], group["name"])),
        "budgets": [_summary(each, _BUDGET_FIELDS) for each in api.list(Kind.NODE_BUDGET)],
        "requests": _requests(api),
        "hourlyCost": round(sum(group["hourlyCost"] or 0 for group in groups), 6),
    }


def _requests(api: "Client") -> list[Json]:
    """The ProvisioningRequests that have not ended. Empty if they cannot be listed."""
    from stepwell.core.model.capacity_requests import ENDINGS
    from stepwell.kube.errors import NotFound, Refused
    from stepwell.manifests.kinds import Kind

    try:
        found = api.list(Kind.PROVISIONING_REQUEST)
    except (NotFound, Refused):
        return []
    rows = []
    for obj in found:
        conditions = {each["type"]: each for each in obj.get("status", {}).get("conditions", ())}
        if not any(conditions.get(ending, {}).get("status") == "True" for ending in ENDINGS):
            answer = conditions.get("Provisioned", {})
            state = _REQUEST_STATES.get(answer.get("status", ""), "Unanswered")
            name = "{namespace}/{name}".format(**obj["metadata"])
            rows.append({"request": name, "state": state, "message": answer.get("message", "")})
    return rows


def _leader(api: "Client") -> Json | None:
    from stepwell.admin.leader import holders
    from stepwell.kube.errors import Refused

    try:
        found = holders(api)
    except Refused:
        return {"identity": None, "namespace": None}
    if not found or time.time() - found[0].renewed_at > _SILENT_AFTER:
        return None
    return {"identity": found[0].identity, "namespace": found[0].namespace}


def _group(obj: Json) -> Json:
    return _summary(obj, _GROUP_FIELDS) | {
        "priority": obj.get("spec", {}).get("priority", 0),
        "backoffs": obj.get("status", {}).get("backoffs", []),
        "flagged": obj.get("status", {}).get("flagged", []),
    }


def _summary(obj: Json, fields: tuple[str, ...]) -> Json:
    stored = obj.get("status", {})
    return {
        "name": obj["metadata"]["name"],
        "state": stored.get("state", "Unread"),
        **{field: stored.get(field) for field in fields},
        "conditions": stored.get("conditions", []),
    }


def _print(report: Json, now: float) -> None:
    leader, groups = report["leader"], report["groups"]
    if leader is None:
        say("Leader: none, so what follows may be out of date.")
        say("The operator is stopped, or is a dry run, which writes no Lease and no status.")
        say("For what a dry run decides, use `stepwell plan --live` and `stepwell why`.")
    elif leader["identity"] is None:
        say("Leader: unknown, as you may not list Leases.")
    else:
        say(f"Leader: {leader['identity']} in the namespace {leader['namespace']}")
    say()
    if not groups:
        say("There is no NodeGroup.")
    else:
        numbers = ["PRIORITY", "READY", "UPCOMING", "DRAINING", "UNREADY", "MIN", "MAX", "USD/HOUR"]
        print_table(["GROUP", "STATE", "CAPACITY", *numbers], map(_row, groups), right=numbers)
        unpriced = [each["name"] for each in groups if each["hourlyCost"] is None]
        but = f", leaving out {', '.join(unpriced)}" if unpriced else ""
        total = f"{dollars(report['hourlyCost'], 4)} USD an hour{but}"
        say(f"Total: {'unknown' if len(unpriced) == len(groups) else total}")
    if notes := _each_note_once(groups, now):
        say()
        print_table(["GROUP", "NOTE"], [(", ".join(names), note) for note, names in notes.items()])
    if report["requests"]:
        say()
        print_requests(report["requests"])
    if report["budgets"]:
        say()
        rows = [(b["name"], b["state"], b["waitingPods"] or 0, _use(b)) for b in report["budgets"]]
        print_table(["BUDGET", "STATE", "WAITING PODS", "USE"], rows, right=["WAITING PODS"])


def _row(group: Json) -> list[object]:
    counts = [(group["nodes"] or {}).get(name, "-") for name in _COUNTS]
    described = [group["name"], _state(group), group["capacityType"] or "-", group["priority"]]
    return [*described, *counts, dollars(group["hourlyCost"], 4)]


def _state(group: Json) -> str:
    """A back-off ends by itself, so it must not hide a condition that waits for the user."""
    if group["state"] != "BackedOff":
        return str(group["state"])
    holding = {each["type"] for each in group["conditions"] if each["status"] == "True"}
    return ",".join(["BackedOff", *(each for each in _BEHIND_A_BACKOFF if each in holding)])


def _each_note_once(groups: list[Json], now: float) -> dict[str, list[str]]:
    """Each note, with the groups that it is about."""
    notes: dict[str, list[str]] = {}
    for group in groups:
        for note in dict.fromkeys(_notes(group, now)):
            notes.setdefault(note, []).append(group["name"])
    return notes


def _notes(group: Json, now: float) -> Iterator[str]:
    from stepwell.core.model.causes.obstacles import Flagged
    from stepwell.core.model.prices import caveat
    from stepwell.core.model.text import count, duration

    def until(timestamp: str) -> float:
        return datetime.fromisoformat(timestamp).timestamp() - now

    if request := group["request"]:
        age = duration(max(0, -until(request["requestedAt"])))
        answer = f"{request['accepted']} accepted" if "accepted" in request else "no answer yet"
        yield f"asked for {count(request['nodes'], 'node')} {age} ago: {answer}"
    if (price := group["price"]) and (said := caveat(price["source"], price.get("region", ""))):
        yield f"its price is {said}; set spec.hourlyPrice to what you pay"
    counts = group["nodes"] or {}
    if worn := [f"{counts[name]} {name}" for name in _TO_REPLACE if counts.get(name)]:
        yield f"of its nodes: {', '.join(worn)}"
    for backoff in group["backoffs"]:
        where = f" in {backoff['zone']}" if "zone" in backoff else ""
        left = until(backoff["until"])
        then = f"next try in {duration(left)}" if left > 0 else "may be tried again"
        yield f"{backoff['cause']}{where}, {then}: {backoff['message']}"
    for pool in group["flagged"]:
        if (left := until(pool["until"])) > 0:
            avoided = until(pool["avoidedUntil"]) if "avoidedUntil" in pool else 0
            flag = Flagged(pool.get("zone", ""), avoided > 0, avoided if avoided > 0 else left)
            yield f"{flag}; no pods move back to it for {duration(left)}"
    for condition in group["conditions"]:
        holds, is_readiness = condition["status"] == "True", condition["type"] == "Ready"
        is_notable = not holds if is_readiness else holds
        if is_notable and condition["type"] != "BackedOff":  # each back-off has a note above
            name = condition["reason"] if is_readiness else condition["type"]
            yield f"{name}: {condition['message']}".removesuffix(": ")


def _use(budget: Json) -> str:
    parts = [f"{v['used']} of {v['cap']} {name}" for name, v in (budget["resources"] or {}).items()]
    if budget["maxHourlyCost"] is not None:
        cost, cap = dollars(budget["hourlyCost"]), dollars(budget["maxHourlyCost"])
        parts.insert(0, f"{cost} of {cap} USD an hour")
    return ", ".join(parts) or "; ".join(each["message"] for each in budget["conditions"])
