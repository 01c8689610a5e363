"""Nodes, and what Stepwell remembers on them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from stepwell.core.model.disruption import Drain, Phase
from stepwell.core.model.pods import Pod, SharedVolume
from stepwell.core.model.resources import Resources, total
from stepwell.core.model.selectors import Labels
from stepwell_providers.values import Taint

GROUP_LABEL = "stepwell.dev/node-group"
CAPACITY_TYPE_LABEL = "stepwell.dev/capacity-type"
DRIFTED_LABEL = "stepwell.dev/drifted"
TAG_PREFIX = "tag.stepwell.dev/"
NO_LOAD_BALANCERS_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
HOLD_TAINT = "stepwell.dev/hold"
DRAIN_TAINT = "stepwell.dev/draining"
UNNEEDED_TAINT = "stepwell.dev/unneeded"  # PreferNoSchedule
FILL_LAST_TAINT = "stepwell.dev/fill-last"  # PreferNoSchedule
_OWN_TAINTS = (HOLD_TAINT, DRAIN_TAINT, UNNEEDED_TAINT, FILL_LAST_TAINT)
# Kubernetes' word that a node has shut down, so that its pods and their disks need not wait for it.
OUT_OF_SERVICE = Taint("node.kubernetes.io/out-of-service", "stepwell", "NoExecute")

# For this long after it is Ready, a node may still be getting its DaemonSets, labels and pods.
FRESH = 60
# A Ready node's hold ends this long after the scheduler's last progress with its pods.
HOLD_PATIENCE = 30


class Hold(Struct, frozen=True, rename="camel"):
    until: float
    pods: Mapping[str, int]  # by shape key; none from the node's arrival until the next pass

    def deadline(self, node: "Node", last_progress: float = 0) -> float:
        if node.ready:
            return min(self.until, max(node.ready_changed, last_progress) + HOLD_PATIENCE)
        return self.until


class Marks(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Stored in the node's annotations, so a restart loses none of it."""

    unneeded_since: float | None = None
    drain: Drain | None = None
    spared_until: float | None = None  # after an abandoned drain
    failed_surges: int = 0  # its drains that were abandoned as no successor turned Ready
    hold: Hold | None = None
    labels: tuple[str, ...] = ()  # the keys that Stepwell added, and may take away
    cordoned: bool = False  # by Stepwell
    finishing: bool = False  # it is worth giving back, once its Jobs have finished
    kept_clear: bool = False  # evicted pods should pass it by: it is headroom, or a trade's
    fill_last: bool = False  # new pods should use the other nodes' room first
    bought_for: str = ""  # the ID of the trade under way whose pods it is to take
    # While a trade moves pods: the only ones that may land on the node, by shape key. It is empty
    # on the nodes that the trade gives back, so that no pod lands there.
    kept_for: Mapping[str, int] | None = None
    called_off: str = ""  # the ID of a trade that turned out not to work for it
    overdue: bool = False  # it is soon to be replaced for its health, age or template
    out_of_service: bool = False  # it is dead, and its machine has been terminated

    @property
    def has_hold_taint(self) -> bool:
        return self.hold is not None or self.kept_for is not None

    @property
    def is_going(self) -> bool:
        return self.drain is not None or self.unneeded_since is not None

    @property
    def repels_softly(self) -> bool:
        """Whether the scheduler prefers the nodes that have none of Stepwell's taints."""
        return self.has_unneeded_taint or self.fill_last

    @property
    def has_unneeded_taint(self) -> bool:
        return self.is_going or self.finishing or self.kept_clear or self.overdue

    @property
    def is_draining(self) -> bool:
        """A drain that waits for its replacement has not touched the node yet."""
        return self.drain is not None and self.drain.phase is not Phase.WAITING


class Overrides(Struct, frozen=True):
    """One node's own settings, from `stepwell node set`. None leaves the group's value."""

    cpu_rate: float | None = None
    memory_rate: float | None = None
    slots: int | None = None  # for the whole node
    encoder_slots: int | None = None
    gpu_slots: Mapping[int, int] = {}  # by card, from 0; other cards keep the group's value
    gpu_encoder_slots: Mapping[int, int] = {}
    tags: tuple[str, ...] | None = None
    unschedulable: bool | None = None


class Problem(NamedTuple):
    """A condition that says that a node is unhealthy."""

    condition: str  # such as KernelDeadlock=True
    since: float


class Node(Struct, frozen=True, dict=True):
    name: str
    uid: str
    provider_id: str
    allocatable: Resources  # with its CSINode's attach limits
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    version: str = ""  # resourceVersion
    created: float = 0
    ready: bool = True
    ready_changed: float = 0
    problem: Problem | None = None  # the oldest that a monitoring agent reports
    cordoned: bool = False
    deleting: bool = False
    do_not_disrupt: bool = False
    marks: Marks = Marks()
    overrides: Overrides = Overrides()
    pods: tuple[Pod, ...] = ()
    taints_added: Mapping[Taint, float] = {}  # the `timeAdded` of those that have one

    def is_fresh(self, now: float) -> bool:
        return now < self.ready_changed + FRESH

    @property
    def has_drain_taint(self) -> bool:
        return any(taint.key == DRAIN_TAINT for taint in self.taints)

    @property
    def has_users_cordon(self) -> bool:
        return self.cordoned and not self.marks.cordoned

    @property
    def is_vacated(self) -> bool:
        # A dead kubelet never confirms that a pod has gone.
        return all(pod.daemon or (pod.terminating and not self.ready) for pod in self.pods)

    # A node is rebuilt only when it or its pods change, so these outlive a pass.

    @cached_property
    def machine_name(self) -> str:
        return self.provider_id.rpartition("/")[2]

    @cached_property
    def used(self) -> Resources:
        attached = ({volume.limit: 1} for volume in self.shared_volumes)
        return total(chain((pod.shape.requests for pod in self.pods), attached))

    @cached_property
    def shared_volumes(self) -> frozenset[SharedVolume]:
        return frozenset(volume for pod in self.pods for volume in pod.shape.shared_volumes)

    @cached_property
    def workloads(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.pods if pod.is_workload)

    @cached_property
    def requested(self) -> Resources:
        """By its workloads alone, which is what would have to fit elsewhere."""
        return total(pod.shape.requests for pod in self.workloads)

    @cached_property
    def tenancy(self) -> frozenset[str]:
        return frozenset(pod.uid for pod in self.workloads)

    @cached_property
    def evictable(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.pods if not pod.daemon and not pod.terminating)

    @cached_property
    def detached(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.evictable if pod.is_detached)

    @cached_property
    def unready_controllers(self) -> frozenset[str]:
        return frozenset(p.controller for p in self.workloads if not (p.ready and self.ready))

    @cached_property
    def last_binding(self) -> float:
        return max((pod.bound_at for pod in self.evictable), default=0)

    @cached_property
    def repellers(self) -> tuple[Pod, ...]:
        """The pods that can keep others away."""
        return tuple(p for p in self.pods if p.shape.anti_affinity or p.shape.host_ports)


def nodes_by_group(nodes: Iterable[Node]) -> defaultdict[str, list[Node]]:
    """By their label. Those with none are under the empty name."""
    found = defaultdict(list)
    for node in nodes:
        found[node.labels.get(GROUP_LABEL, "")].append(node)
    return found


def is_own_taint(taint: Taint) -> bool:
    return taint.key in _OWN_TAINTS or taint == OUT_OF_SERVICE


def hold_taint(node: str) -> Taint:
    return Taint(HOLD_TAINT, node)
