"""Leader election on a Lease.

No two clocks are ever compared. The leader may write for `WRITE_WINDOW` after it *sent* its last
successful renewal. A standby waits the Lease's whole duration after it *saw* the last change. The
difference is the time that a write already on the wire has to land.

A leader that cannot renew stops writing, and keeps trying. A renewal is a compare-and-set, so one
that succeeds, however late, proves that nobody led in between.

The Kubernetes client's own election is not used: it goes by the wall clock, and offers no check
before each write.
"""

import math
import secrets
import socket
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

import structlog

from stepwell.kube.client import Client
from stepwell.kube.errors import ApiError, Conflict, NotFound, NotLeader
from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import Json

NAME = "stepwell"
DURATION = 10
WRITE_WINDOW = 7
RENEW_EVERY = 2
LOOK_EVERY = 0.5
CALL_TIMEOUT = 3
# After an outage, the leader gets this long to renew before a standby may count it dead.
GRACE = 4

log = structlog.get_logger()


class LeaseLost(Exception):
    """This process can never lead again."""


def new_identity() -> str:
    """A restarted container keeps its host name, and must not inherit its predecessor's term."""
    return f"{socket.gethostname()}_{secrets.token_hex(4)}"


def read_lease(api: Client, namespace: str) -> Json | None:
    try:
        return api.get(Kind.LEASE, NAME, namespace)
    except NotFound:
        return None


def holder_of(lease: Json | None) -> str:
    return str(lease["spec"].get("holderIdentity") or "") if lease else ""


class Lease:
    def __init__(
        self,
        api: Client,
        namespace: str,
        identity: str,
        *,
        eligible: Callable[[], bool] = lambda: True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._api, self._namespace, self._identity = api, namespace, identity
        self._eligible, self._clock = eligible, clock
        self._lock = threading.Lock()
        self._lease: Json | None = None  # as last seen
        self._free_at = -math.inf
        self._deadline = -math.inf
        self._won = self._resigned = self._failing = False

    @property
    def held(self) -> bool:
        return not self._resigned and self._clock() < self._deadline

    def require(self) -> None:
        if not self.held:
            raise NotLeader("this process does not hold the Lease")

    def turn(self) -> float:
        """Renew, or look and perhaps take. Returns the pause before the next turn."""
        with self._lock:
            try:
                if self._resigned:
                    return RENEW_EVERY
                if self._won:
                    self._renew()
                else:
                    self._contend()
            except ApiError as error:
                if not self._failing:
                    log.warning("cannot reach the Lease", error=str(error))
                self._failing = True
                return LOOK_EVERY
            self._failing = False
            return RENEW_EVERY if self._won else LOOK_EVERY

    def release(self) -> None:
        """Stop all writes for good, and only then let a standby in."""
        self._resigned = True
        with self._lock:
            if not self._won and not self._failing:
                return
            try:
                lease = read_lease(self._api, self._namespace)
                if lease and holder_of(lease) == self._identity:
                    spec = {**lease["spec"], "holderIdentity": None}
                    self._api.update(Kind.LEASE, {**lease, "spec": spec})
                    log.info("released the Lease")
            except ApiError as error:
                log.warning("could not release the Lease, which will expire", error=str(error))

    def _renew(self) -> None:
        try:
            self._write({})
        except (Conflict, NotFound):
            # A renewal that timed out may have landed, or someone may have added a label.
            self._lease = lease = read_lease(self._api, self._namespace)
            if (holder := holder_of(lease)) != self._identity:
                self._resigned = True
                raise LeaseLost(f"lost the Lease to {holder or 'nobody'}") from None
            self._write({})

    def _contend(self) -> None:
        before, self._lease = self._lease, read_lease(self._api, self._namespace)
        holder, now = holder_of(self._lease), self._clock()
        if self._lease is None:
            pass  # if it was deleted under a leader, that leader's time must still run out
        elif holder in ("", self._identity):
            self._free_at = -math.inf
        elif before is None or before["spec"] != self._lease["spec"]:
            self._free_at = now + (self._lease["spec"].get("leaseDurationSeconds") or DURATION)
            if holder != holder_of(before):
                log.info("standing by", leader=holder)
        elif self._failing:
            self._free_at = max(self._free_at, now + GRACE)
        if now >= self._free_at and self._eligible():
            self._take()

    def _take(self) -> None:
        transitions = self._lease["spec"].get("leaseTransitions", 0) + 1 if self._lease else 0
        try:
            self._write({"acquireTime": _timestamp(), "leaseTransitions": transitions})
        except Conflict:
            return  # another standby was quicker
        except NotFound as error:
            if self._lease is None:
                raise LeaseLost(f"cannot create the Lease: {error}") from None
            return
        self._won = True
        log.info("took the Lease", namespace=self._namespace, identity=self._identity)

    def _write(self, fields: Json) -> None:
        lease = self._lease or {
            "apiVersion": Kind.LEASE.api_version,
            "kind": Kind.LEASE.kind,
            "metadata": {"name": NAME, "namespace": self._namespace},
        }
        spec = {
            **lease.get("spec", {}),
            **fields,
            "holderIdentity": self._identity,
            "leaseDurationSeconds": DURATION,
            "renewTime": _timestamp(),
        }
        send = self._api.update if self._lease else self._api.create
        sent_at = self._clock()
        self._lease = send(Kind.LEASE, {**lease, "spec": spec})
        self._deadline = sent_at + WRITE_WINDOW


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
