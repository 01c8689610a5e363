"""What can be bought now, and the order in which each pod asks for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from stepwell.core.model import resources as r
from stepwell.core.model.causes import obstacles
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.disruption import DisruptionReason, Phase
from stepwell.core.model.memory import Backoff
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.model.risk import CALM, Risk, has_a_pool_in_each_zone, risks_of
from stepwell.core.model.snapshot import FaultKind, Snapshot
from stepwell.core.provisioning import budgets
from stepwell.core.provisioning.balancing import can_use_balance, detour
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.builder import NodeInfoBuilder
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo
from stepwell.core.state import orders
from stepwell.core.state.backoffs import SLOW_TO_SHOW
from stepwell.core.state.boots import owed_zones
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus
from stepwell.core.state.unaimed_zones import is_left_to_the_cloud
from stepwell_providers.values import FailureCause


@dataclass(slots=True, eq=False)
class Offering:
    """A group's machines in one zone, or in whichever zone the cloud likes."""

    state: GroupState
    info: NodeInfo
    price: float  # a guess by size where none is known: good for comparing, never shown
    nodes: int  # that the group has there
    last_failure: Backoff | None
    closed: Obstacle | None  # why nothing can be bought there now, caps aside
    is_accelerator: bool
    hoped_for: bool  # the zone is the cloud's to choose; see `balancing.py`
    suspicion: int  # 1 each if its group's and its zone's last failure was slow to show
    flagged: obstacles.Flagged | None  # why calmer offerings are asked first
    behind_avoided: bool  # its machines do not come or join, and its group has an avoided zone
    risk: int  # how much its group and its zone are flagged
    no_trade_until: float  # pods that run elsewhere are not moved here before this

    @property
    def is_avoided(self) -> bool:
        return bool(self.flagged and self.flagged.is_avoided)


class Rank(NamedTuple):
    """Lower is asked first."""

    # A group that failed these very pods goes to the back of the queue, however short its
    # back-off. Otherwise two sold-out groups could take turns, and a third never be asked.
    failed_at: float
    # An avoided pool comes after the rest of the pod's ladder, but before a last resort.
    put_off: bool
    preference: int
    last_resort: bool
    tier: int
    suspicion: int
    risk: int


class Tier(NamedTuple):
    rank: Rank
    offerings: list[Offering]


class Standing(NamedTuple):
    """A group's place on a pod's own ladder. Lower is better."""

    preference: int  # by the pod's `stepwell.dev/prefer`
    tier: int


def standing(shape: Shape, state: GroupState | None) -> Standing:
    name, priority = (state.name, state.group.priority) if state else ("", 0)
    preference = shape.prefer.index(name) if name in shape.prefer else len(shape.prefer)
    return Standing(preference, -priority)


class Offerings:
    def __init__(
        self, snapshot: Snapshot, fleet: Fleet, builder: NodeInfoBuilder, ledger: Ledger
    ) -> None:
        self._fleet = fleet
        self._builder = builder
        self._ledger = ledger
        self.caps = list(budgets.caps(snapshot.budgets, fleet.groups.values()))

    @cached_property
    def all(self) -> list[Offering]:
        states = self._fleet.groups.values()
        return [self._offering(state, zone) for state in states for zone in _zones_offered(state)]

    def of_group(self, state: GroupState) -> list[Offering]:
        return [offering for offering in self.all if offering.state is state]

    def available(self, state: GroupState) -> int:
        """How many more machines the group's maximum and the budgets allow."""
        bought = self._ledger.bought
        left: float = state.maximum - state.size - bought.get(state.name, 0)
        for cap in self.caps:
            left = min(left, cap.allows(state.name, bought))
        return max(0, int(left))

    def is_open(self, offering: Offering) -> bool:
        return not offering.closed and self.available(offering.state) > 0

    def capped(self) -> list[Offering]:
        """The offerings that only a maximum or a NodeBudget keeps from selling more."""
        return [each for each in self.all if not each.closed and not self.available(each.state)]

    def has_spent_a_budget(self) -> bool:
        """Whether a NodeBudget keeps some offering from selling more."""
        return any(self.binding_cap(offering.state) for offering in self.capped())

    def crowding(self, offering: Offering) -> tuple[int, int]:
        """Among equals, the smallest group grows, in its emptiest zone."""
        name, ledger = offering.state.name, self._ledger
        in_zone = offering.nodes + ledger.bought_in[name, offering.info.zone]
        return offering.state.size + ledger.bought[name], in_zone

    def detour(self, offering: Offering, suitable: Sequence[Offering]) -> int:
        """How many useless machines may come first, if any of the suitable offerings would do."""
        if not offering.hoped_for:
            return 0
        siblings = self.of_group(offering.state)
        hopes = [each for each in siblings if each.hoped_for and not each.closed]
        machines = {each.info.zone: self.crowding(each)[1] for each in hopes}
        return detour(machines, [each.info.zone for each in suitable if each in hopes])

    def tiers(self, demand: Demand, among: Iterable[Offering] | None = None) -> list[Tier]:
        """The open offerings that fit the pod, best first."""
        since = demand.waiting_since()
        ranked = [
            (_rank(demand.shape, since, offering), offering)
            for offering in (self.all if among is None else among)
            if not self.misfit(demand, offering) and self.is_open(offering)
            if not (offering.is_avoided and self._can_stay_put(demand))
        ]
        ranked.sort(key=lambda pair: pair[0])
        return [
            Tier(rank, [offering for _, offering in pairs])
            for rank, pairs in groupby(ranked, key=lambda pair: pair[0])
        ]

    def misfit(self, demand: Demand, offering: Offering) -> Obstacle | None:
        """Why a machine of this kind would be of no use to the pod."""
        shape, group = demand.shape, offering.state.group
        if offering.hoped_for:
            unzoned = self._builder.from_template(offering.state, "")
            if not can_use_balance(shape, unzoned):
                return obstacles.Unaimed()
        obstacle = (
            demand.obstacle
            or demand.group_obstacles.get(group.name)
            or filters.vacant_obstacle(shape, offering.info)
            or self._ledger.obstacle(shape, offering.info, in_any_order=True)
        )
        cpu_only = offering.is_accelerator and not shape.wants_accelerator
        if not obstacle and cpu_only and group.scale_up.cpu_only_pods == "Never":
            return obstacles.KeptForAccelerators()
        return obstacle

    def fitting(self, demand: Demand, among: Iterable[Offering]) -> list[Offering]:
        return [offering for offering in among if not self.misfit(demand, offering)]

    def obstacle(self, demand: Demand, state: GroupState) -> Obstacle | None:
        """Why the group cannot give the pod a new node now, its affinity and spread aside."""
        offered = self.of_group(state)
        if not offered:
            return demand.obstacle or _unavailability(state, self._fleet.now)
        if fitting := self.fitting(demand, offered):
            return obstacles.all_of(map(self.shortage, fitting), "; ")
        return self.misfit(demand, offered[0])

    def shortage(self, offering: Offering) -> Obstacle | None:
        """Why no machine of this kind can be had now."""
        state, bought = offering.state, self._ledger.bought
        if offering.closed:
            return offering.closed
        if state.size + bought[state.name] >= state.maximum:
            return obstacles.AtMaximum(state.maximum, state.maximum != state.group.max_nodes)
        cap = self.binding_cap(state)
        return cap.obstacle(state.name) if cap else None

    def binding_cap(self, state: GroupState) -> budgets.Cap | None:
        bought = self._ledger.bought
        return next((cap for cap in self.caps if not cap.allows(state.name, bought)), None)

    def _can_stay_put(self, demand: Demand) -> bool:
        """Whether only a rebalance warning moves its unplaced pods, so that they need no node."""
        return all(map(self._is_only_at_risk, demand.pods[-max(1, demand.unplaced()) :]))

    def _is_only_at_risk(self, pod: Pod) -> bool:
        if pod.node not in self._fleet.managed:
            return False
        state, status = self._fleet.managed[pod.node]
        drain = status.marks.drain
        if not drain or (drain.reason, drain.phase) != (DisruptionReason.REBALANCED, Phase.WAITING):
            return False
        # A retirement has the same drain, but is not counted, and its machine is sure to go.
        return status.machine.name in state.memory.interrupted

    def _offering(self, state: GroupState, zone: str) -> Offering:
        now, info = self._fleet.now, self._builder.from_template(state, zone)
        there = [status for status in state.live_machines if status.machine.zone == zone]
        failure = _last_failure(state, zone, now)
        slow_zones = [b.zone for b in state.memory.backoffs if b.cause in SLOW_TO_SHOW]
        risks = risks_of(state.memory)
        of_group = risks.get("", CALM)
        of_zone = risks.get(zone, CALM) if has_a_pool_in_each_zone(state.memory) else of_group
        has_an_avoided_pool = any(now < risk.avoided_until for risk in risks.values())
        return Offering(
            state,
            info,
            price=_guess_price(info.allocatable) if state.price is None else state.price,
            nodes=len(there) + (owed_zones(state)[zone] if state.awaited else 0),
            last_failure=failure,
            closed=_unavailability(state, now) or _pause(failure, there, zone, now),
            is_accelerator=info.is_accelerator,
            hoped_for=bool(zone) and not state.can_aim,
            suspicion=sum(each in ("", zone) for each in slow_zones),
            flagged=_flag((of_group, of_zone), now),
            behind_avoided=zone in slow_zones and has_an_avoided_pool,
            risk=of_group.level(now) + of_zone.level(now),
            no_trade_until=max(of_group.flagged_until, of_zone.flagged_until),
        )


def _zones_offered(state: GroupState) -> tuple[str, ...]:
    """The empty zone leaves the choice to the cloud."""
    if state.template is None:
        return ()
    if state.can_aim and state.zones:
        return state.zones
    return ("", *state.zones) if is_left_to_the_cloud(state) else ("",)


def _last_failure(state: GroupState, zone: str, now: float) -> Backoff | None:
    """With no zone named, the zones' own failures count once the cloud has none left to choose."""
    backoffs = state.memory.backoffs
    paused = {backoff.zone for backoff in backoffs if now < backoff.until}
    zones = state.zones if not zone and paused.issuperset(state.zones) else (zone,)
    counted = (backoff for backoff in backoffs if backoff.zone in ("", *zones))
    return max(counted, key=lambda backoff: backoff.until, default=None)


def _flag(risks: Sequence[Risk], now: float) -> obstacles.Flagged | None:
    """The gravest of them."""
    avoided = max(risks, key=lambda risk: risk.avoided_until)
    if now < avoided.avoided_until:
        return obstacles.Flagged(avoided.zone, is_avoided=True, wait=avoided.avoided_until - now)
    flagged = max(risks, key=lambda risk: risk.flagged_until)
    if now < flagged.flagged_until:
        return obstacles.Flagged(flagged.zone, is_avoided=False, wait=flagged.flagged_until - now)
    return None


def _rank(shape: Shape, waiting_since: float, offering: Offering) -> Rank:
    failure = offering.last_failure
    failed_at = failure.failed_at if failure and waiting_since <= failure.failed_at else 0
    preference, tier = standing(shape, offering.state)
    last_resort = offering.is_accelerator and not shape.wants_accelerator
    is_very_last = last_resort and offering.state.name not in shape.prefer
    put_off = offering.is_avoided or offering.behind_avoided or is_very_last
    return Rank(
        failed_at, put_off, preference, last_resort, tier, offering.suspicion, offering.risk
    )


def _unavailability(state: GroupState, now: float) -> Obstacle | None:
    """Why the whole group sells nothing now."""
    group = state.group
    if state.conflict:
        return state.conflict
    if group.invalid:
        return obstacles.InvalidSpec()
    if group.deleting:
        return obstacles.Deleting()
    if group.paused == "all":
        return obstacles.Paused()
    if group.unschedulable:
        return obstacles.Unschedulable()
    return _unreadability(state, now)


def _unreadability(state: GroupState, now: float) -> Obstacle | None:
    seen, fault = state.view.observation, state.view.read_fault
    if fault is None or fault.kind is FaultKind.LOADING:
        return None if seen else obstacles.NotReadYet()
    # Pods wait out a passing fault, rather than pay for a worse group.
    patience = {
        FaultKind.THROTTLED: state.group.scale_up.provision_timeout,
        FaultKind.UNREACHABLE: orders.PATIENCE,
        FaultKind.BEHIND: orders.PATIENCE,
    }.get(fault.kind, 0)
    return None if seen and now < fault.since + patience else obstacles.Unreadable(fault.message)


def _pause(
    failure: Backoff | None, there: list[MachineStatus], zone: str, now: float
) -> Obstacle | None:
    if failure and now < failure.until:
        return obstacles.BackedOff(failure.cause, failure.zone, wait=failure.until - now)
    if any(status.written_off for status in there):
        return obstacles.BackedOff(FailureCause.NEVER_JOINED, zone)
    return None


def _guess_price(allocatable: r.Resources) -> float:
    cpus, gibibytes = allocatable.get(r.CPU, 0) / 1000, allocatable.get(r.MEMORY, 0) / 2**30
    return 0.035 * cpus + 0.004 * gibibytes + 0.7 * r.has_accelerator(allocatable)


def grow(ledger: Ledger, offerings: Offerings, state: GroupState, nodes: int) -> list[NodeInfo]:
    """Buy nodes that the group must have with or without pods for them."""

    def preference(offering: Offering) -> tuple[int, int, tuple[int, int]]:
        return offering.suspicion, offering.risk, offerings.crowding(offering)

    on_sale = [each for each in offerings.of_group(state) if not (each.closed or each.hoped_for)]
    count = min(nodes, offerings.available(state)) if on_sale else 0
    return [ledger.buy(min(on_sale, key=preference).info) for _ in range(count)]
