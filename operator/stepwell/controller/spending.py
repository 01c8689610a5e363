"""The counter of money spent. It runs between passes too, which a quiet cluster has few of."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector


class _Meter(NamedTuple):
    spent: float
    since: float
    hourly_cost: float

    def read(self, now: float) -> float:
        return self.spent + self.hourly_cost * max(0, now - self.since) / 3600


class Spending(Collector):
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._meters: dict[str, _Meter] = {}  # replaced whole, as another thread collects

    def follow(self, hourly_costs: Mapping[str, float | None]) -> None:
        """A group has no series until its cost is known."""
        now, before = self._clock(), self._meters
        self._meters = {
            group: _Meter(before[group].read(now) if group in before else 0, now, cost or 0)
            for group, cost in hourly_costs.items()
            if cost is not None or group in before
        }

    def collect(self) -> Iterator[CounterMetricFamily]:
        text = "What the group's machines have cost while this replica has led."
        family = CounterMetricFamily("stepwell_spent_usd", text, labels=["group"])
        for group, meter in self._meters.items():
            family.add_metric([group], meter.read(self._clock()))
        yield family
