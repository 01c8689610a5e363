"""Gives waiting pods their zones, so that what is left of their rules is about hosts alone."""

from bisect import insort
from collections import Counter
from collections.abc import Collection
from itertools import chain, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.model.pods import Shape
from stepwell.core.model.selectors import HOSTNAME, Alternatives, Requirement, Selector
from stepwell.core.provisioning.domain_search import DomainSearch, Family, Place, Supply
from stepwell.core.provisioning.offerings import Offering, Tier
from stepwell.core.provisioning.relations import Relations, connected
from stepwell.core.provisioning.scope import Scope
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.node_info import NodeInfo, Origin


class Quota(NamedTuple):
    """So many of a demand's pods go to any of these domains."""

    pods: int
    domains: Alternatives
    offerings: frozenset[Offering]  # that they may buy


def choose_domains(scope: Scope, demands: list[Demand]) -> dict[Demand, list[Quota]]:
    """A demand's quotas may leave pods out. It is absent if its pods must go one by one."""
    if not any(demand.shape.wide_rules for demand in demands):
        return {}
    families = _families(scope, demands)
    prospects = _Prospects(scope)
    surveyed = [found for family in families if (found := prospects.of_family(family))]
    quotas: dict[Demand, list[Quota]] = {}
    with DomainSearch(scope.ledger.topology) as search:
        for template in expected_templates(scope, demands):
            search.expect(prospects.stand_in(template))
        for family in surveyed:
            alternatives = search.run(family)
            for demand, places in family.items():
                is_last = bool(alternatives) and alternatives[0].demand is demand
                counts = _counts(scope, places, alternatives if is_last else [])
                offerings = prospects.offerings[demand]
                quotas[demand] = [Quota(n, where, offerings) for where, n in counts.items() if n]
    return quotas


def without_wide_rules(shape: Shape) -> Shape:
    return replace(
        shape,
        affinity=(),
        anti_affinity=tuple(t for t in shape.anti_affinity if t.topology_key == HOSTNAME),
        spread=tuple(each for each in shape.spread if each.topology_key == HOSTNAME),
    )


def _with_only_wide_rules(shape: Shape) -> Shape:
    return replace(
        shape,
        host_ports=(),
        anti_affinity=tuple(t for t in shape.anti_affinity if t.topology_key != HOSTNAME),
        spread=tuple(each for each in shape.spread if each.topology_key != HOSTNAME),
    )


def _families(scope: Scope, demands: list[Demand]) -> list[list[Demand]]:
    """Without those in which pods must share a host: their zone follows from that host."""
    relations = Relations(demands, scope.ledger.topology)
    cliques = [
        [demand, *relations.concerned(demand, rule)]
        for demand in demands
        for rule in (*demand.shape.wide_rules, *demand.shape.affinity)
    ]
    order = {demand: position for position, demand in enumerate(demands)}
    return [
        sorted(family, key=order.__getitem__)
        for family in connected(cliques)
        if all(term.topology_key != HOSTNAME for each in family for term in each.shape.affinity)
    ]


def expected_templates(scope: Scope, demands: list[Demand]) -> list[NodeInfo]:
    """A spread is planned over its best tier's domains, and those that other pods will open."""
    expected: list[NodeInfo] = []
    for demand in demands:
        for tier in scope.open_tiers(demand)[:1]:
            templates = [offering.info for offering in tier.offerings]
            if any(spread.topology_key != HOSTNAME for spread in demand.shape.spread):
                expected += templates
            elif len({template.zone for template in templates}) == 1:
                expected.append(templates[0])
    return list(dict.fromkeys(expected))


def _counts(scope: Scope, places: list[Place], alternatives: list[Place]) -> Counter[Alternatives]:
    """The solver gets to choose the last pod's domain, as only it knows where that packs best."""
    counts: Counter[Alternatives] = Counter({(place.domain,): place.pods for place in places})
    if not alternatives:
        return counts
    own = alternatives[0]
    counts[own.domain,] -= 1
    if scope.ledger.topology.most_per_node(own.demand.shape):
        # Two quotas that could meet on a node would have to share its limit.
        alternatives = [own] if own.pods > 1 else [own, *(p for p in alternatives if not p.pods)]
    counts[tuple(place.domain for place in alternatives)] += 1
    return counts


class _Prospects:
    """Where each demand's pods could go, if only its rules let them."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._stand_ins: dict[NodeInfo, NodeInfo] = {}
        self.offerings: dict[Demand, frozenset[Offering]] = {}

    def stand_in(self, info: NodeInfo) -> NodeInfo:
        if info not in self._stand_ins:
            self._stand_ins[info] = info.copy(f"{info.name}?", Origin.PLANNED)
        return self._stand_ins[info]

    def of_family(self, family: list[Demand]) -> Family | None:
        """None if a member's best tier leaves the domain to the cloud."""
        keys = sorted({rule.topology_key for each in family for rule in each.shape.wide_rules})
        found = {}
        for demand in family:
            tiers = self._scope.open_tiers(demand)
            aimed = list(takewhile(lambda tier: _can_be_aimed(tier, keys), tiers))
            if tiers and not aimed:
                return None
            self.offerings[demand] = frozenset(chain.from_iterable(t.offerings for t in aimed))
            found[demand] = self._places(demand, aimed, keys)
        return found

    def _places(self, demand: Demand, tiers: list[Tier], keys: list[str]) -> list[Place]:
        ledger, offerings = self._scope.ledger, self._scope.offerings
        probe, on_hosts = _with_only_wide_rules(demand.shape), without_wide_rules(demand.shape)
        wanted = demand.unplaced()
        most_per_node = ledger.topology.most_per_node(on_hosts) or wanted
        places: dict[tuple[str | None, ...], Place] = {}

        def place_of(info: NodeInfo) -> Place:
            values = tuple(map(info.domain, keys))
            if values not in places:
                places[values] = Place(demand, probe, _selector(keys, values), self.stand_in(info))
            return places[values]

        for tier in tiers:
            for offering in tier.offerings:
                place = place_of(offering.info)
                capacity = min(wanted, ledger.capacity(on_hosts, offering.info))
                per_node = max(1, min(capacity, most_per_node))
                nodes = offerings.available(offering.state)
                price = round(offering.price / per_node, 9)
                insort(place.supplies, Supply(tier.rank, price, per_node, nodes))
                place.crowding += offering.nodes
                # Under a spread over hosts, each node may yet take more than its skew.
                place.most += nodes * (capacity if on_hosts.own_host_spreads else per_node)
        usable = self._scope.usable(demand)
        for info in ledger.candidates(on_hosts, usable, among=self._scope.among):
            if not info.possible_zones:
                place, room = place_of(info), min(most_per_node, ledger.capacity(on_hosts, info))
                place.room += room
                place.most += room
        return list(places.values())


def _can_be_aimed(tier: Tier, keys: Collection[str]) -> bool:
    return not any(
        each.hoped_for or any(key in zone for zone in each.info.possible_zones for key in keys)
        for each in tier.offerings
    )


def _selector(keys: list[str], values: tuple[str | None, ...]) -> Selector:
    return tuple(
        Requirement(key, "DoesNotExist") if value is None else Requirement(key, "In", (value,))
        for key, value in zip(keys, values, strict=True)
    )
