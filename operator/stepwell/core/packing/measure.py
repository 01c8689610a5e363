"""What fits a bin, what the limits allow, and which of two packings is better."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from stepwell.core.packing.problem import Item, Limit, Pattern, Problem

# Prices and limits are floats, and three nodes at 0.1 must pass a budget of 0.3.
TOLERANCE = 1e-9


class Score(NamedTuple):
    """Lower is better, field by field."""

    left_out: int
    cost: float
    bins: int

    def beats(self, other: "Score") -> bool:
        if self.left_out != other.left_out:
            return self.left_out < other.left_out
        if abs(self.cost - other.cost) > TOLERANCE * max(1.0, self.cost):
            return self.cost < other.cost
        return self.bins < other.bins


def count_placed(patterns: Iterable[Pattern]) -> int:
    return sum(p.copies * sum(p.items.values()) for p in patterns)


def score(problem: Problem, patterns: Sequence[Pattern]) -> Score:
    return Score(
        sum(item.count for item in problem.items) - count_placed(patterns),
        sum(p.copies * problem.bins[p.bin].price for p in patterns),
        sum(p.copies for p in patterns),
    )


def better(problem: Problem, first: list[Pattern], second: list[Pattern]) -> list[Pattern]:
    return second if score(problem, second).beats(score(problem, first)) else first


def most_that_fit(item: Item, room: Sequence[int]) -> int:
    most = item.count if item.most_per_bin is None else min(item.count, item.most_per_bin)
    for size, free in zip(item.size, room, strict=True):
        if size and free < size * most:
            most = free // size
    return max(most, 0)


def allowance(problem: Problem, patterns: Sequence[Pattern] = ()) -> list[float]:
    """What each limit has left once `patterns` are opened."""
    return [
        max(limit.most, 0) - sum(limit.weights[p.bin] * p.copies for p in patterns)
        for limit in problem.limits
    ]


def affordable(problem: Problem, left: Sequence[float], kind: int, wanted: int) -> int:
    """How many of `wanted` bins of a kind the allowance `left` pays for."""
    for limit, free in zip(problem.limits, left, strict=True):
        weight = limit.weights[kind]
        if weight and weight * wanted > free + TOLERANCE:
            wanted = max(0, int((free + TOLERANCE) / weight))
    return wanted


def spend(problem: Problem, left: Sequence[float], kind: int, copies: int) -> list[float]:
    return [
        free - limit.weights[kind] * copies
        for limit, free in zip(problem.limits, left, strict=True)
    ]


def gather(patterns: Iterable[Pattern]) -> list[Pattern]:
    """Equal patterns as one, in a fixed order."""
    copies: dict[tuple[int, tuple[tuple[int, int], ...]], int] = {}
    for pattern in patterns:
        key = (pattern.bin, tuple(sorted(pattern.items.items())))
        copies[key] = copies.get(key, 0) + pattern.copies
    return [Pattern(kind, dict(items), n) for (kind, items), n in sorted(copies.items())]


def trim(problem: Problem, patterns: Iterable[Pattern]) -> list[Pattern]:
    """Drop the items beyond each count, the bins that this empties, and any beyond a limit."""
    counts, left = [item.count for item in problem.items], allowance(problem)
    kept = []
    for pattern in patterns:
        wanted = pattern.copies
        while wanted := affordable(problem, left, pattern.bin, wanted):
            items = {i: min(n, counts[i]) for i, n in pattern.items.items() if counts[i]}
            if not items:
                break
            copies = min(wanted, *(counts[i] // n for i, n in items.items()))
            kept.append(Pattern(pattern.bin, items, copies))
            for i, n in items.items():
                counts[i] -= n * copies
            left = spend(problem, left, pattern.bin, copies)
            wanted -= copies
    return gather(kept)


def remainder(problem: Problem, patterns: Sequence[Pattern]) -> Problem:
    """The problem that is left once `patterns` are opened. Items keep their indices."""
    counts = [item.count for item in problem.items]
    for pattern in patterns:
        for i, n in pattern.items.items():
            counts[i] -= n * pattern.copies
    left = allowance(problem, patterns)
    return Problem(
        tuple(replace(item, count=n) for item, n in zip(problem.items, counts, strict=True)),
        problem.bins,
        tuple(Limit(limit.weights, n) for limit, n in zip(problem.limits, left, strict=True)),
    )
