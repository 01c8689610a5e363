"""How long each node's pods have stayed much the same, which is how long its waste has lasted."""

import math
from collections.abc import Iterable, Mapping

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.model.nodes import Node
from stepwell.core.model.resources import Resources
from stepwell.core.model.search import Stillness

# A change in this share of a node starts its time again. A smaller one takes back a part of it.
_UPHEAVAL = 0.4


def follow(
    earlier: Mapping[str, Stillness], candidates: Iterable[Candidate], now: float
) -> dict[str, Stillness]:
    return {each.node.uid: _next(earlier.get(each.node.uid), each.node, now) for each in candidates}


def _next(before: Stillness | None, node: Node, now: float) -> Stillness:
    is_marked = node.marks.unneeded_since is not None or node.marks.finishing
    if before is None:
        # A mark outlives the process that made it, and shows that the wait was nearly over.
        return Stillness(node.requested, -math.inf if is_marked else now)
    if before.requested == node.requested:
        return before
    kept = 1 if is_marked else 1 - _change(before.requested, node) / _UPHEAVAL
    still_for = (now - before.since) * kept if kept > 0 else 0
    return Stillness(node.requested, now - still_for)


def _change(before: Resources, node: Node) -> float:
    """As a share of the node, in the resource that has changed most."""
    return max(
        abs(node.requested.get(name, 0) - before.get(name, 0)) / has
        for name, has in node.allocatable.items()
        if has
    )
