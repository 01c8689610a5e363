"""Reaction, memory and idle cost with 1,000 nodes and 30,000 running pods."""

import random
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.burst import Times, burst, medians
from benchmarks.floor import Script
from benchmarks.harness import Row, cpu_seconds, fresh, load_the_solver, peak_mib, settled_operator
from benchmarks.reaction import compared
from stepwell_lab import workloads
from stepwell_lab.lab import Lab

GROUPS, NODES, PODS_PER_NODE, APPS = 10, 1000, 30, 300
SETTLE = 240  # for the first search for savings, which takes the nodes a few at a time
IDLE = 120  # it must end before the nodes are ten minutes old, when scale-down begins


def run(lab: Lab, options: Namespace) -> Iterator[Row]:
    populate(lab)
    lab.cloud.delay = 2
    lab.kubelets.configure(join_delay=3, ready_delay=2)
    script = Script(lab, [f"group-{GROUPS - 1}"])
    floor = medians([later_burst(lab, f"floor-{n}", script) for n in range(options.runs)])
    began = time.time()
    operator = settled_operator(lab)
    lab.wait_for(lambda: not lab.api.list("Node", labelSelector="!stepwell.dev/node-group"), 300)
    yield Row("from start to every node labelled", f"{time.time() - began:.0f} s")
    time.sleep(SETTLE)
    yield Row("CPU for the start and the first search", f"{cpu_seconds(operator):.0f} s")

    lab.plane.forget_requests()
    cpu, calls = cpu_seconds(operator), len(lab.cloud.calls)
    time.sleep(IDLE)
    yield Row("idle: share of a core", f"{(cpu_seconds(operator) - cpu) / IDLE:.1%}")
    yield Row("idle: written", ", ".join(sorted({write.resource for write in lab.writes()})))
    rate = (len(lab.cloud.calls) - calls) * 60 / IDLE
    yield Row(f"idle: cloud calls a minute, {GROUPS} groups", f"{rate:.0f}")

    ours = medians([later_burst(lab, f"burst-{n}") for n in range(options.runs)])
    yield from compared("ten pods", ours, floor)
    load_the_solver(lab, operator, 4000)
    yield Row("peak memory, children included", f"{peak_mib(operator):.0f} MiB")


def later_burst(lab: Lab, app: str, script: Script | None = None) -> Times:
    time.sleep(3)
    return burst(lab, app, "7", script)


def populate(lab: Lab) -> None:
    """Nodes about nine tenths full of pods that could be moved, so reviews have real work."""
    fresh(lab, join_delay=0, ready_delay=0)
    lab.cloud.delay = 0
    for n in range(GROUPS):
        lab.add_group(f"group-{n}", "m5.2xlarge", priority=n // 5, maxNodes=200, minNodes=0)
        lab.cloud.set_desired(f"group-{n}", NODES // GROUPS)
    lab.wait_for(lambda: time.sleep(2) or sum(lab.ready_nodes().values()) == NODES, 300)
    # Something must own the pods, and no real controller may count them.
    metadata = {"name": "owner", "namespace": "default"}
    owner = lab.api.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "controller": True}
    draw = random.Random(0)
    cpus = [f"{draw.randrange(215, 260)}m" for _ in range(APPS)]

    def create(task: tuple[int, str, int]) -> None:
        n, node, app = task
        pod = workloads.pod(f"app-{app}", cpu=cpus[app], memory="512Mi", nodeName=node)
        pod["metadata"]["name"] = f"app-{app}-{n}"
        pod["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
        lab.api.create(pod)

    names = [node["metadata"]["name"] for node in lab.nodes()] * PODS_PER_NODE
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(create, [(n, node, draw.randrange(APPS)) for n, node in enumerate(names)]))
    pending = {"fieldSelector": "status.phase=Pending", "limit": "1"}
    lab.wait_for(lambda: time.sleep(3) or not lab.api.list("Pod", **pending), 600)
