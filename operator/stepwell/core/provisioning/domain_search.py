"""Chooses a domain for each pod of a family, before any node is chosen.

A family is the demands that rules about zones, or about any other domain wider than a host, tie
together. The search puts their pods on stand-in nodes, one for each domain, and lets the
scheduler's own filters say where the next may go. The most constrained pod goes first. At a dead
end it takes back earlier choices, a bounded number of times, and keeps the way that placed most.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from stepwell.core.model.pods import Shape, Spread
from stepwell.core.model.selectors import Selector
from stepwell.core.provisioning.offerings import Rank
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.node_info import NodeInfo
from stepwell.core.scheduling.topology import Topology

_MOST_SETBACKS = 500
# For each pod and place of a family. Only a large family of pods that block each other runs out.
_TRIES = 8


class Supply(NamedTuple):
    """What one offering could do for a demand. The lower sorts first, and is the better."""

    rank: Rank
    price_per_pod: float
    per_node: int
    nodes: int  # that may be bought


@dataclass(slots=True, eq=False)
class Place:
    """One demand's prospects in one domain, or in one combination of domains."""

    demand: Demand
    probe: Shape  # the demand's, with only the rules that are wider than a host
    domain: Selector
    stand_in: NodeInfo
    room: int = 0  # for so many of its pods, on nodes that are paid for
    most: int = 0  # with all that could be bought there
    supplies: list[Supply] = field(default_factory=list)  # the best first
    crowding: int = 0  # the nodes that are there
    pods: int = 0  # the answer

    def reluctance(self) -> tuple[object, ...]:
        """Room comes first, then the ladder. Among equals, a node is filled before the next."""
        supply = self._next_supply()
        cost = (supply.rank, supply.price_per_pod) if supply else ()
        # Spreads over two keys are kept with few of their combinations, and so with few nodes.
        full_nodes = self.pods // supply.per_node if supply and len(self.domain) == 1 else 0
        return cost, full_nodes, -self.pods, self.crowding

    def _next_supply(self) -> Supply | None:
        """None while there is room."""
        to_buy_for = self.pods - self.room
        if to_buy_for < 0:
            return None
        for supply in self.supplies:
            to_buy_for -= supply.per_node * supply.nodes
            if to_buy_for < 0 or supply is self.supplies[-1]:
                return supply
        return None


Family = dict[Demand, list[Place]]


class DomainSearch:
    """A context manager. Its stand-ins and their pods are in the topology until it ends."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._uses: Counter[NodeInfo] = Counter()
        self._taken: list[Place] = []

    def __enter__(self) -> "DomainSearch":
        return self

    def __exit__(self, *_: object) -> None:
        for place in self._taken:
            if place.pods:
                self._topology.add(place.probe, place.stand_in, -place.pods)
        for stand_in, uses in self._uses.items():
            if uses:
                self._topology.add_node(stand_in, -1)

    def expect(self, stand_in: NodeInfo) -> None:
        """Its domain is about to have a node, and so counts as an empty one."""
        self._use(stand_in, 1)

    def run(self, family: Family) -> list[Place]:
        """Sets each place's `pods`. Returns the places that the last pod could as well have had."""
        self._taken += (place for places in family.values() for place in places)
        path = self._longest_path(dict(sorted(family.items(), key=lambda pair: len(pair[1]))))
        if not path:
            return []
        last = path[-1]
        self._move(last, -1)
        others = [place for place in family[last.demand] if place is not last]
        alternatives = [last, *filter(self._is_open, others)]
        self._move(last, 1)
        return alternatives

    def _longest_path(self, family: Family) -> list[Place]:
        """Depth first. The pods of the path that it returns are left in their places."""
        walk = _Walk(family)
        longest: list[Place] = []
        untried = [self._moves(walk)]
        while walk.is_unfinished:
            move = None if walk.is_at_a_known_dead_end else next(untried[-1], None)
            if move:
                self._move(move, 1)
                walk.advance(move)
                untried.append(self._moves(walk))
                continue
            longest = max(longest, walk.path.copy(), key=len)
            if not walk.can_retreat:
                break
            untried.pop()
            self._move(walk.retreat(), -1)
        if len(longest) <= len(walk.path):
            return walk.path
        for place, pods in Counter(walk.path).items():
            self._move(place, -pods)
        for place, pods in Counter(longest).items():
            self._move(place, pods)
        return longest

    def _moves(self, walk: "_Walk") -> Iterator[Place]:
        return filter(self._is_open, walk.next_places())

    def _is_open(self, place: Place) -> bool:
        return place.pods < place.most and not self._topology.obstacle(place.probe, place.stand_in)

    def _move(self, place: Place, pods: int) -> None:
        place.pods += pods
        if pods > 0:
            self._use(place.stand_in, pods)
        self._topology.add(place.probe, place.stand_in, pods)
        if pods < 0:
            self._use(place.stand_in, pods)

    def _use(self, stand_in: NodeInfo, n: int) -> None:
        """A stand-in is a node of the topology for as long as anything uses it."""
        before = self._uses[stand_in]
        self._uses[stand_in] += n
        if 0 in (before, before + n):
            self._topology.add_node(stand_in, 1 if n > 0 else -1)


class _Walk:
    """The choices made so far for one family, and what is left of its allowance."""

    def __init__(self, family: Family) -> None:
        self.path: list[Place] = []
        self._family = family
        self._places = [place for places in family.values() for place in places]
        self._left = {demand: demand.unplaced() for demand in family}
        self._wanted = sum(self._left.values())
        self._setbacks = 0 if _has_no_dead_ends(family) else _MOST_SETBACKS
        self._tries = sum(_TRIES * self._left[p.demand] + self._setbacks for p in self._places)
        self._dead_ends: set[tuple[int, ...]] = set()

    @property
    def is_unfinished(self) -> bool:
        return len(self.path) < self._wanted

    @property
    def is_at_a_known_dead_end(self) -> bool:
        return bool(self._dead_ends) and self._state() in self._dead_ends

    @property
    def can_retreat(self) -> bool:
        return bool(self.path) and self._setbacks > 0

    def next_places(self) -> Iterator[Place]:
        for demand in filter(self._left.get, self._family):
            for place in sorted(self._family[demand], key=Place.reluctance):
                if self._tries <= 0:
                    return
                self._tries -= 1
                yield place

    def advance(self, place: Place) -> None:
        self.path.append(place)
        self._left[place.demand] -= 1

    def retreat(self) -> Place:
        """Returns the place whose last pod is to be taken back."""
        self._setbacks -= 1
        self._dead_ends.add(self._state())
        place = self.path.pop()
        self._left[place.demand] += 1
        return place

    def _state(self) -> tuple[int, ...]:
        return tuple(place.pods for place in self._places)


def _has_no_dead_ends(family: Family) -> bool:
    """Under one spread, no choice of domain leaves fewer places for the pods that follow."""
    first, *others = family
    rules = first.shape.wide_rules
    return not others and len(rules) == 1 and isinstance(rules[0], Spread)
