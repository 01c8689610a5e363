"""Turn instance groups into observations."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple

from google.cloud import compute_v1 as gce

from stepwell_providers.contract import CloudError, RetryLater, TellUser
from stepwell_providers.gcp import groups, names, rolls, templates
from stepwell_providers.gcp.compute import Compute
from stepwell_providers.gcp.failures import failure
from stepwell_providers.gcp.groups import Part
from stepwell_providers.gcp.names import Ref
from stepwell_providers.values import (
    CapacityType,
    Failure,
    Machine,
    MachineState,
    Observation,
)

_THREADS = 8


class _Birth(NamedTuple):
    capacity_type: CapacityType | None = None
    launched_at: float | None = None
    instance_type: str = ""


class Observer:
    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        # Both by instance group, and replaced at each reading so that they do not grow.
        self._births: dict[Ref, dict[tuple[Ref, int], _Birth]] = {}
        self._first_seen: dict[Ref, dict[tuple[str, str], float]] = {}

    def observe(self, ids: Sequence[str]) -> Mapping[str, Observation | CloudError]:
        refs: list[Ref] = []
        answers: dict[str, Observation | CloudError] = {}
        for group in ids:
            try:
                refs += names.split_group_id(group)
            except TellUser as error:
                answers[group] = error
        with ThreadPoolExecutor(_THREADS) as pool:
            # These are queued first, so no group waits for a list that has no thread.
            lists = {
                place: pool.submit(groups.list_like, self._compute, place, wanted)
                for place, wanted in groups.by_place(refs).items()
            }

            def one(group: str) -> Observation:
                places = groups.by_place(names.split_group_id(group))
                listed = {place: lists[place].result() for place in places}
                return self._observation(groups.parts(self._compute, group, listed))

            pending = {group: pool.submit(one, group) for group in ids if group not in answers}
        return answers | {group: _answer(future.result) for group, future in pending.items()}

    def _observation(self, parts: Sequence[Part]) -> Observation:
        managers = [part.manager for part in parts]
        zonal = len(groups.growing(managers)) > 1 and groups.aims_at_zones(managers)
        failures = sorted(
            (each for part in parts for each in self._failures(part, zonal=zonal)),
            key=lambda each: (each.at, each.message),
        )
        return Observation(
            desired=sum(part.desired for part in parts),
            minimum=sum(part.minimum for part in parts),
            maximum=sum(part.maximum for part in parts),
            machines=tuple(machine for part in parts for machine in self._machines(part)),
            failures=tuple({(each.cause, each.zone): each for each in failures}.values()),
            updating=rolls.is_rolling(self._compute, parts),
            failed=sum(member.has_failed for part in parts for member in part.members),
            template=",".join(sorted({ref.name for part in parts for ref in part.templates})),
        )

    def _machines(self, part: Part) -> list[Machine]:
        """A recreated VM keeps its name, so a new ID or a spell of absence means a new birth."""
        known = self._births.get(part.ref, {})
        existing = {(m.ref, m.vm_id): m.state for m in part.members if m.state is not None}
        births = {key: known[key] for key in existing if key in known}
        new = {
            ref: vm_id
            for (ref, vm_id), state in existing.items()
            if (ref, vm_id) not in known and state is not MachineState.LEAVING
        }
        for place, wanted in groups.by_place(new).items():
            for vm in self._compute.instances(place, wanted):
                if (ref := place._replace(name=vm.name)) in new:
                    births[ref, new[ref]] = _birth(vm)
        self._births[part.ref] = births
        drifted = {member.ref for member in part.members if part.has_drifted(member)}
        return [
            Machine(
                names.provider_id(ref),
                ref.location,
                state,
                *births.get((ref, vm_id), _Birth()),
                drifted=ref in drifted,
            )
            for (ref, vm_id), state in existing.items()
        ]

    def _failures(self, part: Part, *, zonal: bool) -> list[Failure]:
        """A last attempt says what still fails but not when; the group's history says when."""
        failing = [member for member in part.members if member.has_failed]
        logged: dict[tuple[str, str], float] = {}
        history, is_whole = self._compute.errors(part.ref) if failing else ([], True)
        for entry in history:
            key = names.last_segment(entry.instance_action_details.instance), entry.error.code
            logged[key] = max(logged.get(key, 0), _seconds(entry.timestamp))
        # Where the history has no entry, the time when the error was first read stands in.
        seen, now = self._first_seen.get(part.ref, {}), time.time()
        keys = [(member.ref.name, code) for member in failing for code, _ in member.errors]
        seen = self._first_seen[part.ref] = {key: seen.get(key, now) for key in keys}
        times = seen | logged
        if not is_whole:  # the entry that was read may be that of a failure long ago
            times = {key: max(at, times[key]) for key, at in seen.items()}
        return [
            failure(code, message, times[m.ref.name, code], m.ref.location if zonal else "")
            for m in failing
            for code, message in m.errors
        ]


def _birth(vm: gce.Instance) -> _Birth:
    kind = CapacityType.SPOT if templates.is_spot(vm.scheduling) else CapacityType.ON_DEMAND
    return _Birth(kind, _seconds(vm.creation_timestamp), names.last_segment(vm.machine_type))


def _answer(get: Callable[[], Observation]) -> Observation | CloudError:
    try:
        return get()
    except CloudError as error:
        return error
    except ValueError as error:  # a URL or a time in a form that is new to us
        return RetryLater(f"cannot read Compute Engine's answer: {error}")


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
