"""Single passes of the core: while a purchase boots, and in search of savings."""

import random
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from benchmarks.harness import Row
from benchmarks.planning import groups, running_node, running_pod
from stepwell.core.decide import decide
from stepwell.core.model.memory import Memory
from stepwell.core.model.plan import Launch
from stepwell.core.model.snapshot import Options, Snapshot
from stepwell.offline.cluster import load
from stepwell.offline.files import Manifest
from stepwell_lab import workloads
from stepwell_lab.service_mix import HOSTNAME, ZONE
from stepwell_providers.values import Machine, Observation

NOW = 1_800_000_000.0


def run(options: Namespace) -> Iterator[Row]:
    few, many = while_booting(500), while_booting(5000)
    yield Row("nodes boot for 5,000 shapes", f"{many:.2f} s; {many / few:.1f} times that for 500")
    plain = searching([])
    yield Row("savings at 1,000 nodes, no rules", f"{plain:.2f} s")
    for name, keys in (("zones", [ZONE]), ("zones and hosts", [ZONE, HOSTNAME])):
        seconds = searching(keys)
        result = f"{seconds:.2f} s; {seconds / plain:.1f} times that with no rules"
        yield Row(f"savings at 1,000 nodes, spread over {name}", result)


def while_booting(shapes: int) -> float:
    apps = [
        workloads.deployment(f"app-{n}", 2, cpu=f"{200 + n % 1500}m", memory=f"{500 + n}Mi")
        for n in range(shapes)
    ]
    snapshot, memory = loaded(groups(6) + apps)
    plan, memory = decide(snapshot, memory, NOW)
    assert not plan.unplaced
    clouds = dict(snapshot.clouds)
    for name, change in plan.cloud.items():
        assert isinstance(change, Launch)
        ids = (f"aws:///us-east-1a/{name}-{n}" for n in range(change.order.count))
        machines = tuple(Machine(each, "us-east-1a", launched_at=NOW) for each in ids)
        seen = Observation(len(machines), 0, 100_000, machines)
        clouds[name] = replace(clouds[name], observation=seen)
    return steady_pass(replace(snapshot, clouds=clouds), memory)


def searching(spread_keys: list[str]) -> float:
    """Ten pods to a node, of 100 services, fill about nine tenths of it."""
    draw, objects = random.Random(0), groups(6, zones=3)
    cpus = [f"{draw.randrange(600, 790)}m" for _ in range(100)]
    for n in range(1000):
        objects.append(running_node(n, f"us-east-1{'abc'[n % 3]}"))
        for app in range(n % 10, 100, 10):
            spreads = [workloads.spread(f"app-{app}", key) for key in spread_keys]
            objects.append(
                running_pod(f"app-{app}", n, cpus[app], topologySpreadConstraints=spreads)
            )
    snapshot, memory = loaded(objects)
    return steady_pass(replace(snapshot, options=Options(skip_waits=True)), memory)


def loaded(objects: list[Any]) -> tuple[Snapshot, Memory]:
    snapshot, memory, _ = load((Manifest("generated", each) for each in objects), NOW)
    return replace(snapshot, options=Options(slices=False)), memory


def steady_pass(snapshot: Snapshot, memory: Memory) -> float:
    """The seconds of a second pass, which has the first one's memo as an operator's would."""
    _, after = decide(snapshot, memory, NOW + 1)
    began = time.perf_counter()
    decide(snapshot, replace(memory, memo=after.memo), NOW + 1)
    return time.perf_counter() - began
