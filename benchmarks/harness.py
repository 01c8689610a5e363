"""The lab as the benchmarks use it, and the instruments that they share."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from stepwell_lab.aws import FakeAws
from stepwell_lab.chart import Release
from stepwell_lab.control_plane import ControlPlane
from stepwell_lab.environment import sealed
from stepwell_lab.lab import Lab
from stepwell_lab.operator_process import Operator

MIB = 2**20


class Row(NamedTuple):
    work: str
    result: str


@contextmanager
def running_lab() -> Iterator[Lab]:
    with ControlPlane() as plane:
        os.environ.update(sealed(plane.folder))
        with FakeAws() as cloud, Lab(plane, cloud, Release(plane)) as lab:
            yield lab


def fresh(lab: Lab, **boot: float) -> None:
    """The cloud answers in 2 s; a node joins 3 s later, and is Ready 2 s after that."""
    lab.reset()
    lab.cloud.delay = 2
    lab.kubelets.configure(**{"join_delay": 3, "ready_delay": 2, **boot})


def settled_operator(lab: Lab, **values: object) -> Operator:
    operator = lab.start_operator(values=values)
    names = [group["metadata"]["name"] for group in lab.api.list("NodeGroup")]
    lab.wait_for(lambda: all(lab.condition(n, "Ready")["status"] == "True" for n in names), 120)
    time.sleep(2)
    return operator


def load_the_solver(lab: Lab, operator: Operator, most_millicores: int) -> list[str]:
    """Run a burst of several shapes, since only such a one loads it. Returns its Deployments."""
    apps = {f"mixed-{n}": int(most_millicores * (1 / 4 + n / 15)) for n in range(12)}
    for app, cpu in apps.items():
        lab.deploy(app, 8, cpu=f"{cpu}m", labels={"mixed": "yes"})
    bound = {"labelSelector": "mixed", "fieldSelector": "spec.nodeName!="}
    lab.wait_for(lambda: len(lab.api.list("Pod", **bound)) == 8 * len(apps), 180)
    mapped = psutil.Process(operator.pid).memory_maps()
    assert any("highspy" in region.path for region in mapped), "the solver was not needed"
    return list(apps)


def family(operator: Operator) -> list[psutil.Process]:
    process = psutil.Process(operator.pid)
    return [process, *process.children(recursive=True)]


def resident_mib(operator: Operator) -> float:
    return sum(process.memory_info().rss for process in family(operator)) / MIB


def peak_mib(operator: Operator) -> float:
    """The kernel's own high-water mark, so that no spike falls between two samples."""
    statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in family(operator)]
    return sum(map(high_water_mib, statuses))


def high_water_mib(status: str) -> float:
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def cpu_seconds(operator: Operator) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in family(operator))
