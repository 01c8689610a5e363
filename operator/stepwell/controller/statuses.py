"""Stores each group's status, and with it the memory that must outlive this process."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import structlog

from stepwell.controller.context import Context
from stepwell.core.model.memory import GroupMemory, Memory
from stepwell.core.model.plan import GroupReport, Plan
from stepwell.kube.errors import ApiError, Conflict, NotFound, NotLeader, Refused
from stepwell.manifests.groups import FINALIZER, BudgetObject, GroupObject
from stepwell.manifests.kinds import Kind
from stepwell.manifests.patches import finalizer_patch, status_patch
from stepwell.manifests.status import budget_status, group_status, invalid_status
from stepwell.manifests.wire import Json

log = structlog.get_logger()

_RETRY, _RETRY_REFUSED = 2, 60
_bought_by = attrgetter("request", "backoffs", "unfilled", "interruptions")


class _Stored(NamedTuple):
    """A group's stored status, and what it was made from."""

    status: Json
    generation: int
    report: GroupReport
    memory: GroupMemory
    at: float

    def is_current(self, obj: GroupObject, report: GroupReport, memory: GroupMemory) -> bool:
        is_as_left = (self.status, self.generation) == (obj.status, obj.generation)
        return is_as_left and (self.report, self.memory) == (report, memory)


class Statuses:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._stored: dict[str, _Stored] = {}
        self._retry_after = math.inf
        self.refused: dict[str, str] = {}  # by group: why the API server would not take its status

    def store(
        self, groups: Mapping[str, GroupObject], plan: Plan, memory: Memory, now: float
    ) -> tuple[set[str], float]:
        """`groups` are as the pass saw them, so a spec edited since then refuses its intent.

        Returns the groups whose status is current, and when to store the rest.
        """
        current: set[str] = set()
        next_at = math.inf
        jobs: list[Callable[[], None]] = []
        self._stored = {name: each for name, each in self._stored.items() if name in groups}
        awaited = plan.cloud.keys() | {evict.recorded_in for evict in plan.evictions}
        for name, obj in groups.items():
            if obj.group is None:
                jobs += self._if_changed(Kind.NODE_GROUP, obj, invalid_status(obj, now))
                continue
            if name in plan.loading and obj.status.get("observedGeneration") == obj.generation:
                continue  # what the last process wrote is truer than a moment's "Loading"
            report, remembered = plan.groups[name], memory.groups[name]
            stored = self._stored.get(name)
            if stored and stored.is_current(obj, report, remembered):
                current.add(name)
            elif stored and name not in awaited and self._can_wait(stored, remembered, now):
                next_at = min(next_at, stored.at + self._context.pace.status)
            else:
                jobs.append(partial(self._store_group, obj, report, remembered, now, current))
        for name, budget in self._context.inventory.budgets().items():
            status = budget_status(budget, plan.budgets.get(name), now)
            jobs += self._if_changed(Kind.NODE_BUDGET, budget, status)
        self._retry_after, self.refused = math.inf, {}
        self._context.workers.run_all(jobs)
        self._set_finalizers()
        return current, min(next_at, now + self._retry_after)

    def _set_finalizers(self) -> None:
        """Only a NodeGroup whose machines are to go with it has a finalizer."""
        for obj in self._context.inventory.groups().values():
            present = FINALIZER in obj.finalizers
            can_change = present or not obj.deleting  # none may be added during a deletion
            if obj.group and obj.wants_finalizer != present and can_change:
                patch = finalizer_patch(obj, obj.wants_finalizer)
                if self._patch(Kind.NODE_GROUP, obj.name, patch):
                    self._context.changed()

    def _can_wait(self, stored: _Stored, new: GroupMemory, now: float) -> bool:
        """A status may lag a moment, unless it would change what a new process buys."""
        return (
            _bought_by(stored.memory) == _bought_by(new)
            and now < stored.at + self._context.pace.status
        )

    def _store_group(
        self, obj: GroupObject, report: GroupReport, memory: GroupMemory, now: float, done: set[str]
    ) -> None:
        status = group_status(obj, report, memory, now)
        if status == obj.status or self._write(Kind.NODE_GROUP, obj, status):
            self._stored[obj.name] = _Stored(status, obj.generation, report, memory, now)
            done.add(obj.name)

    def _if_changed(
        self, kind: Kind, obj: GroupObject | BudgetObject, status: Json
    ) -> list[Callable[[], None]]:
        def write() -> None:
            self._write(kind, obj, status)

        return [] if status == obj.status else [write]

    def _write(self, kind: Kind, obj: GroupObject | BudgetObject, status: Json) -> bool:
        return self._patch(kind, obj.name, status_patch(obj.version, status), "status")

    def _patch(self, kind: Kind, name: str, patch: Json | list[Json], part: str = "") -> bool:
        context, wait = self._context, _RETRY
        try:
            context.inventory.put(kind, context.kube.patch(kind, name, patch, subresource=part))
        except NotFound:
            return False
        except Conflict:
            with suppress(ApiError):
                context.inventory.put(kind, context.kube.get(kind, name))
                context.changed()
        except (ApiError, NotLeader) as error:  # a lapsed Lease may yet be renewed
            log.warning("could not write", kind=kind.kind, name=name, error=str(error))
            if isinstance(error, Refused):
                wait = _RETRY_REFUSED
                if kind is Kind.NODE_GROUP:
                    self.refused[name] = str(error)
        else:
            return True
        self._retry_after = min(self._retry_after, wait)
        return False
