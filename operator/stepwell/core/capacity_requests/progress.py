"""How far a request has got, as far as that can be told before any pod is planned."""

import re
from enum import Enum, auto

from stepwell.core.capacity_requests.booking import LIFETIME
from stepwell.core.model.capacity_requests import ATOMIC, CHECK, ENDINGS, ProvisioningRequest
from stepwell.core.model.snapshot import Snapshot

MOST_PODS = 20_000
_VALID_UNTIL = "ValidUntilSeconds"
_VALID_FOR = 7 * 24 * 3600  # as in Cluster Autoscaler


class Phase(Enum):
    IGNORED = auto()
    OPEN = auto()
    BOOKED = auto()
    ENDED = auto()


def phase_of(request: ProvisioningRequest, snapshot: Snapshot) -> Phase:
    if why_it_is_ignored(request, snapshot):
        return Phase.IGNORED
    if any(ending in request.true_since for ending in ENDINGS):
        return Phase.ENDED
    return Phase.BOOKED if "Provisioned" in request.true_since else Phase.OPEN


def why_it_is_ignored(request: ProvisioningRequest, snapshot: Snapshot) -> str:
    """Its status is then left alone, since another controller may be answering it."""
    if request.provisioning_class not in (ATOMIC, CHECK):
        return f"its class {request.provisioning_class} is neither {ATOMIC} nor {CHECK}"
    if instance := request.parameters.get("processorInstance"):
        return f"it is addressed to the processorInstance {instance}"
    other = snapshot.cluster_autoscaler
    return "Cluster Autoscaler is running" if other and other.groups != frozenset() else ""


def deadline(request: ProvisioningRequest, now: float) -> float:
    """When its booking ends or, if it has none, when it is given up."""
    if "Provisioned" in request.true_since:
        return (request.true_since["Provisioned"] or now) + LIFETIME
    seconds = _seconds_valid(request)
    return (request.created or now) + (_VALID_FOR if seconds is None else seconds)


def _seconds_valid(request: ProvisioningRequest) -> int | None:
    """None if what it states is no number."""
    stated = request.parameters.get(_VALID_UNTIL, str(_VALID_FOR))
    return int(stated) if re.fullmatch("[0-9]{1,18}", stated) else None


def flaw_in(request: ProvisioningRequest) -> str:
    """Why no pods stand in for it."""
    if missing := [each.template for each in request.pod_sets if each.pod is None]:
        return f"the PodTemplate {missing[0]} is missing, or cannot be read"
    if _seconds_valid(request) is None:
        return f"its {_VALID_UNTIL} is {request.parameters[_VALID_UNTIL]!r:.80}, not a whole number"
    if request.pods > MOST_PODS:
        return f"it is for {request.pods:,} pods, and the limit is {MOST_PODS:,}"
    return ""
