"""A good packing, quickly: open the best bin for the hardest item, fill it, and repeat it."""

from dataclasses import replace
from math import ceil

import numpy as np

from stepwell.core.packing.alike import merge, split
from stepwell.core.packing.arrays import Arrays, Floats, Ints, fill
from stepwell.core.packing.measure import affordable, allowance, better, gather, remainder, spend
from stepwell.core.packing.problem import Pattern, Problem

# One bin chooses among at most so many items, which keeps thousands of shapes linear.
WINDOW = 256


def greedy(problem: Problem) -> list[Pattern]:
    """A valid packing, though not always the cheapest."""
    merged, members = merge(problem)
    if not merged.items or not merged.bins:
        return []
    return split(problem, members, pack(merged, Arrays.of(merged)))


def pack(problem: Problem, arrays: Arrays) -> list[Pattern]:
    if not arrays.counts.any():
        return []
    best = _sweep(problem, arrays, sparing=False)
    if _placed(arrays, best).sum() < arrays.counts.sum():
        best = better(problem, best, _sweep(problem, arrays, sparing=True))
        best = better(problem, best, _favour_small(problem, arrays, best))
    return best


def _placed(arrays: Arrays, patterns: list[Pattern]) -> Ints:
    placed = np.zeros_like(arrays.counts)
    for pattern in patterns:
        for item, count in pattern.items.items():
            placed[item] += count * pattern.copies
    return placed


def _favour_small(problem: Problem, arrays: Arrays, patterns: list[Pattern]) -> list[Pattern]:
    """Spend the room that `patterns` found on the smallest items, as more of those fit."""
    worth = arrays.worth()
    order = np.argsort(worth, kind="stable")
    totals = (worth * arrays.counts)[order]
    # A little is held back, or the small items, which go last, would be the ones left out.
    room = 0.97 * (worth * _placed(arrays, patterns)).sum() - (totals.cumsum() - totals)
    chosen = np.zeros_like(arrays.counts)
    chosen[order] = np.clip(room / np.maximum(worth[order], 1e-30), 0, arrays.counts[order])
    first = _sweep(problem, replace(arrays, counts=chosen), sparing=False)
    rest = replace(arrays, counts=arrays.counts - _placed(arrays, first))
    return gather(first + _sweep(remainder(problem, first), rest, sparing=True))


def _sweep(problem: Problem, arrays: Arrays, *, sparing: bool) -> list[Pattern]:
    """One pass. A `sparing` one counts items, not money, and serves the choosiest first."""
    worth = arrays.worth()
    choices = (arrays.most > 0).sum(axis=0)
    order = np.lexsort((worth if sparing else -worth, choices))
    # Large items go first, while there are still small ones to fill the gaps around them.
    appeal = 1e3 ** -np.minimum(choices, 64.0) if sparing else worth**1.25
    left = allowance(problem)
    kinds = np.flatnonzero([affordable(problem, left, k, 1) for k in range(len(problem.bins))])
    counts = arrays.counts * arrays.most[kinds].any(axis=0)
    patterns = []
    while len(order := order[counts[order] > 0]):
        stride = ceil(len(order) / WINDOW)
        items = order[::stride]
        able = kinds[arrays.most[kinds, items[0]] > 0]
        taken = _fill_around_first(arrays, able, items, counts, appeal)
        if sparing:
            value = taken.sum(axis=1)
            cost = _strain(problem, left)[able] + arrays.prices[able] * 1e-6  # price breaks ties
        else:
            value = (taken * worth[items]).sum(axis=1)
            cost = arrays.prices[able]
        row = int((value / cost).argmax())
        kind, held = int(able[row]), taken[row] > 0
        items, each = items[held], taken[row, held]
        copies = affordable(problem, left, kind, int((counts[items] // each).min()))
        patterns.append(
            Pattern(kind, dict(zip(items.tolist(), each.tolist(), strict=True)), copies)
        )
        counts[items] -= each * copies
        left = spend(problem, left, kind, copies)
        still = [k for k in kinds.tolist() if affordable(problem, left, k, 1)]
        if len(still) < len(kinds):
            kinds = np.array(still, np.int64)
            counts *= arrays.most[kinds].any(axis=0)
    return gather(patterns)


def _fill_around_first(
    arrays: Arrays, kinds: Ints, items: Ints, counts: Ints, appeal: Floats
) -> Ints:
    most = np.minimum(arrays.most[kinds[:, None], items], counts[items])
    most[:, 0] -= 1
    sizes = arrays.sizes[:, items]
    taken = fill(sizes, arrays.capacities[:, kinds] - sizes[:, :1], most, appeal[items])
    taken[:, 0] += 1
    return taken


def _strain(problem: Problem, left: list[float]) -> Floats:
    """For each kind of bin, the part of the remaining allowances that one uses."""
    weights = np.array([limit.weights for limit in problem.limits], np.float64)
    strain: Floats = (weights / np.maximum(left, 1e-9)[:, None]).sum(axis=0)
    return strain
