"""How a real node differs from its group's template."""

from stepwell.core.model.causes.base import Cause
from stepwell.core.model.text import amount, taint_text
from stepwell_providers.values import Taint


class Mismatch(Cause, frozen=True):
    node: str


class TooLittle(Mismatch, frozen=True):
    resource: str
    shown: int
    expected: int

    def __str__(self) -> str:
        shown, expected = amount(self.resource, self.shown), amount(self.resource, self.expected)
        return f"{self.node} has {shown}, not {expected}"


class OtherDevices(Mismatch, frozen=True):
    how: str
    text = "{how}"


class GpusNotShared(Mismatch, frozen=True):
    replicas: int
    text = "{node} does not show each GPU {replicas} times"


class MissingLabel(Mismatch, frozen=True):
    key: str
    value: str
    text = "{node} lacks the label {key}={value}"


class ExtraTaint(Mismatch, frozen=True):
    taint: Taint

    def __str__(self) -> str:
        return f"{self.node} has the taint {taint_text(self.taint)}; add it to spec.node.taints"


class MissingTaint(Mismatch, frozen=True):
    taint: Taint

    def __str__(self) -> str:
        return f"{self.node} lacks the taint {taint_text(self.taint)}; register its kubelet with it"
