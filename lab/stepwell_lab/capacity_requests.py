"""ProvisioningRequests, and the objects that Kueue would make around one."""

from typing import Any

from stepwell_lab import workloads
from stepwell_lab.api import Object

GROUP = "autoscaling.x-k8s.io"
ATOMIC, CHECK = f"best-effort-atomic-scale-up.{GROUP}", f"check-capacity.{GROUP}"

_TEXT = {"type": "string"}
_CONDITION = {
    "type": "object",
    "required": ["lastTransitionTime", "message", "reason", "status", "type"],
    "properties": {
        "type": _TEXT,
        "status": {**_TEXT, "enum": ["True", "False", "Unknown"]},
        "reason": {**_TEXT, "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"},
        "message": {**_TEXT, "maxLength": 32768},
        "lastTransitionTime": {**_TEXT, "format": "date-time"},
        "observedGeneration": {"type": "integer", "minimum": 0},
    },
}


def definition() -> Object:
    """A CRD that checks a status as the real one does, and leaves the spec unchecked."""
    details = {
        "type": "object",
        "maxProperties": 64,
        "additionalProperties": {**_TEXT, "maxLength": 32768},
    }
    status = {
        "conditions": {"type": "array", "items": _CONDITION},
        "provisioningClassDetails": details,
    }
    parts = {
        "spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        "status": {"type": "object", "properties": status},
    }
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "properties": parts}},
    }
    names = {"kind": "ProvisioningRequest", "plural": "provisioningrequests"}
    unapproved = {"api-approved.kubernetes.io": "unapproved, for tests"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"provisioningrequests.{GROUP}", "annotations": unapproved},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def pod_template(name: str, **template: Any) -> Object:
    """`template` is as for `workloads.pod_template`."""
    body = {"metadata": {"name": name}, "template": workloads.pod_template(name, **template)}
    return {"apiVersion": "v1", "kind": "PodTemplate", **body}


def request(name: str, pods: dict[str, int], of_class: str = ATOMIC, **parameters: str) -> Object:
    """`pods` has a count for each PodTemplate."""
    pod_sets = [{"podTemplateRef": {"name": each}, "count": n} for each, n in pods.items()]
    spec = {"provisioningClassName": of_class, "podSets": pod_sets, "parameters": parameters}
    return {
        "apiVersion": f"{GROUP}/v1",
        "kind": "ProvisioningRequest",
        "metadata": {"name": name},
        "spec": spec,
    }


def consuming(name: str) -> dict[str, str]:
    """The annotations of a pod that was admitted by the request."""
    return {
        f"{GROUP}/consume-provisioning-request": name,
        f"{GROUP}/provisioning-class-name": ATOMIC,
    }
