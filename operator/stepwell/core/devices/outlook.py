"""The devices of a group's next node.

In rising order of trust: the catalogue, what its real nodes published, then `spec.node.devices`.
Each driver is judged alone, since they publish at different times. One that fails to publish is
not expected for some hours, whoever foretold it.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.devices import catalogue, plugins
from stepwell.core.devices.published import (
    TRY_AGAIN_AFTER,
    drivers_of,
    is_due_for_renewal,
    overlaid,
    remember,
    remembered,
)
from stepwell.core.devices.stock import Stock
from stepwell.core.model.devices import Device, Dra
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import Absence, GroupMemory
from stepwell.core.model.nodes import Node
from stepwell.core.model.templates import Template, template_of
from stepwell_providers.values import Description


class Outlook(NamedTuple):
    """Each mapping is by instance type."""

    templates: Mapping[str, Template]
    foretold: Mapping[str, tuple[Device, ...]]  # by the spec, or else the catalogue
    expected: Mapping[str, tuple[Device, ...]]
    surprise: str  # how a real node has differed from what was foretold
    memory: GroupMemory


def outlook_of(
    group: Group,
    description: Description,
    memory: GroupMemory,
    members: list[tuple[Node, Stock]],
    dra: Dra,
    now: float,
) -> Outlook:
    whole = template_of(group, description, memory.learned)
    templates = {name: whole.of_type(name) for name in description.instance_types or ("",)}
    foretold = {
        name: group.node.devices
        or catalogue.predicted(template, template.gpus or description.gpus, name, dra.classes)
        for name, template in templates.items()
    }
    memory = remember(memory, members, foretold, now)
    shown = remembered(memory)
    real = {name: overlaid(each, shown.get(name, ())) for name, each in foretold.items()}
    expected = foretold if group.node.devices else real
    on_show = drivers_of(device for _, stock in members for device in stock.devices)
    absent = drivers_of(device for each in expected.values() for device in each) - on_show
    revision = f"{description.revision}/{group.generation}"
    no_devices = _no_devices(group, revision, memory, members, absent, now)
    surprise = next(filter(None, (_difference(foretold[n], e) for n, e in real.items())), "")
    if no_devices:
        drivers = no_devices.drivers
        expected = {n: tuple(d for d in e if d.driver not in drivers) for n, e in expected.items()}
        surprise = (
            f"{no_devices.node} published no ResourceSlice of {' or '.join(drivers)}; claims buy "
            "nothing here for up to six hours, or until a node does or the spec changes"
        )
    no_plugin = plugins.no_plugin(memory, members, revision, now)
    memory = replace(memory, no_devices=no_devices, no_plugin=no_plugin)
    return Outlook(templates, foretold, expected, surprise, memory)


def _no_devices(
    group: Group,
    revision: str,
    memory: GroupMemory,
    members: list[tuple[Node, Stock]],
    absent: set[str],
    now: float,
) -> Absence | None:
    """`absent` are the drivers that no node shows: one odd machine is not held against a group."""
    if not absent:
        return None
    known, drivers = memory.no_devices, tuple(sorted(absent))
    if known and not (known.holds(revision, now) and known.drivers == drivers):
        known = None
    if known and not is_due_for_renewal(known.until, now):
        return known
    # Once a driver has worked here, only a new node counts: on an old one it may just have died.
    has_worked = absent <= drivers_of(d for each in remembered(memory).values() for d in each)
    for node, _ in members:
        boot = memory.booting.get(node.provider_id)
        due_at = (boot.since if boot else node.created) + group.scale_up.provision_timeout
        if node.ready and now >= due_at and (boot or not has_worked):
            return Absence(node.name, drivers, now + TRY_AGAIN_AFTER, revision)
    return known


def _difference(foretold: tuple[Device, ...], shown: tuple[Device, ...]) -> str:
    for device, count in Counter(foretold).items():
        own = [each for each in shown if each.driver == device.driver]
        alike = sum(set(device.attributes) <= set(each.attributes) for each in own)
        if alike < count:
            lacking = (a for a in device.attributes if not any(a in e.attributes for e in own))
            odd = next(lacking, None) if own else None
            what = (
                f"another {odd.name} than expected" if odd else f"{alike} such devices, not {count}"
            )
            return f"its nodes' ResourceSlices of {device.driver} show {what}"
    return ""
