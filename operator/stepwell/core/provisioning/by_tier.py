"""Sends pods with no say in each other's place down the tiers, a whole tier at a time."""

import math
from itertools import groupby

from stepwell.core.packing.solve import Packer
from stepwell.core.provisioning.by_solver import buy_cheapest
from stepwell.core.provisioning.offerings import Tier
from stepwell.core.provisioning.scope import Scope
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Accept, Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin

Ladders = dict[Demand, list[Tier]]  # the tiers that each demand has yet to ask


def pack(scope: Scope, demands: list[Demand], packer: Packer) -> None:
    """Those that need the lowest tier buy first, so that the others can fill what they leave."""
    ladders = {demand: tiers for demand in demands if (tiers := scope.open_tiers(demand))}
    while ladders:
        if len(scope.ledger.infos) > scope.start:
            for demand, tiers in ladders.items():
                scope.fill(demand, demand.unplaced(), tiers)
        ranks = [tiers[0].rank for tiers in ladders.values()]
        lowest = max(ranks, key=lambda rank: (not rank.last_resort, rank))
        asking = {demand: tiers for demand, tiers in ladders.items() if tiers[0].rank == lowest}
        _buy_tier(scope, asking, packer)
        ladders = _still_to_ask(ladders, asked=asking)


def _still_to_ask(ladders: Ladders, asked: Ladders) -> Ladders:
    rest = ladders | {demand: tiers[1:] for demand, tiers in asked.items()}
    return {demand: tiers for demand, tiers in rest.items() if tiers and demand.unplaced()}


def _buy_tier(scope: Scope, ladders: Ladders, packer: Packer) -> None:
    def claim(demand: Demand) -> tuple[int, bool]:
        return -demand.shape.priority, len(ladders[demand]) > 1

    def buy_for(these: list[Demand]) -> None:
        choices = {demand: ladders[demand][0].offerings for demand in these}
        buy_cheapest(scope, choices, packer)

    checkpoint = scope.ledger.checkpoint()
    demands = sorted((demand for demand in ladders if demand.unplaced()), key=claim)
    buy_for(demands)
    if not any(d.unplaced() for d in demands) or claim(demands[0]) == claim(demands[-1]):
        return
    # A cap binds: serve by pod priority, and pods with nowhere else to go before the rest.
    scope.ledger.rollback(checkpoint)
    for _, each in groupby(demands, key=claim):
        band = list(each)
        for demand in band:
            scope.fill(demand, demand.unplaced(), ladders[demand])
        buy_for(band)


def drop_needless(scope: Scope, movable: dict[str, Demand]) -> None:
    """Do not buy a node whose pods fit in what a lower tier's new nodes have left over."""
    ledger = scope.ledger
    infos = ledger.planned_nodes(scope.start)
    lowest = min((info.priority for info in infos if not info.is_accelerator), default=math.inf)
    full_below: set[tuple[str, int]] = set()  # no such pod fits below such a priority
    for info in reversed(infos):
        demands = _demands_if_all_movable(info, movable)
        if info.priority <= lowest or demands is None:
            continue
        if not any((demand.shape.key, info.priority) in full_below for demand in demands):
            _try_drop(ledger, info, demands, full_below)


def _demands_if_all_movable(info: NodeInfo, movable: dict[str, Demand]) -> list[Demand] | None:
    demands = [movable.get(key) for key in info.planned_pods]
    free = [each for each in demands if each and not (each.shape.spread or each.shape.prefer)]
    return free if len(free) == len(demands) else None


def _try_drop(
    ledger: Ledger, info: NodeInfo, demands: list[Demand], full_below: set[tuple[str, int]]
) -> None:
    checkpoint = ledger.checkpoint()
    for demand in demands:
        shape = demand.shape
        count = info.planned_pods[shape.key]
        ledger.place(shape, info, -count)
        moved = ledger.fill(shape, count, _new_and_below(info.priority, demand))
        if moved < count:
            if not moved and demand is demands[0]:
                full_below.add((shape.key, info.priority))
            ledger.rollback(checkpoint)
            return
    ledger.drop(info)


def _new_and_below(priority: int, demand: Demand) -> Accept:
    def accept(info: NodeInfo) -> bool:
        if info.origin is not Origin.PLANNED or info.priority >= priority:
            return False
        return not info.is_accelerator and info.group_name not in demand.group_obstacles

    return accept
