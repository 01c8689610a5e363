"""The packing that places the most items, then costs the least, then opens the fewest bins.

A handful of items is searched exactly. Otherwise greedy goes first, and stands if it meets a simple
bound. If the ways to fill a bin are few enough to list, an integer program chooses among them all.
If not, column generation solves the cutting-stock relaxation: the master chooses among the patterns
known so far, and its duals tell pricing which to look for next. Dives then round the fractional
answer to whole bins. If that is not close to the relaxation, each district is packed again.

Work is bounded by counts and never by the clock, so the same problem always gets the same answer,
and that is never worse than greedy's.
"""

from collections.abc import Callable

import numpy as np

from stepwell.core.packing.alike import merge, split
from stepwell.core.packing.arrays import Arrays
from stepwell.core.packing.districts import repack
from stepwell.core.packing.exact import optimum
from stepwell.core.packing.greedy import greedy, pack
from stepwell.core.packing.measure import TOLERANCE, better, count_placed
from stepwell.core.packing.problem import Pattern, Problem, Solution, SolverError

# With more shapes than this, the relaxation cannot converge within its bounds on work.
MOST_SHAPES = 600


# So few pods that the best packing is found sooner than a good one.
_HANDFUL = 4


Packer = Callable[[Problem], Solution]


def solve(problem: Problem) -> Solution:
    """Items that fit nowhere, or that the limits leave no room for, are absent from the answer."""
    merged, members = merge(problem)
    exact = optimum(merged)
    found = _search(merged) if exact is None else Solution(exact)
    return Solution(split(problem, members, found.patterns), found.failure)


def pack_quickly(problem: Problem) -> Solution:
    """For a purchase that is only being weighed, of which one pass may try dozens."""
    few = sum(item.count for item in problem.items) <= _HANDFUL
    return solve(problem) if few else Solution(greedy(problem))


def _search(problem: Problem) -> Solution:
    if not problem.bins:
        return Solution([])
    arrays = Arrays.of(problem)
    best = pack(problem, arrays)
    if not best or _meets_bound(arrays, best):
        return Solution(best)
    if len(problem.items) > MOST_SHAPES:
        return repack(problem, best, solve)
    # Most problems never get this far, and need not pay for loading HiGHS.
    from stepwell.core.packing.rounding import packings

    try:
        for patterns, is_close in packings(problem, arrays, best):
            best = better(problem, best, patterns)
            if is_close:
                return Solution(best)
    except SolverError as error:
        return Solution(best, str(error))
    return repack(problem, best, solve)


def _meets_bound(arrays: Arrays, patterns: list[Pattern]) -> bool:
    """Whether no packing could be cheaper or use fewer bins, even with items cut into pieces."""
    if count_placed(patterns) < arrays.counts.sum():
        return False
    live = arrays.counts > 0
    counts, most, parts = arrays.counts[live], arrays.most[:, live], arrays.parts()[:, :, live]
    by_volume = (parts.min(axis=1) * counts).sum(axis=1).max()
    fewest = np.ceil(max(by_volume, (counts / most.max(axis=0)).max()) - TOLERANCE)
    cheapest = max(
        ((parts * arrays.prices[:, None]).min(axis=1) * counts).sum(axis=1).max(),
        fewest * arrays.prices[most.any(axis=1)].min(),
    )
    cost = sum(arrays.prices[p.bin] * p.copies for p in patterns)
    return bool(sum(p.copies for p in patterns) <= fewest and cost <= cheapest * (1 + TOLERANCE))
