"""A Deployment, a Job or any other workload stands for its replicas, less its pods."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from msgspec import Meta as Bounds
from msgspec import field

from stepwell.core.model.selectors import Selector, matches
from stepwell.core.model.text import some
from stepwell.manifests.errors import within
from stepwell.manifests.selectors import LabelSelector, label_selector
from stepwell.manifests.wire import Condition, Meta, Object, Wire, decode
from stepwell.offline.custom_workloads import Part, parts_of
from stepwell.offline.files import Manifest
from stepwell.offline.objects import is_built_in_workload

Count = Annotated[int, Bounds(ge=0)]
_JOB_ENDINGS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Replicas(NamedTuple):
    """Pods that a controller has yet to make."""

    manifest: Manifest
    name: str
    template: Mapping[str, Any]
    pods: int
    claim_templates: tuple[dict[str, Any], ...] = ()


class _Spec(Wire):
    template: dict[str, Any]
    selector: LabelSelector = field(default_factory=LabelSelector)
    replicas: Count = 1
    volume_claim_templates: tuple[dict[str, Any], ...] = ()
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False


class _Status(Wire):
    succeeded: Count = 0
    conditions: tuple[Condition, ...] = ()


class _Workload(Wire):
    metadata: Meta
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class _Phase(Wire):
    phase: str = ""


class _Pod(Object):
    status: _Phase = field(default_factory=_Phase)


class _Key(NamedTuple):
    kind: str
    namespace: str
    name: str


class _Alike(NamedTuple):
    """Pods that count the same way."""

    owner: _Key  # kind and name are empty without one
    labels: tuple[tuple[str, str], ...]
    succeeded: bool


def _owner(metadata: Meta) -> _Key:
    namespace = metadata.namespace or "default"
    owners = sorted(metadata.owner_references, key=lambda owner: not owner.controller)
    return _Key(owners[0].kind, namespace, owners[0].name) if owners else _Key("", namespace, "")


class Workloads:
    """Takes workloads and pods in any order, and raises BadObject on a bad one."""

    def __init__(self) -> None:
        self._workloads: dict[_Key, tuple[Manifest, _Workload]] = {}
        self._selectors: dict[str, dict[_Key, Selector]] = defaultdict(dict)  # by namespace
        self._pods: Counter[_Alike] = Counter()
        self._custom: dict[_Key, tuple[Manifest, list[Part]]] = {}

    @property
    def skipped(self) -> list[str]:
        """A note for each kind whose pods are not all counted."""
        names: dict[str, list[str]] = defaultdict(list)
        for key, (_, parts) in self._custom.items():
            if any(part.replicas is None for part in parts):
                names[key.kind].append(f"{key.namespace}/{key.name}")
        return [
            f"skipped the pod template of {kind} {some(each)}, whose pods cannot be counted"
            for kind, each in names.items()
        ]

    def add(self, manifest: Manifest) -> None:
        key = _Key(manifest.kind, manifest.namespace, manifest.name)
        if not is_built_in_workload(manifest):
            self._custom[key] = manifest, parts_of(manifest.body)
            return
        workload = decode(manifest.body, _Workload)
        with within("spec.template"):
            decode(workload.spec.template, Object)
        self._workloads[key] = manifest, workload
        if selector := label_selector(workload.spec.selector):
            self._selectors[key.namespace][key] = selector

    def add_pod(self, manifest: Manifest) -> None:
        pod = decode(manifest.body, _Pod)
        if pod.status.phase != "Failed" and pod.metadata.deletion_timestamp is None:
            owner, labels = _owner(pod.metadata), tuple(pod.metadata.labels.items())
            self._pods[_Alike(owner, labels, pod.status.phase == "Succeeded")] += 1

    def missing(self) -> Iterator[Replicas]:
        parents = {key: self._parent(key) for key in self._workloads}
        running: Counter[_Key | None] = Counter()
        succeeded: Counter[_Key | None] = Counter()
        for pods, count in self._pods.items():
            owner = parents.get(pods.owner) or self._adopter(pods.owner, dict(pods.labels))
            (succeeded if pods.succeeded else running)[owner] += count
        for key, (manifest, workload) in self._workloads.items():
            if parents[key] != key or workload.metadata.deletion_timestamp:
                continue
            spec, owner = workload.spec, _owner(workload.metadata)
            wanted = _job_size(workload, succeeded[key]) if key.kind == "Job" else spec.replicas
            name = owner.name if owner.kind == "Deployment" else key.name
            template = _with_job_labels(spec.template, name) if key.kind == "Job" else spec.template
            lacking = max(0, wanted - running[key])
            yield Replicas(manifest, name, template, lacking, spec.volume_claim_templates)
        # A custom workload that owns built-in ones is counted by those, if they are here.
        delegating = {_owner(workload.metadata) for _, workload in self._workloads.values()}
        for key, (manifest, parts) in self._custom.items():
            if key not in delegating:
                yield from self._missing_parts(key, manifest, parts)

    def _missing_parts(
        self, key: _Key, manifest: Manifest, parts: list[Part]
    ) -> Iterator[Replicas]:
        """Its pods cannot be told apart by part, so they count against the first parts first."""
        with manifest.blamed():
            labels = [decode(part.template, Object).metadata.labels.items() for part in parts]
        present = sum(
            count
            for pods, count in self._pods.items()
            if pods.owner.namespace == key.namespace
            if pods.owner == key or any(each and each <= set(pods.labels) for each in labels)
        )
        for part in parts:
            if part.replicas is not None:
                made = min(part.replicas, present)
                present -= made
                yield Replicas(manifest, key.name, part.template, part.replicas - made)

    def _parent(self, key: _Key) -> _Key:
        """A ReplicaSet's Deployment, if that is here. Anything else answers for itself."""
        if key.kind != "ReplicaSet":
            return key
        workload = self._workloads[key][1]
        owner = _owner(workload.metadata)
        if owner.kind:
            return owner if owner.kind == "Deployment" and owner in self._workloads else key
        labels = decode(workload.spec.template, Object).metadata.labels
        return self._selecting(key.namespace, labels, ["Deployment"]) or key

    def _adopter(self, owner: _Key, labels: Mapping[str, str]) -> _Key | None:
        """The workload of a pod whose own controller is not in the input."""
        if owner.kind == "ReplicaSet":
            if revision := labels.get("pod-template-hash"):
                return _Key("Deployment", owner.namespace, owner.name.removesuffix(f"-{revision}"))
            return self._selecting(owner.namespace, labels, ["Deployment"])
        if owner.kind:
            return None
        found = self._selecting(
            owner.namespace, labels, ["Deployment", "ReplicaSet", "StatefulSet"]
        )
        return found and self._parent(found)

    def _selecting(
        self, namespace: str, labels: Mapping[str, str], kinds: Collection[str]
    ) -> _Key | None:
        for key, selector in self._selectors[namespace].items():
            if key.kind in kinds and matches(selector, labels):
                return key
        return None


def _job_size(job: _Workload, succeeded_pods: int) -> int:
    spec, succeeded = job.spec, max(job.status.succeeded, succeeded_pods)
    if spec.suspend or any(c.type in _JOB_ENDINGS and c.holds for c in job.status.conditions):
        return 0
    if spec.completions is None:
        # A work queue: once one pod succeeds, no more are started.
        return 0 if succeeded else spec.parallelism
    return min(spec.parallelism, spec.completions - succeeded)


def _with_job_labels(template: dict[str, Any], name: str) -> dict[str, Any]:
    """The API server adds these, and affinity among a Job's pods usually selects on them."""
    metadata = template.get("metadata") or {}
    labels = dict.fromkeys(["job-name", "batch.kubernetes.io/job-name"], name)
    return template | {"metadata": metadata | {"labels": labels | (metadata.get("labels") or {})}}
