"""Pods and DaemonSets, read against the admission and storage objects around them."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.model.nodes import HOLD_TAINT
from stepwell.core.model.pods import TEMPLATE_HASH, DaemonSet, Pod, Shape
from stepwell.core.model.resources import PODS
from stepwell.core.model.selectors import NODE_NAME, Labels, Selector
from stepwell.manifests import surge
from stepwell.manifests.admission import NODE_CRITICAL, Admission, as_daemon
from stepwell.manifests.device_claims import NO_CLAIMS, DeviceClaims, PodClaims
from stepwell.manifests.fields import seconds
from stepwell.manifests.mounts import NO_MOUNTS, Mounters, Storage, mounted_claims
from stepwell.manifests.pod_wire import PodObject, PodSpec
from stepwell.manifests.provenance import Provenance
from stepwell.manifests.requests import resize_of
from stepwell.manifests.shapes import Pool, Recipe, pod_selectors
from stepwell.manifests.wire import Condition, Meta, Owner, Source, epoch, salvage

DO_NOT_DISRUPT = "stepwell.dev/do-not-disrupt"
PREFER = "stepwell.dev/prefer"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
OUR_DELETION_COST = "stepwell.dev/deletion-cost"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
_DAEMON = "cluster-autoscaler.kubernetes.io/daemonset-pod"
KARPENTER_OPT_OUT = "karpenter.sh/do-not-disrupt"
_MIRROR = "kubernetes.io/config.mirror"
_GANG_LABEL = "scheduling.x-k8s.io/pod-group"
_VOLCANO, _VOLCANO_OLD = "scheduling.volcano.sh/group-name", "scheduling.k8s.io/group-name"
_CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
_CONSUMES_OLD = "cluster-autoscaler.kubernetes.io/consume-provisioning-request"
ANNOTATIONS = frozenset(
    {DO_NOT_DISRUPT, PREFER, DELETION_COST, OUR_DELETION_COST, surge.SURGE, surge.STORED_HASH}
    | {_SAFE_TO_EVICT, _SAFE_VOLUMES, _DAEMON, KARPENTER_OPT_OUT, _MIRROR, _VOLCANO, _VOLCANO_OLD}
    | {_CONSUMES, _CONSUMES_OLD}
)

# These would give each replica a shape of its own, so they count only once something selects
# on them.
_ORDINAL_LABELS = frozenset(
    {
        "statefulset.kubernetes.io/pod-name",
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/job-completion-index",
    }
)
_PLUGIN_FOLDERS = (
    "/etc/cni",
    "/opt/cni",
    "/home/kubernetes/bin",  # GKE's CNI folder
    "/var/lib/kubelet/plugins",
    "/var/lib/kubelet/plugins_registry",
    "/var/lib/kubelet/device-plugins",
)

# What `PodReader.pod` may say that it read, besides storage and DRA objects.
ADMISSION, ORDINALS = "admission", "ordinal labels"


class _Status(Struct, gc=False):
    """The fields of a `Pod` that depend on whether it has a node."""

    bound_at: float = 0
    ready: bool = False
    unschedulable: bool = False
    pinned: bool = False
    nominated_node: str = ""
    scheduler_message: str = ""


class PodReader:
    def __init__(
        self, admission: Admission, storage: Storage, devices: DeviceClaims, provenance: Provenance
    ) -> None:
        self._devices = devices
        self._admission = admission
        self._storage = storage
        self._provenance = provenance
        self.pool = Pool()
        self.ignored_labels = _ORDINAL_LABELS

    def notice(self, selectors: Iterable[Selector]) -> None:
        """Stop ignoring the labels that these select on."""
        self.ignored_labels -= {r.key for selector in selectors for r in selector}

    def pod(self, obj: PodObject, read: list[str], mounters: Mounters, template: bool) -> Pod:
        """Appends to `read` whatever else the answer depends on."""
        if detached := surge.is_detached(obj.metadata):
            obj = replace(obj, metadata=surge.as_if_attached(obj.metadata))
        meta, spec, notes, share = obj.metadata, obj.spec, obj.metadata.annotations, self.pool.share
        owner = _controller(meta)
        owner_kind = share(owner.kind) if owner else ""
        daemon = owner_kind == "DaemonSet" or _MIRROR in notes or notes.get(_DAEMON) == "true"
        node = "" if template else spec.node_name
        is_admitted = not template and self.is_admitted(obj)
        shape = self._shape(
            obj, _unbound(spec, daemon) if node else spec, read, mounters, is_admitted
        )
        created = epoch(meta.creation_timestamp)
        status = self._bound_status(obj, created) if node else self._pending_status(obj, shape)
        safe_to_evict = notes.get(_SAFE_TO_EVICT, "")
        karpenter = notes.get(KARPENTER_OPT_OUT, "")
        return Pod(
            uid=meta.uid,
            name=meta.name,
            workload=share(f"{meta.namespace}/{_workload(meta, owner)}"),
            shape=shape,
            created=created,
            owner_kind=owner_kind,
            claims=_claims(obj) if spec.volumes else (),
            unschedulable=status.unschedulable,
            gated=bool(spec.scheduling_gates),
            pinned=status.pinned,
            nominated_node=status.nominated_node,
            scheduler_message=status.scheduler_message,
            holds=_holds(spec),
            node=share(node),
            bound_at=status.bound_at,
            ready=status.ready,
            starting=bool(node) and obj.status.phase == "Pending",
            terminating=meta.deletion_timestamp is not None,
            daemon=daemon,
            controlled=template or owner is not None,
            runs_to_completion=spec.restart_policy in ("Never", "OnFailure"),
            local_data=_has_local_data(spec, notes.get(_SAFE_VOLUMES, "")),
            safe_to_evict=safe_to_evict == "true",
            do_not_disrupt=_has_opted_out(notes),
            do_not_disrupt_until=_end_of(karpenter, status.bound_at or created) if karpenter else 0,
            evict_on_completion=safe_to_evict.lower() == "on-completion",
            surge=surge.read_surge(obj, self._storage.claims, detached=detached),
            is_stepwell=meta.labels.get("app.kubernetes.io/name") == "stepwell",
            deletion_cost=notes.get(DELETION_COST),
            our_deletion_cost=notes.get(OUR_DELETION_COST),
        )

    def _bound_status(self, obj: PodObject, created: float) -> _Status:
        scheduled, ready = _condition(obj, "PodScheduled"), _condition(obj, "Ready")
        bound_at = epoch(scheduled.last_transition_time) if scheduled and scheduled.holds else 0
        is_ready = ready.holds if ready else not self._provenance.has_status and _started(obj)
        return _Status(bound_at or created, is_ready)

    def _pending_status(self, obj: PodObject, shape: Shape) -> _Status:
        scheduled = _condition(obj, "PodScheduled") or Condition()
        is_refused = not scheduled.holds and scheduled.reason == "Unschedulable"
        # The scheduler errs on a selector that fails, and never tries a pod whose claim is missing.
        is_refused |= scheduled.reason == "SchedulerError" and "CEL runtime" in scheduled.message
        has_no_claims_yet = obj.spec.resource_claims and not obj.status.resource_claim_statuses
        is_never_tried = bool(has_no_claims_yet and shape.unjudgeable)
        return _Status(
            unschedulable=is_refused or is_never_tried or not self._provenance.has_status,
            pinned=_is_pinned(shape),
            nominated_node=obj.status.nominated_node_name,
            scheduler_message=self.pool.share(scheduled.message) if is_refused else "",
        )

    def daemon_set(self, template: PodObject) -> DaemonSet:
        """From a template that has been given its DaemonSet's name and namespace."""
        meta, spec = template.metadata, template.spec
        shape = self._shape(template, as_daemon(spec), [], Mounters(), admitted=False)
        paths = [
            PurePosixPath(volume.host_path.path) for volume in spec.volumes if volume.host_path
        ]
        essential = (
            spec.host_network
            or spec.priority_class_name == NODE_CRITICAL
            or any(path.is_relative_to(folder) for path in paths for folder in _PLUGIN_FOLDERS)
        )
        return DaemonSet(f"{meta.namespace}/{meta.name}", shape, essential)

    def is_admitted(self, obj: PodObject) -> bool:
        """The API server gives every pod a creation time and a priority."""
        stored = obj.metadata.creation_timestamp is not None and obj.spec.priority is not None
        return stored or self._provenance.admitted

    def _shape(
        self,
        obj: PodObject,
        spec: PodSpec,
        read: list[str],
        mounters: Mounters,
        admitted: bool,
    ) -> Shape:
        meta, notes = obj.metadata, obj.metadata.annotations
        if not admitted:
            read.append(ADMISSION)
            spec = self._admission.admit(spec)
        tolerations = tuple([t for t in spec.tolerations if t.key != HOLD_TAINT or not t.value])
        recipe = Recipe(
            namespace=meta.namespace,
            labels=meta.labels,
            spec=replace(
                spec, volumes=(), tolerations=tolerations, scheduling_gates=(), resource_claims=()
            ),
            admitted=admitted,
            default_requests={} if admitted else self._admission.default_requests(meta.namespace),
            resize=resize_of(obj),
            mounts=self._storage.mounts(obj, read, mounters) if _has_disks(spec) else NO_MOUNTS,
            prefer=notes.get(PREFER, ""),
            gang=_gang(obj),
            devices=self._device_claims(obj, read) if spec.resource_claims else NO_CLAIMS,
            consumes=notes.get(_CONSUMES) or notes.get(_CONSUMES_OLD, ""),
        )
        if not self.ignored_labels.isdisjoint(meta.labels):
            read.append(ORDINALS)
            recipe.labels = self._without_ordinals(meta.labels, spec)
        shape = self.pool.shape(recipe)
        if shape.affinity or shape.anti_affinity or shape.spread:
            self.notice(pod_selectors(shape))
        return shape

    def _device_claims(self, obj: PodObject, read: list[str]) -> PodClaims:
        return self._devices.claims_of(obj, read, is_bound=bool(obj.spec.node_name))

    def _without_ordinals(self, labels: Labels, spec: PodSpec) -> Labels:
        """A label that the pod's own terms take their value from is selected on too."""
        if affinity := spec.affinity:
            for side in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity)):
                for term in side.required:
                    self.ignored_labels -= {*term.match_label_keys, *term.mismatch_label_keys}
        for constraint in spec.topology_spread_constraints:
            self.ignored_labels -= {*constraint.match_label_keys}
        return {key: value for key, value in labels.items() if key not in self.ignored_labels}


def unreadable_pod(source: Source, meta: Meta, why: str) -> Pod:
    """Buys nothing while it waits, and keeps its node once it has one."""
    node = salvage(source, "spec", "nodeName")
    shape = Shape(meta.namespace, {PODS: 1}, unjudgeable=f"Stepwell cannot read it: {why}")
    name = f"{meta.namespace}/{meta.name}"
    return Pod(
        meta.uid,
        meta.name,
        name,
        shape,
        unschedulable=not node,
        node=node,
        do_not_disrupt=bool(node),
    )


def is_true(annotation: str) -> bool:
    """For an opt-out, where a capital letter must not cost the user a pod."""
    return annotation.lower() == "true"


def _gang(obj: PodObject) -> str:
    meta, own = obj.metadata, obj.spec.scheduling_group
    by_volcano = meta.annotations.get(_VOLCANO_OLD) or meta.annotations.get(_VOLCANO, "")
    return (own and own.pod_group_name) or meta.labels.get(_GANG_LABEL) or by_volcano


def _has_opted_out(notes: Labels) -> bool:
    return bool(notes) and (
        is_true(notes.get(DO_NOT_DISRUPT, ""))
        or is_true(notes.get(KARPENTER_OPT_OUT, ""))
        or notes.get(_SAFE_TO_EVICT, "").lower() == "false"
    )


def _condition(obj: PodObject, kind: str) -> Condition | None:
    for condition in obj.status.conditions:
        if condition.type == kind:
            return condition
    return None


def _unbound(spec: PodSpec, daemon: bool) -> PodSpec:
    """A daemon's node affinity names its node too, which would make a shape for each node."""
    if daemon and spec.affinity:
        spec = replace(spec, affinity=replace(spec.affinity, node_affinity=None))
    return replace(spec, node_name="")


def _holds(spec: PodSpec) -> tuple[str, ...]:
    return tuple([t.value for t in spec.tolerations if t.key == HOLD_TAINT and t.value])


def _end_of(duration: str, start: float) -> float:
    """As in Karpenter, what is not a duration protects nothing."""
    try:
        return start + seconds(duration)
    except ValueError:
        return 0


def _claims(obj: PodObject) -> tuple[str, ...]:
    """Without ephemeral volumes', whose data goes with the pod."""
    named = (key for key, volume in mounted_claims(obj) if volume.persistent_volume_claim)
    return tuple(dict.fromkeys(named))


def _controller(meta: Meta) -> Owner | None:
    for owner in meta.owner_references:
        if owner.controller:
            return owner
    return None


def _workload(meta: Meta, owner: Owner | None) -> str:
    if owner is None or owner.kind == "Node":
        return meta.name
    # The ReplicaSets of one Deployment, or of one Argo Rollout, are one workload.
    revision = meta.labels.get(TEMPLATE_HASH) or meta.labels.get("rollouts-pod-template-hash")
    if revision and owner.kind == "ReplicaSet":
        return owner.name.removesuffix(f"-{revision}")
    return owner.name


def _started(obj: PodObject) -> bool:
    return obj.status.phase in ("", "Running")


def _is_pinned(shape: Shape) -> bool:
    for terms in shape.placement.nodes:
        names = {
            next((r.values for r in term if (r.key, r.operator) == (NODE_NAME, "In")), ())
            for term in terms
        }
        if len(names) == 1 and len(names.pop()) == 1:
            return True
    return False


def _has_disks(spec: PodSpec) -> bool:
    return any(
        v.persistent_volume_claim
        or v.ephemeral
        or v.aws_elastic_block_store
        or v.gce_persistent_disk
        for v in spec.volumes
    )


def _has_local_data(spec: PodSpec, safe: str) -> bool:
    for volume in spec.volumes:
        local = volume.host_path or (volume.empty_dir and volume.empty_dir.medium == "")
        if local and volume.name not in map(str.strip, safe.split(",")):
            return True
    return False
