"""Gives held pods their tolerations in the background.

No pass waits for hundreds of pods to be written.
"""

import threading
from collections import deque
from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from stepwell.controller.context import Context
from stepwell.core.model.plan import Tolerate
from stepwell.core.model.pods import Pod
from stepwell.kube.errors import NotFound, NotLeader, Refused
from stepwell.manifests.kinds import Kind
from stepwell.manifests.patches import toleration_patch

log = structlog.get_logger()

SENDERS = 4
# A pod whose toleration was refused is tried again after this long.
PAUSE = 600


class Tolerations:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._queue: deque[Tolerate] = deque()
        self._unsent: dict[str, str] = {}  # the node, by the pod's UID
        self._senders = 0
        self._refused_until: dict[str, float] = {}  # by the pod's UID

    def unsent(self) -> dict[str, str]:
        """Read this before the pods, so that a toleration shows in one or the other."""
        with self._lock:
            return dict(self._unsent)

    def refused(self, now: float) -> frozenset[str]:
        """Pod UIDs. A refusal may concern one pod alone: its webhook, or its name's reuse."""
        with self._lock:
            self._refused_until = {uid: at for uid, at in self._refused_until.items() if at > now}
            return frozenset(self._refused_until)

    def add(self, tolerations: Sequence[Tolerate]) -> None:
        with self._lock:
            new = [each for each in tolerations if each.pod.uid not in self._unsent]
            self._queue += new
            self._unsent |= {each.pod.uid: each.node for each in new}
            more = min(SENDERS - self._senders, len(new))
            self._senders += more
        for _ in range(more):
            self._context.workers.spawn(self._send_all)

    def _send_all(self) -> None:
        while tolerate := self._next():
            try:
                self._send(tolerate)
            finally:
                with self._lock:
                    del self._unsent[tolerate.pod.uid]

    def _next(self) -> Tolerate | None:
        with self._lock:
            if self._queue:
                return self._queue.popleft()
            self._senders -= 1
            return None

    def _send(self, tolerate: Tolerate) -> None:
        context, pod = self._context, tolerate.pod
        patch = toleration_patch(tolerate)
        try:
            written = context.kube.patch(Kind.POD, pod.name, patch, namespace=pod.shape.namespace)
            context.inventory.put(Kind.POD, written)
        except Refused as error:
            log.info("a pod's toleration was refused", pod=pod.full_name, error=str(error))
            self._note_refusal(pod)
            context.changed()
        except (NotFound, NotLeader):
            pass  # the pod has gone, or is still pending and so brings another pass
        except Exception as error:  # a sender must outlive any one pod
            log.warning("could not write", pod=pod.full_name, error=str(error))
            context.changed()

    def _note_refusal(self, pod: Pod) -> None:
        """The queued pods of its shape are dropped, as their nodes will not stay held."""
        with self._lock:
            self._refused_until[pod.uid] = self._context.clock() + PAUSE
            queued, self._queue = self._queue, deque()
            for each in queued:
                if each.pod.shape.key == pod.shape.key:
                    del self._unsent[each.pod.uid]
                else:
                    self._queue.append(each)


def as_if_sent(pending: tuple[Pod, ...], unsent: dict[str, str]) -> tuple[Pod, ...]:
    """Show queued tolerations as written, so that no pass gives their pods to a second node."""
    if not unsent:
        return pending
    return tuple(
        replace(pod, holds=(*pod.holds, unsent[pod.uid])) if pod.uid in unsent else pod
        for pod in pending
    )
