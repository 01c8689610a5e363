"""The devices that each node has, and which of them are free."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from stepwell.core.model.devices import Device, Dra, ResourceSlice


class Stock(NamedTuple):
    free: tuple[Device, ...] = ()
    allocated: tuple[Device, ...] = ()
    tainted: tuple[Device, ...] = ()
    drivers: frozenset[str] = frozenset()  # that have published, if only an empty slice

    @property
    def devices(self) -> tuple[Device, ...]:
        return self.free + self.allocated + self.tainted


def untouched(devices: tuple[Device, ...]) -> Stock:
    return Stock(devices, drivers=frozenset(device.driver for device in devices))


def stock_by_node(dra: Dra) -> dict[str, Stock]:
    """Devices that are not one node's own are under the empty name."""
    slices = defaultdict(list)
    for each in _of_whole_pools(dra.slices):
        slices[each.node].append(each)
    return {node: _stock(own, dra) for node, own in slices.items()}


def _of_whole_pools(slices: tuple[ResourceSlice, ...]) -> Iterator[ResourceSlice]:
    """As in the scheduler, only a pool's newest generation counts, once all of it is there."""
    seen = Counter((each.driver, each.pool, each.generation) for each in slices)
    newest = {(driver, pool): generation for driver, pool, generation in sorted(seen)}
    for each in slices:
        is_whole = seen[each.driver, each.pool, each.generation] == each.slices_in_pool
        if is_whole and each.generation == newest[each.driver, each.pool]:
            yield each


def _stock(slices: list[ResourceSlice], dra: Dra) -> Stock:
    free, allocated, tainted = [], [], []
    for each in slices:
        for name, device, is_tainted in each.devices:
            if (each.driver, each.pool, name) in dra.allocated:
                allocated.append(device)
            elif is_tainted:
                tainted.append(device)
            else:
                free.append(device)
    return Stock(tuple(free), tuple(allocated), tuple(tainted), frozenset(s.driver for s in slices))
