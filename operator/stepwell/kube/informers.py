"""Everything that keeps the inventory equal to the cluster."""

import time
from collections.abc import Callable, Iterable
from typing import NoReturn

import structlog

from stepwell.kube.client import Client
from stepwell.kube.credentials import Credentials
from stepwell.kube.errors import ApiError
from stepwell.kube.list_watch import ListWatch
from stepwell.kube.reflector import BOUND, UNBOUND, Reflector
from stepwell.kube.watch_health import stalled
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import WATCHED, Kind

RECHECK_EVERY = 60

_KOPF = {Kind.NODE_GROUP: "", Kind.NODE_BUDGET: "", Kind.POD: UNBOUND}

log = structlog.get_logger()


class Informers:
    def __init__(
        self,
        api: Client,
        inventory: Inventory,
        changed: Callable[[], None],
        *,
        also: Iterable[Kind],
    ) -> None:
        self._api = api
        self._by_kind = {
            kind: Reflector(api, inventory, kind, _KOPF.get(kind, ""), changed)
            for kind in (*WATCHED, *also)
        }
        self.reflectors = [
            *self._by_kind.values(),
            Reflector(api, inventory, Kind.POD, BOUND, changed),
        ]
        self.kopf_reflectors = [self._by_kind[kind] for kind in _KOPF]

    def jobs(self) -> dict[str, Callable[[], None]]:
        """Our own watches and the recheck of kopf's, by name. Each needs a thread for ever."""
        ours = (reflector for reflector in self.reflectors if reflector not in self.kopf_reflectors)
        watches = {reflector.health.name: ListWatch(self._api, reflector).run for reflector in ours}
        return {**watches, "recheck": self._recheck}

    def behind(self) -> dict[str, str]:
        """The watches that have yet to list, and the broken ones with their errors."""
        return {
            reflector.health.name: reflector.health.error
            for reflector in self.reflectors
            if not reflector.health.current
        }

    def stalled(self) -> list[str]:
        return stalled([reflector.health for reflector in self.reflectors])

    def cannot_start(self, error: ApiError) -> None:
        for reflector in self.reflectors:
            reflector.health.broke(error)

    def relist(self, kind: Kind) -> None:
        self._by_kind[kind].relist()

    def synchronise(self, kind: Kind) -> bool:
        return self._by_kind[kind].check()

    def _recheck(self) -> NoReturn:
        while True:
            time.sleep(RECHECK_EVERY)
            try:
                for reflector in self.kopf_reflectors:
                    reflector.relist()
                self.synchronise(Kind.NODE)
            except ApiError as error:
                log.warning("could not check the watches against a list", error=str(error))


class LiveKube(Client):
    """The reconciler's `Kube`."""

    def __init__(
        self, credentials: Credentials, before_write: Callable[[], None], informers: Informers
    ) -> None:
        super().__init__(credentials, before_write)
        self._informers = informers

    def synchronise(self, kind: Kind) -> bool:
        return self._informers.synchronise(kind)
