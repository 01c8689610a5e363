"""One stream of objects into the inventory, and whether it can be trusted.

A reflector has two sources that race: its watch, and lists made from other threads. The inventory
never takes an object back to an older version, nor from deleted to present. That leaves one rule to
keep here: a list removes only what was held before it was asked for.
"""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress

import structlog

from stepwell.kube.client import Client, Metadata, Stub
from stepwell.kube.errors import NotFound
from stepwell.kube.watch_health import WatchHealth
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import Source, decode

UNBOUND = "spec.nodeName="
BOUND = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

log = structlog.get_logger()


class Reflector:
    def __init__(
        self,
        api: Client,
        inventory: Inventory,
        kind: Kind,
        selector: str = "",
        changed: Callable[[], None] = lambda: None,
    ) -> None:
        self.kind, self.selector = kind, selector
        name = {UNBOUND: "unbound pods", BOUND: "bound pods"}.get(selector)
        self.health = WatchHealth(name or kind.resource)
        self._api, self._inventory, self._changed = api, inventory, changed
        self._lock = threading.Lock()
        self._listed_version = 0
        self._newest_object = 0  # a list's own version may be one that the server's cache never has

    def deliver(self, change: str | None, obj: Source) -> str:
        """Apply a watch's event, and return its resourceVersion."""
        metadata = _metadata(obj)
        self.health.heard()
        if change == "DELETED":
            self._remove([metadata.uid])
        # An event from before the last list may be of an object that has since gone unseen.
        elif change != "BOOKMARK" and int(metadata.resource_version) > self._listed_version:
            self._put(obj, metadata)
        return metadata.resource_version

    def relist(self, progress: Callable[[], None] = lambda: None) -> str:
        """Replace what is held with a full list, and return its resourceVersion."""
        unseen = self._held()
        for page in self._api.pages(self.kind, self.selector):
            progress()
            for item in page.items or ():
                metadata = _metadata(item)
                unseen.discard(metadata.uid)
                self._put(item, metadata)
        self._remove(unseen)
        self._listed_version = int(page.metadata.resource_version)
        return page.metadata.resource_version

    def check(self) -> bool:
        """Mend what is held from a list of metadata, and return whether it was wrong.

        What the watch mends meanwhile counts too, since the caller decided without it.
        """
        held = self._held()
        # Pods wait on this. A consistent list may have etcd search every pod in the cluster.
        version = self._newest_object if self.selector == UNBOUND else 0
        names = self._api.names(self.kind, self.selector, version)
        gone = held - names.keys()
        self._remove(gone)
        lacking = names.keys() - held if self.kind is Kind.NODE else set()
        if not lacking:
            return bool(gone)
        for uid in lacking - self._held():
            with suppress(NotFound):
                node = self._api.get(self.kind, names[uid])
                self._put(node, _metadata(node))
        # A node that the inventory will not take is lacking for ever, and must not stop purchases.
        return bool(gone or lacking & self._held())

    def clear(self) -> None:
        self._remove(self._held())

    def _held(self) -> set[str]:
        bound = self.selector == BOUND if self.kind is Kind.POD else None
        return self._inventory.uids(self.kind, bound=bound)

    def _put(self, obj: Source, metadata: Metadata) -> None:
        with self._lock:
            self._newest_object = max(self._newest_object, int(metadata.resource_version))
        try:
            changed = self._inventory.put(self.kind, obj)
        except Exception:
            log.exception("skipped an object", watch=self.health.name, name=metadata.name)
            return
        if changed:
            self._changed()

    def _remove(self, uids: Collection[str]) -> None:
        if self.selector == UNBOUND:  # a pod also leaves this watch by being bound
            changed = sum(self._inventory.delete_pending(uid) for uid in uids) > 0
        else:
            changed = bool(uids) and self._inventory.discard(self.kind, uids)
        if changed:
            self._changed()


def _metadata(obj: Source) -> Metadata:
    return decode(obj, Stub).metadata
