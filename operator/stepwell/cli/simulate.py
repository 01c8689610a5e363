"""`stepwell simulate`."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from stepwell.cli.output import (
    Files,
    Format,
    MoreFiles,
    Output,
    console,
    fail,
    paths,
    print_json,
    print_table,
    remark,
    say,
    user_errors,
)

if TYPE_CHECKING:
    from stepwell.simulator.summary import Comparison
    from stepwell.simulator.values import Conditions

_MOST_A_DAY = 24
_LONGEST_BOOT = 3600
_LONGEST_SHORTAGE = 30 * 86400
_LINE_EVERY = 5  # seconds, where there is no terminal for a bar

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
Report = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Also write a self-contained page.")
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
        option = last = ""
        for word in args:
            if word.startswith("-") and word != "-":
                option = word.partition("=")[0]
            elif option == "--compare" and last != option:
                spelt.append(option)
            spelt.append(last := word)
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
    _check_paths([path for each in sources.values() for path in each], report)
    comparison = _run(sources["Ladder"], sources["Compared"], trace, conditions)
    _print(comparison, output)
    if report:
        _write(report, comparison, sources)


def _seconds(flag: str, text: str, most: int) -> float:
    from stepwell.simulator.csv_table import seconds
    from stepwell.simulator.summary import span

    try:
        value = seconds(text)
    except ValueError as error:
        fail(f"{flag}: {error}")
    if not 1 <= value <= most:
        fail(f"{flag}: {text} is not from 1 s to {span(most)}")
    return value


def _rate(flag: str, value: float) -> float:
    if not 0 <= value <= _MOST_A_DAY:
        fail(f"{flag}: {value:g} is not from 0 to {_MOST_A_DAY}")
    return value


def _check_paths(inputs: Sequence[str], report: Path | None) -> None:
    """Before the replay, which may take minutes."""
    if inputs.count("-") > 1:
        fail("only one input can come from standard input")
    if report is None:
        return
    if os.path.realpath(report) in map(os.path.realpath, inputs):
        fail(f"--report {report}: is one of the inputs")
    if os.path.isdir(report) or not os.path.isdir(report.parent):  # noqa: PTH112 (Path's may raise)
        fail(f"--report {report}: name a file in a folder that exists")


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
    with user_errors(ReplayFailed, code=1), _progress(f"Replaying {len(pods):,} pods") as progress:
        ran, without, *compared = replay_all([own, baseline, *others], pods, conditions, progress)
    return Comparison(conditions, ran, without, compared[0] if compared else None, notes)


@contextmanager
def _progress(doing: str) -> Iterator[Callable[[float], None]]:
    from rich.progress import Progress

    screen, last = console(stderr=True), time.monotonic()

    def write_line(done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _LINE_EVERY:
            last = time.monotonic()
            remark(f"{doing}: {done:.0%}")

    if not screen.is_interactive:
        remark(doing)
        yield write_line
        return
    with Progress(console=screen, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(doing, total=1)
        yield lambda done: bar.update(task, completed=done)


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
                "-" if group.hourly_price is None else summary.dollars(group.cost),
                summary.hours(group.node_hours),
                *(summary.peak(group), group.launches, group.interruptions, len(group.shortages)),
            )
            for group in comparison.ladder.groups
        ]
        print_table(["GROUP", *numbers], rows, right=numbers)
    for note in summary.notes(comparison):
        remark(f"note: {note}")


def _write(report: Path, comparison: "Comparison", sources: Mapping[str, Sequence[str]]) -> None:
    from stepwell.simulator.report.page import render

    # Without their folders: a report gets passed around.
    names = {
        role: ", ".join(Path(path).name or path for path in each)
        for role, each in sources.items()
        if each
    }
    try:
        report.write_bytes(render(comparison, names).encode(errors="replace"))
    except OSError as error:
        fail(f"--report {report}: {error.strerror}")
    remark(f"Wrote {report}")
