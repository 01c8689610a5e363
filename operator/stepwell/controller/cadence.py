"""When the next pass is due, and whether it also consolidates.

A pass follows every change and every deadline. Consolidating costs far more, so it is rationed,
and kept out of the way of a burst of pods, though not for ever: some clusters are never quiet.
"""

import math

from stepwell.controller.batcher import Batcher
from stepwell.controller.context import Pace
from stepwell.core.model.plan import Plan

# While a burst is being gathered, other work gets a pass this often.
DURING_A_BURST = 0.5
# A change may be a burst's first pod, and a purchase has calls to make. Consolidation must be
# in the way of neither.
BEFORE_CONSOLIDATION = 1
# Consolidation that has been put off for this long runs even while a batch is being gathered.
PUT_OFF_AT_MOST = 30
AFTER_A_FAILURE = 1
# In multiples of a pass's own time, so that a large cluster that never stops changing still
# leaves most of a core idle.
REST, REST_WHILE_PODS_WAIT, REST_FROM_CONSOLIDATION = 6, 2, 20


class _Turn:
    """Due at once if it is wanted, and at a set time in any case."""

    def __init__(self) -> None:
        self.wanted = True
        self.due_at = math.inf
        self.rested_at = -math.inf

    @property
    def next_at(self) -> float:
        return max(self.rested_at, -math.inf if self.wanted else self.due_at)


class Cadence:
    def __init__(self, pace: Pace, batcher: Batcher) -> None:
        self._pace, self._batcher = pace, batcher
        self._pass, self._consolidation = _Turn(), _Turn()
        self._began_at = -math.inf
        self._deadline = math.inf  # the last plan's own
        self._was_launching = False
        self._put_off_until = -math.inf
        self._overdue_at = math.inf
        self._consolidation_takes = 0.0

    def want_pass(self) -> None:
        self._pass.wanted = True

    def want_pass_at_once(self) -> None:
        self._pass.wanted, self._pass.rested_at = True, -math.inf

    def want_consolidation(self, now: float) -> None:
        if not self._consolidation.wanted:
            self._put_off_consolidation(now)
        self._consolidation.wanted = True

    def next_pass(self) -> float:
        turn = self._pass
        if self._batcher.is_open:
            rested_at = max(self._began_at, self._batcher.opened_at) + DURING_A_BURST
            return max(rested_at, -math.inf if turn.wanted else turn.due_at)
        return min(
            turn.rested_at if turn.wanted else math.inf, turn.due_at, self.next_consolidation()
        )

    def next_consolidation(self) -> float:
        return max(self._consolidation.next_at, min(self._put_off_until, self._overdue_at))

    def begin(self, now: float) -> bool:
        """Returns whether this pass consolidates. Call it first, so that no change is lost."""
        self._began_at = now
        self._pass.wanted, self._pass.due_at = False, now + AFTER_A_FAILURE
        if now >= self._deadline:  # a deadline that passes can leave a node unneeded
            self._consolidation.wanted = True
        if now >= self._consolidation.next_at:
            self._overdue_at = min(self._overdue_at, now + PUT_OFF_AT_MOST)
        consolidates = now >= self.next_consolidation() and self._batch_leaves_time(now)
        if consolidates:
            self._consolidation.wanted, self._consolidation.due_at = False, now + AFTER_A_FAILURE
        return consolidates

    def passed(self, plan: Plan, due_at: float, rest: float) -> None:
        """`due_at` is when something other than the plan needs the next pass."""
        self._deadline = plan.requeue_at
        self._pass.due_at = min(plan.requeue_at, due_at)
        self._pass.rested_at = self._began_at + rest
        self._consolidation.due_at = min(self._consolidation.due_at, plan.consolidate_at)
        # In a dry run, or while the cloud throttles, the same purchase is in every plan.
        if plan.launches and not self._was_launching:
            self._put_off_consolidation(self._began_at)
        self._was_launching = plan.launches

    def consolidated(self, plan: Plan, spent: float, *, carried_out: bool) -> None:
        turn, pace = self._consolidation, self._pace
        turn.due_at = min(plan.consolidate_at, self._began_at + pace.consolidation_anyway)
        least_rest = BEFORE_CONSOLIDATION if plan.puts_search_off else pace.consolidation
        turn.rested_at = self._began_at + max(least_rest, REST_FROM_CONSOLIDATION * spent)
        if not carried_out:
            turn.wanted = True
        if not plan.puts_search_off:
            self._overdue_at, self._consolidation_takes = math.inf, spent

    def _batch_leaves_time(self, now: float) -> bool:
        """A search that takes longer than any batch stays open must make do with less."""
        if not self._batcher.is_open:
            return True
        ends_at = now + min(self._consolidation_takes, DURING_A_BURST)
        return self._overdue_at <= now and ends_at <= self._batcher.closes_at

    def _put_off_consolidation(self, now: float) -> None:
        self._put_off_until = now + BEFORE_CONSOLIDATION
