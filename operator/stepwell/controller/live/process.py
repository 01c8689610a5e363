"""The operator's process: its threads, and how it ends.

The main thread only waits for a reason to stop. Every other thread should run for ever, so the
end of any one of them is such a reason.
"""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import structlog

from stepwell.controller.live.driver import Driver
from stepwell.controller.live.probes import Probes
from stepwell.controller.live.startup import wait_for_cluster
from stepwell.controller.live.workers import Threads
from stepwell.controller.metrics import Metrics
from stepwell.core.model.snapshot import Options
from stepwell.kube.client import Client
from stepwell.kube.credentials import Credentials, NoCredentials
from stepwell.kube.errors import ApiError
from stepwell.kube.informers import Informers, LiveKube
from stepwell.kube.lease import CALL_TIMEOUT, Lease, LeaseLost, new_identity
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell_providers.contract import Hooks
from stepwell_providers.registry import Providers

log = structlog.get_logger()


class CannotStart(Exception):
    """The message is written for the user."""


@dataclass(frozen=True)
class Settings:
    namespace: str | None
    host: str
    port: int
    dry_run: bool
    interruption_queue: str | None
    options: Options


def run(settings: Settings) -> int:
    """Returns the exit status. Threads are still running then, but none can write."""
    try:
        return _Process(settings, Credentials.for_operator()).run()
    except (CannotStart, NoCredentials) as error:
        log.error(str(error))
        return 1


class _Exit:
    """Wakes the main thread for a signal or a failure.

    The kernel may hand a signal to any thread, and Python then runs its handler only when the main
    thread next wakes. The wakeup pipe is written at once, by whichever thread got the signal.
    """

    _FAILURE = b"\0"  # no signal has this number

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)

    def catch_signals(self) -> None:
        signal.set_wakeup_fd(self._writer)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    def fail(self) -> None:
        os.write(self._writer, self._FAILURE)

    def wait(self) -> int:
        """Returns the exit status."""
        return 1 if os.read(self._reader, 1) == self._FAILURE else 0


class _Process:
    def __init__(self, settings: Settings, credentials: Credentials) -> None:
        self._settings, self._credentials = settings, credentials
        self._identity = new_identity()
        self._exit = _Exit()
        self._changed: Callable[[], None] = lambda: None
        self._inventory, self._metrics = Inventory(), Metrics()
        self._api = Client(credentials)
        also = [Kind.DEPLOYMENT] if settings.options.surge else []
        self._informers = Informers(self._api, self._inventory, lambda: self._changed(), also=also)
        self._driver = Driver(self._informers, self._leading)
        self._namespace = settings.namespace or credentials.namespace
        # On a connection of its own, and never taken by a process that could not work.
        self._lease = Lease(
            Client(credentials, timeout=CALL_TIMEOUT),
            self._namespace,
            self._identity,
            eligible=lambda: not self._unready(),
        )
        self._metrics.leader.set_function(self._leading)

    def run(self) -> int:
        probes = self._listen()
        self._exit.catch_signals()
        log.info("starting", server=self._credentials.server, dry_run=self._settings.dry_run)
        self._start("probes", lambda: probes.serve_forever(poll_interval=60))
        self._start("reconciler", self._join_and_reconcile)
        status = self._exit.wait()
        self._lease.release()
        log.info("stopped")
        return status

    def _listen(self) -> Probes:
        host, port = self._settings.host, self._settings.port
        checks = {"/healthz": self._unhealthy, "/readyz": self._unready}
        try:
            return Probes(host, port, self._metrics.registry, checks)
        except OSError as error:
            raise CannotStart(f"cannot listen on {host}:{port}: {error.strerror}") from error

    def _start(self, name: str, job: Callable[[], None]) -> None:
        def supervised() -> None:
            try:
                job()
                log.error("a thread ended", thread=name)
            except (LeaseLost, CannotStart) as error:
                log.error(str(error))
            except BaseException:
                log.exception("a thread failed", thread=name)
            self._exit.fail()

        threading.Thread(target=supervised, name=name, daemon=True).start()

    def _join_and_reconcile(self) -> NoReturn:
        lease_namespace = None if self._settings.dry_run else self._namespace
        try:
            wait_for_cluster(self._api, lease_namespace, self._informers.cannot_start)
        except ApiError as error:
            raise CannotStart(str(error)) from error
        # First, so that a dead leader's Lease runs out while the rest is still loading.
        if lease_namespace:
            self._start("lease", self._keep_lease)
        self._reconcile()

    def _keep_lease(self) -> NoReturn:
        while True:
            was_held = self._lease.held
            pause = self._lease.turn()
            if self._lease.held and not was_held:
                self._driver.wake()
            time.sleep(pause)

    def _reconcile(self) -> NoReturn:
        # These are slow to import, and the probes and the Lease must not wait for them.
        from stepwell.controller.reconciler import Reconciler
        from stepwell.kube.kopf_watch import run_kopf

        reconciler = Reconciler(
            self._inventory,
            # A dry run never takes the Lease, so this guard also refuses its every write.
            LiveKube(self._credentials, self._lease.require, self._informers),
            Threads(),
            Providers(Hooks(self._lease.require, self._metrics.cloud_call)),
            clock=time.time,
            wake=self._driver.wake,
            metrics=self._metrics,
            options=self._settings.options,
            dry_run=self._settings.dry_run,
            identity=self._identity,
            interruption_queue=self._settings.interruption_queue,
        )
        gc.freeze()  # spares every later collection a walk through the imported modules
        # A pass makes a few objects for each node, and a full collection would stall it.
        gc.set_threshold(20_000)
        self._changed = reconciler.changed
        self._start("kopf", lambda: run_kopf(self._credentials, self._informers.kopf_reflectors))
        for name, job in self._informers.jobs().items():
            self._start(name, job)
        self._driver.run(reconciler)

    def _leading(self) -> bool:
        return self._settings.dry_run or self._lease.held

    def _unready(self) -> list[str]:
        behind = self._informers.behind().items()
        return [f"the watch of {name}: {error or 'listing'}" for name, error in behind]

    def _unhealthy(self) -> list[str]:
        stalled = [f"the watch of {name} has stalled" for name in self._informers.stalled()]
        return [*stalled, "the reconciler is stuck"] if self._driver.stuck else stalled
