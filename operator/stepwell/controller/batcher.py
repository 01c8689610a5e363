"""Gathers a burst of pods, so that it is packed as a whole."""

import math

from msgspec.structs import replace

from stepwell.core.model.pods import Pod

# The window closes once no pod has arrived for this long, plus a share of the burst's length.
QUIET, STRETCH, LONGEST_QUIET = 0.1, 0.3, 1.0
LONGEST = 10
# While the scheduler has this many pods still to try, the burst is plainly not over. Packing only
# its first few shapes would cost more than the wait does.
BACKLOG, BACKLOG_QUIET, LONGEST_WITH_BACKLOG = 10, 3, 30


class Batcher:
    def __init__(self) -> None:
        self._admitted: set[str] | None = None
        self._gathered: set[str] = set()
        self._arrived_at: dict[str, float] = {}  # of those gathered, and those yet to be tried
        self._grew_at = self._backlog_at = 0.0
        self.opened_at = 0.0
        self.closes_at = math.inf

    @property
    def is_open(self) -> bool:
        return self.closes_at < math.inf

    def gather(self, pending: tuple[Pod, ...], now: float) -> None:
        waiting = {pod.uid for pod in pending if pod.unschedulable}
        untried = {pod.uid for pod in pending if _is_next(pod, now)}
        # Those that were waiting before this process began may have nodes promised to them.
        new = set() if self._admitted is None else waiting - self._admitted
        self._arrived_at = {uid: self._arrived_at.get(uid, now) for uid in new | untried}
        if len(untried) >= BACKLOG:
            self._backlog_at = now
        if not new <= self._gathered:
            self._grew_at = now
            if not self._gathered:
                self.opened_at = now
        if new and now < (closes_at := self._end(new, len(untried))):
            self._gathered, self.closes_at = new, closes_at
        else:
            self._admitted, self._gathered, self.closes_at = waiting, set(), math.inf

    def admitted(self, pending: tuple[Pod, ...]) -> tuple[Pod, ...]:
        """Pods still being gathered are shown as untried: replicas, but no demand yet."""
        admitted = self._admitted or ()
        return tuple(
            pod
            if not pod.unschedulable or pod.uid in admitted
            else replace(pod, unschedulable=False)
            for pod in pending
        )

    def _end(self, gathered: set[str], untried: int) -> float:
        latest = self.opened_at + LONGEST_WITH_BACKLOG
        if untried >= BACKLOG:
            return min(self._grew_at + BACKLOG_QUIET, latest)
        # The last few of a backlog are worth as much of a wait as the others were.
        latest = min(latest, max(self.opened_at + LONGEST, self._backlog_at + BACKLOG_QUIET))
        if untried:
            return min(self._grew_at + LONGEST_QUIET, latest)
        # The time that the scheduler took over the pods counts as quiet, if none came meanwhile.
        arrivals = [self._arrived_at[uid] for uid in gathered]
        quiet = min(QUIET + STRETCH * (max(arrivals) - min(arrivals)), LONGEST_QUIET)
        return min(max(arrivals) + quiet, latest)


def _is_next(pod: Pod, now: float) -> bool:
    """Whether the scheduler has yet to get to it."""
    untried = not (pod.unschedulable or pod.gated or pod.daemon or pod.terminating)
    return untried and now < pod.created + LONGEST_WITH_BACKLOG
