"""The true optimum of a small problem, by trying every way to fill a bin."""

from math import prod

from stepwell.core.packing.measure import (
    TOLERANCE,
    Score,
    affordable,
    allowance,
    most_that_fit,
    trim,
)
from stepwell.core.packing.problem import Item, Pattern, Problem

# Beyond these the integer program is the quicker. The first two also bound the recursion.
MOST_ITEMS = 16
MOST_PLACED = 200
MOST_STEPS = 10_000

Counts = tuple[int, ...]
Way = tuple[int, Counts]  # a kind of bin, and how many of each item it holds


class _TooLargeError(Exception):
    pass


def every_pattern(problem: Problem, steps: int) -> list[Pattern] | None:
    """Every pattern with no room for one more item, or None if that takes more than `steps`."""
    try:
        search = _Search(problem, steps)
    except _TooLargeError:
        return None
    return [search.pattern(way) for way in search.ways]


def optimum(problem: Problem) -> list[Pattern] | None:
    """The best packing, or None if the problem is too large to search."""
    counts = [item.count for item in problem.items]
    if counts == [1]:
        return _place_one(problem)
    if sum(counts) > MOST_PLACED or prod(n + 1 for n in counts) > MOST_STEPS:
        return None
    try:
        search = _Search(problem, MOST_STEPS)
        # Each limit that the search tracks multiplies its states, and few ever bind.
        tracked: list[int] = []
        while True:
            patterns = search.best(tracked)
            left = allowance(problem, patterns)
            broken = [n for n, free in enumerate(left) if free < -TOLERANCE and n not in tracked]
            if not broken:
                return trim(problem, patterns)
            tracked += broken
    except _TooLargeError:
        return None


def _place_one(problem: Problem) -> list[Pattern]:
    """The commonest problem of all, at a fraction of the search's cost."""
    item, left = problem.items[0], allowance(problem)
    for kind in sorted(item.bins, key=lambda kind: (problem.bins[kind].price, kind)):
        if most_that_fit(item, problem.bins[kind].capacity) and affordable(problem, left, kind, 1):
            return [Pattern(kind, {0: 1}, 1)]
    return []


class _Search:
    def __init__(self, problem: Problem, steps: int) -> None:
        self.problem, self.steps = problem, steps
        self.live = [i for i, item in enumerate(problem.items) if item.count]
        if len(self.live) > MOST_ITEMS:
            raise _TooLargeError
        items = [problem.items[i] for i in self.live]
        self.counts = tuple(item.count for item in items)
        self.ways: list[Way] = []
        left = allowance(problem)
        for kind, bin_ in enumerate(problem.bins):
            if affordable(problem, left, kind, 1):
                most = [most_that_fit(i, bin_.capacity) if kind in i.bins else 0 for i in items]
                if any(most):
                    self._list_ways(kind, items, most, list(bin_.capacity), ())

    def pattern(self, way: Way) -> Pattern:
        return Pattern(way[0], {i: n for i, n in zip(self.live, way[1], strict=True) if n}, 1)

    def _step(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise _TooLargeError

    def _list_ways(
        self, kind: int, items: list[Item], most: list[int], room: list[int], held: Counts
    ) -> None:
        self._step(1)
        at = len(held)
        if at == len(items):
            for item, n, top in zip(items, held, most, strict=True):
                if n < top and most_that_fit(item, room):
                    return
            self.ways.append((kind, held))
            return
        top = most[at] and most_that_fit(items[at], room)
        for n in range(top, -1, -1) if at + 1 < len(items) else (top,):
            rest = [free - n * size for free, size in zip(room, items[at].size, strict=True)]
            self._list_ways(kind, items, most, rest, (*held, n))

    def best(self, tracked: list[int]) -> list[Pattern]:
        """Dynamic programming over what is still to place and what the tracked limits allow."""
        bins, limits = self.problem.bins, [self.problem.limits[n] for n in tracked]
        cheapest: dict[tuple[Counts, tuple[float, ...]], int] = {}
        for kind, held in sorted(self.ways, key=lambda way: bins[way[0]].price):
            cheapest.setdefault((held, tuple(limit.weights[kind] for limit in limits)), kind)
        known: dict[tuple[Counts, tuple[float, ...]], tuple[Score, tuple[Way, ...]]] = {}

        def finish(counts: Counts, left: tuple[float, ...]) -> tuple[Score, tuple[Way, ...]]:
            if (counts, left) in known:
                return known[counts, left]
            first = next((i for i, n in enumerate(counts) if n), None)
            if first is None:
                return Score(0, 0.0, 0), ()
            # Either no further bin holds the first item, or one that does can be opened next.
            best, ways = finish((*counts[:first], 0, *counts[first + 1 :]), left)
            best = Score(best.left_out + counts[first], best.cost, best.bins)
            options = [(held, w, kind) for (held, w), kind in cheapest.items() if held[first]]
            self._step(len(options))
            for held, weights, kind in options:
                after = tuple([free - w for free, w in zip(left, weights, strict=True)])
                if after and min(after) < -TOLERANCE:
                    continue
                rest = tuple([n - h if n > h else 0 for n, h in zip(counts, held, strict=True)])
                tail, others = finish(rest, after)
                total = Score(tail.left_out, tail.cost + bins[kind].price, tail.bins + 1)
                if total.beats(best):
                    best, ways = total, ((kind, held), *others)
            known[counts, left] = best, ways
            return best, ways

        _, ways = finish(self.counts, tuple(max(limit.most, 0) for limit in limits))
        return [self.pattern(way) for way in ways]
