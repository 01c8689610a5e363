"""Column generation, and the dives from its fractional answer to whole bins."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

from stepwell.core.packing.arrays import Arrays, Floats, Ints
from stepwell.core.packing.exact import every_pattern, optimum
from stepwell.core.packing.greedy import greedy
from stepwell.core.packing.master import Master, Relaxation
from stepwell.core.packing.measure import (
    affordable,
    allowance,
    better,
    count_placed,
    remainder,
    trim,
)
from stepwell.core.packing.pricing import propose
from stepwell.core.packing.problem import Pattern, Problem

# A packing this near to the relaxation ends the search.
CLOSE_ENOUGH = 0.004
# Work is counted in rounds of pricing and, as large programs are slow, in `Master.work`.
ROOT_ROUNDS, ALL_ROUNDS = 60, 40
ROOT_WORK, ALL_WORK = 4_000_000, 6_000_000
DIVES = 4
# A dive hands its last few items to the exact search.
TAIL = 8
# With so few shapes, an integer program over what the dives met is quick, and can beat them.
FEW_SHAPES = 12
LISTING_STEPS = 10_000
# With few patterns the integer program goes first; with more, only if the dives fall short.
FEW_PATTERNS, MOST_PATTERNS = 500, 1500
# The integer program's nodes times its patterns.
BRANCHING = 50_000


class Packing(NamedTuple):
    patterns: list[Pattern]
    is_close: bool  # to the best possible, so that a further search is not worth its time


def packings(problem: Problem, arrays: Arrays, start: list[Pattern]) -> Iterator[Packing]:
    """Valid packings, one by one, so that a solver failure loses none found before it."""
    listed = every_pattern(problem, LISTING_STEPS) or []
    if 0 < len(listed) <= FEW_PATTERNS:
        start, proven = _choose(problem, arrays, listed, start)
        yield Packing(start, proven)
        if proven:
            return
    yield from _Generation(problem, arrays).packings(start, listed[:MOST_PATTERNS])


def _choose(
    problem: Problem, arrays: Arrays, patterns: list[Pattern], start: list[Pattern]
) -> tuple[list[Pattern], bool]:
    """The integer program's packing, and whether none of these patterns could do better."""
    master = Master(problem, arrays)
    master.add(patterns + start)
    found = master.integral(start, nodes=min(BRANCHING // len(master.patterns), 1000))
    return better(problem, start, trim(problem, found)), master.proven()


class _Generation:
    def __init__(self, problem: Problem, arrays: Arrays) -> None:
        self.problem, self.arrays = problem, arrays
        self.master = Master(problem, arrays)
        self.random = np.random.default_rng(0)
        self.rounds = 0
        self.seen: list[Pattern] = []  # what the dives' relaxations used

    def packings(self, best: list[Pattern], listed: list[Pattern]) -> Iterator[Packing]:
        self.master.add(best)
        root = self._converge()
        self.master.shed(keep=3 * len(self.problem.items))
        pool = list(self.master.patterns)
        best = better(self.problem, best, self._complete(_whole(root)))
        is_close = self._is_close(best, root)
        yield Packing(best, is_close)
        for attempt in range(DIVES):
            if is_close or (attempt and self._spent()):
                break
            self.master.add(pool)
            best = better(self.problem, best, self._dive(varied=attempt > 0))
            is_close = self._is_close(best, root)
            yield Packing(best, is_close)
        if len(self.problem.items) <= FEW_SHAPES and not is_close:
            best, _ = _choose(self.problem, self.arrays, listed + pool + self.seen, best)
            yield Packing(best, self._is_close(best, root))

    def _converge(self) -> Relaxation:
        relaxed = self.master.relax()
        # The duals swing wildly at first. Values drawn towards their past find patterns that last.
        steady = self.arrays.worth()
        objectives, gains = [], []
        while self.rounds < ROOT_ROUNDS and self.master.work < ROOT_WORK:
            pull = 0.9 * 0.97**self.rounds
            steady = pull * steady + (1 - pull) * relaxed.values
            values = steady if self.rounds % 3 < 2 else relaxed.values
            relaxed, gain = self._round(relaxed, self.arrays.counts, values)
            objectives.append(relaxed.objective)
            gains.append(gain)
            # A degenerate program can stand still for rounds while large bargains remain.
            stalled = self.rounds > 4 and objectives[-5] - objectives[-1] < 2e-4 * relaxed.cost
            if stalled and max(gains[-3:]) < 1.02:
                break
        return relaxed

    def _round(self, relaxed: Relaxation, counts: Ints, values: Floats) -> tuple[Relaxation, float]:
        """Add bargains and solve again. Also returns the best one's worth over its cost."""
        self.rounds += 1
        used = [pattern for pattern, _ in relaxed.used]
        kinds, held = propose(self.arrays, counts, values, used, self.random)
        gains = (held * relaxed.values).sum(axis=1) / relaxed.costs[kinds]
        if len(self.master.patterns) > 6 * len(counts) + 300:
            self.master.shed(keep=3 * len(counts) + 150)
        self.master.add(
            Pattern(int(kinds[row]), {int(i): int(held[row, i]) for i in held[row].nonzero()[0]}, 1)
            for row in np.flatnonzero(gains > 1 + 1e-6)
        )
        return self.master.relax(), float(gains.max(initial=0))

    def _dive(self, *, varied: bool) -> list[Pattern]:
        """Open the whole bins, or else the most nearly whole, and solve again for the rest.

        A `varied` dive takes some bins back and chooses loosely, to end somewhere new.
        """
        opened: list[Pattern] = []
        while not self._spent(grace=3):
            rest = remainder(self.problem, opened)
            counts = np.array([item.count for item in rest.items]) * (self.arrays.counts > 0)
            if counts.sum() <= TAIL and (tail := optimum(rest)) is not None:
                return trim(self.problem, opened + tail)
            left = allowance(rest)
            self.master.require(counts, left)
            relaxed = self.master.relax()
            if opened:
                relaxed, _ = self._round(relaxed, counts, relaxed.values)
            self.seen += [pattern for pattern, _ in relaxed.used]
            self.master.shed(keep=3 * len(counts))
            step = _whole(relaxed)
            if varied and not opened:
                step = [
                    Pattern(p.bin, p.items, p.copies - (self.random.random() < 0.3)) for p in step
                ]
            if not (step := trim(rest, step)):
                able = [(p, n) for p, n in relaxed.used if affordable(rest, left, p.bin, 1)]
                if not able:
                    break
                doubt = 0.5 * varied
                step = [max(able, key=lambda use: use[1] * (1 + doubt * self.random.random()))[0]]
            opened += step
        return self._complete(opened)

    def _complete(self, opened: list[Pattern]) -> list[Pattern]:
        opened = trim(self.problem, opened)
        return trim(self.problem, opened + greedy(remainder(self.problem, opened)))

    def _spent(self, grace: float = 1) -> bool:
        """A dive under way gets `grace`, as one cut short is seldom of use."""
        return self.rounds > ALL_ROUNDS * grace or self.master.work > ALL_WORK

    def _is_close(self, patterns: list[Pattern], root: Relaxation) -> bool:
        """Whether it leaves out hardly more than the relaxation does, and costs hardly more."""
        placed = count_placed(patterns)
        left_out = self.arrays.counts.sum() - placed
        excused = ceil(root.left_out - 1e-6) + CLOSE_ENOUGH * min(placed, root.left_out)
        cost = sum(self.arrays.prices[p.bin] * p.copies for p in patterns)
        return bool(left_out <= excused and cost <= root.cost * (1 + CLOSE_ENOUGH))


def _whole(relaxed: Relaxation) -> list[Pattern]:
    return [Pattern(p.bin, p.items, int(n + 1e-6)) for p, n in relaxed.used if n + 1e-6 >= 1]
