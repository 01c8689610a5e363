"""Reads a workload: Stepwell's plain CSV, or a pod list of Alibaba's cluster-trace-gpu-v2023."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.model.resources import CPU, GPU, MEMORY, MIB, UNLIMITED
from stepwell.core.model.selectors import Toleration
from stepwell.manifests.errors import shown
from stepwell.offline.errors import BadInput
from stepwell.simulator.csv_table import Row, Table
from stepwell.simulator.values import PodKind, SpreadOver, TracePod

MAX_DAYS = 1100
_MAX_SECONDS = MAX_DAYS * 86400
# What the ExtendedResourceToleration admission plugin gives a pod that asks for a GPU.
_TOLERATES_GPU = (Toleration(GPU, "Exists", effect="NoSchedule"),)


class Trace(NamedTuple):
    pods: list[TracePod]  # the first is created at 0
    notes: list[str]


class _Format(NamedTuple):
    required: tuple[str, ...]  # the first is when a pod is created
    optional: tuple[str, ...]
    read: Callable[[Row], TracePod]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.required + self.optional


def read_trace(path: str) -> Trace:
    table = Table(path, [column for each in _FORMATS for column in each.columns])
    form = _format_of(table)
    rows = [(form.read(row), row.is_date(form.required[0]), row.where) for row in table.rows()]
    if not rows:
        raise BadInput(f"{table.name}: has a header and no pods")
    first, dated, first_at = min(rows, key=lambda row: row[0].created)
    for pod, is_date, where in rows:
        if is_date != dated:
            mend = "use dates in every row or in none"
            raise BadInput(f"{where}: {form.required[0]}: is unlike that at {first_at}; {mend}")
        if not pod.created + pod.duration - first.created <= _MAX_SECONDS:
            raise BadInput(
                f"{where}: ends more than the limit of {MAX_DAYS:,} days after the first pod "
                f"starts ({first_at}); times are in seconds"
            )
    if form is _PLAIN and _are_day_numbers([pod.created for pod, _, _ in rows]):
        raise BadInput(
            f"{first_at}: start: {first.created:g} may be a spreadsheet's number for a date; "
            "write dates as 2026-03-02 09:30:00, or count seconds from 0"
        )
    _check_replicas((pod, where) for pod, _, where in rows)
    pods = [replace(pod, created=pod.created - first.created) for pod, _, _ in rows]
    unused = [shown(column) for column in table.columns if column and column not in form.columns]
    notes = [f"{table.name}: these columns are not used: {', '.join(unused[:20])}"]
    return Trace(pods, notes if unused else [])


def _check_replicas(rows: Iterable[tuple[TracePod, str]]) -> None:
    firsts: dict[str, tuple[TracePod, str]] = {}
    for pod, where in rows:
        if not pod.workload:
            continue
        first, first_at = firsts.setdefault(pod.workload, (pod, where))
        pairs = {"kind": (pod.kind, first.kind), "spread": (pod.spread, first.spread)}
        for column, (here, there) in pairs.items():
            if here != there:
                raise BadInput(
                    f"{where}: {column}: the workload {shown(pod.workload)} has {here or 'none'} "
                    f"here and {there or 'none'} at {first_at}; give all its rows the same {column}"
                )


def _are_day_numbers(starts: list[float]) -> bool:
    """A spreadsheet counts days from 1900. These are the years 2009 to 2036, with times of day."""
    return all(40_000 < start < 50_000 for start in starts) and any(start % 1 for start in starts)


def _format_of(table: Table) -> _Format:
    form = max(_FORMATS, key=lambda each: len(set(each.required).intersection(table.columns)))
    missing = [column for column in form.required if column not in table.columns]
    if missing:
        needs = f"a trace needs the columns {', '.join(form.required)}"
        if len(missing) == len(form.required):
            raise BadInput(f"{table.where}: found no header; {needs}")
        raise BadInput(f"{table.where}: the header lacks {', '.join(missing)}; {needs}")
    # GPUs under another heading must not pass for a workload without any.
    if form is _PLAIN and "gpu" not in table.columns:
        for column in table.columns:
            if "gpu" in column:
                raise BadInput(f"{table.where}: if {shown(column)} counts GPUs, name it gpu")
    return form


def _plain(row: Row) -> TracePod:
    memory = row.quantity("memory", MEMORY)
    if 0 < memory < MIB:
        problem = f"{shown(row.cells['memory'])} is under 1Mi; give the unit, as in 512Mi or 8Gi"
        raise row.error("memory", problem)
    gpus = row.number("gpu") if row.cells.get("gpu") else 0
    needs = {CPU: row.quantity("cpu", CPU), MEMORY: memory, GPU: gpus}
    pod = _pod(row, row.moment("start"), row.seconds("duration"), needs)
    workload, spread = row.cells.get("workload", ""), row.choice("spread", SpreadOver)
    if spread and not workload:
        raise row.error("spread", "is among a workload's pods; name one in the column workload")
    kind = row.choice("kind", PodKind) or PodKind.SERVICE
    return replace(pod, workload=workload, kind=kind, spread=spread)


def _alibaba(row: Row) -> TracePod:
    """A pod runs for as long as it did. One never scheduled runs for as long as it was wanted."""
    created, deleted = row.number("creation_time"), row.number("deletion_time")
    began = "scheduled_time" if row.cells.get("scheduled_time") else "creation_time"
    for earlier, later in (("creation_time", began), (began, "deletion_time")):
        if row.number(later) < row.number(earlier):
            raise row.error(later, f"{row.cells[later]} is before {earlier}, {row.cells[earlier]}")
    needs = {
        CPU: row.number("cpu_milli"),
        MEMORY: row.number("memory_mib") * MIB,
        GPU: row.number("num_gpu"),  # 1 for a share of a card, whatever gpu_milli says
    }
    return _pod(row, created, deleted - row.number(began), needs)


def _pod(row: Row, created: float, duration: float, needs: dict[str, float]) -> TracePod:
    return TracePod(
        name=row.cells.get("name") or f"line-{row.where.rpartition(':')[2]}",
        created=created,
        duration=duration,
        requests={name: min(math.ceil(n), UNLIMITED) for name, n in needs.items() if n},
        tolerations=_TOLERATES_GPU if needs[GPU] else (),
    )


_PLAIN = _Format(
    ("start", "duration", "cpu", "memory"), ("name", "gpu", "workload", "kind", "spread"), _plain
)
_ALIBABA = _Format(
    ("creation_time", "deletion_time", "cpu_milli", "memory_mib", "num_gpu"),
    ("name", "scheduled_time", "gpu_milli", "gpu_spec", "qos", "pod_phase"),
    _alibaba,
)
_FORMATS = (_PLAIN, _ALIBABA)
