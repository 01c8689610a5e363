"""Notices a group that has a DRA driver in place of the device plugin.

Its hardware predicts `nvidia.com/gpu` or Neuron's resources, which its nodes will never show.
"""

from collections.abc import Iterable, Iterator

from stepwell.core.devices import catalogue
from stepwell.core.devices.published import TRY_AGAIN_AFTER, drivers_of, is_due_for_renewal
from stepwell.core.devices.stock import Stock
from stepwell.core.model import resources as r
from stepwell.core.model.devices import DeviceClass
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import Absence, GroupMemory
from stepwell.core.model.nodes import Node

# By DRA driver: what the device plugin shows for the same hardware.
_SHOWN_BY_PLUGIN = {catalogue.NVIDIA: (r.GPU,), catalogue.NEURON: (r.NEURON, r.NEURON_CORE)}


def no_plugin(
    memory: GroupMemory, members: list[tuple[Node, Stock]], revision: str, now: float
) -> Absence | None:
    """A plugin that shows on any node, or did on the last that was sampled, is not absent."""
    shown = [node.allocatable for node, _ in members]
    shown += [memory.learned.allocatable] if memory.learned else []
    absent = {
        driver
        for driver, resources in _SHOWN_BY_PLUGIN.items()
        if not any(each.get(name) for each in shown for name in resources)
    }
    known = memory.no_plugin
    if known and not (known.holds(revision, now) and absent.issuperset(known.drivers)):
        known = None
    if known and not is_due_for_renewal(known.until, now):
        return known
    for node, stock in members:
        if drivers := absent & drivers_of(stock.devices):
            return Absence(node.name, tuple(sorted(drivers)), now + TRY_AGAIN_AFTER, revision)
    return known


def resources_lacking(
    absence: Absence | None, group: Group, classes: Iterable[DeviceClass]
) -> tuple[str, ...]:
    """Those that no class serves in the plugin's place, and that the spec does not promise."""
    if absence is None:
        return ()
    provided = {*group.node.allocatable, *(each.extended_resource for each in classes)}
    names = [name for driver in absence.drivers for name in _SHOWN_BY_PLUGIN.get(driver, ())]
    if r.GPU in names:
        names += [r.GPU_SLOTS, r.ENCODER_SLOTS]  # published for each card that the plugin shows
    return tuple(name for name in names if name not in provided)


def remarks(absence: Absence | None, lacking: Iterable[str], requested: set[str]) -> Iterator[str]:
    """Having no plugin is worth a word only while a pod wants one."""
    for name in lacking:
        if absence and name in requested:
            yield f"{absence.node} shows no {name}: it has a DRA driver and no device plugin"
