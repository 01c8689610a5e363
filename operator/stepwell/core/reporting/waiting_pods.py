"""Where each waiting pod is going, or what each group's obstacle is.

Ask before the drains are advanced: they plan pods and buy nodes in the same ledger.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from stepwell.core.model.causes import obstacles
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.plan import Planned, Unplaced
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.model.volumes import LocalVolume
from stepwell.core.provisioning.offerings import Offering, Offerings, standing
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import Origin
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState


class Stuck(NamedTuple):
    """Pending pods of one shape that nothing can take."""

    pods: list[Pod]
    obstacle: Obstacle | None  # that no group could get past
    by_group: Mapping[str, Obstacle]  # down the ladder
    unaimed: set[str]  # the groups that could take them if they could be aimed at a zone
    budgets: set[str]  # the NodeBudgets that hold them back


class Placed(NamedTuple):
    """Waiting pods of one shape that are planned on one node, or on a group's nodes to come."""

    pods: list[Pod]
    group: str  # empty on a node of no group
    node: str  # empty until there is one
    is_new: bool  # this pass buys their nodes
    is_last_resort: bool  # they are CPU-only pods, on accelerator nodes
    passed_over: Mapping[str, Obstacle]  # the better groups


class Explained(NamedTuple):
    stuck: list[Stuck]
    placed: list[Placed]
    ordered: Mapping[str, int]  # by group: the machines that are asked for now

    def fallbacks(self) -> set[str]:
        """The groups that are bought from because a better one could not deliver."""
        return {each.group for each in self.placed if each.passed_over}

    def pods_needing_aim(self, group: str) -> int:
        return sum(len(each.pods) for each in self.stuck if group in each.unaimed)

    def pods_held_back(self, budget: str) -> int:
        return sum(len(each.pods) for each in self.stuck if budget in each.budgets)

    def unplaced_rows(self) -> list[Unplaced]:
        """One for each workload, with the obstacles of its first shape."""
        pods = Counter(pod.workload for each in self.stuck for pod in each.pods)
        first = {pod.workload: each for each in reversed(self.stuck) for pod in each.pods}
        return [
            Unplaced(name, pods[name], _in_words(first[name].by_group)) for name in sorted(pods)
        ]

    def planned_rows(self) -> list[Planned]:
        return [
            Planned(tuple(p.pods), p.group, p.node, _in_words(p.passed_over)) for p in self.placed
        ]


def explain(
    fleet: Fleet,
    ledger: Ledger,
    offerings: Offerings,
    demands: list[Demand],
    unplaced: list[Demand],
    volumes: Iterable[LocalVolume],
) -> Explained:
    explainer = _Explainer(fleet, ledger, offerings)
    local_claims = {volume.claim for volume in volumes} if unplaced else set()
    return Explained(
        stuck=[explainer.stuck(demand, local_claims) for demand in unplaced],
        placed=explainer.placed(demands),
        ordered={
            name: n for name, n in ledger.bought.items() if fleet.can_order(fleet.groups[name])
        },
    )


class _Explainer:
    def __init__(self, fleet: Fleet, ledger: Ledger, offerings: Offerings) -> None:
        self._fleet = fleet
        self._ledger = ledger
        self._offerings = offerings

    def placed(self, demands: list[Demand]) -> list[Placed]:
        by_key = {demand.shape.key: demand for demand in demands}
        gathered: dict[tuple[str, str, str, bool], list[Pod]] = defaultdict(list)
        has_accelerators: dict[str, bool] = {}
        for info in (info for info in self._ledger.infos if info.assigned):
            has_accelerators[info.group_name] = info.is_accelerator
            place = (
                info.group_name,
                info.node.name if info.node else "",
                info.origin is Origin.PLANNED,
            )
            for key, pods in groupby(info.assigned, key=attrgetter("shape.key")):
                gathered[key, *place] += pods
        placed = []
        for (key, group, node, is_new), alike in gathered.items():
            demand = by_key[key]
            better = self._passed_over(demand, self._fleet.groups[group]) if is_new else {}
            is_last_resort = has_accelerators[group] and not demand.shape.wants_accelerator
            placed.append(Placed(alike, group, node, is_new, is_last_resort, better))
        return placed

    def stuck(self, demand: Demand, local_claims: set[str]) -> Stuck:
        pods = [pod for pod in demand.pods[-demand.unplaced() :] if not pod.node]
        by_group = {name: self._obstacle(demand, s) for name, s in self._fleet.groups.items()}
        unaimed = {name for name, each in by_group.items() if isinstance(each, obstacles.Unaimed)}
        claims = [claim for pod in pods for claim in pod.claims if claim in local_claims]
        if claims and not self._offerings.fitting(demand, self._offerings.all):
            by_group = dict.fromkeys(by_group, obstacles.VolumeOutOfReach(claims[0]))
        return Stuck(pods, demand.obstacle, by_group, unaimed, self._budgets_in_the_way(demand))

    def _obstacle(self, demand: Demand, state: GroupState) -> Obstacle:
        # A zone that is short of machines is more of a cause than those that are not.
        if obstacle := self._offerings.obstacle(demand, state):
            return obstacle
        fitting = self._offerings.fitting(demand, self._offerings.of_group(state))
        by_zone = (self._obstacle_beside_others(demand.shape, each) for each in fitting)
        return obstacles.all_of(by_zone, ", ") or obstacles.NotReadYet()

    def _obstacle_beside_others(self, shape: Shape, offering: Offering) -> Obstacle:
        """For an offering that is on sale, and would fit the pod if it were alone."""
        if obstacle := self._ledger.obstacle(shape, offering.info):
            return obstacle
        if shape.gang:
            name, left = offering.state.name, self._offerings.available(offering.state)
            caps = (c for c in self._offerings.caps if c.allows(name, self._ledger.bought) == left)
            return obstacles.GangTooLarge(shape.gang, left, next((c.budget for c in caps), None))
        # Where the zone is only hoped for, the other zones would fill the group first.
        return obstacles.Unaimed() if offering.hoped_for else obstacles.NoRoomBesideItsPeers()

    def _budgets_in_the_way(self, demand: Demand) -> set[str]:
        offerings = self._offerings
        if not offerings.caps:
            return set()
        return {
            cap.budget
            for offering in offerings.all
            if (cap := offerings.binding_cap(offering.state))
            if not offerings.misfit(demand, offering)
        }

    def _passed_over(self, demand: Demand, chosen: GroupState) -> dict[str, Obstacle]:
        """The better groups that would have fitted."""
        offerings, place = self._offerings, standing(demand.shape, chosen)
        better = (each for each in offerings.all if standing(demand.shape, each.state) < place)
        return {
            offering.state.name: obstacle
            for offering in offerings.fitting(demand, better)
            if (obstacle := offerings.shortage(offering) or _why_asked_last(demand, offering))
        }


def _why_asked_last(demand: Demand, offering: Offering) -> Obstacle | None:
    """It is avoided, or it failed these very pods, which counts even once its back-off is over."""
    failure = offering.last_failure
    if failure and demand.pods[0].created <= failure.failed_at:
        return obstacles.BackedOff(failure.cause)
    return offering.flagged if offering.is_avoided else None


def _in_words(by_group: Mapping[str, Obstacle]) -> dict[str, str]:
    return {group: str(obstacle) for group, obstacle in by_group.items()}
