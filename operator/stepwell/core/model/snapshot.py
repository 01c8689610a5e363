"""Everything that a pass may look at."""

import sys
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.model.capacity_requests import ProvisioningRequest
from stepwell.core.model.devices import Dra, ExpectedDevices
from stepwell.core.model.groups import Group, NodeBudget
from stepwell.core.model.nodes import Node, nodes_by_group
from stepwell.core.model.pods import DaemonSet, Deployment, Pod, PodDisruptionBudget
from stepwell.core.model.provider_ids import machine_of
from stepwell.core.model.selectors import Labels
from stepwell.core.model.volumes import LocalVolume
from stepwell_providers.values import Description, ErrorReason, Notice, Observation, Receipt

# How long a warning with no deadline of its own is heeded.
NOTICE_LIFETIME = 600


class FaultKind(Enum):
    LOADING = auto()  # not read yet
    BEHIND = auto()  # the read is older than one before it
    THROTTLED = auto()
    UNREACHABLE = auto()
    BROKEN = auto()  # until the user mends something


class CloudFault(Struct, frozen=True):
    """Why calls about a cloud group do not get through."""

    kind: FaultKind
    since: float
    reason: str = ""  # for a condition; the core acts on those in `ErrorReason`
    message: str = ""

    @property
    def is_absence(self) -> bool:
        """Whether the cloud has said that there is no such group."""
        return self.reason in (ErrorReason.NOT_FOUND, ErrorReason.NOT_CREATED)


class Answer(Struct, frozen=True):
    token: str
    receipt: Receipt | None  # None: the order was never sent


class CloudView(Struct, frozen=True):
    """The last good reads of a cloud group."""

    description: Description | None = None
    observation: Observation | None = None
    read_fault: CloudFault | None = None  # of the latest read
    write_fault: CloudFault | None = None  # of the latest change
    unprepared: str = ""  # why the cloud group's settings could not be made
    cannot_terminate: str = ""  # why a recent termination was refused
    busy: bool = False  # a change is under way, or has not been observed yet
    answer: Answer | None = None  # to the latest order
    inferred: bool = False  # no cloud was read: the observation is made from the group's Nodes

    @property
    def cloud_id(self) -> str:
        return self.description.id if self.description else ""


class ClusterAutoscaler(Struct, frozen=True):
    """A live Cluster Autoscaler."""

    groups: frozenset[str] | None = None  # the cloud groups that it names; None if it does not say


class NodeUpdate(Struct, frozen=True):
    """The cluster's owner is replacing a node."""

    nodes: frozenset[str]  # the names of that node and of its replacement
    valid_until: float  # an announcement that outlasts this was left behind


class Effort(NamedTuple):
    """How far one pass may search for savings. It counts work, as the core has no clock."""

    pods: int  # on the nodes that it examines
    trades: int  # that the solver prices; one of many pods counts as several
    replacements: int  # of overdue nodes, that it tries in vain


# In a large cluster the next pass goes on where this one stopped, so no pending pod waits on it.
BRIEF = Effort(pods=800, trades=40, replacements=5)
THOROUGH = Effort(pods=10_000, trades=600, replacements=200)


class Options(Struct, frozen=True):
    hold: bool = True  # nodes may be held at all; if not, any hold is lifted
    hold_purchases: bool = True  # work out whether this pass's purchase needs a hold
    slices: bool = True  # a backlog that is too long for one pass is bought for in several
    pod_deletion_cost: bool = False
    surge: bool = False  # pods may be taken out of their ReplicaSets
    consolidate: bool = True  # look for nodes to give back in this pass
    effort: Effort = BRIEF
    skip_waits: bool = False  # every wait before a scale-down counts as over
    assume_daemons: bool = False  # every node runs its DaemonSets, though their pods are not shown

    def as_preview(self) -> "Options":
        """For a plan that is only shown: it can store no timer or hold, and no pod waits on it."""
        return replace(self, skip_waits=True, hold_purchases=False, effort=THOROUGH)


class Snapshot(Struct, frozen=True):
    groups: tuple[Group, ...] = ()
    budgets: tuple[NodeBudget, ...] = ()
    nodes: tuple[Node, ...] = ()  # each with its pods
    # Pods without a node. Offline, one value may be repeated to stand for many replicas.
    pending: tuple[Pod, ...] = ()
    daemon_sets: tuple[DaemonSet, ...] = ()
    deployments: Mapping[str, Deployment] = {}  # by namespace/name; read only for surges
    disruption_budgets: tuple[PodDisruptionBudget, ...] = ()
    local_volumes: tuple[LocalVolume, ...] = ()
    namespaces: Mapping[str, Labels] = {}
    gangs: Mapping[str, int] = {}  # each PodGroup's minMember, by namespace/name
    gang_topologies: Mapping[str, tuple[str, ...]] = {}  # the labels that its nodes must share
    requests: tuple[ProvisioningRequest, ...] = ()
    dra: Dra | None = None  # None in a cluster with no DeviceClass or ResourceSlice

    # Set by `translation.py`.
    is_translated: bool = False
    expected_devices: Mapping[str, ExpectedDevices] = {}  # by NodeGroup name

    clouds: Mapping[str, CloudView] = {}  # by NodeGroup name
    notices: tuple[Notice, ...] = ()
    node_updates: tuple[NodeUpdate, ...] = ()
    cluster_autoscaler: ClusterAutoscaler | None = None
    unwritable: frozenset[str] = frozenset()  # UIDs of nodes that the API server lets us not change
    unholdable: frozenset[str] = frozenset()  # UIDs of pods whose toleration it has refused
    options: Options = Options()


def with_nodes(snapshot: Snapshot, nodes: Sequence[Node]) -> Snapshot:
    """For clouds that were never read: each group holds just the nodes that carry its label."""
    members = nodes_by_group(nodes)

    def holding(view: CloudView, group: str) -> CloudView:
        machines = tuple(map(machine_of, members[group]))
        seen = Observation(len(machines), 0, sys.maxsize, machines)
        return CloudView(view.description, seen, inferred=True)

    clouds = {group: holding(view, group) for group, view in snapshot.clouds.items()}
    return replace(snapshot, nodes=tuple(nodes), clouds=clouds)


def with_only_booked_requests(snapshot: Snapshot) -> Snapshot:
    """The ProvisioningRequests that are left keep their room, and buy nothing."""
    booked = tuple(each for each in snapshot.requests if "Provisioned" in each.true_since)
    return replace(snapshot, requests=booked)
