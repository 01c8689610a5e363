"""`stepwell assess`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from stepwell.cli.cluster import Context, Kubeconfig, connect, files_or_cluster
from stepwell.cli.output import (
    Files,
    Format,
    MoreFiles,
    Output,
    dollars,
    print_first_rows,
    print_json,
    print_table,
    remark,
    say,
    user_errors,
)
from stepwell.cli.progress import progress
from stepwell.cli.report_file import Report, check_report, file_names, write_report

if TYPE_CHECKING:
    from stepwell.core.assessment.values import Assessment, Bill, PricedBlocker
    from stepwell.offline.assessment.findings import Findings

_NUMBERS = ("NODES", "AFTER", "USD/HOUR", "USD/MONTH")


def assess(
    files: Files = None,
    more_files: MoreFiles = None,
    report: Report = None,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what any cluster costs, and what it would under Stepwell. Changes nothing."""
    from stepwell.cli.live_manifests import cluster_manifests
    from stepwell.core.model.text import count
    from stepwell.offline.assessment.findings import check_dump, find
    from stepwell.offline.cluster import load
    from stepwell.offline.errors import BadInput
    from stepwell.offline.files import read_manifests

    inputs, now = files_or_cluster(files, more_files, kubeconfig, context), time.time()
    check_report(report, inputs)
    with user_errors(BadInput):
        if inputs:
            loaded = load(read_manifests(inputs), now)
            loaded.notes.extend(check_dump(loaded.snapshot))
        else:
            with connect(kubeconfig, context) as api:
                loaded = load(cluster_manifests(api), now)
        with progress(f"Assessing {count(len(loaded.snapshot.nodes), 'node')}") as tell:
            findings = find(loaded, now, tell)
    try:
        if output is Format.JSON:
            print_json(findings.to_json())
        else:
            _print(findings)
        for note in findings.notes:
            remark(f"note: {note}")
    finally:  # a reader such as `head` may have closed the pipe
        if report:
            _write(report, findings, file_names(inputs) or context or "the current context", now)


def _write(report: Path, findings: "Findings", cluster: str, now: float) -> None:
    from stepwell.offline.assessment.page import render

    assessed = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(now))
    write_report(report, render(findings, {"Cluster": cluster, "Assessed": assessed}))


def _print(findings: "Findings") -> None:
    from stepwell.core.model.text import count

    figures = findings.assessed.assessment
    say(findings.headline(), bold=True)
    if spot := findings.about_spot():
        say(spot)
    say(f"Getting there takes {count(figures.after.evictions, 'eviction')}.")
    say()
    _print_groups(figures)
    if figures.blockers:
        say()
        say("What stands in the way, and what lifting it alone would save", bold=True)
        rows = [row for each in figures.blockers for row in _blocker_rows(each)]
        if len(figures.blockers) > 1:
            rows.append(("(all of them)", "", dollars(figures.blockers_monthly_cost, 0), ""))
        print_table(["BLOCKER", "NODES", "USD/MONTH", "WHAT TO DO"], rows, right=_NUMBERS)
    say()
    say("Today's bill", bold=True)
    shares = [(each.name, dollars(each.monthly_cost, 0)) for each in figures.namespaces]
    idle = "(idle room)", dollars(figures.idle_monthly_cost, 0)
    print_first_rows(["NAMESPACE", "USD/MONTH"], [idle, *shares], right=_NUMBERS)
    say()
    say("Assumptions", bold=True)
    for assumption in findings.assumptions:
        say(f"- {assumption}")


def _print_groups(figures: "Assessment") -> None:
    def row(name: str, now: "Bill", after: "Bill") -> tuple[object, ...]:
        return (
            name,
            now.nodes,
            after.nodes,
            dollars(now.hourly_cost, 3),
            dollars(after.hourly_cost, 3),
        )

    rows = [row(each.name, each.now, each.after) for each in figures.groups]
    rows.append(row("(total)", figures.now, figures.after))
    print_table(["GROUP", "NODES", "AFTER", "USD/HOUR", "AFTER"], rows, right=_NUMBERS)


def _blocker_rows(blocker: "PricedBlocker") -> list[tuple[object, ...]]:
    from stepwell.core.model.text import some

    first = blocker.cause, blocker.nodes, dollars(blocker.monthly_cost, 0), blocker.fix
    return [first, ("", "", "", f"for {some(blocker.workloads)}")] if blocker.workloads else [first]
