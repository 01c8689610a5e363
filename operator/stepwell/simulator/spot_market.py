"""Spot shortages and interruptions.

Each comes from the seed and the names of the group and its zone, and from nothing that Stepwell
does. So two ladders that share a group meet the same shortages in it.
"""

import math
from collections.abc import Iterator
from random import Random

from stepwell.simulator.clock import EPOCH
from stepwell.simulator.values import Conditions

_DAY = 86400


class SpotMarket:
    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._seats: dict[tuple[str, int], tuple[Random, float]] = {}

    def shortages(self, group: str, zone: str) -> Iterator[tuple[float, float]]:
        """From and until, without end."""
        conditions, until = self._conditions, EPOCH
        dice = self._dice("shortages", group, zone)
        while conditions.shortages_per_day and conditions.shortage_length:
            start = until + dice.expovariate(conditions.shortages_per_day / _DAY)
            until = start + dice.expovariate(1 / conditions.shortage_length)
            yield start, until

    def interruption(self, group: str, seat: int, now: float) -> float:
        """When the cloud next takes whichever machine is in this seat."""
        rate = self._conditions.interruptions_per_day / _DAY
        if not rate:
            return math.inf
        dice, at = self._seats.get((group, seat)) or (self._dice("seat", group, seat), EPOCH)
        while at <= now:
            at += dice.expovariate(rate)
        self._seats[group, seat] = dice, at
        return at

    def boot_time(self, machine: str) -> float:
        return self._conditions.boot_delay * self._dice("boot", machine).uniform(0.8, 1.2)

    def _dice(self, *topic: object) -> Random:
        return Random("/".join(map(str, (self._conditions.seed, *topic))))
