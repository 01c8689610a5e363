"""What an importer makes: objects to apply, and remarks to read first."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import yaml

from stepwell.manifests.kinds import Kind
from stepwell_providers.values import CapacityType

PLACEHOLDER = "replace-me"
_MAX_NAME = 63  # a group's name is a label's value on its nodes
_RANKS = {CapacityType.RESERVED: 30, CapacityType.SPOT: 20, CapacityType.ON_DEMAND: 10}


@dataclass
class Draft:
    name: str
    spec: dict[str, Any]
    kind: Kind = Kind.NODE_GROUP
    status: dict[str, Any] = field(default_factory=dict)
    # By field: what to do about a value that the input did not give. Never the user's text.
    placeholders: dict[str, str] = field(default_factory=dict)

    def guess(self, key: str, value: str | list[str]) -> None:
        """Stand in for what only the cloud knows, so that the group plans offline.

        In the spec a guess would outrank the cloud. In the status, the API server drops it.
        """
        self.status[key] = value
        self.placeholders[f"status.{key}"] = "it is only read offline; live, the cloud is asked"

    def manifest(self) -> dict[str, Any]:
        return {
            "apiVersion": self.kind.api_version,
            "kind": self.kind.kind,
            "metadata": {"name": self.name},
            "spec": self.spec,
            **given(status=self.status),
        }


@dataclass
class Imported:
    drafts: list[Draft] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def to_yaml(self) -> str:
        return "---\n".join(
            "".join(f"# PLACEHOLDER {path}: {mend}\n" for path, mend in draft.placeholders.items())
            + yaml.dump(draft.manifest(), Dumper=_Dumper, sort_keys=False)
            for draft in self.drafts
        )

    def all_remarks(self) -> list[str]:
        holders: dict[tuple[str, str], list[str]] = {}
        for draft in self.drafts:
            for placeholder in draft.placeholders.items():
                holders.setdefault(placeholder, []).append(draft.name)
        return [
            *dict.fromkeys(self.remarks),
            *(
                f"{path} is a placeholder in {', '.join(names)}: {mend}"
                for (path, mend), names in holders.items()
            ),
        ]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # kubectl reads y, n, 09 and 1e3 as booleans and numbers, though PyYAML does not.
        style = "'" if re.fullmatch(r"[yYnN]|[-+.]?[0-9][0-9._eEoO+-]*", data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def given(**fields: Any) -> dict[str, Any]:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


def rank(capacity_type: CapacityType, *, is_accelerator: bool) -> int:
    """For groups that had no rank. Those that differ only in size or zone share a tier."""
    return _RANKS[capacity_type] + (0 if is_accelerator else max(_RANKS.values()))


def object_names(wanted: Mapping[str, str]) -> dict[str, str]:
    """A valid name for each key: the wanted one where it can be, and no two alike."""
    cleaned = {key: _clean(name) for key, name in wanted.items()}
    uses = Counter(cleaned.values())
    exact = Counter(wanted.values())
    names = {}
    for key, name in cleaned.items():
        alone = uses[name] == 1 or (name == wanted[key] and exact[name] == 1)
        if not (alone and 0 < len(name) <= _MAX_NAME):
            stem = name[: _MAX_NAME - 7].rstrip("-.") or "group"
            name = f"{stem}-{sha256(key.encode()).hexdigest()[:6]}"
        names[key] = name
    return names


def _clean(name: str) -> str:
    parts = (re.sub(r"[^a-z0-9-]+", "-", part).strip("-") for part in name.lower().split("."))
    return ".".join(part for part in parts if part)


def split_commas(values: Sequence[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]
