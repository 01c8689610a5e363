"""`stepwell idle`."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stepwell.cli.cluster import Context, Kubeconfig, connect
from stepwell.cli.output import Format, Output, dollars, print_first_rows, print_json, remark, say

if TYPE_CHECKING:
    from stepwell.core.reporting.idle import Idle

_NUMBERS = ("NODES", "IDLE", "SIZE", "USD/MONTH")


def idle(
    output: Output = Format.TABLE, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """Show what is paid for and not used. Changes nothing."""
    with connect(kubeconfig, context) as api:
        from stepwell.admin.snapshot import read_cluster
        from stepwell.admin.volumes import Volumes

        volumes = Volumes()
        snapshot, memory = read_cluster(api, volumes.add)

    from msgspec import to_builtins

    from stepwell.core.model.text import some
    from stepwell.core.reporting.idle import find_idle
    from stepwell.core.translation import translated
    from stepwell.core.why.nodes import judge_every_node
    from stepwell.manifests.quantity import format_list
    from stepwell.offline.survey import survey

    now, surveyed = time.time(), survey(snapshot, memory)
    verdicts = judge_every_node(snapshot, memory, now)
    found = find_idle(
        *translated(surveyed.snapshot, surveyed.memory, now), verdicts, volumes.all(), now
    )
    if output is Format.TABLE:
        _print(found, is_whole=not surveyed.unpriced)
    else:
        report = to_builtins(found) | {"unpriced": to_builtins(surveyed.unpriced)}
        for room in report["room"]:
            room["unrequested"] = format_list(room["unrequested"])
        print_json(report)
    if names := some(surveyed.inferred, 10):
        remark(f"note: these groups are no NodeGroups, and come from the nodes' labels: {names}")
    for note in surveyed.notes():
        remark(f"note: {note}")


def _print(found: "Idle", *, is_whole: bool) -> None:
    from stepwell.core.model.resources import DISK
    from stepwell.core.model.text import amount, duration, number

    free = {r.group: ", ".join(amount(*each) for each in r.unrequested.items()) for r in found.room}
    _section(
        "Unrequested room",
        ["GROUP", "NODES", "IDLE", "USD/MONTH", "UNREQUESTED"],
        [
            (r.group, r.nodes, f"{r.idle_share:.0%}", dollars(r.monthly_cost), free[r.group])
            for r in found.room
        ],
    )
    _section(
        "Nodes that cannot be removed (their room is counted above)",
        ["NODE", "GROUP", "IDLE", "USD/MONTH", "WHY"],
        [
            (k.node, k.group, f"{k.idle_share:.0%}", dollars(k.monthly_cost), k.reason)
            for k in found.kept
        ],
    )
    _section(
        "Machines that never joined",
        ["MACHINE", "GROUP", "FOR", "USD/MONTH"],
        [
            (m.machine, m.group, duration(m.seconds), dollars(m.monthly_cost))
            for m in found.never_joined
        ],
    )
    _section(
        "Unused volumes",
        ["VOLUME", "CLAIM", "SIZE", "USD/MONTH", "WHY"],
        [
            (v.volume, v.claim or "-", number(DISK, v.bytes), dollars(v.monthly_cost), v.reason)
            for v in found.volumes
        ],
    )
    costs = [
        r.monthly_cost for rows in (found.room, found.never_joined, found.volumes) for r in rows
    ]
    if any(cost is not None for cost in costs):
        say(f"Total: {dollars(found.monthly_cost)} USD a month, where the price is known.")
    elif costs or not is_whole:
        say("There is no total, as no price is known.")
    else:
        say("Nothing is idle.")


def _section(title: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say(title, bold=True)
        print_first_rows(columns, rows, right=_NUMBERS)
        say()
