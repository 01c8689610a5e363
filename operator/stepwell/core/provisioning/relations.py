"""Finds the waiting pods that have a say in each other's place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from stepwell.core.model.pods import PodTerm, Spread
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.label_index import ByLabels
from stepwell.core.scheduling.topology import Topology


class Relations:
    def __init__(self, demands: list[Demand], topology: Topology) -> None:
        self._topology = topology
        self._all = demands
        self._demands: ByLabels[Demand] = ByLabels()
        for demand in demands:
            self._demands.add(demand.shape.labels, demand)

    def concerned(self, demand: Demand, rule: PodTerm | Spread) -> Iterator[Demand]:
        """The demands whose pods one of this demand's rules is about. It may be among them."""
        candidates = self._demands.candidates(rule.selector)
        if isinstance(rule, Spread):
            return (each for each in candidates if demand.shape.spread_counts(rule, each.shape))
        return (each for each in candidates if self._topology.term_selects(rule, each.shape))

    def anchors(self, demand: Demand) -> list[Demand]:
        """The demands whose pods would satisfy its pod affinity."""
        first, *others = demand.shape.affinity
        return [
            each
            for each in self.concerned(demand, first)
            if all(self._topology.term_selects(term, each.shape) for term in others)
        ]

    def with_dependants(self, demands: set[Demand]) -> set[Demand]:
        """These, and all whose affinity or spread may have them wait until these are bound."""
        dependants: dict[Demand, list[Demand]] = defaultdict(list)
        for demand in self._all:
            rules: tuple[PodTerm | Spread, ...] = (*demand.shape.affinity, *demand.shape.spread)
            for rule in rules:
                for awaited in self.concerned(demand, rule):
                    dependants[awaited].append(demand)
        found, unexplored = set(demands), list(demands)
        while unexplored:
            new = set(dependants[unexplored.pop()]) - found
            found |= new
            unexplored += new
        return found


def connected(cliques: Iterable[Iterable[Demand]]) -> list[list[Demand]]:
    """Joins the cliques that have a demand in common."""
    family_of: dict[Demand, list[Demand]] = {}
    for clique in cliques:
        families = _distinct(family_of.setdefault(demand, [demand]) for demand in clique)
        largest = max(families, key=len)
        for family in families:
            if family is not largest:
                largest += family
                family_of.update(dict.fromkeys(family, largest))
    return _distinct(family_of.values())


def _distinct(families: Iterable[list[Demand]]) -> list[list[Demand]]:
    return list({id(family): family for family in families}.values())
