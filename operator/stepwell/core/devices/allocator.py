"""How many pods' claims a node's free devices can serve. It backtracks, as the scheduler does."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from stepwell.core.devices.stock import Stock
from stepwell.core.model.devices import (
    ALL,
    Attribute,
    Claim,
    Constraint,
    Device,
    DeviceRequest,
    Selectors,
)

# A search that takes more steps than this counts as having failed.
_MOST_STEPS = 5000
_MOST_IN_A_CLAIM = 32


class _Sort(NamedTuple):
    """Devices that these claims cannot tell apart."""

    selected_by: frozenset[Selectors]
    constrained: tuple[Attribute, ...]


class _Slot(NamedTuple):
    """One device that is wanted."""

    claim: int
    request: DeviceRequest
    sorts: tuple[_Sort, ...]  # that would do


def times_allocatable(
    claims: Sequence[Claim], stock: Stock, selected_by: Callable[[Device], frozenset[Selectors]]
) -> int:
    requests = (each for claim in claims for options in claim.requests for each in options)
    if stock.is_partial and any(each.count == ALL for each in requests):
        return 0
    names = {constraint.attribute for claim in claims for constraint in claim.constraints}

    def sort_of(device: Device) -> _Sort:
        constrained = (a for a in device.attributes if a.name in names and a.type != "quantity")
        return _Sort(selected_by(device), tuple(constrained))

    search = _Search(
        claims, Counter(map(sort_of, stock.free)), Counter(map(sort_of, stock.devices))
    )
    times = 0
    while times < len(stock.free) and search.allocate_once():
        times += 1
    return times


class _Search:
    def __init__(
        self, claims: Sequence[Claim], free: Counter[_Sort], every: Counter[_Sort]
    ) -> None:
        self._claims = claims
        self._free = free
        self._every = every
        self._steps_left = _MOST_STEPS

    def allocate_once(self) -> bool:
        """Takes the devices, if there are any that will do."""
        self._steps_left = _MOST_STEPS
        requests = [(n, each) for n, claim in enumerate(self._claims) for each in claim.requests]
        for chosen in product(*(alternatives for _, alternatives in requests)):
            self._steps_left -= 1
            if self._steps_left < 0:
                break
            slots = [
                s
                for (n, _), each in zip(requests, chosen, strict=True)
                for s in self._slots(n, each)
            ]
            is_small = (
                max(Counter(slot.claim for slot in slots).values(), default=0) <= _MOST_IN_A_CLAIM
            )
            if is_small and self._fill(sorted(slots, key=lambda slot: len(slot.sorts)), []):
                return True
        return False

    def _slots(self, claim: int, request: DeviceRequest) -> Iterator[_Slot]:
        sorts = tuple(sort for sort in self._every if request.selectors in sort.selected_by)
        if request.count != ALL:
            yield from [_Slot(claim, request, sorts)] * min(request.count, _MOST_IN_A_CLAIM + 1)
        elif not sorts:
            yield _Slot(claim, request, ())  # `All` needs at least one
        else:
            yield from (_Slot(claim, request, (s,)) for s in sorts for _ in range(self._every[s]))

    def _fill(self, slots: list[_Slot], taken: list[_Sort]) -> bool:
        if len(taken) == len(slots):
            return True
        slot = slots[len(taken)]
        # Like slots take their sorts in order, so that no choice is tried twice.
        is_repeat = bool(taken) and slots[len(taken) - 1] == slot
        for sort in slot.sorts[slot.sorts.index(taken[-1]) if is_repeat else 0 :]:
            self._steps_left -= 1
            if self._steps_left >= 0 and self._free[sort] and self._agrees(slots, [*taken, sort]):
                self._free[sort] -= 1
                if self._fill(slots, [*taken, sort]):
                    return True
                self._free[sort] += 1
        return False

    def _agrees(self, slots: list[_Slot], taken: list[_Sort]) -> bool:
        claim = slots[len(taken) - 1].claim
        own = [
            (slot.request, sort)
            for slot, sort in zip(slots, taken, strict=False)
            if slot.claim == claim
        ]
        return all(_holds(constraint, own) for constraint in self._claims[claim].constraints)


def _holds(constraint: Constraint, taken: list[tuple[DeviceRequest, _Sort]]) -> bool:
    values = [
        next((each for each in sort.constrained if each.name == constraint.attribute), None)
        for request, sort in taken
        if constraint.covers(request)
    ]
    distinct = len(set(values))
    return None not in values and (
        distinct == len(values) if constraint.is_distinct else distinct <= 1
    )
