"""The cluster as core values, kept current one object at a time.

Watch events and the replies to Stepwell's own writes arrive on different threads and in any
order, so an object never goes back: not to an older version, not from deleted to present, and
not from bound to pending. A bad object raises BadObject only if its provenance is strict.
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import structlog
from msgspec.structs import replace

from stepwell.core.model.capacity_requests import PodSet, ProvisioningRequest
from stepwell.core.model.devices import Dra
from stepwell.core.model.nodes import Marks, Node
from stepwell.core.model.pods import DaemonSet, Pod, PodDisruptionBudget
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.model.volumes import LocalVolume
from stepwell.manifests import (
    admission,
    device_claims,
    device_selectors,
    disruption,
    mounts,
    pods,
    storage,
    surge,
    templates,
    updates,
)
from stepwell.manifests.capacity_requests import RequestObject, read_request
from stepwell.manifests.errors import BadObject, within
from stepwell.manifests.groups import BudgetObject, GroupObject, read_budget, read_group
from stepwell.manifests.kinds import Kind
from stepwell.manifests.nodes import read_node, unreadable_node
from stepwell.manifests.pod_groups import read_pod_group
from stepwell.manifests.pod_store import Entry, PodStore
from stepwell.manifests.pod_wire import PodObject
from stepwell.manifests.provenance import API_SERVER, Provenance
from stepwell.manifests.resource_slices import read_slice
from stepwell.manifests.typos import check_pod
from stepwell.manifests.wire import Meta, Object, Source, as_mapping, decode, identify

log = structlog.get_logger()

_GANGS = (Kind.VOLCANO_POD_GROUP, Kind.POD_GROUP, Kind.ALPHA_POD_GROUP, Kind.BETA_POD_GROUP)
_DEVICE_CLAIMS = (Kind.DEVICE_CLASS, Kind.RESOURCE_CLAIM, Kind.RESOURCE_CLAIM_TEMPLATE)
_ADMISSION = (Kind.LIMIT_RANGE, Kind.PRIORITY_CLASS, Kind.RUNTIME_CLASS)
# Only these and pods have replies.
_WRITTEN = (Kind.NODE_GROUP, Kind.NODE_BUDGET, Kind.NODE, Kind.PROVISIONING_REQUEST)
_REMEMBERED_DELETIONS = 8192
_NO_MARKS = Marks()
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class _Stamp(NamedTuple):
    uid: str
    version: str

    def is_later_than(self, meta: Meta) -> bool:
        return self.uid == meta.uid and 0 < _order(meta.resource_version) < _order(self.version)


class Inventory:
    """Thread-safe. Each change returns whether anything that a pass looks at has changed."""

    def __init__(self, provenance: Provenance = API_SERVER) -> None:
        self._provenance = provenance
        self._lock = threading.Lock()
        self._readers = _readers(provenance)
        # Everything but pods, by name or namespace/name.
        self._values: dict[Kind, dict[str, Any]] = {kind: {} for kind in self._readers}
        self._stamps: dict[Kind, dict[str, _Stamp]] = {kind: {} for kind in self._readers}
        self._keys: dict[Kind, dict[str, str]] = {kind: {} for kind in self._readers}  # by UID
        values = self._values
        self._reader = pods.PodReader(
            admission.Admission(*(values[kind] for kind in _ADMISSION)),
            mounts.Storage(values[Kind.CLAIM], values[Kind.VOLUME], values[Kind.STORAGE_CLASS]),
            device_claims.DeviceClaims(*(values[kind] for kind in _DEVICE_CLAIMS)),
            provenance,
        )
        self._pods = PodStore(self._reader)
        # By UID. False for a pod that only left the pending ones, and may yet show up bound.
        self._deleted: OrderedDict[str, bool] = OrderedDict()
        self._nodes: dict[str, Node] = {}  # with their pods
        self._daemon_sets: tuple[DaemonSet, ...] | None = None
        self._local_volumes: dict[str, LocalVolume] = {}  # by the volume's name
        self._replicas = 0
        # Told of every version of every Node, on the thread that brought it.
        self.on_node: Callable[[Node], None] = lambda node: None

    def put(self, kind: Kind, obj: Source) -> bool:
        if kind is Kind.POD:
            return self._put_pod(obj)
        if kind not in self._readers:
            return False
        meta = identify(obj)
        try:
            value = self._readers[kind](obj)
            _require_name(meta)
        except BadObject as error:
            self._complain(kind, meta, error)
            if (value := _stand_in(kind, obj, meta)) is None:
                return False
        key = _key(kind, meta)
        with self._lock:
            old = self._stamps[kind].get(key)
            if meta.uid in self._deleted or (old and old.is_later_than(meta)):
                return False
            if old and old.uid != meta.uid and kind in _WRITTEN:
                self._bury(old.uid)
            if old:
                self._keys[kind].pop(old.uid or key, None)
            self._keys[kind][meta.uid or key] = key
            self._stamps[kind][key] = _Stamp(meta.uid, meta.resource_version)
            changed = self._set(kind, key, value)
        if kind is Kind.NODE:
            self.on_node(value)
        return changed

    def delete(self, kind: Kind, obj: Source) -> bool:
        meta = identify(obj)
        with self._lock:
            if kind is Kind.POD or kind in _WRITTEN:
                self._bury(meta.uid)
            if kind is Kind.POD:
                return self._pods.remove(self._pod_key(meta))
            key = _key(kind, meta)
            old = self._stamps.get(kind, {}).get(key)
            # The name may have passed to a new object already.
            return old is not None and meta.uid in ("", old.uid) and self._drop(kind, key)

    def delete_pending(self, uid: str) -> bool:
        """For the watch of unbound pods, to which a binding looks like a deletion."""
        with self._lock:
            entry = self._pods.entries.get(uid)
            if entry and entry.pod.node:
                return False
            self._bury(uid, for_good=False)
            return self._pods.remove(uid)

    def uids(self, kind: Kind, *, bound: bool | None = None) -> set[str]:
        with self._lock:
            if kind is Kind.POD:
                entries = self._pods.entries.items()
                return {key for key, e in entries if bound in (None, bool(e.pod.node))}
            return set(self._keys.get(kind, ()))

    def discard(self, kind: Kind, uids: Collection[str]) -> bool:
        """Drop what a list no longer has. After a list of unbound pods, use `delete_pending`."""
        changed = False
        with self._lock:
            if kind is Kind.POD:
                for uid in uids:
                    if entry := self._pods.entries.get(uid):
                        self._bury(uid, for_good=bool(entry.pod.node))
                        changed |= self._pods.remove(uid)
                return changed
            for uid in uids:
                if key := self._keys.get(kind, {}).get(uid):
                    if kind in _WRITTEN:
                        self._bury(uid)
                    changed |= self._drop(kind, key)
        return changed

    def add_replicas(
        self,
        namespace: str,
        name: str,
        template: Mapping[str, Any],
        count: int,
        claim_templates: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        """Add a workload's missing pods, once the pods and claims that exist are in."""
        with self._lock:
            templates.check_count(count, self._replicas)
            workload = templates.Workload(namespace or "default", name, template, claim_templates)
            for obj, copies in workload.pods(count, self._values[Kind.CLAIM], self._pods.entries):
                # Unique, since a Job and a Deployment may share a name.
                obj.metadata.uid = f"{obj.metadata.namespace}/{name}#{self._replicas}"
                with within("spec.template"):
                    entry = self._pods.read(obj, replicas=copies)
                if copies:
                    self._pods.put(obj.metadata.uid, entry)
                    self._replicas += copies

    def groups(self) -> Mapping[str, GroupObject]:
        with self._lock:
            return self._sorted(Kind.NODE_GROUP)

    def budgets(self) -> Mapping[str, BudgetObject]:
        with self._lock:
            return self._sorted(Kind.NODE_BUDGET)

    def request(self, full_name: str) -> RequestObject | None:
        with self._lock:
            return self._values[Kind.PROVISIONING_REQUEST].get(full_name)

    def node(self, name: str) -> Node | None:
        with self._lock:
            self._settle()
            return self._nodes.get(name)

    def nodes_without_marks(self) -> list[Node]:
        with self._lock:
            return [node for node in self._values[Kind.NODE].values() if node.marks == _NO_MARKS]

    def pods(self) -> list[Pod]:
        with self._lock:
            self._pods.settle()
            return [pod for pod, _ in self._pods.counted()]

    def pending(self) -> tuple[Pod, ...]:
        with self._lock:
            self._pods.settle()
            return self._pods.pending()

    def snapshot(self) -> Snapshot:
        with self._lock:
            if self._daemon_sets is None:
                found = filter(None, self._sorted(Kind.DAEMON_SET).values())
                self._daemon_sets = tuple(map(self._reader.daemon_set, found))
            self._settle()
            gangs = {key: each for kind in _GANGS for key, each in self._sorted(kind).items()}
            return Snapshot(
                groups=tuple(o.group for o in self._sorted(Kind.NODE_GROUP).values() if o.group),
                budgets=tuple(
                    o.budget for o in self._sorted(Kind.NODE_BUDGET).values() if o.budget
                ),
                nodes=tuple(self._nodes[name] for name in sorted(self._nodes)),
                pending=self._pods.pending(),
                daemon_sets=self._daemon_sets,
                deployments=dict(self._values[Kind.DEPLOYMENT]),
                disruption_budgets=self._disruption_budgets(),
                local_volumes=self._lasting_local_volumes(),
                namespaces=self._namespaces(),
                gangs={key: each.min_member for key, each in gangs.items()},
                gang_topologies={
                    key: each.topology for key, each in gangs.items() if each.topology
                },
                requests=tuple(
                    map(self._with_pods, self._sorted(Kind.PROVISIONING_REQUEST).values())
                ),
                dra=self._dra(),
                node_updates=tuple(self._sorted(Kind.UPDATE_INFO).values()),
            )

    def _with_pods(self, obj: RequestObject) -> ProvisioningRequest:
        def with_pod(pod_set: PodSet) -> PodSet:
            key = f"{obj.request.namespace}/{pod_set.template}"
            with suppress(BadObject):
                if template := self._values[Kind.POD_TEMPLATE].get(key):
                    return pod_set._replace(pod=self._pods.read(template, replicas=1).pod)
            return pod_set

        return replace(obj.request, pod_sets=tuple(map(with_pod, obj.request.pod_sets)))

    def _dra(self) -> Dra | None:
        classes, slices = self._sorted(Kind.DEVICE_CLASS), self._sorted(Kind.RESOURCE_SLICE)
        if not (classes or slices):
            return None
        claims = self._values[Kind.RESOURCE_CLAIM].values()
        allocated = frozenset(device for claim in claims for device in claim.devices)
        return Dra(classes, tuple(slices.values()), allocated, device_selectors.evaluate)

    def _put_pod(self, source: Source) -> bool:
        try:
            obj = decode(source, PodObject)
            meta = obj.metadata
            if self._provenance.strict and not self._reader.is_admitted(obj):
                check_pod(as_mapping(source))
            with self._lock:
                if not meta.name and meta.generate_name:
                    meta.name = f"{meta.generate_name}{len(self._pods.entries)}"
                _require_name(meta)
                meta.namespace = meta.namespace or "default"
                key = self._pod_key(meta)
                if obj.status.phase in ("Succeeded", "Failed"):
                    self._bury(meta.uid)
                    return self._pods.remove(key)
                meta.uid = meta.uid or key
                return self._keep_pod(key, self._pods.read(obj, _order(meta.resource_version)))
        except BadObject as error:
            meta = identify(source)
            self._complain(Kind.POD, meta, error)
            if not meta.uid:
                return False
            pod = pods.unreadable_pod(source, meta, str(error))
            with self._lock:
                return self._keep_pod(meta.uid, Entry(pod, _order(meta.resource_version)))

    def _keep_pod(self, key: str, entry: Entry) -> bool:
        pod, old = entry.pod, self._pods.entries.get(key)
        if pod.uid in self._deleted and (self._deleted[pod.uid] or not pod.node):
            return False
        same = old is not None and old.pod.uid == pod.uid
        if old and same and (0 < entry.version < old.version or (old.pod.node and not pod.node)):
            return False
        return self._pods.put(key, entry)

    def _pod_key(self, meta: Meta) -> str:
        return (
            meta.uid if meta.uid and self._provenance.watched else f"{meta.namespace}/{meta.name}"
        )

    def _complain(self, kind: Kind, meta: Meta, error: BadObject) -> None:
        if self._provenance.strict:
            raise error
        log.warning("unreadable object", kind=kind.kind, name=_key(kind, meta), error=str(error))

    def _bury(self, uid: str, for_good: bool = True) -> None:
        if uid and self._provenance.watched:
            self._deleted[uid] = for_good or self._deleted.get(uid, False)
            if len(self._deleted) > _REMEMBERED_DELETIONS:
                self._deleted.popitem(last=False)

    def _set(self, kind: Kind, key: str, value: Any) -> bool:
        old = self._values[kind].get(key)
        self._values[kind][key] = value
        if kind is Kind.NODE:
            self._pods.touched_nodes.add(key)  # even for a heartbeat: writes need its version
        if isinstance(value, disruption.BudgetRule | PodDisruptionBudget):
            budget = value if isinstance(value, PodDisruptionBudget) else value.budget
            self._reader.notice([budget.selector])
        if old and isinstance(value, GroupObject | BudgetObject):
            old = replace(old, version=value.version, status=value.status)
            if old == value:  # the core's memo knows a group by identity, so a status must keep it
                self._values[kind][key] = old
        return old != value and self._changed(kind, key, (old, value))

    def _drop(self, kind: Kind, key: str) -> bool:
        self._keys[kind].pop(self._stamps[kind].pop(key).uid or key, None)
        return self._changed(kind, key, [self._values[kind].pop(key)])

    def _changed(self, kind: Kind, key: str, versions: Iterable[Any]) -> bool:
        if kind in (Kind.NODE, Kind.CSI_NODE):
            self._pods.touched_nodes.add(key)
        if kind in (Kind.DAEMON_SET, Kind.CLAIM, Kind.VOLUME, Kind.STORAGE_CLASS, *_ADMISSION):
            self._daemon_sets = None
        if kind is Kind.CLAIM:
            return self._pods.invalidate(f"claim:{key}")
        if kind is Kind.VOLUME:
            free = [mounts.FREE_VOLUMES for volume in versions if volume and volume.offer]
            is_mounted = self._pods.invalidate(f"volume:{key}", *free)
            return self._note_if_local(key) or is_mounted
        if kind is Kind.STORAGE_CLASS:
            return self._pods.invalidate(mounts.CLASSES)
        if kind in _ADMISSION:
            self._pods.invalidate(pods.ADMISSION)
        if kind in _DEVICE_CLAIMS:
            self._daemon_sets = None
            self._pods.invalidate(device_claims.dependency(kind, key))
        return True

    def _note_if_local(self, name: str) -> bool:
        """Returns whether that is news."""
        before, volume = self._local_volumes.pop(name, None), self._values[Kind.VOLUME].get(name)
        if volume and volume.local:
            self._local_volumes[name] = volume.local
        return before != self._local_volumes.get(name)

    def _lasting_local_volumes(self) -> tuple[LocalVolume, ...]:
        claims = self._values[Kind.CLAIM]
        return tuple(
            volume
            for volume in self._local_volumes.values()
            if not (volume.claim in claims and claims[volume.claim].ephemeral)
        )

    def _settle(self) -> None:
        self._pods.settle()
        while self._pods.touched_nodes:
            name = self._pods.touched_nodes.pop()
            node = self._values[Kind.NODE].get(name)
            if node is None:
                self._nodes.pop(name, None)
                continue
            limits = self._values[Kind.CSI_NODE].get(name)
            node = replace(
                node,
                version=self._stamps[Kind.NODE][name].version,
                allocatable=node.allocatable | limits if limits else node.allocatable,
                pods=self._pods.on(name),
            )
            if node != self._nodes.get(name):
                self._nodes[name] = node

    def _sorted(self, kind: Kind) -> dict[str, Any]:
        return dict(sorted(self._values[kind].items()))

    def _disruption_budgets(self) -> tuple[PodDisruptionBudget, ...]:
        budgets = self._sorted(Kind.DISRUPTION_BUDGET).values()
        by_namespace = defaultdict(list)
        if any(isinstance(budget, disruption.BudgetRule) for budget in budgets):
            for pod, count in self._pods.counted():
                by_namespace[pod.shape.namespace].append((pod, count))
        return tuple(
            b
            if isinstance(b, PodDisruptionBudget)
            else b.applied_to(by_namespace[b.budget.namespace])
            for b in budgets
        )

    def _namespaces(self) -> dict[str, Mapping[str, str]]:
        known = self._values[Kind.NAMESPACE]
        names = set(known)
        if not self._provenance.admitted:  # admission refuses a pod whose namespace is missing
            names.update(pod.shape.namespace for pod, _ in self._pods.counted())
        return {name: known.get(name, {}) | {_NAMESPACE_NAME: name} for name in sorted(names)}


def _readers(provenance: Provenance) -> dict[Kind, Callable[[Source], Any]]:
    def custom(read: Callable[[Mapping[str, Any]], GroupObject | BudgetObject], obj: Source) -> Any:
        found = read(as_mapping(obj))
        if found.error and provenance.strict:
            raise BadObject(found.error)
        return found

    return {
        Kind.NODE_GROUP: partial(custom, read_group),
        Kind.NODE_BUDGET: partial(custom, read_budget),
        Kind.NODE: partial(read_node, provenance=provenance),
        Kind.NAMESPACE: lambda obj: decode(obj, Object).metadata.labels,
        Kind.DAEMON_SET: partial(templates.read_daemon_set, strict=provenance.strict),
        Kind.DISRUPTION_BUDGET: partial(
            disruption.read_disruption_budget, has_status=provenance.has_status
        ),
        Kind.DEPLOYMENT: surge.read_deployment,
        **dict.fromkeys(_GANGS, read_pod_group),
        Kind.DEVICE_CLASS: device_claims.read_class,
        Kind.RESOURCE_CLAIM: partial(device_claims.read_claim, strict=provenance.strict),
        Kind.RESOURCE_CLAIM_TEMPLATE: partial(
            device_claims.read_template, strict=provenance.strict
        ),
        Kind.RESOURCE_SLICE: read_slice,
        Kind.PROVISIONING_REQUEST: read_request,
        Kind.POD_TEMPLATE: partial(templates.read_pod_template, strict=provenance.strict),
        Kind.UPDATE_INFO: updates.read_update_info,
        Kind.LIMIT_RANGE: admission.read_limit_range,
        Kind.PRIORITY_CLASS: admission.read_priority_class,
        Kind.RUNTIME_CLASS: admission.read_runtime_class,
        Kind.CLAIM: storage.read_claim,
        Kind.VOLUME: storage.read_volume,
        Kind.STORAGE_CLASS: storage.read_storage_class,
        Kind.CSI_NODE: storage.read_attach_limits,
    }


def _stand_in(kind: Kind, obj: Source, meta: Meta) -> Node | PodDisruptionBudget | None:
    """For an unreadable object of a kind that it would be unsafe to leave out."""
    if meta.name and kind is Kind.NODE:
        return unreadable_node(obj, meta)
    if meta.name and kind is Kind.DISRUPTION_BUDGET:
        return disruption.unreadable_budget(meta)
    return None


def _key(kind: Kind, meta: Meta) -> str:
    return f"{meta.namespace}/{meta.name}" if kind.namespaced else meta.name


def _require_name(meta: Meta) -> None:
    if not meta.name:
        raise BadObject("metadata.name: is required, as text")


def _order(version: str) -> int:
    """0 for a resourceVersion that cannot be compared."""
    return int(version) if version.isdecimal() and len(version) < 40 else 0
