"""`stepwell assess`: whether the operator reaches its bill, and how its time grows."""

import json
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.ebb import Ebbed, evictions, fill, is_changing
from benchmarks.harness import Row, settled_operator
from stepwell.core.consolidation.eviction_price import LONGEST_WAIT
from stepwell_lab import dumps
from stepwell_lab.lab import Lab
from stepwell_lab.operator_process import STEPWELL
from stepwell_lab.service_mix import ServiceMix

_AFTER, _POD_READY = 2, 1
_SETTLED_AFTER = (LONGEST_WAIT + 2) * _AFTER
_LONGEST = 30 * 60


def run(lab: Lab, options: Namespace) -> Iterator[Row]:
    for seed in options.seeds:
        yield Row(f"web-mix after its ebb, seed {seed}", _said_and_reached(lab, ServiceMix(seed)))


def _said_and_reached(lab: Lab, mix: ServiceMix) -> str:
    """The pods go while no operator runs, so that `assess` sees the fleet before any move."""
    prices, services = fill(lab, mix, _AFTER, _POD_READY), Ebbed(before=mix).services
    lab.operators[-1].stop()
    for service in services:
        lab.scale(service.name, service.replicas)
    left = sum(service.replicas for service in services)
    lab.wait_for(lambda: len(lab.pods()) == left + len(lab.nodes()), 180)
    said = json.loads(lab.stepwell("assess", "-o", "json").stdout)["after"]
    settled_operator(lab)
    began = busy_at = time.time()
    while (now := time.time()) < busy_at + _SETTLED_AFTER:
        assert now < began + _LONGEST, "the fleet does not settle"
        time.sleep(2)
        busy_at = now if is_changing(lab) else busy_at
    reached = sum(price * lab.cloud.desired(name) for name, price in prices.items())
    return (
        f"reached {reached / said['hourlyCost']:.3f} times the {said['hourlyCost']} USD an hour "
        f"that it said, with {evictions(lab)} evictions for its {said['evictions']}"
    )


def run_growth(options: Namespace) -> Iterator[Row]:
    for seed in options.seeds:
        small, large = (_seconds(nodes, seed) for nodes in (100, 1000))
        result = f"{large:.0f} s, {large / small:.1f} times that of a tenth"
        yield Row(f"1,000 nodes and 30,000 pods, seed {seed}", result)


def _seconds(nodes: int, seed: int) -> float:
    with TemporaryDirectory() as folder:
        path = Path(folder, "cluster.json")
        path.write_text(dumps.as_list(dumps.dump(nodes, 30 * nodes, seed=seed)))
        began = time.perf_counter()
        subprocess.run([*STEPWELL, "assess", "-f", path], capture_output=True, check=True)
        return time.perf_counter() - began
