"""Cluster Autoscaler's two ConfigMaps: the priority expander's, and its status."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import re2  # type: ignore[import-untyped]

from stepwell.offline import yaml_text
from stepwell.offline.files import Manifest

PRIORITIES = "cluster-autoscaler-priority-expander"
STATUS = "cluster-autoscaler-status"


class AutoscalerGroup(NamedTuple):
    id: str  # what the expander matches: an Auto Scaling group's name, an instance group's URL
    minimum: int
    maximum: int


class _Health(msgspec.Struct, rename="camel"):
    min_size: int = 0
    max_size: int = 0


class _GroupStatus(msgspec.Struct):
    name: str
    health: _Health


class _Status(msgspec.Struct, rename="camel"):
    node_groups: list[_GroupStatus] | None = None


def _text(config_map: Manifest, key: str) -> str:
    data = config_map.body.get("data")
    text = data.get(key) if isinstance(data, dict) else None
    if not isinstance(text, str) or not text.strip():
        raise config_map.error(f"data.{key} must be a block of text, as in `{key}: |`")
    return text


def _parse(config_map: Manifest, key: str, shape: Any) -> Any:
    name = f"{config_map.source}: ConfigMap {config_map.name}: data.{key}"
    documents = yaml_text.documents(_text(config_map, key), name)
    try:
        return msgspec.convert(next((value for _, value, _ in documents), None) or {}, shape)
    except msgspec.ValidationError as error:
        raise config_map.error(f"data.{key}: {error}") from None


def status_groups(config_map: Manifest) -> list[AutoscalerGroup]:
    text = _text(config_map, "status")
    if text.lstrip().startswith("Cluster-autoscaler status"):
        # Cluster Autoscaler before 1.30 writes its status as prose.
        rows = re.findall(
            r"^ *Name: +(.+)\n.*\(minSize=([0-9]{1,9}), maxSize=([0-9]{1,9})\)", text, re.MULTILINE
        )
        return [AutoscalerGroup(name.strip(), int(least), int(most)) for name, least, most in rows]
    groups = _parse(config_map, "status", _Status).node_groups or ()
    return [
        AutoscalerGroup(each.name, each.health.min_size, each.health.max_size) for each in groups
    ]


def rank(config_map: Manifest, ids: Sequence[str]) -> tuple[dict[str, int], list[str]]:
    """Each group's priority, and remarks.

    As in the expander: a pattern matches anywhere in the ID, the highest matching priority wins,
    priorities under -1 are ignored, and a group with no match is used only when no other can be.
    """
    matched: dict[str, int] = {}
    remarks = []
    lists = _parse(config_map, "priorities", dict[str, list[str | int] | None])
    for key, patterns in lists.items():
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", key):
            raise config_map.error(f"data.priorities: the priority {key!r} is not a whole number")
        priority = int(key)
        for pattern in map(str, patterns or ()):
            hits = list(filter(_compile(config_map, pattern).search, ids))
            if priority < -1:
                remarks.append(f"priority {priority} is left out: the expander ignores it too")
            elif not hits:
                remarks.append(f"the pattern {pattern} (priority {priority}) matches no group")
            else:
                matched |= {hit: max(priority, matched.get(hit, priority)) for hit in hits}
    last = min(0, min(matched.values(), default=1) - 1)
    if unmatched := [each for each in ids if each not in matched]:
        remarks.append(f"ranked last, since no pattern matches: {', '.join(unmatched)}")
    return {each: matched.get(each, last) for each in ids}, remarks


def _compile(config_map: Manifest, pattern: str) -> Any:
    # RE2 is Go's dialect, and takes linear time whatever the pattern.
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise config_map.error(
            f"data.priorities: {pattern!r} is not a regular expression: {reason}"
        ) from None
