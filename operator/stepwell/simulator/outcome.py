"""Adds up what a finished replay cost, and what became of each pod."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from stepwell.core.model.resources import Resources
from stepwell.offline.groups import Described
from stepwell.simulator.clock import EPOCH
from stepwell.simulator.cluster import SimWorkload
from stepwell.simulator.machines import SimGroup
from stepwell.simulator.values import Fate, GroupOutcome, Outcome, PodOutcome, Shortage, TracePod
from stepwell.simulator.world import World
from stepwell_providers.values import CapacityType

_HOUR = 3600


def outcome_of(
    world: World,
    pods: Sequence[TracePod],
    jobs: Sequence[SimWorkload | None],
    on_demand_prices: Mapping[str, float | None],
) -> Outcome:
    """`jobs` has None for each pod that no group can hold."""
    ladder = sorted(world.groups.values(), key=lambda d: (-d.group.priority, d.group.name))
    groups = tuple(_group(world, each, on_demand_prices[each.group.name]) for each in ladder)
    return Outcome(
        duration=_since_start(world.clock.now),
        pods=tuple(map(_pod, pods, jobs)),
        groups=groups,
        requested=_over_time((job.shape.requests, job.ran) for job in jobs if job),
        allocatable=_over_time(
            (described.template.allocatable, group.node_hours * _HOUR)
            for described, group in zip(ladder, groups, strict=True)
        ),
        eviction_times=tuple(
            sorted(_since_start(t) for job in jobs if job for t in job.evicted_at)
        ),
    )


def _pod(pod: TracePod, job: SimWorkload | None) -> PodOutcome:
    if job is None:
        return PodOutcome(pod.name, Fate.UNFIT, None)
    return PodOutcome(
        pod.name,
        Fate.STARVED if job.replicas else Fate.FINISHED,
        None if job.first_wait is None else round(job.first_wait, 3),
        job.evictions,
        job.interruptions,
    )


def _group(world: World, described: Described, on_demand_price: float | None) -> GroupOutcome:
    name, now = described.group.name, world.clock.now
    cloud, price = world.cloud.groups[name], described.template.price
    machines = cloud.history if cloud.name == name else []  # two NodeGroups may name one group
    hours = sum((machine.ended_at or now) - machine.launched_at for machine in machines) / _HOUR
    steps = Counter(_since_start(machine.launched_at) for machine in machines)
    steps.subtract(_since_start(machine.ended_at) for machine in machines if machine.ended_at)
    times = sorted(time for time, step in steps.items() if step)
    is_spot = cloud.description.capacity_type is CapacityType.SPOT
    return GroupOutcome(
        name=name,
        priority=described.group.priority,
        capacity_type=cloud.description.capacity_type,
        hourly_price=price.hourly if price else None,
        price_assumed=price is not None and price.source == "estimate",
        on_demand_price=on_demand_price,
        cost=price.hourly * hours if price else 0,
        node_hours=hours,
        launches=len(machines),
        interruptions=sum(machine.interrupted for machine in machines),
        machines=tuple(zip(times, accumulate(steps[time] for time in times), strict=True)),
        zones=cloud.description.zones,
        shortages=tuple(sorted(_shortages(world, cloud))) if is_spot else (),
    )


def _shortages(world: World, group: SimGroup) -> Iterator[Shortage]:
    now = world.clock.now
    for zone in group.description.zones:
        for start, end in world.spot_market.shortages(group.name, zone):
            if start >= now:
                break
            yield Shortage(_since_start(start), _since_start(min(end, now)), zone)


def _over_time(uses: Iterable[tuple[Resources, float]]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for resources, seconds in uses:
        for name, amount in resources.items():
            sums[name] += amount * seconds
    return dict(sorted(sums.items()))


def _since_start(time: float) -> float:
    return round(time - EPOCH, 3)
