"""The part of a large cluster that one pass examines, so that no pending pod waits for a search."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from stepwell.core.consolidation.proposals import Appraiser
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.limits import Limits
from stepwell.core.model.search import Search
from stepwell.core.state.group_state import GroupState


class Window(NamedTuple):
    names: set[str]
    cursor: int  # where the next pass goes on, or 0 if this one gets to the end


def window_on(
    candidates: Iterable[Candidate],
    search: Search,
    appraiser: Appraiser,
    limits: Limits,
    *,
    most_pods: int,
    now: float,
) -> Window:
    """The next nodes in turn, those whose drain can begin now, and their partners in a trade."""

    def turn(candidate: Candidate) -> tuple[bool, float, str]:
        return not candidate.is_marked, -appraiser.promise(candidate), candidate.node.name

    ordered = sorted(candidates, key=turn)
    start = end = search.cursor if search.cursor < len(ordered) else 0
    pods = 0
    while end < len(ordered) and pods < most_pods:
        pods += len(ordered[end].node.workloads)
        end += 1
    names = {each.node.name for each in (*ordered[start:end], *_due(ordered, limits, now))}
    for standing in search.standing:
        if not names.isdisjoint(standing.going):
            names.update(standing.going)
    return Window(names, end if end < len(ordered) else 0)


def _due(candidates: list[Candidate], limits: Limits, now: float) -> list[Candidate]:
    due = []
    taken: Counter[GroupState] = Counter()
    for candidate in candidates:
        state = candidate.state
        is_due = candidate.is_marked and now >= candidate.due_at
        if is_due and taken[state] < limits.trades_allowed(state):
            taken[state] += 1
            due.append(candidate)
    return due
