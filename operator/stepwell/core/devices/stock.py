"""The devices that each node has, and which of them are free."""

from collections import Counter
from typing import NamedTuple

from stepwell.core.model.devices import Device, Dra, ResourceSlice


class Stock(NamedTuple):
    free: tuple[Device, ...] = ()
    allocated: tuple[Device, ...] = ()
    tainted: tuple[Device, ...] = ()
    drivers: frozenset[str] = frozenset()  # that have published, if only an empty slice
    is_partial: bool = False  # some pool lacks a slice, so nobody can say what `All` would take

    @property
    def devices(self) -> tuple[Device, ...]:
        return self.free + self.allocated + self.tainted


def untouched(devices: tuple[Device, ...]) -> Stock:
    return Stock(devices, drivers=frozenset(device.driver for device in devices))


def stock_by_node(dra: Dra) -> dict[str, Stock]:
    """Devices that are not one node's own are under the empty name."""
    seen = Counter((each.driver, each.pool, each.generation) for each in dra.slices)
    newest = {(driver, pool): generation for driver, pool, generation in sorted(seen)}
    whole: dict[str, list[ResourceSlice]] = {each.node: [] for each in dra.slices}
    partial = set()
    # Only a pool's newest generation counts, once all of it is there.
    for each in (each for each in dra.slices if each.generation == newest[each.driver, each.pool]):
        if seen[each.driver, each.pool, each.generation] == each.slices_in_pool:
            whole[each.node].append(each)
        else:
            partial.add(each.node)
    return {n: _stock(own, dra)._replace(is_partial=n in partial) for n, own in whole.items()}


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
