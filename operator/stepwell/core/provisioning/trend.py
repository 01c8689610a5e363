"""Whether the cluster's demand is rising, and which pods that will bring."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import chain, pairwise
from operator import attrgetter
from statistics import fmean

from stepwell.core.model.memory import DemandSample
from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import Pod
from stepwell.core.model.resources import total

_SAMPLE_EVERY = 60
# A tide shows over the long span in spite of noise, and a steep climb over the short one.
_SPANS = (90 * 60, 15 * 60)
_PARTS = 3  # of a span, each of which must be above the one before
HORIZON = 15 * 60
_MOST_EXPECTED = 250  # more pods than one node takes


def record(
    history: Sequence[DemandSample], nodes: Iterable[Node], waiting: Iterable[Pod], now: float
) -> Sequence[DemandSample]:
    """A sample stands until the next, so the oldest one that is kept may be very old."""
    if history and now < history[-1].at + _SAMPLE_EVERY:
        return history
    requests = chain((node.requested for node in nodes), (pod.shape.requests for pod in waiting))
    expired = sum(sample.at <= now - max(_SPANS) for sample in history)
    return (*history[max(0, expired - 1) :], DemandSample(now, total(requests)))


def expected_pods(history: Sequence[DemandSample], nodes: Iterable[Node], now: float) -> list[Pod]:
    """The next pods are taken to be like the last ones, and to add up to the growth."""
    names = history[-1].requested if history else ()
    growth = {name: HORIZON * _rate(history, name, now) for name in names}
    if not any(growth.values()):
        return []
    running = (pod for node in nodes for pod in node.workloads)
    expected = []
    for pod in nlargest(_MOST_EXPECTED, running, key=attrgetter("created", "uid")):
        requests = pod.shape.requests
        if all(need <= growth.get(name, 0) for name, need in requests.items()):
            expected.append(pod)
            growth |= {name: growth.get(name, 0) - need for name, need in requests.items()}
    return expected


def _rate(history: Sequence[DemandSample], name: str, now: float) -> float:
    """By how much a second the resource's demand has kept rising. One step up is no rise."""
    rates = [0.0]
    for span in _SPANS:
        if history[0].at <= now - span:
            levels = _levels(history, name, now - span, span / _PARTS)
            rates.append(min(b - a for a, b in pairwise(levels)) / (span / _PARTS))
    return max(rates)


def _levels(history: Sequence[DemandSample], name: str, start: float, length: float) -> list[float]:
    """The mean demand in each part of a span."""
    ends = [*(sample.at for sample in history[1:]), start + _PARTS * length]
    amounts = [sample.requested.get(name, 0) for sample in history]
    levels = []
    for part in range(_PARTS):
        since, until = start + part * length, start + (part + 1) * length
        stood = [
            max(0, min(end, until) - max(sample.at, since))
            for sample, end in zip(history, ends, strict=True)
        ]
        levels.append(fmean(amounts, stood))
    return levels
