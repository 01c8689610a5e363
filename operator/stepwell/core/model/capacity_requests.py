"""A ProvisioningRequest: room that is asked for before its pods exist."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from stepwell.core.model.pods import Pod

ATOMIC = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
CHECK = "check-capacity.autoscaling.x-k8s.io"
# Once one of these conditions holds, nothing more is done for a request.
ENDINGS = ("Failed", "CapacityRevoked", "BookingExpired")


class PodSet(NamedTuple):
    template: str
    pods: int
    pod: Pod | None = None  # None while its PodTemplate is missing


class ProvisioningRequest(Struct, frozen=True):
    namespace: str
    name: str
    uid: str
    created: float  # 0 in a file that has never been applied
    provisioning_class: str
    pod_sets: tuple[PodSet, ...]
    parameters: Mapping[str, str] = {}
    true_since: Mapping[str, float] = {}  # its conditions that hold, by type
    details: Mapping[str, str] = {}  # status.provisioningClassDetails

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def pods(self) -> int:
        return sum(each.pods for each in self.pod_sets)

    @property
    def gang(self) -> str:
        """That of the pods that stand in for it. No PodGroup can have this name."""
        return f"{self.full_name} (a ProvisioningRequest)"
