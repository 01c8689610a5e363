"""What a group's windows ask for now: a higher minimum or headroom, or a blackout."""

import math
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from stepwell.core.model.causes.blockers import InBlackout
from stepwell.core.model.groups import Group, Window
from stepwell.core.state.windows import Span, next_span, stretches

_HOUR = 3600
_YEAR = 365 * 24 * _HOUR
_SAMPLE_YEAR = 1_798_761_600  # advice has no clock, so it looks at the year 2027
_USEFUL_GAP = 299  # a gap between blackouts must be longer than this to buy a node in
_MOST_STRETCHES = 400


class Floor(NamedTuple):
    min_nodes: int
    headroom_nodes: int
    changes_at: float


class Blackout(NamedTuple):
    in_force: InBlackout | None
    changes_at: float


def floor_of(group: Group, now: float) -> Floor:
    """Where windows overlap, the highest value holds."""
    minimum, headroom, changes_at = group.min_nodes, group.scale_up.headroom_nodes, math.inf
    for schedule in group.schedules:
        opens, closes = next_span(schedule.window, now)
        if opens <= now:
            minimum = max(minimum, schedule.min_nodes)
            headroom = max(headroom, schedule.headroom_nodes)
        changes_at = min(changes_at, closes if opens <= now else opens)
    return Floor(minimum, headroom, changes_at)


def blackout_of(group: Group, now: float) -> Blackout:
    """Windows that overlap or touch are one blackout."""
    windows = group.scale_down.blackouts
    for opens, closes in _stretches_in_hour(windows, now // _HOUR * _HOUR):
        if opens <= now < closes:
            return Blackout(InBlackout(closes, windows[0].time_zone), closes)
    return Blackout(None, min(next_span(window, now).opens for window in windows))


@lru_cache(maxsize=1024)
def longest_blackout(windows: tuple[Window, ...]) -> float:
    spans = islice(stretches(windows, _SAMPLE_YEAR, _USEFUL_GAP), _MOST_STRETCHES)
    in_the_year = takewhile(lambda span: span.opens < _SAMPLE_YEAR + _YEAR, spans)
    return max((closes - opens for opens, closes in in_the_year), default=0)


@lru_cache(maxsize=1024)
def _stretches_in_hour(windows: tuple[Window, ...], hour: float) -> list[Span]:
    return list(takewhile(lambda span: span.opens < hour + _HOUR, stretches(windows, hour)))
