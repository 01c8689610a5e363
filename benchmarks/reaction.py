"""How soon ten one-node pods get their nodes, beside a script that is told the answer."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import product

from benchmarks.burst import Times, burst, medians
from benchmarks.floor import Script
from benchmarks.harness import Row, fresh, settled_operator
from stepwell_lab import nodes
from stepwell_lab.lab import Lab


def run(lab: Lab, options: Namespace) -> Iterator[Row]:
    for synchronous, sold_out in product((True, False), (0, 3)):
        floor, ours = (
            medians([once(lab, sold_out, synchronous, scripted) for _ in range(options.runs)])
            for scripted in (True, False)
        )
        path = "LaunchInstances" if synchronous else "desired capacity"
        yield from compared(f"{path}, {sold_out} sold out", ours, floor)


def compared(work: str, ours: Times, floor: Times) -> Iterator[Row]:
    for until, mine, least in zip(Times._fields, ours, floor, strict=True):
        ratio = f", ratio {mine / least:.3f}" if until == "all_bound" else ""
        yield Row(f"{work}: {until.replace('_', ' ')}", f"{mine:.2f} s, floor {least:.2f} s{ratio}")


def once(lab: Lab, sold_out: int, synchronous: bool, scripted: bool) -> Times:
    fresh(lab)
    add_full_node(lab)
    ladder = [f"group-{n}" for n in range(sold_out + 1)]
    for n, name in enumerate(ladder):
        lab.add_group(name, "m5.large", spot=n < 3, synchronous=synchronous, priority=100 - n)
        lab.cloud.set_stock(name, 0 if n < sold_out else None)
    if scripted:
        return burst(lab, "web", "1500m", Script(lab, ladder, synchronous))
    settled_operator(lab)
    return burst(lab, "web", "1500m")


def add_full_node(lab: Lab) -> None:
    """With no node at all, the scheduler retries on a slow timer, which would hide any delay."""
    size = {"cpu": "1", "memory": "1Gi", "pods": "10"}
    status = {"capacity": size, "allocatable": size, **nodes.readiness(True)}
    node = {"metadata": {"name": "system"}, "status": status}
    lab.api.create({"apiVersion": "v1", "kind": "Node", **node})
