"""Label selectors, node selectors and tolerations, with kube-scheduler's meaning."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from stepwell_providers.values import Taint

Labels = Mapping[str, str]

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
OS = "kubernetes.io/os"
ARCH = "kubernetes.io/arch"
ZONE_ID = "topology.k8s.aws/zone-id"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# Stands for `matchFields: metadata.name`. No real label can have this key.
NODE_NAME = "@name"

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # tolerations are stricter than selectors


class Requirement(NamedTuple):
    key: str
    operator: str  # In, NotIn, Exists, DoesNotExist, Gt or Lt
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
                    return False
                excess = int(value) - int(self.values[0])
                return excess > 0 if self.operator == "Gt" else excess < 0
        return False


# All of its requirements must hold, so the empty selector matches everything.
Selector = tuple[Requirement, ...]
# One of its selectors must hold.
Alternatives = tuple[Selector, ...]

# What a null label selector and an empty node selector term mean.
NOTHING: Selector = (Requirement("", "In"),)


def matches(selector: Selector, labels: Labels) -> bool:
    return all(requirement.matches(labels) for requirement in selector)


class Toleration(NamedTuple):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        match self.operator:
            case "Exists":
                return True
            case "Equal":
                return self.value == taint.value
            case "Gt" | "Lt" if all(map(_CANONICAL_INTEGER.fullmatch, (self.value, taint.value))):
                excess = int(taint.value) - int(self.value)
                return excess > 0 if self.operator == "Gt" else excess < 0
        return False


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps such a pod off."""
    for taint in taints:
        if taint.effect != "PreferNoSchedule" and not any(t.tolerates(taint) for t in tolerations):
            return taint
    return None
