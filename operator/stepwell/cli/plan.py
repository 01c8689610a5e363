"""`stepwell plan`."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.cluster import Context, Kubeconfig, connect
from stepwell.cli.output import (
    MOST_ROWS,
    Files,
    Format,
    MoreFiles,
    Output,
    dollars,
    fail,
    paths,
    print_first_rows,
    print_json,
    print_requests,
    print_table,
    remark,
    say,
    user_errors,
)

if TYPE_CHECKING:
    from stepwell.core.model.memory import Memory
    from stepwell.core.model.plan import Plan, Purchase
    from stepwell.core.model.snapshot import Snapshot


def plan(
    files: Files = None,
    more_files: MoreFiles = None,
    unavailable: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP[/ZONE]", help="Plan as if this were sold out. Repeatable."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Plan for the cluster, with any files laid over it.")
    ] = False,
    surge: Annotated[
        bool, typer.Option("--surge", help="Plan as if the Helm value surge.enabled were on.")
    ] = False,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what one pass would do, changing nothing."""
    from msgspec.structs import replace

    from stepwell.offline.cluster import load, sold_out
    from stepwell.offline.errors import BadInput
    from stepwell.offline.files import read_manifests

    now = time.time()
    if (kubeconfig or context) and not live:
        fail("--kubeconfig and --context need --live")
    if surge and live:
        fail("--surge is for files; with --live, the operator's own setting counts")
    with user_errors(BadInput):
        manifests = read_manifests(paths(files, more_files, required=not live))
        if live:
            from stepwell.cli.plan_live import read_live

            with connect(kubeconfig, context) as api:
                snapshot, memory, notes = read_live(api, manifests, now)
        else:
            snapshot, memory, notes = load(manifests, now)
        memory = sold_out(snapshot, memory, unavailable or (), now)
    if surge:
        snapshot = replace(snapshot, options=replace(snapshot.options, surge=True))
    _show(snapshot, memory, now, output)
    for text in notes:
        remark(f"note: {text}")


def _show(snapshot: "Snapshot", memory: "Memory", now: float, output: Format) -> None:
    from stepwell.core.decide import decide
    from stepwell.offline.report import to_json, warnings

    result, _ = decide(snapshot, memory, now)
    if output is Format.JSON:
        print_json(to_json(result))
    else:
        _print(result)
    for text in warnings(snapshot, result):
        remark(f"note: {text}")


def _print(result: "Plan") -> None:
    from stepwell.offline.report import request_to_json

    if result.purchases:
        _print_purchases(result.purchases)
    else:
        say("Nothing to buy.")
    if result.removals:
        _heading("Scale down")
        print_table(
            ["NODE", "GROUP", "REASON"], [(r.node, r.group, r.reason) for r in result.removals]
        )
    next_to_go = [kept for kept in result.kept if kept.is_next_to_go]
    staying = [kept for kept in result.kept if not kept.is_next_to_go]
    for heading, nodes in (("Next to go", next_to_go), ("Kept", staying)):
        if nodes:
            _heading(heading)
            print_first_rows(["NODE", "REASON"], [(k.node, k.reason) for k in nodes])
    if result.requests:
        _heading("ProvisioningRequests")
        print_requests(map(request_to_json, result.requests), first_rows=True)
    if result.unplaced:
        _heading("Left waiting")
        rows = []
        for waiting in result.unplaced:
            first: tuple[str, int | str] = (waiting.workload, waiting.pods)
            for line in _reasons(waiting.reasons):
                rows.append((*first, line))
                first = ("", "")
        print_table(["WORKLOAD", "PODS", "WHY"], rows, right=["PODS"])


def _print_purchases(purchases: Sequence["Purchase"]) -> None:
    say("Scale up", bold=True)
    rows: list[tuple[object, ...]] = []
    for purchase in purchases:
        fillings = [_filling(each.nodes, each.pods) for each in purchase.packing[:MOST_ROWS]]
        if rest := sum(each.nodes for each in purchase.packing[MOST_ROWS:]):
            fillings.append(f"and {rest} more nodes; -o json lists them")
        cost = dollars(purchase.hourly_cost, 4)
        rows.append((purchase.group, purchase.nodes, cost, next(iter(fillings), "")))
        rows += [("", "", "", filling) for filling in fillings[1:]]
    if len(purchases) > 1:
        total = dollars(sum(purchase.hourly_cost or 0 for purchase in purchases), 4)
        rows.append(("(total)", sum(purchase.nodes for purchase in purchases), total, ""))
    print_table(["GROUP", "NODES", "USD/HOUR", "PACKING"], rows, right=["NODES", "USD/HOUR"])


def _filling(nodes: int, pods: Mapping[str, int]) -> str:
    content = ", ".join(f"{count} {workload}" for workload, count in pods.items())
    return f"{nodes} x [{content}]" if content else f"{nodes} x spare"


def _reasons(reasons: Mapping[str, str]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for group, reason in reasons.items():
        groups.setdefault(reason, []).append(group)
    lines = [f"{', '.join(names)}: {reason}" for reason, names in groups.items()]
    return lines or ["there is no NodeGroup"]


def _heading(title: str) -> None:
    say()
    say(title, bold=True)
