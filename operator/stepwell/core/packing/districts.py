"""Packs each district again by itself, with the items that it was given.

Zones make a problem several times as large, and each ends in a part-filled bin of its own. One
search cannot finish them all well within its bounds on work.
"""

from collections.abc import Callable
from dataclasses import replace

from stepwell.core.packing.measure import better, remainder
from stepwell.core.packing.problem import Pattern, Problem, Solution


def repack(
    problem: Problem, best: list[Pattern], search: Callable[[Problem], Solution]
) -> Solution:
    districts = dict.fromkeys(bin_.district for bin_ in problem.bins)
    if len(districts) < 2:
        return Solution(best)
    failure = ""
    for district in districts:
        elsewhere = [each for each in best if problem.bins[each.bin].district != district]
        patterns, failed = _within(district, remainder(problem, elsewhere), search)
        best, failure = better(problem, best, elsewhere + patterns), failure or failed
    return Solution(best, failure)


def _within(district: str, problem: Problem, search: Callable[[Problem], Solution]) -> Solution:
    """Searches a problem that has only the district's bins, and the items left for them."""
    bins = [n for n, bin_ in enumerate(problem.bins) if bin_.district == district]
    items = {
        index: replace(item, bins=allowed)
        for index, item in enumerate(problem.items)
        if item.count and (allowed := frozenset(n for n, b in enumerate(bins) if b in item.bins))
    }
    limits = (
        replace(each, weights=tuple(each.weights[n] for n in bins)) for each in problem.limits
    )
    smaller = Problem(
        tuple(items.values()),
        tuple(problem.bins[n] for n in bins),
        tuple(limit for limit in limits if any(limit.weights)),
    )
    patterns, failure = search(smaller)
    indices = list(items)
    restored = [
        Pattern(bins[each.bin], {indices[item]: n for item, n in each.items.items()}, each.copies)
        for each in patterns
    ]
    return Solution(restored, failure)
