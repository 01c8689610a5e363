"""A problem as arrays, and the filling of many bins at once that greedy and pricing share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stepwell.core.packing.measure import affordable, allowance, most_that_fit
from stepwell.core.packing.problem import Problem

Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Arrays:
    sizes: Ints  # resource by item
    capacities: Ints  # resource by bin
    most: Ints  # bin by item: how many an empty bin takes; 0 where it may not go
    counts: Ints  # 0 for an item that fits nowhere
    prices: Floats  # scaled to at most 1, and never quite 0, so that fewer bins win a tie

    @staticmethod
    def of(problem: Problem) -> "Arrays":
        most = np.zeros((len(problem.bins), len(problem.items)), np.int64)
        left = allowance(problem)
        for kind, bin_ in enumerate(problem.bins):
            if affordable(problem, left, kind, 1):
                most[kind] = [
                    most_that_fit(item, bin_.capacity) if kind in item.bins else 0
                    for item in problem.items
                ]
        counts = np.array([item.count for item in problem.items], np.int64) * most.any(axis=0)
        sizes, capacities = [], []
        for resource in range(len(problem.items[0].size)):
            asked = [item.size[resource] for item in problem.items] * (counts > 0).astype(object)
            if total := asked @ counts.astype(object):
                # Room beyond all that is asked changes nothing, and might not fit 64 bits.
                room = [min(max(b.capacity[resource], 0), total) for b in problem.bins]
                # If it still does not, use coarser units: sizes round up, and room down.
                shift = max(0, max(room).bit_length() - 63)
                sizes.append([-(-size >> shift) for size in asked])
                capacities.append([free >> shift for free in room])
        prices = np.array([b.price for b in problem.bins], np.float64)
        prices /= prices.max() or 1
        prices += 1e-5 * prices.min(where=prices > 0, initial=1)
        return Arrays(
            np.array(sizes, np.int64), np.array(capacities, np.int64), most, counts, prices
        )

    def parts(self) -> Floats:
        """Resource by bin by item: the part that the item takes; infinite where it may not go."""
        parts = self.sizes[:, None, :] / np.maximum(self.capacities, 1)[:, :, None]
        return np.where(self.most > 0, parts, np.inf)

    def worth(self) -> Floats:
        """A guess at what each item costs: its largest part of the bin where that is cheapest."""
        costs = self.parts().max(axis=0) * self.prices[:, None]
        return np.where(self.counts > 0, costs.min(axis=0), 0)


def fill(
    sizes: Ints,
    room: Ints,
    most: Ints,
    appeal: Floats,
    stress: Floats | None = None,
    appetite: Floats | None = None,
) -> Ints:
    """Fill one bin for each row of `most` (bin by item), and return how many of each it took.

    Each step takes the item with the most appeal for the part of the remaining room that it
    uses, so a bin short of memory turns to items that need little. It takes half of what would
    fit, which leaves room to correct the balance and keeps the steps few. `stress` (resource by
    bin) weighs the resources, and `appetite` (for each bin) leans towards larger items.
    """
    taken = np.zeros_like(most)
    rows = np.arange(len(most))
    appeal = np.where(most > 0, appeal, 0.0)
    stress = np.ones(room.shape) if stress is None else stress
    appetite = np.zeros(len(most)) if appetite is None else appetite
    weights = sizes.astype(np.float64)
    while True:
        appeal *= (sizes[:, None, :] <= room[:, :, None]).all(axis=0)
        usage = np.einsum("rk,ri->ki", stress[:, rows] / (room + 1.0), weights)
        merit = appeal / (usage + (appetite[rows, None] + 1e-30))
        item = merit.argmax(axis=1)
        going = merit[np.arange(len(rows)), item] > 0
        if not going.all():
            rows, item, room, appeal = rows[going], item[going], room[:, going], appeal[going]
            if not len(rows):
                return taken
        size = sizes[:, item]
        spare = most[rows, item] - taken[rows, item]
        fitting = np.where(size > 0, room // np.maximum(size, 1), 2 * spare).min(axis=0)
        count = np.clip(fitting // 2, 1, spare)
        taken[rows, item] += count
        room = room - size * count
        appeal[np.arange(len(rows)), item] *= count < spare
