"""Empties a cluster between scenarios, far sooner than deleting namespaces would."""

from contextlib import suppress

from stepwell_lab.api import Api, NotFound, Object
from stepwell_lab.process import poll
from stepwell_lab.tools import LabError

_DRA = ("ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass")
# Owners come before what they would make again.
_KINDS = (
    "ValidatingAdmissionPolicyBinding",
    "ValidatingAdmissionPolicy",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "ReplicaSet",
    "ControllerRevision",
    "Pod",
    "Node",
    "NodeGroup",
    "NodeBudget",
    "PodDisruptionBudget",
    "PodTemplate",
    *_DRA,
    "PersistentVolumeClaim",
    "PersistentVolume",
    "VolumeAttachment",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "LimitRange",
    "ResourceQuota",
    "PriorityClass",
    "RuntimeClass",
    "ConfigMap",
    "Lease",
    "CustomResourceDefinition",
)


def sweep(api: Api) -> None:
    """Delete all that a scenario made, finalizers or not. Namespaces stay, empty."""
    if not poll(lambda: not sum(_sweep_kind(api, kind) for kind in _KINDS), 120):
        left = [kind for kind in _KINDS if _sweep_kind(api, kind)]
        raise LabError(f"could not delete every {', '.join(left)}")
    for namespace in api.list("Namespace"):
        api.request("DELETE", api.path("Event", "", namespace["metadata"]["name"]))
    api.forget_kinds()


def _sweep_kind(api: Api, kind: str) -> int:
    if kind in _DRA and not api.serves(kind):
        return 0
    doomed = [thing["metadata"] for thing in api.list(kind) if not _is_fixture(thing)]
    for metadata in doomed:
        name, namespace = metadata["name"], metadata.get("namespace", "")
        api.delete(kind, name, namespace, gracePeriodSeconds=0)
        # A CRD's own finalizer is what deletes its objects.
        if metadata.get("finalizers") and kind != "CustomResourceDefinition":
            with suppress(NotFound):
                api.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
    return len(doomed)


def _is_fixture(thing: Object) -> bool:
    """Whether it is the API server's own, one of Stepwell's CRDs, or part of the chart."""
    metadata = thing["metadata"]
    if "group" in thing.get("spec", {}):
        return bool(thing["spec"]["group"] == "stepwell.dev")
    managers = {entry["manager"] for entry in metadata.get("managedFields", ())}
    labels = metadata.get("labels", {})
    return managers == {"kube-apiserver"} or labels.get("app.kubernetes.io/managed-by") == "Helm"
