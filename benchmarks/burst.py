"""Times one burst of pods that need a node each."""

import threading
import time
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from benchmarks.floor import Script
from stepwell_lab.api import ApiError
from stepwell_lab.lab import Lab

PODS = 10


class Times(NamedTuple):
    """Seconds from when the first pod is found unschedulable."""

    all_tried: float  # by the scheduler
    first_request: float
    last_request: float
    all_bound: float


def burst(lab: Lab, app: str, cpu: str, script: Script | None = None) -> Times:
    """Served by the script, or else by the operator."""
    launched, calls = lab.cloud.launched(), len(lab.cloud.calls)
    stopwatch = _Stopwatch(lab, app)
    lab.deploy(app, PODS, cpu=cpu)
    if script:
        stopwatch.started.wait()
        script.buy(PODS)
    if not stopwatch.stopped.wait(120):
        raise TimeoutError(lab.describe())
    assert lab.cloud.launched() == launched + PODS, lab.describe()
    asked = [call.at for call in lab.cloud.calls[calls:] if call.buys]
    tried, bound = stopwatch.tried.values(), stopwatch.bound.values()
    return Times(*(at - min(tried) for at in (max(tried), asked[0], asked[-1], max(bound))))


def medians(runs: list[Times]) -> Times:
    return Times(*map(median, zip(*runs, strict=True)))


class _Stopwatch:
    def __init__(self, lab: Lab, app: str) -> None:
        self.tried: dict[str, float] = {}
        self.bound: dict[str, float] = {}
        self.started, self.stopped = threading.Event(), threading.Event()
        threading.Thread(target=self._watch, args=(lab, app), daemon=True).start()
        time.sleep(2)  # the watch opens with a search of every pod

    def _watch(self, lab: Lab, app: str) -> None:
        with suppress(ApiError):
            for _, pod in lab.api.watch("Pod", labelSelector=f"app={app}"):
                uid, conditions = pod["metadata"]["uid"], pod["status"].get("conditions", ())
                if any(each.get("reason") == "Unschedulable" for each in conditions):
                    self.tried.setdefault(uid, time.time())
                    self.started.set()
                if pod["spec"].get("nodeName"):
                    self.bound.setdefault(uid, time.time())
                if len(self.bound) == PODS:
                    self.stopped.set()
                    return
