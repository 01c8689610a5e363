"""The resources that stand for devices, and how much of each a pod takes and a node has.

Devices that the same selectors choose are one *kind*. A *pool* is a set of kinds: those that one
request may use, or the union of such sets that overlap. A node has as much of a pool as it has
devices of those kinds. A request takes from every pool that holds all its kinds. By Hall's marriage
theorem, the requests can then be given devices just if no pool is overdrawn.

A claim that does more than count also takes one of a resource of its own. A node has as much of
that as the allocator finds room for.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import combinations
from typing import NamedTuple

from stepwell.core.devices.allocator import times_allocatable
from stepwell.core.devices.stock import Stock
from stepwell.core.model import resources as r
from stepwell.core.model.devices import ALL, Claim, Device, DeviceRequest, Selectors

Claims = tuple[Claim, ...]

# Past this, no more unions are made. Pods that then overfill a node are bought for later.
_MOST_POOLS = 24
# An `All` takes this much of a resource, and each other pod that wants such devices takes one.
_SOLE_USE = 1000
# Every node may have devices of such a driver, and they do not make it an accelerator node.
# NVIDIA's compute domains are a network between cards, and run beside its device plugin.
_NO_ACCELERATOR = re.compile(
    r"(^|[.-])(net|dranet|network|nic|efa|rdma|sriov\w*|compute-domain|cpu|memory)([.-]|$)"
)


class Extended(NamedTuple):
    """An extended resource that stands for the devices that these selectors choose."""

    selectors: Selectors
    is_served: bool  # by DRA. If not, it only competes with claims for the same hardware


class Kind(NamedTuple):
    driver: str  # or the name of an extended resource that a device plugin shows
    selected_by: frozenset[Selectors]


def driver_resource(driver: str) -> str:
    return (r.OTHER_DEVICES if _NO_ACCELERATOR.search(driver) else r.ACCELERATOR_DEVICES) + driver


class Pools:
    def __init__(
        self,
        claim_sets: Iterable[Claims],
        extended: Mapping[str, Extended],
        devices: Iterable[Device],
        selected_by: Callable[[Device], frozenset[Selectors]],
    ) -> None:
        claim_sets = sorted(set(claim_sets))
        self._extended = extended
        self._selected_by = selected_by
        self._kinds = {self._kind(device) for device in devices}
        self._plugins = {name: Kind(name, frozenset()) for name in extended}
        self._names: dict[frozenset[Kind], str] = {
            frozenset(kind for kind in self._kinds if kind.driver == driver): driver_resource(
                driver
            )
            for driver in sorted({kind.driver for kind in self._kinds})
        }
        self._serial = 0
        requests = [each for claims in claim_sets for claim in claims for each in claim.requests]
        for alternatives in requests:
            self._add(self._usable_by(alternatives), alternatives[0].device_class)
        for name in extended:
            self._add(self._usable_as(name), name)
        self._add_unions()
        self._gates = {
            claims: self._new_name(self._label(claims))
            for claims in claim_sets
            if not all(claim.only_counts for claim in claims)
        }
        self._sole_uses = {
            kinds: self._new_name(self._names[kinds])
            for each in requests
            if each[0].count == ALL and (kinds := self._usable_by(each))
        }
        self._times = cache(lambda claims, stock: times_allocatable(claims, stock, selected_by))

    def needs(self, claims: Claims, requests: r.Resources) -> dict[str, int]:
        """What a pod takes, beyond its own requests."""
        needs = Counter({self._gates[claims]: 1} if claims in self._gates else {})
        sole: dict[str, int] = {}
        for kinds, count in self._wanted(claims, requests):
            pools = [pool for pool in self._names if kinds <= pool] if kinds else [kinds]
            needs.update(dict.fromkeys((self._names[pool] for pool in pools), max(1, count)))
            for whole, name in self._sole_uses.items():
                if count == ALL and whole == kinds:
                    sole[name] = _SOLE_USE
                elif whole & kinds:
                    sole.setdefault(name, 1)
        return {**needs, **sole}

    def offered(self, stock: Stock, allocatable: r.Resources, used: r.Resources) -> dict[str, int]:
        """What to add to a node's allocatable.

        `used` is by its pods' `needs`. It is added back, since their devices are known to be
        allocated, and the pools that those come from are not always the ones that a need names.
        """
        if not (stock.drivers or self._plugins):
            return {}
        free = Counter(map(self._kind, stock.free))
        working = free + Counter(map(self._kind, stock.allocated))
        offered = dict.fromkeys(map(driver_resource, stock.drivers), 0)
        for name, plugin in self._plugins.items():
            by_dra = sum(working[kind] for kind in self._usable_as(name))
            free[plugin] = working[plugin] = max(0, allocatable.get(name, 0) - by_dra)
            if by_dra and self._extended[name].is_served and not allocatable.get(name):
                offered[name] = by_dra
        for pool, name in self._names.items():
            if in_all := sum(working[kind] for kind in pool):
                offered[name] = min(in_all, sum(free[kind] for kind in pool) + used.get(name, 0))
        for claims, name in self._gates.items():
            if room := self._times(claims, stock) + used.get(name, 0):
                offered[name] = room
        if +working:
            offered |= {name: _SOLE_USE + used.get(name, 0) for name in self._sole_uses.values()}
        return offered

    def _kind(self, device: Device) -> Kind:
        return Kind(device.driver, self._selected_by(device))

    def _usable_by(self, alternatives: tuple[DeviceRequest, ...]) -> frozenset[Kind]:
        selectors = {each.selectors for each in alternatives}
        return frozenset(kind for kind in self._kinds if kind.selected_by & selectors)

    def _usable_as(self, resource: str) -> frozenset[Kind]:
        by_dra = (
            kind for kind in self._kinds if self._extended[resource].selectors in kind.selected_by
        )
        return frozenset((*by_dra, self._plugins[resource]))

    def _wanted(
        self, claims: Claims, requests: r.Resources
    ) -> Iterator[tuple[frozenset[Kind], int]]:
        """The least that each request takes."""
        for each in (alternatives for claim in claims for alternatives in claim.requests):
            yield self._usable_by(each), min(one.count for one in each)
        for name in self._extended.keys() & requests.keys():
            yield self._usable_as(name), requests[name]

    def _add(self, kinds: frozenset[Kind], otherwise: str) -> None:
        if kinds not in self._names:
            driver = min((kind.driver for kind in kinds & self._kinds), default=otherwise)
            self._names[kinds] = self._new_name(driver_resource(driver))

    def _add_unions(self) -> None:
        while len(self._names) < _MOST_POOLS:
            unions = (one | other for one, other in combinations(self._names, 2) if one & other)
            if (union := next((each for each in unions if each not in self._names), None)) is None:
                return
            self._add(union, "")

    def _label(self, claims: Claims) -> str:
        first = next(each for claim in claims for each in claim.requests)
        return self._names[self._usable_by(first)]

    def _new_name(self, like: str) -> str:
        self._serial += 1
        return f"{like.partition(r.SUBSET)[0]}{r.SUBSET}{self._serial}"
