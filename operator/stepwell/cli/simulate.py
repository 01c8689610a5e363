"""`stepwell simulate`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from stepwell.cli.output import (
    Files,
    Format,
    MoreFiles,
    Output,
    fail,
    paths,
    print_json,
    print_table,
    remark,
    say,
    user_errors,
)
from stepwell.cli.progress import progress
from stepwell.cli.report_file import Report, check_report, file_names, write_report
from stepwell.pages import numbers as written

if TYPE_CHECKING:
    from stepwell.simulator.summary import Comparison
    from stepwell.simulator.values import Conditions

_MOST_A_DAY = 24
_LONGEST_BOOT = 3600
_LONGEST_SHORTAGE = 30 * 86400

Trace = Annotated[
    str,
    typer.Option(
        metavar="CSV",
        help="The pods: start, duration, cpu, memory; optionally gpu, workload, kind, spread.",
    ),
]
Compare = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE...", help="A second ladder, for the same trace and seed."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Picks boots, shortages and interruptions.")]
BootDelay = Annotated[str, typer.Option(metavar="TIME", help="From a launch to a Ready node.")]
Shortages = Annotated[
    float, typer.Option(metavar="N", help="How often each zone of a spot group sells out.")
]
ShortageLength = Annotated[str, typer.Option(metavar="TIME", help="A shortage's mean length.")]
Interruptions = Annotated[
    float, typer.Option(metavar="N", help="How often a spot machine is taken back.")
]
PodDeletionCost = Annotated[
    bool,
    typer.Option("--pod-deletion-cost", help="Shrink from lower tiers and emptier nodes first."),
]


class Command(TyperCommand):
    """In `--compare a b`, b belongs to the second ladder, and not with the stray files of -f."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt: list[str] = []
        option = previous = ""
        for word in args:
            if word.startswith("-") and word != "-":
                option = word.partition("=")[0]
            elif option == "--compare" and previous != option:
                spelt.append(option)  # `--compare a b` becomes `--compare a --compare b`
            spelt.append(word)
            previous = word
        return super().parse_args(ctx, spelt)


def simulate(
    *,
    files: Files = None,
    more_files: MoreFiles = None,
    trace: Trace,
    compare: Compare = None,
    report: Report = None,
    output: Output = Format.TABLE,
    seed: Seed = 0,
    boot_delay: BootDelay = "60s",
    shortages_per_day: Shortages = 2,
    shortage_length: ShortageLength = "30m",
    interruptions_per_day: Interruptions = 0.01,
    pod_deletion_cost: PodDeletionCost = False,
) -> None:
    """Replay a workload on a ladder. An on-demand-only baseline runs beside it."""
    # Before numpy loads. Each replay has a process, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from stepwell.simulator.values import Conditions

    conditions = Conditions(
        seed=seed,
        boot_delay=_seconds("--boot-delay", boot_delay, _LONGEST_BOOT),
        shortages_per_day=_rate("--shortages-per-day", shortages_per_day),
        shortage_length=_seconds("--shortage-length", shortage_length, _LONGEST_SHORTAGE),
        interruptions_per_day=_rate("--interruptions-per-day", interruptions_per_day),
        pod_deletion_cost=pod_deletion_cost,
    )
    sources = {"Ladder": paths(files, more_files), "Compared": compare or [], "Trace": [trace]}
    inputs = [path for each in sources.values() for path in each]
    if inputs.count("-") > 1:
        fail("only one input can come from standard input")
    check_report(report, inputs)
    comparison = _run(sources["Ladder"], sources["Compared"], trace, conditions)
    try:
        _print(comparison, output)
    finally:  # a reader such as `head` may have closed the pipe
        if report:
            from stepwell.simulator.report.page import render

            names = {role: file_names(each) for role, each in sources.items() if each}
            write_report(report, render(comparison, names))


def _seconds(flag: str, text: str, most: int) -> float:
    from stepwell.simulator.csv_table import seconds

    try:
        value = seconds(text)
    except ValueError as error:
        fail(f"{flag}: {error}")
    if not 1 <= value <= most:
        fail(f"{flag}: {text} is not from 1 s to {written.span(most)}")
    return value


def _rate(flag: str, value: float) -> float:
    if not 0 <= value <= _MOST_A_DAY:
        fail(f"{flag}: {value:g} is not from 0 to {_MOST_A_DAY}")
    return value


def _run(
    files: Sequence[str], second: Sequence[str], trace: str, conditions: "Conditions"
) -> "Comparison":
    from stepwell.offline.errors import BadInput
    from stepwell.simulator.baseline import read_ladder, without_spot
    from stepwell.simulator.parallel import ReplayFailed, replay_all
    from stepwell.simulator.summary import Comparison
    from stepwell.simulator.trace import read_trace

    with user_errors(BadInput):
        ladders = [read_ladder(each) for each in (files, second) if each]
        pods, notes = read_trace(trace)
        own, *others = (ladder.objects for ladder in ladders)
        baseline = without_spot(own)
    notes = list(dict.fromkeys([*(note for each in ladders for note in each.notes), *notes]))
    for note in notes:
        remark(f"note: {note}")
    with user_errors(ReplayFailed, code=1), progress(f"Replaying {len(pods):,} pods") as tell:
        ran, without, *compared = replay_all([own, baseline, *others], pods, conditions, tell)
    return Comparison(conditions, ran, without, compared[0] if compared else None, notes)


def _print(comparison: "Comparison", output: Format) -> None:
    from stepwell.simulator import summary

    if output is Format.JSON:
        print_json(summary.to_json(comparison))
    else:
        say(summary.headline(comparison), bold=True)
        headings = [heading.upper() for heading in comparison.runs]
        print_table(["", *headings], summary.rows(comparison), right=headings)
        say()
        numbers = ["USD", "NODE HOURS", "PEAK", "LAUNCHES", "INTERRUPTED", "SHORTAGES"]
        rows = [
            (
                group.name,
                "-" if group.hourly_price is None else written.dollars(group.cost),
                written.hours(group.node_hours),
                summary.peak(group),
                group.launches,
                group.interruptions,
                len(group.shortages),
            )
            for group in comparison.ladder.groups
        ]
        print_table(["GROUP", *numbers], rows, right=numbers)
    for note in summary.notes(comparison):
        remark(f"note: {note}")
