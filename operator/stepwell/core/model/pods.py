"""Pods, and the shapes that make alike pods one class."""

import re
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.model.devices import Claim
from stepwell.core.model.resources import CPU, MEMORY, Resources, has_accelerator, is_device
from stepwell.core.model.selectors import (
    HOSTNAME,
    Alternatives,
    Labels,
    Requirement,
    Selector,
    Toleration,
    matches,
)

# As in Cluster Autoscaler: pods under this priority buy nothing and keep nothing.
EXPENDABLE_BELOW = -10
# By this label a Deployment's ReplicaSet knows its own pods.
TEMPLATE_HASH = "pod-template-hash"
# The `owner_kind` of a pod that does not exist, and stands in for one that a request foretells.
STAND_IN = "ProvisioningRequest"


class Placement(Struct, frozen=True, cache_hash=True):
    """What a pod asks of a node's labels and taints."""

    # The node selector, then required node affinity. Each must hold.
    nodes: tuple[Alternatives, ...] = ()
    # Where each of its volumes is, or may be made.
    volumes: tuple[Alternatives, ...] = ()
    # Without those for the hold, which would make every held pod a class of its own.
    tolerations: tuple[Toleration, ...] = ()


class PodTerm(NamedTuple):
    """A required affinity or anti-affinity term, its (mis)matchLabelKeys merged in."""

    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...]  # the pod's own, if the term names none and has no selector
    namespace_selector: Selector | None = None


class Spread(NamedTuple):
    """A DoNotSchedule topology spread constraint, its matchLabelKeys merged in."""

    topology_key: str
    selector: Selector
    max_skew: int = 1
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


class HostPort(NamedTuple):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"

    def clashes(self, other: "HostPort") -> bool:
        return (self.port, self.protocol) == (other.port, other.protocol) and (
            self.ip == other.ip or "0.0.0.0" in (self.ip, other.ip)
        )


class SharedVolume(NamedTuple):
    """A volume that several pods mount. It is one attachment, however many a node has."""

    limit: str  # the resource that it counts against
    claim: str  # namespace/name


class Shape(Struct, frozen=True, dict=True, omit_defaults=True):
    """All that decides where a pod may run. Pods of one shape are interchangeable."""

    namespace: str
    requests: Resources  # as the scheduler sums them, with `pods: 1` and without zeros
    labels: Labels = {}
    placement: Placement = Placement()
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    priority: int = 0
    prefer: tuple[str, ...] = ()
    gang: str = ""  # namespace/name of its PodGroup
    # Why no new node can be said to help: a missing volume or claim, an unknown feature.
    unjudgeable: str = ""
    shared_volumes: tuple[SharedVolume, ...] = ()  # its other volumes are among its requests
    device_claims: tuple[Claim, ...] = ()
    consumes: str = ""  # namespace/name of the ProvisioningRequest that asked for its room

    @cached_property
    def key(self) -> str:
        """The same in every process, so it can be stored.

        The resources that stand for devices are left out, as they depend on the other pods.
        """
        own = {name: amount for name, amount in self.requests.items() if not is_device(name)}
        stable = self if len(own) == len(self.requests) else replace(self, requests=own)
        return blake2b(msgspec.json.encode(stable, order="sorted"), digest_size=8).hexdigest()

    @property
    def has_inter_pod_rules(self) -> bool:
        """Whether it has a rule about other pods."""
        return bool(self.host_ports or self.affinity or self.anti_affinity or self.spread)

    @cached_property
    def rules(self) -> tuple[PodTerm | Spread, ...]:
        return (*self.affinity, *self.anti_affinity, *self.spread)

    @cached_property
    def wide_rules(self) -> tuple[PodTerm | Spread, ...]:
        """Those about zones, or about any other domain that is wider than a host."""
        return tuple(rule for rule in self.rules if rule.topology_key != HOSTNAME)

    def requiring(self, requirement: Requirement) -> "Shape":
        """The same, but only for the nodes that meet this too."""
        nodes = (*self.placement.nodes, ((requirement,),))
        return replace(self, placement=replace(self.placement, nodes=nodes))

    def spread_counts(self, spread: Spread, other: "Shape") -> bool:
        """Whether one of its spreads counts the other's pods. An empty selector counts none."""
        in_scope = other.namespace == self.namespace and bool(spread.selector)
        return in_scope and matches(spread.selector, other.labels)

    @cached_property
    def own_host_spreads(self) -> tuple[Spread, ...]:
        """The spreads that limit how many of these very pods one node may have."""
        over_hosts = (spread for spread in self.spread if spread.topology_key == HOSTNAME)
        return tuple(spread for spread in over_hosts if self.spread_counts(spread, self))

    @cached_property
    def wants_accelerator(self) -> bool:
        """Whether it requests one, or shares devices that another pod holds for it."""
        return has_accelerator(self.requests) or any(not c.requests for c in self.device_claims)

    @cached_property
    def bulk(self) -> float:
        """A size to sort by, in CPUs, with 4 GiB counting as one."""
        return self.requests.get(CPU, 0) / 1000 + self.requests.get(MEMORY, 0) / 2**32


class Surge(NamedTuple):
    """Of a pod that asks for its successor to be Ready before it is evicted."""

    detached: bool = False  # Stepwell has taken it out of its ReplicaSet, and it still serves
    single_node_claim: str = ""  # one that a successor could not mount beside it


class Pod(Struct, frozen=True, gc=False):
    """A pod that has not finished."""

    uid: str
    name: str
    workload: str  # namespace/name of its Deployment or other controller, else its own
    shape: Shape
    created: float = 0
    owner_kind: str = ""  # its controller's
    claims: tuple[str, ...] = ()  # namespace/name of each PersistentVolumeClaim that it mounts

    # While it has no node.
    unschedulable: bool = False  # the scheduler has tried it and failed (offline: always)
    gated: bool = False
    pinned: bool = False  # to one node, by name
    nominated_node: str = ""
    scheduler_message: str = ""
    holds: tuple[str, ...] = ()  # the nodes whose hold it tolerates

    # Once it has one.
    node: str = ""
    bound_at: float = 0
    ready: bool = False
    starting: bool = False  # its phase is still Pending

    terminating: bool = False
    daemon: bool = False  # a DaemonSet's or a static pod: it lives and dies with its node
    controlled: bool = True  # something will make another if it is evicted
    runs_to_completion: bool = False  # its restartPolicy is Never or OnFailure
    local_data: bool = False  # a disk-backed emptyDir or a hostPath not declared safe to lose
    # The user's word, which outranks `controlled`, `runs_to_completion` and `local_data`.
    safe_to_evict: bool = False
    do_not_disrupt: bool = False
    do_not_disrupt_until: float = 0  # Karpenter's opt-out may be for a length of time
    evict_on_completion: bool = False  # safe-to-evict: on-completion
    surge: Surge | None = None
    is_stepwell: bool = False  # one of the operator's own replicas
    deletion_cost: str | None = None
    our_deletion_cost: str | None = None  # the value that Stepwell last set

    @property
    def full_name(self) -> str:
        return f"{self.shape.namespace}/{self.name}"

    @property
    def controller(self) -> str:
        """Its workload, told apart from another kind's of the same name."""
        return f"{self.owner_kind}/{self.workload}"

    @property
    def stateful(self) -> bool:
        """Whether its successor is made only once it has gone."""
        return self.owner_kind == "StatefulSet"

    @property
    def users_deletion_cost(self) -> int:
        """Zero unless someone other than Stepwell has set it, to a number."""
        cost = self.deletion_cost
        if cost is None or cost == self.our_deletion_cost:
            return 0
        return int(cost) if re.fullmatch(r"[-+]?[0-9]{1,10}", cost) else 0

    def has_opted_out(self, now: float) -> bool:
        return self.do_not_disrupt or self.evict_on_completion or now < self.do_not_disrupt_until

    @property
    def is_stand_in(self) -> bool:
        return self.owner_kind == STAND_IN

    @property
    def is_static(self) -> bool:
        """Whether it comes with its node, though no DaemonSet foretells it."""
        return self.daemon and self.owner_kind != "DaemonSet"

    @property
    def is_expendable(self) -> bool:
        return self.shape.priority < EXPENDABLE_BELOW

    @property
    def is_workload(self) -> bool:
        """Whether it needs a node, as opposed to coming with one or being on its way out."""
        return not (self.daemon or self.terminating or self.is_expendable or self.is_detached)

    @property
    def is_detached(self) -> bool:
        return self.surge is not None and self.surge.detached


class Deployment(NamedTuple):
    replicas: int
    recreates: bool  # its strategy is Recreate, so two generations must not run at once


class DaemonSet(Struct, frozen=True):
    workload: str  # as on its pods
    shape: Shape  # with the tolerations that the DaemonSet controller adds
    # It looks like a network, storage or device plugin, which a node needs before it is usable.
    essential: bool = False


class PodDisruptionBudget(Struct, frozen=True):
    namespace: str
    name: str
    selector: Selector
    allowed: int
    evicts_unready: bool = False  # a pod that is not Ready may go whatever the allowance
    allows_when_whole: bool = False  # it would allow one if all its pods were Ready
