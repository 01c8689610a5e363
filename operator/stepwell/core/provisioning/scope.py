"""The nodes that a purchase may use, and each pod's ladder of the offerings that it may buy."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stepwell.core.model.pods import Shape
from stepwell.core.provisioning.offerings import Offering, Offerings, Tier
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.capacity import Mask
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Accept, Ledger, nowhere
from stepwell.core.scheduling.node_info import NodeInfo, Origin

Allow = Callable[[Shape, Offering], bool]


class Floor(NamedTuple):
    """Room that every new node keeps, if such pods may run there."""

    shape: Shape
    pods: int


class _NewNode(NamedTuple):
    floors: list[Floor]
    free: list[int]  # beside those


@dataclass(eq=False)
class Scope:
    ledger: Ledger
    offerings: Offerings
    accept: Accept  # the nodes that it may use, beside those that it buys
    allow: Allow  # the offerings that it may buy
    start: int  # the ledger's nodes from this index on are its own
    floors: Sequence[Floor] = ()
    _ladders: dict[Demand, list[Tier]] = field(default_factory=dict, init=False)

    def only(self, chosen: Offering) -> "Scope":
        def allow(shape: Shape, offering: Offering) -> bool:
            return offering is chosen and self.allow(shape, offering)

        return dataclasses.replace(self, allow=allow, start=len(self.ledger.infos))

    def new_nodes_of(self, chosen: Offering) -> "Scope":
        return dataclasses.replace(self.only(chosen), accept=nowhere)

    def without_buying(self) -> "Scope":
        return dataclasses.replace(self, allow=lambda shape, offering: False)

    def narrowed(self, also: Allow, floors: Sequence[Floor]) -> "Scope":
        def allow(shape: Shape, offering: Offering) -> bool:
            return also(shape, offering) and self.allow(shape, offering)

        return dataclasses.replace(self, allow=allow, floors=floors)

    def afresh(self) -> "Scope":
        """The same scope with its ladders forgotten, as they depend on the pods placed so far."""
        return dataclasses.replace(self)

    def floors_on(self, template: NodeInfo) -> list[Floor]:
        """Those that such a node has room for."""
        return self._after_floors(template).floors if self.floors else []

    def vacancy(self, template: NodeInfo) -> list[int]:
        """What a new node has for pods."""
        return self._after_floors(template).free

    def _after_floors(self, template: NodeInfo) -> _NewNode:
        free, kept = self.ledger.vacancy(template), []
        for floor in self.floors:
            size = self.ledger.size_of(floor.shape)
            left = [has - floor.pods * need for has, need in zip(free, size, strict=True)]
            if min(left) >= 0 and not filters.placement_obstacle(floor.shape.placement, template):
                free = left
                kept.append(floor)
        return _NewNode(kept, free)

    def buy(self, template: NodeInfo) -> NodeInfo:
        info = self.ledger.buy(template)
        for shape, pods in self.floors_on(template):
            self.ledger.place(shape, info, pods)
        return info

    def offered(self, demand: Demand) -> set[Offering]:
        return {offering for tier in self.ladder(demand) for offering in tier.offerings}

    def ladder(self, demand: Demand) -> list[Tier]:
        if demand not in self._ladders:
            allowed = (each for each in self.offerings.all if self.allow(demand.shape, each))
            self._ladders[demand] = self.offerings.tiers(demand, allowed)
        return self._ladders[demand]

    def open_tiers(self, demand: Demand) -> list[Tier]:
        """The ladder, less what has reached a maximum or a cap since it was worked out."""
        return [
            Tier(tier.rank, still_open)
            for tier in self.ladder(demand)
            if (still_open := list(filter(self.offerings.is_open, tier.offerings)))
        ]

    @property
    def among(self) -> Mask | None:
        """For the ledger's searches: rules out in bulk the nodes that `usable` would refuse."""
        return np.zeros(self.start, np.bool_) if self.accept is nowhere else None

    def usable(self, demand: Demand) -> Accept:
        def accept(info: NodeInfo) -> bool:
            # A group whose nodes turned out unlike its template will make more of the same.
            doubted = info.origin is Origin.PLANNED and info.group_name in demand.group_obstacles
            return not doubted and (info.index >= self.start or self.accept(info))

        return accept

    def fill_any(self, demand: Demand) -> int:
        """Plan its pods on any node that may be used. Returns how many."""
        usable = self.usable(demand)
        return self.ledger.fill(demand.shape, demand.unplaced(), usable, among=self.among)

    def fill(self, demand: Demand, count: int, tiers: list[Tier]) -> None:
        """Plan pods without buying. `tiers` are those that the demand could still buy from."""
        usable = self.usable(demand)

        def accept(info: NodeInfo) -> bool:
            return usable(info) and not (info.origin is Origin.PLANNED and info.is_accelerator)

        # A new accelerator node is not for CPU-only pods while a plain node can be had.
        takes_any = demand.shape.wants_accelerator or not tiers or tiers[0].rank.last_resort
        self.ledger.fill(demand.shape, count, usable if takes_any else accept, among=self.among)
