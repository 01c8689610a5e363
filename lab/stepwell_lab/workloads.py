"""Manifests for scenarios."""

from collections.abc import Mapping
from typing import Any

from stepwell_lab.api import Object

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pod_template(
    app: str,
    *,
    cpu: str = "100m",
    memory: str = "64Mi",
    resources: Mapping[str, str | int] = {},
    labels: Mapping[str, str] = {},
    annotations: Mapping[str, str] = {},
    **spec: Any,
) -> Object:
    """Pods labelled `app`. `resources` are extended ones; `spec` takes any field of a PodSpec."""
    needs = {"requests": {"cpu": cpu, "memory": memory}, "limits": dict(resources)}
    return {
        "metadata": {"labels": {"app": app, **labels}, "annotations": dict(annotations)},
        "spec": {"containers": [{"name": "main", "image": "pause", "resources": needs}], **spec},
    }


def pod(name: str, *, namespace: str = "default", **template: Any) -> Object:
    """A pod with no owner."""
    body = pod_template(name, **template)
    body["metadata"] |= {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Pod", **body}


def deployment(name: str, replicas: int, *, namespace: str = "default", **template: Any) -> Object:
    body = _selecting("apps/v1", "Deployment", name, namespace)
    body["spec"] |= {"replicas": replicas, "template": pod_template(name, **template)}
    return body


def stateful_set(
    name: str, replicas: int, *, namespace: str = "default", **template: Any
) -> Object:
    return deployment(name, replicas, namespace=namespace, **template) | {"kind": "StatefulSet"}


def daemon_set(name: str, *, namespace: str = "default", **template: Any) -> Object:
    body = _selecting("apps/v1", "DaemonSet", name, namespace)
    body["spec"]["template"] = pod_template(name, **template)
    return body


def disruption_budget(app: str, *, namespace: str = "default", **spec: int | str) -> Object:
    """`spec` is `minAvailable` or `maxUnavailable`."""
    body = _selecting("policy/v1", "PodDisruptionBudget", app, namespace)
    body["spec"] |= spec
    return body


def node_group(name: str, **spec: Any) -> Object:
    """For an Auto Scaling group of the same name."""
    aws = {"region": "us-east-1", "autoScalingGroup": name}
    return {
        "apiVersion": "stepwell.dev/v1",
        "kind": "NodeGroup",
        "metadata": {"name": name},
        "spec": {"aws": aws, **spec},
    }


def spread(app: str, topology_key: str, **fields: Any) -> Object:
    """One of a pod's `topologySpreadConstraints`."""
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return hard | pod_term(app, topology_key) | fields


def anti_affinity(app: str, topology_key: str) -> Object:
    return {"podAntiAffinity": {_REQUIRED: [pod_term(app, topology_key)]}}


def pod_term(app: str, topology_key: str) -> Object:
    return {"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": app}}}


def _selecting(version: str, kind: str, name: str, namespace: str) -> Object:
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": name}}},
    }
