"""Replays a trace against a ladder, through the reconciler that the operator runs."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from stepwell.core.model.pods import Shape
from stepwell.core.model.resources import has_accelerator, total
from stepwell.core.model.selectors import untolerated
from stepwell.core.model.snapshot import Options
from stepwell.offline.groups import Described
from stepwell.simulator.baseline import on_demand_prices
from stepwell.simulator.clock import EPOCH
from stepwell.simulator.cluster import Delays
from stepwell.simulator.fast_forward import FastForwardProcess
from stepwell.simulator.machines import SimGroup
from stepwell.simulator.outcome import outcome_of
from stepwell.simulator.owners import workloads_of
from stepwell.simulator.scheduler import selects
from stepwell.simulator.values import Conditions, Objects, Outcome, Progress, TracePod
from stepwell.simulator.world import World, quiet_logs
from stepwell_providers.values import CapacityType

# Once nothing runs and nothing is still to come, pods that wait are given this long.
_PATIENCE = 86400
# Beyond `scaleDown.after`, for the last nodes to be noticed and to go.
_LAST_DRAIN = 900
_STRIDES = 200


def replay(
    objects: Objects,
    pods: Sequence[TracePod],
    conditions: Conditions,
    progress: Progress = lambda done: None,
) -> Outcome:
    """The same arguments always give the same outcome. Raises BadInput for a bad object."""
    world = World(objects, conditions, Delays())
    jobs = workloads_of(pods)
    held = [job if _can_be_held(job.shape, world) else None for job in jobs]
    arrivals = [(EPOCH + pod.created, job) for pod, job in zip(pods, held, strict=True) if job]
    for time, job in arrivals:
        world.clock.at(time, partial(world.workloads.scale, job, 1))
    for group in dict.fromkeys(world.cloud.groups.values()):
        if group.description.capacity_type is CapacityType.SPOT:
            for zone in group.description.zones:
                _restock(world, group, zone, world.spot_market.shortages(group.name, zone))
    options = Options(pod_deletion_cost=conditions.pod_deletion_cost)
    with quiet_logs(), _seldom_collecting():
        FastForwardProcess(world, options)
        _run(world, sorted(time for time, _ in arrivals), progress)
    progress(1)
    return outcome_of(world, pods, held, on_demand_prices(objects))


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Each pass makes thousands of short-lived objects, which would set off the collector."""
    before = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _can_be_held(shape: Shape, world: World) -> bool:
    daemons = [daemon for daemon, _ in world.workloads.daemons]
    return any(
        _holds(described, zone, shape, daemons)
        for described in world.groups.values()
        for zone in described.description.zones
    )


def _holds(described: Described, zone: str, shape: Shape, daemons: list[Shape]) -> bool:
    template = described.template
    labels = {**template.labels, **dict.fromkeys(described.description.zone_labels, zone)}

    def may_run(each: Shape) -> bool:
        placement = each.placement
        is_repelled = untolerated(template.taints, placement.tolerations)
        return selects(placement, labels) and not is_repelled

    barred = described.group.scale_up.cpu_only_pods == "Never" and not shape.wants_accelerator
    if not may_run(shape) or (barred and has_accelerator(template.allocatable)):
        return False
    needed = total(each.requests for each in (shape, *filter(may_run, daemons)))
    return all(needed[name] <= template.allocatable.get(name, 0) for name in shape.requests)


def _restock(
    world: World, group: SimGroup, zone: str, shortages: Iterator[tuple[float, float]]
) -> None:
    """End the zone's shortage, and set the clock for the start and the end of its next."""

    def sell_out() -> None:
        group.sold_out |= {zone}

    group.sold_out -= {zone}
    start, end = next(shortages, (math.inf, math.inf))
    world.clock.at(start, sell_out)
    world.clock.at(end, partial(_restock, world, group, zone, shortages))


def _run(world: World, arrivals: list[float], progress: Progress) -> None:
    clock, workloads = world.clock, world.workloads
    for done in range(0, len(arrivals), len(arrivals) // _STRIDES + 1):
        clock.run_until(arrivals[done])
        progress(done / len(arrivals))
    clock.run_until(max(arrivals, default=EPOCH))
    busy_at = clock.now
    while pods := [pod for pod in workloads.pods.values() if not pod.is_daemon]:
        ends = [p.running_since + (p.workload.remaining or 0) for p in pods if p.running_since]
        busy_at = max([busy_at, *ends])
        if clock.now >= busy_at + _PATIENCE:
            break
        clock.run_until(max(ends, default=clock.now + 1))
    waits = (each.group.scale_down.after for each in world.groups.values())
    clock.run_until(clock.now + max(waits, default=0) + _LAST_DRAIN)
