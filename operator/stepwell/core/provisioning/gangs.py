"""A gang goes whole to the best group that can hold it, in one zone if it can, or buys nothing."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from stepwell.core.model.capacity_requests import CHECK
from stepwell.core.model.causes import obstacles
from stepwell.core.model.pods import Pod
from stepwell.core.model.selectors import ZONE
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.provisioning.offerings import Offering, Offerings
from stepwell.core.provisioning.provisioner import Provisioner
from stepwell.core.scheduling.demand import Demand, classes, count_unplaced
from stepwell.core.scheduling.ledger import Accept, Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.group_state import GroupState


class Gang(NamedTuple):
    """One that cannot run yet."""

    name: str
    needed: int  # how many more of its pods need a node
    may_buy: bool
    topology: tuple[str, ...]  # the labels that its nodes must share
    zones: frozenset[str]  # where its bound pods are


class _Site(NamedTuple):
    state: GroupState
    zone: str | None  # None for any
    buying: bool


def waiting_gangs(snapshot: Snapshot, demands: list[Demand]) -> dict[str, Gang]:
    waiting = {demand.shape.gang for demand in demands} & snapshot.gangs.keys()
    if not waiting:
        return {}
    seats = [
        (p.shape.gang, n) for n in snapshot.nodes for p in n.workloads if p.shape.gang in waiting
    ]
    bound = Counter(gang for gang, _ in seats)
    bound.update(pod.shape.gang for pod in snapshot.pending if pod.nominated_node)
    checks = {each.gang for each in snapshot.requests if each.provisioning_class == CHECK}
    return {
        name: Gang(
            name,
            snapshot.gangs[name] - bound[name],
            may_buy=name not in checks,
            topology=snapshot.gang_topologies.get(name, ()),
            zones=frozenset(node.labels.get(ZONE, "") for gang, node in seats if gang == name),
        )
        for name in sorted(waiting)
        if snapshot.gangs[name] > max(1, bound[name]) or name in checks
    }


def in_turn(demands: list[Demand], gangs: Container[str]) -> list[tuple[str, list[Demand]]]:
    """Each gang with its roles: by priority, those that need accelerators, and then the oldest."""
    roles: dict[str, list[Demand]] = {}
    for demand in demands:
        if demand.shape.gang in gangs:
            roles.setdefault(demand.shape.gang, []).append(demand)

    def turn(name: str) -> tuple[int, bool, float]:
        own = roles[name]
        return (
            -max(each.shape.priority for each in own),
            not any(each.shape.wants_accelerator for each in own),
            min(each.pods[0].created for each in own),
        )

    return [(name, roles[name]) for name in sorted(roles, key=turn)]


def serve_gang(ledger: Ledger, offerings: Offerings, demands: list[Demand], gang: Gang) -> None:
    pods = sorted((pod for demand in demands for pod in demand.pods), key=lambda p: p.created)
    name, needed = gang.name, gang.needed
    if len(pods) - count_unplaced(demands) >= needed:
        return  # on the nodes promised to it
    _unplace(ledger, demands)
    if len(pods) < needed:
        _hold_back(demands, obstacles.GangIncomplete(name, missing=needed - len(pods)))
    elif others := [key for key in gang.topology if key != ZONE]:
        why = f"its PodGroup must share a {others[0]}, and Stepwell can aim only at a zone"
        _hold_back(demands, obstacles.Unjudgeable(why))
    else:
        start, placer = len(ledger.infos), _Placer(ledger, offerings, gang)
        is_placed = placer.place_whole(demands)
        if not is_placed and len(pods) > needed:
            placer.place_whole(_cut_down(ledger, demands, pods[:needed]))
        if not (is_placed or gang.may_buy):
            _hold_back(demands, obstacles.OnlyChecks())
        for info in ledger.planned_nodes(start):
            info.gang = name


def _hold_back(demands: list[Demand], obstacle: obstacles.Obstacle) -> None:
    for demand in demands:
        demand.obstacle = demand.obstacle or obstacle


def _cut_down(ledger: Ledger, demands: list[Demand], quorum: list[Pod]) -> list[Demand]:
    fewer = {demand.shape.key: demand.pods for demand in classes(quorum, ledger)}
    return [replace(d, pods=fewer[d.shape.key]) for d in demands if d.shape.key in fewer]


def _unplace(ledger: Ledger, demands: list[Demand]) -> None:
    for demand in demands:
        if demand.unplaced() < len(demand.pods):
            for info in ledger.infos:
                if planned := info.planned_pods.get(demand.shape.key):
                    ledger.place(demand.shape, info, -planned)


class _Placer:
    def __init__(self, ledger: Ledger, offerings: Offerings, gang: Gang) -> None:
        self._ledger = ledger
        self._offerings = offerings
        self._gang = gang

    def place_whole(self, demands: list[Demand]) -> bool:
        ledger, offerings = self._ledger, self._offerings
        if any(_attempt(each, demands) for each in self._without_buying(_is_ready)):
            return True
        if not self._gang.may_buy:
            return False
        # Another's pod may have taken the first of its nodes, and so left room elsewhere.
        if any(_attempt(each, demands) for each in self._without_buying(self._is_ready_or_coming)):
            return True
        if any(_attempt(self._within(site), demands) for site in self._sites(demands)):
            return True
        has_one_kind = any(not any(offerings.misfit(d, o) for d in demands) for o in offerings.all)
        if has_one_kind or len(demands) == 1:
            return False
        # No one kind of node suits all its roles (a launcher and GPU workers): a group for each.
        # The hardest role goes down the ladder, and the others follow it to its zone.
        checkpoint, (lead, *others) = ledger.checkpoint(), demands
        for site in list(self._sites([lead])):
            has_lead = _attempt(self._within(site), [lead])
            if has_lead and all(self._place_role(demand, site.zone) for demand in others):
                return True
            ledger.rollback(checkpoint)
        return False

    def _place_role(self, demand: Demand, zone: str | None) -> bool:
        sites = (site for site in self._sites([demand]) if zone in (None, site.zone))
        return any(_attempt(self._within(site), [demand]) for site in sites)

    def _without_buying(self, accept: Accept) -> Iterator[Provisioner]:
        def within(zone: str | None) -> Provisioner:
            return Provisioner(
                self._ledger,
                self._offerings,
                lambda info: accept(info) and zone in (None, _zone_of(info)),
                lambda shape, offering: False,
            )

        zones = dict.fromkeys(map(_zone_of, self._ledger.infos))
        return map(within, self._zones(zones))

    def _is_ready_or_coming(self, info: NodeInfo) -> bool:
        """Not a machine of a delivery that has fallen short, since a gang falls back whole."""
        if info.gang != self._gang.name or _is_ready(info):
            return _is_ready(info)
        assert info.state
        return not any(each.zone in ("", info.zone) for each in info.state.memory.backoffs)

    def _sites(self, demands: list[Demand]) -> Iterator[_Site]:
        """The machines that are paid for, then each group down the ladder, zone by zone."""
        ledger, offerings, lead = self._ledger, self._offerings, demands[0]

        def price_per_pod(offering: Offering) -> float:
            pods = min(lead.unplaced(), ledger.capacity(lead.shape, offering.info))
            return offering.price / max(1, pods)

        room = Counter((i.state, i.zone) for i in ledger.with_room_for(lead.shape) if i.state)
        for state in dict.fromkeys(info.state for info in ledger.infos if info.state):
            zones = [zone for (each, zone), _ in room.most_common() if each is state]
            yield from (_Site(state, zone, False) for zone in self._zones(zones))
        on_sale: dict[GroupState, list[str]] = {}
        for tier in offerings.tiers(lead):
            # A zone that has room for some of it already needs fewer machines.
            ranked = sorted(
                tier.offerings, key=lambda o: (price_per_pod(o), -room[o.state, o.info.zone])
            )
            for offering in ranked:
                zones = on_sale.setdefault(offering.state, [])
                if not offering.hoped_for:
                    zones.append(offering.info.zone)
        for state, zones in on_sale.items():
            only_zone = state.zones if len(state.zones) == 1 else ()
            yield from (_Site(state, zone, True) for zone in self._zones([*zones, *only_zone]))

    def _zones(self, zones: Iterable[str]) -> list[str | None]:
        """Each alone, beginning where its bound pods are. Then all together, if that is allowed."""
        gang = self._gang
        named = sorted(dict.fromkeys(filter(None, zones)), key=lambda zone: zone not in gang.zones)
        if gang.topology:
            return [zone for zone in named if gang.zones <= {zone}]
        return [*named, None]

    def _within(self, site: _Site) -> Provisioner:
        def is_there(info: NodeInfo) -> bool:
            return info.state is site.state and site.zone in (None, _zone_of(info))

        return Provisioner(
            self._ledger,
            self._offerings,
            is_there,
            lambda shape, offering: site.buying and is_there(offering.info),
        )


def _is_ready(info: NodeInfo) -> bool:
    return info.origin is Origin.EXISTING


def _zone_of(info: NodeInfo) -> str:
    return info.zone or info.labels.get(ZONE, "")


def _attempt(provisioner: Provisioner, demands: list[Demand]) -> bool:
    checkpoint = provisioner.ledger.checkpoint()
    provisioner.provision(demands)
    if any(demand.unplaced() for demand in demands):
        provisioner.ledger.rollback(checkpoint)
        return False
    return True
