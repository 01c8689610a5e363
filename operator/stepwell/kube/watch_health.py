"""Whether a watch can be trusted, and whether only a restart would mend it."""

import math
import time
from collections.abc import Callable, Sequence

from stepwell.kube.errors import Unavailable, Unreachable

# The server ends each watch after this long. One that outlives it has stalled, so a short life
# bounds the time for which a dead connection can pass for a quiet cluster.
WATCH_SECONDS = 20
TRIAL_SECONDS = 1
STALLED_AFTER = 60


class WatchHealth:
    """The health of one watch.

    A resumed watch is accepted first, and only then catches up, expires or stalls. So a broken
    one is trusted again only when a short trial has run to its end.
    """

    def __init__(self, name: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.name, self._clock = name, clock
        self.current = False
        self.error = ""
        self._heard_at = self._failed_at = self._opened_at = clock()
        self._well_since = math.inf

    @property
    def is_unheard(self) -> bool:
        return self._clock() - self._heard_at > STALLED_AFTER

    @property
    def is_hung(self) -> bool:
        """Whether it has not even failed for a long time."""
        return self.is_unheard and self._clock() - self._failed_at > STALLED_AFTER

    @property
    def has_long_been_well(self) -> bool:
        return self._clock() - self._well_since > STALLED_AFTER

    @property
    def next_watch_seconds(self) -> int:
        return TRIAL_SECONDS if self.error else WATCH_SECONDS

    def heard(self) -> None:
        self._heard_at = self._clock()

    def opened(self) -> None:
        self._opened_at, self.current = self._clock(), not self.error

    def ended(self) -> None:
        """The server has ended the watch. One ended at once has expired, or been turned away."""
        if self._clock() - self._opened_at >= TRIAL_SECONDS / 2:
            self.well()

    def well(self) -> None:
        self.heard()
        self.current, self.error = True, ""
        self._well_since = min(self._well_since, self._clock())

    def behind(self) -> None:
        self.current = False

    def broke(self, cause: object) -> None:
        self.current, self.error = False, str(cause) or repr(cause)
        self._failed_at, self._well_since = self._clock(), math.inf
        if isinstance(cause, Unavailable) and not isinstance(cause, Unreachable):
            self.heard()  # the server says that the trouble is its own


def stalled(watches: Sequence[WatchHealth]) -> list[str]:
    """The watches that have stopped trying, or that keep failing while another works.

    Watches that all fail show an outage. A restart would not mend that, and the kubelet's
    back-off between restarts would outlast it.
    """
    server_is_up = any(watch.has_long_been_well for watch in watches)
    return [watch.name for watch in watches if watch.is_hung or (watch.is_unheard and server_is_up)]
