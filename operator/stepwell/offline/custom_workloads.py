"""Finds the pod templates in an object of a kind that Stepwell does not know."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_DEEPEST = 8  # a JobSet's template is six levels down
_ENDINGS = ("Succeeded", "Failed", "Complete", "Completed")


class Part(NamedTuple):
    path: str  # of the mapping that holds the template
    template: dict[str, Any]
    replicas: int | None  # None if the object does not say how many pods it makes


def parts_of(body: dict[str, Any]) -> list[Part]:
    spec = body.get("spec")
    if _has_finished(body.get("status")):
        return []
    if isinstance(spec, dict) and "workloadRef" in spec and "template" not in spec:
        return [Part("spec.workloadRef", {}, None)]  # a Rollout that borrows a template
    return list(_walk({key: body.get(key) for key in ("spec", "template")}, "", _DEEPEST))


def _has_finished(status: Any) -> bool:
    """By Kubeflow's and JobSet's conditions, or a RayJob's own field."""
    if not isinstance(status, dict):
        return False
    conditions = status.get("conditions")
    if not isinstance(conditions, list):
        conditions = []
    held = [
        each.get("type")
        for each in conditions
        if isinstance(each, dict) and each.get("status") in ("True", True)
    ]
    is_long_running = "Available" in held or "Progressing" in held  # a Rollout is Completed too
    return not is_long_running and any(
        each in _ENDINGS for each in (*held, status.get("jobDeploymentStatus"))
    )


def _walk(value: Any, path: str, depth: int, is_suspended: bool = False) -> Iterator[Part]:
    if depth and isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, dict):
                yield from _walk(item, f"{path}[{index}]", depth, is_suspended)
    elif depth and isinstance(value, dict):
        is_suspended |= value.get("suspend") is True
        for key, inner in value.items():
            if _is_pod_template(inner):
                replicas = _replicas(value, path)
                yield Part(path, inner, 0 if is_suspended else replicas)
            else:
                yield from _walk(inner, f"{path}.{key}".lstrip("."), depth - 1, is_suspended)


def _is_pod_template(value: Any) -> bool:
    spec = value.get("spec") if isinstance(value, dict) else None
    return isinstance(spec, dict) and isinstance(spec.get("containers"), list)


def _replicas(holder: dict[str, Any], path: str) -> int | None:
    if path.endswith("headGroupSpec"):
        return 1  # a Ray cluster has one head
    replicas, hosts = holder.get("replicas"), holder.get("numOfHosts", 1)  # the latter is Ray's
    is_counted = type(replicas) is int and type(hosts) is int and min(replicas, hosts) >= 0
    return replicas * hosts if is_counted else None
