"""Says which nodes are overdue: unhealthy for too long, past their age, or drifted."""

import math
import zlib

from stepwell.core.model.disruption import DisruptionReason
from stepwell.core.model.nodes import Node, Problem
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage, born_at
from stepwell.core.state.timers import Timers

# A node expires up to this share of `maxAge` early, so that those born together do not go together.
_JITTER = 0.1


def judge(state: GroupState, timers: Timers, now: float, *, skip_waits: bool) -> None:
    """Set each started node's `problem`, `is_sick`, `overdue` and `is_dead`."""
    after = state.group.replace.unhealthy_after

    def has_come(time: float, *, is_a_wait: bool) -> bool:
        timers.requeue_at(time)
        return now >= time or (is_a_wait and skip_waits and time < math.inf)

    for status in state.machines:
        node = status.node
        if node is None or status.stage not in (Stage.READY, Stage.UNREADY):
            continue
        born = born_at(status.machine, node)
        if problem := _problem_of(node, born):
            status.problem, status.is_sick = problem, after < math.inf
            if has_come(problem.since + after, is_a_wait=True):
                status.overdue += (DisruptionReason.UNHEALTHY,)
                unready_since = max(node.ready_changed, born)
                status.is_dead = not node.ready and has_come(unready_since + after, is_a_wait=True)
        if has_come(_expires_at(state, node, born), is_a_wait=False):
            status.overdue += (DisruptionReason.EXPIRED,)
        if has_come(_drifts_at(state, status, born), is_a_wait=True):
            status.overdue += (DisruptionReason.DRIFTED,)


def _problem_of(node: Node, born: float) -> Problem | None:
    """The oldest. A VM that has taken over an old Node is not blamed for its past."""
    problems = [node.problem] if node.problem else []
    if not node.ready:
        problems.append(Problem("not Ready", node.ready_changed))
    if not problems:
        return None
    oldest = min(problems, key=lambda problem: problem.since)
    return Problem(oldest.condition, max(oldest.since, born))


def _expires_at(state: GroupState, node: Node, born: float) -> float:
    max_age = state.group.replace.max_age
    if max_age == math.inf or not born:
        return math.inf
    return born + max_age * (1 - _JITTER * zlib.crc32(node.uid.encode()) / 2**32)


def _drifts_at(state: GroupState, status: MachineStatus, born: float) -> float:
    """The wait lets the group's owner begin a roll, or take a slip back.

    A machine that was drifted from birth, as from a warm pool, would be followed by another.
    """
    drift = state.memory.drift
    if not (drift and status.machine.drifted and state.group.replace.drifted == "Replace"):
        return math.inf
    launched_at = status.machine.launched_at or born
    return drift.since + state.group.scale_down.after if launched_at <= drift.since else math.inf
