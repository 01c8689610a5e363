"""New priorities for a misranked ladder, which never make the same pods cost more.

Moving one group down would also put it under every group that it passes, dearer ones included. So
there are only two moves. Neighbouring tiers become one, in which the solver may still choose what
it chose before. And the accelerator groups sink together, keeping their order.
"""

from collections.abc import Sequence
from typing import NamedTuple


class Rank(NamedTuple):
    group: str
    priority: int
    is_accelerator: bool


def rerank(ladder: Sequence[Rank], faults: Sequence[tuple[str, str]]) -> list[dict[str, int]]:
    """For each group that should not rank above another, the priorities to change.

    The mends agree with each other, so any of them may be followed, in any order.
    """
    ranks = {rank.group: rank for rank in ladder}
    pairs = [(ranks[high], ranks[low]) for high, low in faults]
    new = {rank.group: rank.priority for rank in ladder}
    for high, low in pairs:
        if high.is_accelerator == low.is_accelerator:
            peers = [rank for rank in ladder if rank.is_accelerator == high.is_accelerator]
            span = range(new[low.group], new[high.group] + 1)
            new |= {rank.group: span[-1] for rank in peers if new[rank.group] in span}
    excess = [
        new[high.group] - low.priority + 1
        for high, low in pairs
        if high.is_accelerator and not low.is_accelerator
    ]
    accelerators = [rank for rank in ladder if rank.is_accelerator]
    new |= {rank.group: new[rank.group] - max(excess, default=0) for rank in accelerators}

    def mend(high: Rank) -> dict[str, int]:
        peers = [rank for rank in ladder if rank.is_accelerator == high.is_accelerator]
        if not (high.is_accelerator and excess):
            peers = [rank for rank in peers if new[rank.group] == new[high.group]]
        return {rank.group: new[rank.group] for rank in peers if new[rank.group] != rank.priority}

    return [mend(high) for high, _ in pairs]
