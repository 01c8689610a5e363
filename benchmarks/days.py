"""The bill over days in the simulator, beside the least possible, and its evictions."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from benchmarks.bound import Fillings, Offer, Pods, least_cost_of
from benchmarks.harness import MIB, Row
from stepwell.core.model.resources import CPU, GPU, MEMORY, PODS, total
from stepwell.manifests.kinds import Kind
from stepwell.simulator.baseline import read_ladder
from stepwell.simulator.cluster import Delays
from stepwell.simulator.replay import replay
from stepwell.simulator.summary import percentile, sorted_waits
from stepwell.simulator.trace import read_trace
from stepwell.simulator.values import Conditions, Fate, Objects, SpreadOver, TracePod
from stepwell.simulator.world import World

OWN_TRACES = Path(__file__).with_name("traces")
_MOMENTS = 48
_UNTAINTED = "untainted"  # as a resource: a pod with no toleration needs one
_ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]


def run(options: Namespace) -> Iterator[Row]:
    for path in sorted((options.traces or OWN_TRACES).glob("*.csv")):
        ladder = read_ladder([str(path.with_suffix(".yaml"))]).objects
        pods, name = read_trace(str(path)).pods, path.stem
        bound = least_bill(ladder, pods)
        yield Row(f"{name}: the bound", f"{bound:,.1f} USD")
        for seed in options.seeds:
            yield Row(f"{name}, seed {seed}", once(ladder, pods, Conditions(seed), bound))
        for kind, objects, replicas in (
            ("services", ladder, as_services(pods, None)),
            (
                "services over three zones",
                in_three_zones(ladder),
                as_services(pods, SpreadOver.ZONE),
            ),
        ):
            for ranked in (False, True):
                conditions = Conditions(options.seeds[0], pod_deletion_cost=ranked)
                work = f"{name} as {kind}{', podDeletionCost' * ranked}"
                yield Row(work, once(objects, replicas, conditions, bound))


def once(ladder: Objects, pods: Sequence[TracePod], conditions: Conditions, bound: float) -> str:
    began = time.process_time()
    outcome = replay(ladder, pods, conditions)
    assert all(pod.fate is Fate.FINISHED for pod in outcome.pods)
    return (
        f"{outcome.cost / bound:.3f} times the bound, {outcome.evictions:,} evictions, "
        f"95% waited at most {percentile(sorted_waits(outcome), 95):.0f} s; "
        f"{time.process_time() - began:.0f} s of CPU"
    )


def as_services(pods: Sequence[TracePod], spread: SpreadOver | None) -> list[TracePod]:
    """Pods of one size become the replicas of one Deployment."""
    names: dict[tuple[float, ...], str] = {}
    return [
        replace(
            pod, workload=names.setdefault(_size(pod.requests), f"app-{len(names)}"), spread=spread
        )
        for pod in pods
    ]


def in_three_zones(ladder: Objects) -> Objects:
    return [
        (
            kind,
            {**body, "spec": {**body["spec"], "zones": _ZONES}}
            if kind is Kind.NODE_GROUP
            else body,
        )
        for kind, body in ladder
    ]


def least_bill(ladder: Objects, pods: Sequence[TracePod]) -> float:
    """The least hourly cost at evenly spaced moments, times their spacing. Moves are free."""
    offers = _offers(ladder)
    spacing = max(pod.created + pod.duration for pod in pods) / _MOMENTS
    sizes = [_size({**pod.requests, PODS: 1, _UNTAINTED: not pod.tolerations}) for pod in pods]
    known: Fillings = []
    bill = 0.0
    for moment in range(_MOMENTS):
        now = (moment + 0.5) * spacing
        running = Counter(dict.fromkeys(sizes, 0))
        running.update(
            s for s, p in zip(sizes, pods, strict=True) if 0 <= now - p.created < p.duration
        )
        wanted = [Pods(size, n, n) for size, n in running.items()]
        bill += least_cost_of(wanted, offers, known) * spacing / 3600
    return bill


def _offers(ladder: Objects) -> list[Offer]:
    """Each DaemonSet is taken to run on every node."""
    world = World(ladder, Conditions(), Delays())
    taken = total(shape.requests for shape, _ in world.workloads.daemons)
    offers = []
    for template in (each.template for each in world.groups.values()):
        assert template.price
        room = {name: has - taken.get(name, 0) for name, has in template.allocatable.items()}
        room[_UNTAINTED] = 0 if template.taints else room[PODS]
        offers.append(Offer(template.price.hourly, _size(room)))
    return offers


def _size(resources: Mapping[str, float]) -> tuple[float, ...]:
    units = {CPU: 1, MEMORY: MIB, GPU: 1, PODS: 1, _UNTAINTED: 1}
    return tuple(resources.get(name, 0) / unit for name, unit in units.items())
