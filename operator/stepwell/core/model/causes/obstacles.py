"""Why a pod does not get a place on a node, or a node from a group.

Most read as the rest of a sentence whose subject is the group: "spot: has no nvidia.com/gpu".
"""

import math
from collections.abc import Iterable

from stepwell.core.model.causes.base import Cause
from stepwell.core.model.resources import is_device
from stepwell.core.model.selectors import Requirement
from stepwell.core.model.text import (
    amount,
    count,
    devices,
    duration,
    number,
    requirement_text,
    taint_text,
)
from stepwell_providers.values import FailureCause, Taint


class Obstacle(Cause, frozen=True):
    def without_countdown(self) -> str:
        """The sentence, less what changes merely because time passes."""
        return str(self)


# The pod asks for no node at all.


class Terminating(Obstacle, frozen=True):
    text = "it is being deleted"


class Gated(Obstacle, frozen=True):
    text = "it has a scheduling gate"


class Pinned(Obstacle, frozen=True):
    text = "it is pinned to one node, so a new node cannot help"


class Expendable(Obstacle, frozen=True):
    text = "its priority is under -10, so it only uses spare room"


class Nominated(Obstacle, frozen=True):
    """The pod is preempting others there or, from Kubernetes 1.35, waits for a slow binding."""

    node: str
    text = "the scheduler has nominated {node} for it"


class NotUnschedulable(Obstacle, frozen=True):
    text = "the scheduler has not found it unschedulable"


# No group can help it.


class Unjudgeable(Obstacle, frozen=True):
    """The pod needs something that Stepwell does not model, in its reader's words."""

    why: str
    text = "{why}"


class OnlyChecks(Obstacle, frozen=True):
    text = "the Ready nodes lack the room, and a check of capacity buys nothing"


class GangIncomplete(Obstacle, frozen=True):
    gang: str
    missing: int

    def __str__(self) -> str:
        return f"its gang {self.gang} still lacks {count(self.missing, 'pod')}"


class RefusedByScheduler(Obstacle, frozen=True):
    node: str
    message: str
    text = "the scheduler refuses {node}, which has room, saying: {message}"


class VolumeOutOfReach(Obstacle, frozen=True):
    claim: str
    text = "its volume is on one node's own disk; to give up the data, delete the claim {claim}"


# The scheduler's filters of resources, labels and taints.


class MissingResource(Obstacle, frozen=True):
    resource: str

    def __str__(self) -> str:
        return f"has no {devices(self.resource) if is_device(self.resource) else self.resource}"


class TooSmall(Obstacle, frozen=True):
    resource: str
    needed: int
    free: int
    has_daemons: bool

    def __str__(self) -> str:
        needed, free = amount(self.resource, self.needed), number(self.resource, self.free)
        beside = " beside its DaemonSets" if self.has_daemons else ""
        return f"needs {needed}, a node has {free}{beside}"


class UnmetSelector(Obstacle, frozen=True):
    unmet: tuple[Requirement, ...]  # the first of each alternative; meeting any one might do
    of_volume: bool

    def __str__(self) -> str:
        needs = " or ".join(dict.fromkeys(map(requirement_text, self.unmet)))
        who = "the pod's volume" if self.of_volume else "the pod"
        return f"{who} needs {needs or 'a node that cannot exist'}"


class UntoleratedTaint(Obstacle, frozen=True):
    taint: Taint

    def __str__(self) -> str:
        return f"has the taint {taint_text(self.taint)}, which the pod does not tolerate"


class Unaimed(Obstacle, frozen=True):
    text = "spans several zones and cannot be aimed at one"


class OnlySomeTypes(Obstacle, frozen=True):
    text = "may launch an instance type that the pod rules out; give its types a group of their own"


# The scheduler's filters of other pods.


class HostPortTaken(Obstacle, frozen=True):
    port: int
    text = "host port {port} is taken"


class OthersAntiAffinity(Obstacle, frozen=True):
    topology_key: str
    text = "another pod's anti-affinity keeps it out of that {topology_key}"


class OwnAntiAffinity(Obstacle, frozen=True):
    topology_key: str
    text = "the pod's anti-affinity rules out that {topology_key}"


class NoAffinityLabel(Obstacle, frozen=True):
    topology_key: str
    text = "has no label {topology_key}, which the pod's affinity needs"


class NoAffinityMatch(Obstacle, frozen=True):
    topology_key: str
    text = "no pod that its affinity asks for would share that {topology_key}"


class ApartFromSharedClaim(Obstacle, frozen=True):
    claim: str
    text = "it shares the ResourceClaim {claim}, whose devices are on another pod's node"


class NoSpreadLabel(Obstacle, frozen=True):
    topology_key: str
    text = "has no label {topology_key}, which the pod's topology spread needs"


class SpreadBroken(Obstacle, frozen=True):
    topology_key: str
    max_skew: int
    text = "would break the pod's spread over {topology_key} (maxSkew {max_skew})"


class TooFewDomains(Obstacle, frozen=True):
    topology_key: str
    min_domains: int
    text = "would break the pod's spread over {topology_key} (minDomains {min_domains})"


class NoRoomBesideItsPeers(Obstacle, frozen=True):
    text = "cannot hold it beside the pods that it is tied to"


# The group sells nothing now, or nothing to this pod.


class SharedCloudGroup(Obstacle, frozen=True):
    others: tuple[str, ...]

    def __str__(self) -> str:
        return f"names the same cloud group as NodeGroup {', '.join(self.others)}"


class SharedWithClusterAutoscaler(Obstacle, frozen=True):
    text = "is also managed by a running Cluster Autoscaler"


class InvalidSpec(Obstacle, frozen=True):
    text = "has an invalid spec"


class Deleting(Obstacle, frozen=True):
    text = "is being deleted"


class Paused(Obstacle, frozen=True):
    text = "is paused"


class Unschedulable(Obstacle, frozen=True):
    text = "is marked unschedulable"


class NotReadYet(Obstacle, frozen=True):
    text = "has not been read from the cloud yet"


class Unreadable(Obstacle, frozen=True):
    message: str
    text = "cannot be read: {message}"


class BackedOff(Obstacle, frozen=True):
    cause: FailureCause
    zone: str = ""
    wait: float = math.inf  # until the next try, if one is planned

    def __str__(self) -> str:
        when = f", next try in {duration(self.wait)}" if self.wait < math.inf else ""
        return self.without_countdown() + when

    def without_countdown(self) -> str:
        return f"{self.cause} in {self.zone}" if self.zone else str(self.cause)


class Flagged(Obstacle, frozen=True):
    """It still sells, but others are asked first."""

    zone: str
    is_avoided: bool  # even the lower tiers are asked first
    wait: float  # until that ends

    def __str__(self) -> str:
        return self._sentence(f" for {duration(self.wait)}")

    def without_countdown(self) -> str:
        return self._sentence("")

    def _sentence(self, how_long: str) -> str:
        where = f" in {self.zone}" if self.zone else ""
        if self.is_avoided:
            return f"avoided{where}{how_long}, after repeated interruptions or rebalance warnings"
        return f"flagged{where}{how_long}, after an interruption or rebalance warning"


class AtMaximum(Obstacle, frozen=True):
    nodes: int
    set_in_cloud: bool

    def __str__(self) -> str:
        whose = "its cloud group's" if self.set_in_cloud else "its"
        return f"at {whose} maximum of {self.nodes}"


class OverCostCap(Obstacle, frozen=True):
    budget: str
    dollars: float
    text = "would pass NodeBudget {budget}'s cap of ${dollars:g} an hour"


class OverResourceCap(Obstacle, frozen=True):
    budget: str
    resource: str
    most: int

    def __str__(self) -> str:
        return f"would pass NodeBudget {self.budget}'s cap of {amount(self.resource, self.most)}"


class Unpriced(Obstacle, frozen=True):
    budget: str
    text = "has no known price, which NodeBudget {budget} needs; set hourlyPrice"


class UnknownSpending(Obstacle, frozen=True):
    budget: str
    group: str
    text = "shares NodeBudget {budget} with {group}, whose cost is unknown; set its hourlyPrice"


class GangTooLarge(Obstacle, frozen=True):
    gang: str
    nodes_left: int
    budget: str | None  # None if the group's own maximum is the limit

    def __str__(self) -> str:
        limit = f"NodeBudget {self.budget}" if self.budget else "its maximum"
        more = count(self.nodes_left, "more node")
        return f"cannot hold the whole gang {self.gang} on the {more} that {limit} allows"


class KeptForAccelerators(Obstacle, frozen=True):
    text = "is kept for pods that use its accelerators (cpuOnlyPods: Never)"


class UnlikeTemplate(Obstacle, frozen=True):
    node: str
    difference: str  # as stored in the group's status
    text = "its node {node} is unlike its template: {difference}"


class Several(Obstacle, frozen=True):
    """More than one obstacle, as when a group's zones each have their own."""

    obstacles: tuple[Obstacle, ...]
    separator: str

    def __str__(self) -> str:
        return self.separator.join(dict.fromkeys(map(str, self.obstacles)))

    def without_countdown(self) -> str:
        distinct = {str(each): each for each in self.obstacles}.values()
        return self.separator.join(each.without_countdown() for each in distinct)


def all_of(found: Iterable[Obstacle | None], separator: str) -> Obstacle | None:
    distinct = tuple(dict.fromkeys(filter(None, found)))
    return Several(distinct, separator) if len(distinct) > 1 else next(iter(distinct), None)
