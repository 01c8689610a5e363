"""Turns outcomes into what the template draws."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from stepwell.pages.colours import group_colours
from stepwell.pages.templates import fill_page
from stepwell.simulator import summary
from stepwell.simulator.report import plot
from stepwell.simulator.summary import Comparison
from stepwell.simulator.values import GroupOutcome, Outcome
from stepwell_providers.values import CapacityType

_RUN_COLOURS = {"Ladder": "var(--ladder)", "Compared": "var(--compared)"}
_WAITS = {
    5: "under 5 s",
    60: "5 s to 1 min",
    120: "1 to 2 min",
    300: "2 to 5 min",
    900: "5 to 15 min",
    3600: "15 to 60 min",
}


class Series(NamedTuple):
    name: str
    colour: str
    path: str


class Chart(NamedTuple):
    series: list[Series]
    ticks: list[plot.Tick]


class Bar(NamedTuple):
    run: str
    colour: str
    pods: int
    percent: float  # of the longest bar


class Strip(NamedTuple):
    """When one spot group was sold out."""

    group: GroupOutcome
    path: str
    each_zone: float  # the share of the time, as a mean of its zones
    all_zones: float  # the share of the time that it had nothing to sell


class Fleet(NamedTuple):
    """One ladder's groups."""

    groups: Sequence[GroupOutcome]
    colours: Mapping[str, str]
    nodes: Chart
    shortages: list[Strip]


def render(comparison: Comparison, sources: Mapping[str, str]) -> str:
    """`sources` names the files, by what each was."""
    runs = comparison.runs
    duration = max(1, *(outcome.duration for outcome in runs.values()))
    ladders = {name: runs[name] for name in _RUN_COLOURS if name in runs}
    return fill_page(
        __package__,
        peak=summary.peak,
        headline=summary.headline(comparison),
        sources=sources,
        conditions=comparison.conditions,
        figures=summary.figures(comparison.ladder, comparison.baseline),
        runs=[Series(name, _colour(name), "") for name in runs],
        rows=summary.rows(comparison),
        notes=[*comparison.input_notes, *summary.notes(comparison)],
        fleets={name: _fleet(outcome, duration) for name, outcome in ladders.items()},
        baseline=comparison.baseline.groups,
        cost=_cost(runs, duration),
        evictions=_evictions(runs, duration),
        waits=_waits(runs),
        time_axis=plot.time_axis(duration),
        column=duration / plot.COLUMNS,
        box=f"0 0 {plot.COLUMNS} {plot.HEIGHT}",
    )


def _fleet(outcome: Outcome, duration: float) -> Fleet:
    used = [group for group in outcome.groups if group.launches]
    colours = group_colours({group.name: group.capacity_type for group in used})
    strips = [_strip(g, duration) for g in outcome.groups if g.capacity_type is CapacityType.SPOT]
    return Fleet(outcome.groups, colours, _nodes(used, colours, duration), strips)


def _strip(group: GroupOutcome, duration: float) -> Strip:
    steps = Counter(shortage.start for shortage in group.shortages)
    steps.subtract(shortage.end for shortage in group.shortages)
    times, zones = sorted(steps), len(group.zones)
    sold_out = list(zip(times, accumulate(steps[time] for time in times), strict=True))
    shares = plot.means([(time, n / zones) for time, n in sold_out], duration)
    wholly = plot.means([(time, n == zones) for time, n in sold_out], duration)
    return Strip(group, plot.area(shares, 1), fmean(shares), fmean(wholly))


def _nodes(groups: Sequence[GroupOutcome], colours: Mapping[str, str], duration: float) -> Chart:
    """Stacked, with the top of the ladder at the bottom, where its shape is easiest to read."""
    heights, layers = [0.0] * plot.COLUMNS, []
    for group in groups:
        own = plot.means(group.machines, duration)
        heights = [below + nodes for below, nodes in zip(heights, own, strict=True)]
        layers.append((group.name, heights))
    top, ticks = plot.value_axis(max(heights))
    return Chart([Series(name, colours[name], plot.area(h, top)) for name, h in layers], ticks)


def _cost(runs: Mapping[str, Outcome], duration: float) -> Chart:
    column_hours = duration / plot.COLUMNS / 3600
    totals = {}
    for name, outcome in runs.items():
        rates = (
            [nodes * (group.hourly_price or 0) for nodes in plot.means(group.machines, duration)]
            for group in outcome.groups
        )
        totals[name] = list(accumulate(sum(c) * column_hours for c in zip(*rates, strict=True)))
    top, ticks = plot.value_axis(max(outcome.cost for outcome in runs.values()))
    return Chart([Series(n, _colour(n), plot.line(t, top)) for n, t in totals.items()], ticks)


def _evictions(runs: Mapping[str, Outcome], duration: float) -> Chart | None:
    most = max(len(outcome.eviction_times) for outcome in runs.values())
    if not most:
        return None
    top, ticks = plot.value_axis(max(most, plot.STEPS))  # so that every tick is a whole number
    ends = [duration * column / plot.COLUMNS for column in range(1, plot.COLUMNS + 1)]
    totals = {n: [bisect_right(run.eviction_times, end) for end in ends] for n, run in runs.items()}
    return Chart([Series(n, _colour(n), plot.line(t, top)) for n, t in totals.items()], ticks)


def _waits(runs: Mapping[str, Outcome]) -> dict[str, list[Bar]]:
    edges, labels = list(_WAITS), [*_WAITS.values(), "1 h or more"]
    counts = {
        name: Counter(bisect_right(edges, wait) for wait in summary.sorted_waits(outcome))
        for name, outcome in runs.items()
    }
    most = max((n for each in counts.values() for n in each.values()), default=1)
    last = max((index for each in counts.values() for index in each), default=-1)
    return {
        label: [Bar(run, _colour(run), n[i], 100 * n[i] / most) for run, n in counts.items()]
        for i, label in enumerate(labels[: last + 1])
    }


def _colour(run: str) -> str:
    return _RUN_COLOURS.get(run, "var(--baseline)")
