"""Finds the pod templates in an object of a kind that Stepwell does not know."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_DEEPEST = 8  # a JobSet's template is six levels down


class Part(NamedTuple):
    path: str  # of the mapping that holds the template
    template: dict[str, Any]
    replicas: int | None  # None if the object does not say how many pods it makes


def parts_of(body: dict[str, Any]) -> list[Part]:
    return list(_walk({key: body.get(key) for key in ("spec", "template")}, "", _DEEPEST))


def _walk(value: Any, path: str, depth: int, is_suspended: bool = False) -> Iterator[Part]:
    if depth and isinstance(value, list):
        for index, item in enumerate(value):
            yield from (
                _walk(item, f"{path}[{index}]", depth, is_suspended)
                if isinstance(item, dict)
                else ()
            )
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
    replicas = holder.get("replicas")
    return replicas if type(replicas) is int and replicas >= 0 else None
