"""Amounts, durations and selectors as a user would say them."""

import math
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from stepwell.core.model import resources as r
from stepwell.core.model.selectors import NODE_NAME, Requirement
from stepwell_providers.values import ATTACHMENTS, Taint


def number(name: str, value: int) -> str:
    if name == r.CPU:
        return f"{value / 1000:g}"
    if not r.is_bytes(name):
        return str(value)
    mebibytes = value / r.MIB
    if mebibytes < 1024:
        return f"{mebibytes:.4g} MiB"
    gibibytes = mebibytes / 1024
    return f"{gibibytes:.4g} GiB" if gibibytes < 1000 else f"{gibibytes:.0f} GiB"


def amount(name: str, value: int) -> str:
    if name == r.CPU:
        return f"{number(name, value)} CPU{'' if value == 1000 else 's'}"
    if r.is_device(name):
        return f"{value} {devices(name)}"
    if name.startswith(ATTACHMENTS):
        return f"{value} volumes of {name.removeprefix(ATTACHMENTS)}"
    return f"{number(name, value)} {'of ' if r.is_bytes(name) else ''}{name}"


def devices(resource: str) -> str:
    _, _, driver_and_subset = resource.partition("/")
    driver, is_subset, _ = driver_and_subset.partition(r.SUBSET)
    return f"devices of {driver} that suit its claims" if is_subset else f"devices of {driver}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{math.ceil(seconds)} s"
    return f"{round(seconds / 60)} m" if seconds < 7200 else f"{round(seconds / 3600)} h"


def clock_time(at: float, time_zone: str) -> str:
    return f"{datetime.fromtimestamp(at, ZoneInfo(time_zone)):%a %Y-%m-%d %H:%M} {time_zone}"


def count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def taint_text(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def requirement_text(requirement: Requirement) -> str:
    key = "the name" if requirement.key == NODE_NAME else requirement.key
    values = ", ".join(requirement.values)
    match requirement.operator:
        case "In" if not requirement.values:
            return "an empty term, which nothing matches"
        case "In":
            return f"{key}={values}" if len(requirement.values) == 1 else f"{key} in ({values})"
        case "NotIn":
            return f"{key} not in ({values})"
        case "Exists":
            return f"the label {key}"
        case "DoesNotExist":
            return f"no label {key}"
    return f"{key} {'>' if requirement.operator == 'Gt' else '<'} {values}"
