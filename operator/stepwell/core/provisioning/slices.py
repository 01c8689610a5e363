"""Bounds the work of one pass's purchase, so that no backlog can stall the operator.

What is left out goes in a later pass. The work is estimated from sizes, as the core has no clock.
"""

from dataclasses import replace
from typing import NamedTuple

from stepwell.core.scheduling.demand import Demand

# The unit is one shape tried on one offering. This many take some ten or twenty seconds.
MOST_WORK = 500_000
_LEAST_FOR_A_SHAPE = 40  # the solver's part, however few the offerings
_SHAPES_TO_ONE_WITH_RULES = 5  # it is cut into a share for each zone
_FOR_A_POD_WITH_RULES = 8


class Slice(NamedTuple):
    demands: list[Demand]
    cursor: int  # where the next slice begins, or 0 if this one reaches the end


def is_too_much(demands: list[Demand], offerings: int) -> bool:
    return sum(_work(demand, offerings) for demand in demands) > MOST_WORK


def slice_from(cursor: int, demands: list[Demand], offerings: int) -> Slice:
    """A gang is never cut, and any other demand only if it is too much by itself."""
    units: dict[object, list[Demand]] = {}
    for demand in demands:
        units.setdefault(demand.shape.gang or demand, []).append(demand)
    chosen: list[Demand] = []
    spent = 0
    start = cursor if cursor < len(units) else 0
    for position, unit in enumerate(list(units.values())[start:], start):
        spent += sum(_work(demand, offerings) for demand in unit)
        if chosen and spent > MOST_WORK:
            return Slice(chosen, position)
        chosen += map(_cut_down, unit)
    return Slice(chosen, 0)


def _work(demand: Demand, offerings: int) -> int:
    if not (pods := demand.unplaced()):
        return 0
    for_the_shape = max(offerings, _LEAST_FOR_A_SHAPE)
    if not demand.shape.has_inter_pod_rules:
        return for_the_shape
    return _SHAPES_TO_ONE_WITH_RULES * for_the_shape + _FOR_A_POD_WITH_RULES * pods


def _cut_down(demand: Demand) -> Demand:
    beyond = demand.unplaced() - MOST_WORK // _FOR_A_POD_WITH_RULES
    is_cut = beyond > 0 and demand.shape.has_inter_pod_rules and not demand.shape.gang
    return replace(demand, pods=demand.pods[:-beyond]) if is_cut else demand
