"""Cron windows, for schedules and blackouts.

A window opens when its cron line fires on the zone's wall clock, and lasts its duration in real
time. Nothing is remembered, so a restart in mid-window changes nothing.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim

from stepwell.core.model.groups import Window

# More than a week of windows that open every minute. A stretch of more counts as endless.
_MOST_WINDOWS = 12_000
_FURTHEST = 366 * 86400


class Span(NamedTuple):
    opens: float
    closes: float


def next_span(window: Window, now: float) -> Span:
    """The first that has not closed yet. It is open if it has begun."""
    opens = _next_fire(window, math.floor((now - window.duration) / 60) * 60)
    if opens + window.duration <= now:  # it closed within this minute
        opens = _next_fire(window, int(opens))
    return Span(opens, opens + window.duration)


def stretches(windows: Sequence[Window], start: float, least_gap: float = 0) -> Iterator[Span]:
    """The times for which some window is open, from `start` on. Short gaps count as open."""
    span = min(next_span(window, start) for window in windows)
    while span.opens < math.inf:
        stretch = span
        for _ in range(_MOST_WINDOWS):
            span = min(next_span(window, stretch.closes) for window in windows)
            if span.opens > stretch.closes + least_gap or span.opens > start + _FURTHEST:
                break
            stretch = Span(stretch.opens, span.closes)
        if span.opens <= stretch.closes + least_gap:
            yield Span(stretch.opens, math.inf)
            return
        yield stretch


@lru_cache(maxsize=1024)
def _next_fire(window: Window, after: int) -> float:
    start = datetime.fromtimestamp(after, ZoneInfo(window.time_zone))
    # When the clocks go back, a wall-clock time ahead of `start` may already have passed.
    fires = (fire.timestamp() for fire in CronSim(window.cron, start))
    return next((fire for fire in fires if fire > after), math.inf)
