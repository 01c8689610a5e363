"""What a replay takes and gives. Times are in seconds from the trace's start, and money in USD.

`replay.replay(objects, pods, conditions, progress)` turns the first into the second. All of these
values can be pickled, so that a second ladder can be replayed in another process.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct

from stepwell.core.model.prices import known_sum
from stepwell.core.model.resources import Resources
from stepwell.core.model.selectors import Toleration
from stepwell.manifests.kinds import Kind
from stepwell_providers.values import CapacityType

# The user's NodeGroups, NodeBudgets, DaemonSets, PodDisruptionBudgets and so on.
Objects = Sequence[tuple[Kind, Mapping[str, Any]]]
# Told now and then how much is done, from 0 to 1.
Progress = Callable[[float], None]


class PodKind(StrEnum):
    SERVICE = "service"  # it may be evicted
    JOB = "job"  # its restartPolicy is Never


class SpreadOver(StrEnum):
    ZONE = "zone"
    HOST = "host"


class TracePod(Struct, frozen=True):
    """A piece of work. If its pod is evicted or lost, another is made for the time that is left."""

    name: str
    created: float
    duration: float  # of running, so a wait delays its end
    requests: Resources  # CPU in millicores, everything else in its base unit
    tolerations: tuple[Toleration, ...] = ()
    workload: str = ""  # rows that share one are replicas, and have the same kind and spread
    kind: PodKind = PodKind.SERVICE
    spread: SpreadOver | None = None  # hard, with a skew of 1, among its workload's pods


class Conditions(Struct, frozen=True):
    """How the cloud and the operator are set. Only spot groups run short or are interrupted."""

    seed: int = 0
    boot_delay: float = 60  # from a launch to a Ready node; each machine's is within 20% of it
    # docs/simulate.md says which measurements the shortages' defaults follow from.
    shortages_per_day: float = 2  # of each group in each zone
    shortage_length: float = 30 * 60  # the mean
    interruptions_per_day: float = 0.01  # of each machine
    pod_deletion_cost: bool = False  # the operator's option of that name


class Fate(StrEnum):
    FINISHED = "Finished"
    STARVED = "Starved"  # a group can hold it, but it was still waiting when all else was over
    UNFIT = "Unfit"  # no group can hold it


class PodOutcome(Struct, frozen=True):
    name: str
    fate: Fate
    wait: float | None  # until it first ran; None if it never did
    evictions: int = 0  # by Stepwell's choice
    interruptions: int = 0  # times that it lost its node to the cloud, warned or not


class Shortage(Struct, frozen=True, order=True):
    start: float
    end: float
    zone: str


class GroupOutcome(Struct, frozen=True):
    name: str
    priority: int
    capacity_type: CapacityType
    hourly_price: float | None  # None if unknown, and then the cost is 0
    price_assumed: bool  # whether that is an estimate, and neither the user's nor a list price
    on_demand_price: float | None  # what the baseline would pay for such a machine
    cost: float
    node_hours: float  # from each machine's launch to its end
    launches: int
    interruptions: int
    machines: tuple[tuple[float, int], ...]  # each change: its time, and the count from then on
    zones: tuple[str, ...]
    shortages: tuple[Shortage, ...]  # by their start, whether or not anyone asked


class Outcome(Struct, frozen=True):
    duration: float
    pods: tuple[PodOutcome, ...]  # in the order given
    groups: tuple[GroupOutcome, ...]  # down the ladder
    # Each resource times seconds: of the trace's running pods, and of the machines paid for.
    requested: Mapping[str, float]
    allocatable: Mapping[str, float]
    eviction_times: tuple[float, ...] = ()  # one for each of `evictions`, in order

    @property
    def cost(self) -> float:
        return sum(group.cost for group in self.groups)

    @property
    def cost_at_on_demand_prices(self) -> float | None:
        """Of the very same machine hours. None if a price is unknown."""
        return known_sum(
            None if group.on_demand_price is None else group.on_demand_price * group.node_hours
            for group in self.groups
            if group.launches
        )

    @property
    def node_hours(self) -> float:
        return sum(group.node_hours for group in self.groups)

    @property
    def spot_node_hours(self) -> float:
        return sum(g.node_hours for g in self.groups if g.capacity_type is CapacityType.SPOT)

    @property
    def evictions(self) -> int:
        return sum(pod.evictions for pod in self.pods)

    @property
    def interruptions(self) -> int:
        """Of machines."""
        return sum(group.interruptions for group in self.groups)
