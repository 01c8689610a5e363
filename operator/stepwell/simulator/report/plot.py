"""Geometry. A plot is COLUMNS wide and HEIGHT high, however long the trace is.

The page stretches it to fit, and sets the labels as HTML, so that they stay readable on a phone.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

COLUMNS = 360
HEIGHT = 1000
STEPS = 5  # the most between the bottom and the top of an axis of values


class Tick(NamedTuple):
    percent: float  # of the way along its axis
    label: str


def means(changes: Sequence[tuple[float, float]], duration: float) -> list[float]:
    """Each column's mean of a value that starts at 0 and holds from one change to the next."""
    columns = [0.0] * COLUMNS
    scale = COLUMNS / duration
    for (start, value), (end, _) in pairwise([*changes, (duration, 0)]):
        left, right = max(start * scale, 0), min(end * scale, COLUMNS)
        for column in range(int(left), math.ceil(right)):
            columns[column] += value * (min(right, column + 1) - max(left, column))
    return columns


def value_axis(highest: float) -> tuple[float, list[Tick]]:
    """A round top, and the ticks up to it."""
    step = _round_step(highest / STEPS) if highest > 0 else 1
    steps = max(1, math.ceil(highest / step))
    return step * steps, [Tick(100 * n / steps, f"{n * step:,.10g}") for n in range(steps + 1)]


def time_axis(duration: float) -> tuple[str, list[Tick]]:
    """The unit, and the ticks in it."""
    units = (("Days", 86400), ("Hours", 3600), ("Minutes", 60))
    unit, size = next((each for each in units if duration >= 4 * each[1]), ("Seconds", 1))
    length = duration / size
    step = max(1, _round_step(length / 8))
    marks = (n * step for n in range(int(length / step) + 1))
    return unit, [Tick(100 * mark / length, f"{mark:g}") for mark in marks]


def area(values: Iterable[float], top: float) -> str:
    """A path around columns that stand on the axis."""
    path, level = [f"M0 {HEIGHT}"], HEIGHT
    for column, value in enumerate(values):
        if (y := _y(value, top)) != level:
            path.append(f"H{column}V{y}")
            level = y
    return f"{''.join(path)}H{COLUMNS}V{HEIGHT}Z"


def line(values: Iterable[float], top: float) -> str:
    """A path from the origin, through the value at each column's end."""
    points = (f"{column} {_y(value, top)}" for column, value in enumerate(values, start=1))
    return f"M0 {HEIGHT}L{' '.join(points)}"


def _y(value: float, top: float) -> int:
    return round(HEIGHT * (1 - value / top))


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
