from datetime import datetime

import pytest

from stepwell.core.model.groups import Group, ScaleDown, Schedule, Window
from stepwell.core.state.schedules import blackout_of, floor_of

HOUR = 3600


def schedule(cron, duration, time_zone="UTC", **floors):
    return Schedule(Window(cron, duration, time_zone), **floors)


def at(text):
    return datetime.fromisoformat(text).timestamp()


def floor(when, *schedules):
    return floor_of(Group("g", 10, min_nodes=1, schedules=schedules), at(when))


@pytest.mark.parametrize(
    ("when", "minimum", "changes"),
    [
        ("2026-03-27T06:59:59Z", 1, "2026-03-27T07:00Z"),  # a Friday, in winter time
        ("2026-03-27T07:00:00Z", 3, "2026-03-27T17:00Z"),
        ("2026-03-27T16:59:59Z", 3, "2026-03-27T17:00Z"),
        ("2026-03-27T17:00:00Z", 1, "2026-03-30T06:00Z"),  # Monday is in summer time
    ],
)
def test_a_window_follows_its_zones_wall_clock(when, minimum, changes):
    office = schedule("0 8 * * 1-5", 10 * HOUR, "Europe/Paris", min_nodes=3)
    assert floor(when, office) == (minimum, 0, at(changes))


NIGHTLY = schedule("30 2 * * *", 1200, "Europe/Paris", min_nodes=3)


def test_a_time_that_the_clocks_skip_opens_its_window_as_they_jump():
    assert floor("2026-03-29T00:59Z", NIGHTLY).min_nodes == 1
    assert floor("2026-03-29T01:00Z", NIGHTLY) == (3, 0, at("2026-03-29T01:20Z"))


@pytest.mark.parametrize(("when", "minimum"), [("00:35", 3), ("01:10", 1), ("01:35", 1)])
def test_a_time_that_the_clocks_repeat_opens_its_window_once(when, minimum):
    assert floor(f"2026-10-25T{when}Z", NIGHTLY).min_nodes == minimum


def test_where_windows_overlap_the_highest_of_each_value_holds():
    day = schedule("0 8 * * *", 10 * HOUR, min_nodes=2, headroom_nodes=3)
    noon = schedule("0 12 * * *", HOUR, min_nodes=5)
    assert floor("2026-01-01T12:30Z", day, noon) == (5, 3, at("2026-01-01T13:00Z"))


def test_a_window_longer_than_its_period_never_closes():
    assert floor("2026-01-01T12:00Z", schedule("0 * * * *", 2 * HOUR, min_nodes=2)).min_nodes == 2


OFFICE_HOURS = Window("0 8 * * 1-5", 10 * HOUR, "Europe/Paris")
FRIDAY_EVENING = Window("0 18 * * 5", 62 * HOUR, "Europe/Paris")


@pytest.mark.parametrize(
    ("when", "windows", "ending"),
    [
        ("2026-07-01T05:59:59Z", [OFFICE_HOURS], None),
        ("2026-07-01T06:00Z", [OFFICE_HOURS], "until Wed 2026-07-01 18:00 Europe/Paris"),
        ("2026-07-01T16:00Z", [OFFICE_HOURS], None),
        ("2026-01-07T16:30Z", [OFFICE_HOURS], "until Wed 2026-01-07 18:00 Europe/Paris"),
        (
            "2026-07-03T09:00Z",
            [OFFICE_HOURS, FRIDAY_EVENING],
            "until Mon 2026-07-06 18:00 Europe/Paris",
        ),
        ("2026-06-29T00:10Z", [Window("* * * * 1-5", 60)], "until Sat 2026-07-04 00:00 UTC"),
        ("2026-07-01T00:00:45Z", [Window("0 0 * * *", 30)], None),
        ("2026-07-01T00:00Z", [Window("0 0 * * *", 24 * HOUR)], "with no end in sight"),
    ],
)
def test_a_blackout_lasts_until_the_first_moment_that_no_window_covers(when, windows, ending):
    group = Group("g", 10, scale_down=ScaleDown(blackouts=tuple(windows)))
    in_force, changes_at = blackout_of(group, at(when))
    assert (in_force and in_force.ending) == ending
    assert changes_at > at(when)
