"""What pods would cost in an ideal fleet, and so how much of a node's price is waste.

Each resource gets a price, as high as can be without any machine's resources being worth more than
the machine. These are the duals of buying parts of machines for pods that can be cut up.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from stepwell.core.model import resources as r
from stepwell.core.packing.arrays import Floats
from stepwell.core.provisioning.offerings import Offering, Offerings
from stepwell.core.scheduling.node_info import NodeInfo
from stepwell.core.state.group_state import GroupState
from stepwell_providers.values import Taint

_MOST_ACCELERATORS = 2  # kinds of resource that are priced in one pool
# The best prices are looked for on a grid of so many steps, which closes in on them in rounds.
_STEPS, _ROUNDS, _ZOOM = 8, 4, 0.35


class Pool(NamedTuple):
    """The groups that compete for the same pods."""

    priority: int
    accelerators: frozenset[str]
    taints: frozenset[Taint]

    def is_above(self, other: "Pool") -> bool:
        """Whether it is a higher tier for the same kind of pods."""
        is_alike = (self.accelerators, self.taints) == (other.accelerators, other.taints)
        return is_alike and self.priority > other.priority


class Valuation:
    def __init__(self, offerings: Offerings) -> None:
        self._offerings = offerings
        self._prices: dict[Pool, Mapping[str, float]] = {}

    def pool(self, state: GroupState) -> Pool:
        return self._pools[state]

    def price(self, info: NodeInfo) -> float:
        """In USD an hour, or a guess by size where that is not known."""
        assert info.state
        return self._machines[info.state].price if info.price is None else info.price

    def value(self, requests: r.Resources, state: GroupState) -> float:
        """In USD an hour, on the machines that compete with this group's."""
        pool = self._pools[state]
        if pool not in self._prices:
            self._prices[pool] = self._price_resources(pool)
        return sum(price * requests.get(name, 0) for name, price in self._prices[pool].items())

    def wasted_share(self, info: NodeInfo) -> float:
        """From 0 for a node that could not be better used, to 1 for an empty one."""
        assert info.state and info.node
        price = self.price(info)
        return max(0, 1 - self.value(info.node.requested, info.state) / price) if price else 0

    @cached_property
    def _machines(self) -> dict[GroupState, Offering]:
        return {offering.state: offering for offering in self._offerings.all}

    @cached_property
    def _pools(self) -> dict[GroupState, Pool]:
        return {state: _pool_of(offering.info) for state, offering in self._machines.items()}

    @cached_property
    def _members(self) -> Mapping[Pool, list[GroupState]]:
        members = defaultdict(list)
        for state, pool in self._pools.items():
            members[pool].append(state)
        return members

    def _price_resources(self, pool: Pool) -> dict[str, float]:
        states = self._members[pool]
        nodes = (status.node for state in states for status in state.machines if status.node)
        demand = r.total(node.requested for node in nodes)
        accelerators = sorted(name for name in pool.accelerators if demand.get(name))
        plain = [name for name in (r.CPU, r.MEMORY, r.PODS) if demand.get(name)]
        names = plain + accelerators[:_MOST_ACCELERATORS]
        machines = [self._machines[state] for state in states if self._machines[state].price]
        if not (names and machines):
            return {}
        # The share of each resource's demand that a dollar an hour buys on each machine.
        yields = [
            [max(0, m.info.free(name, m.info.used)) / demand[name] / m.price for name in names]
            for m in machines
        ]
        bills = _bill_by_resource(np.array(yields))
        return {name: bill / demand[name] for name, bill in zip(names, bills, strict=True)}


def _pool_of(template: NodeInfo) -> Pool:
    has = template.allocatable
    accelerators = frozenset(name for name in has if has[name] and r.is_accelerator(name))
    return Pool(template.priority, accelerators, frozenset(template.taints))


def _bill_by_resource(yields: Floats) -> list[float]:
    """Split the ideal bill among the resources so that the best bargain is as poor as can be."""
    grid = _splits(yields.shape[1])
    best = grid[0]
    for reach in _ZOOM ** np.arange(_ROUNDS):
        splits = best + reach * (grid - best)
        bargains = (splits @ yields.T).max(axis=1)
        best, bargain = splits[bargains.argmin()], bargains.min()
    return [float(share / bargain) if bargain else 0 for share in best]


@cache
def _splits(parts: int) -> Floats:
    steps = (each for each in product(range(_STEPS + 1), repeat=parts) if sum(each) == _STEPS)
    return np.array([[step / _STEPS for step in each] for each in steps])
