"""The operator's memory through continuous churn of pods, shapes, nodes and shortages."""

import random
import time
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from itertools import count
from statistics import median

from benchmarks.harness import Row, fresh, load_the_solver, resident_mib, settled_operator
from stepwell_lab.lab import Lab

APPS_ALIVE = 20


def run(lab: Lab, options: Namespace) -> Iterator[Row]:
    fresh(lab)
    quick = {"after": "5s", "moveBackAfter": "5s", "maxUnavailable": "30%"}
    settings = {"maxNodes": 200, "scaleUp": {"backoff": "10s"}, "scaleDown": quick}
    lab.add_group("spot", "m5.xlarge", spot=True, priority=10, **settings)
    lab.add_group("on-demand", "m5.xlarge", synchronous=False, **settings)
    operator = settled_operator(lab)
    unloaded = resident_mib(operator)
    for app in load_the_solver(lab, operator, 2000):
        lab.api.delete("Deployment", app)
    loaded = resident_mib(operator)
    yield Row("before and after the solver is loaded", f"{unloaded:.1f} MiB, {loaded:.1f} MiB")
    draw, alive, samples, pods = random.Random(0), deque[str](), [], 0
    began = time.time()
    for n in count():
        elapsed = time.time() - began
        if elapsed > options.minutes * 60:
            break
        # Load rises and falls every two minutes, so that nodes come and go as well as pods.
        replicas = draw.randint(8, 20) if elapsed % 120 < 60 else 1
        lab.deploy(f"app-{n}", replicas, cpu=f"{draw.randrange(100, 900)}m")
        alive.append(f"app-{n}")
        pods += replicas
        if len(alive) > APPS_ALIVE:
            lab.api.delete("Deployment", alive.popleft())
        if n % 25 == 0:
            lab.cloud.set_stock("spot", draw.choice([0, 3, None]))
        samples.append(resident_mib(operator))
        time.sleep(1.5)
    fifth = len(samples) // 5
    fifths = [median(samples[n * fifth : (n + 1) * fifth]) for n in range(5)]
    removed = operator.metric("stepwell_removed_nodes_total")
    yield Row("churn", f"{pods} pods, {lab.cloud.launched()} nodes bought, {removed:.0f} removed")
    yield Row("memory in each fifth of the run", ", ".join(f"{mib:.1f} MiB" for mib in fifths))
    yield Row("the last fifth over the second", f"{fifths[-1] / fifths[1]:.3f}")
    yield Row("machines terminated under a pod", str(len(lab.kubelets.losses)))
    yield Row("errors logged", str(sum(line["level"] == "error" for line in operator.log())))
