"""How a pod asks to surge, how a detached one looks, and what a surge needs of a Deployment."""

from collections.abc import Mapping

from msgspec import field
from msgspec.structs import replace

from stepwell.core.model.pods import TEMPLATE_HASH, Deployment, Pod, Surge
from stepwell.manifests.mounts import mounted_claims
from stepwell.manifests.pod_wire import PodObject
from stepwell.manifests.storage import Claim
from stepwell.manifests.wire import Int32, Json, Meta, Owner, Source, Wire, decode

SURGE = "stepwell.dev/surge"
STORED_HASH = "stepwell.dev/pod-template-hash"  # the label's value, while the pod lacks it

_SHAREABLE = {"ReadWriteMany", "ReadOnlyMany"}


class _Strategy(Wire):
    type: str = ""


class _Spec(Wire):
    replicas: Int32 = 1
    strategy: _Strategy = field(default_factory=_Strategy)


class _Deployment(Wire):
    spec: _Spec = field(default_factory=_Spec)


def read_deployment(source: Source) -> Deployment:
    spec = decode(source, _Deployment).spec
    return Deployment(spec.replicas, recreates=spec.strategy.type == "Recreate")


def is_detached(meta: Meta) -> bool:
    return STORED_HASH in meta.annotations and TEMPLATE_HASH not in meta.labels


def as_if_attached(meta: Meta) -> Meta:
    """A detached pod has lost its owner too, whose name its own was made from."""
    owner = Owner("ReplicaSet", meta.generate_name.removesuffix("-"), controller=True)
    labels = {**meta.labels, TEMPLATE_HASH: meta.annotations[STORED_HASH]}
    return replace(meta, labels=labels, owner_references=(owner,))


def read_surge(obj: PodObject, claims: Mapping[str, Claim], *, detached: bool) -> Surge | None:
    """A generic ephemeral volume is no obstacle, as each pod has its own."""
    if not detached and obj.metadata.annotations.get(SURGE, "").lower() != "true":
        return None
    named = (key for key, volume in mounted_claims(obj) if volume.persistent_volume_claim)
    single_node = (
        k for k in named if k in claims and _SHAREABLE.isdisjoint(claims[k].access_modes)
    )
    return Surge(detached, next(single_node, ""))


def replica_set_of(pod: Pod) -> str:
    return f"{pod.workload.partition('/')[2]}-{pod.shape.labels[TEMPLATE_HASH]}"


def detach_patch(pod: Pod) -> Json:
    return _moving_the_hash(pod, label=None, annotation=pod.shape.labels[TEMPLATE_HASH])


def reattach_patch(pod: Pod) -> Json:
    return _moving_the_hash(pod, label=pod.shape.labels[TEMPLATE_HASH], annotation=None)


def _moving_the_hash(pod: Pod, *, label: str | None, annotation: str | None) -> Json:
    """One write, so that the value is never in neither place."""
    labels, annotations = {TEMPLATE_HASH: label}, {STORED_HASH: annotation}
    return {"metadata": {"uid": pod.uid, "labels": labels, "annotations": annotations}}
