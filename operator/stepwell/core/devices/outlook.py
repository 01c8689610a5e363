"""The devices of a group's next node.

In rising order of trust: the catalogue, what its real nodes published, then `spec.node.devices`.
Each driver is judged alone, since they publish at different times. One that fails to publish is
not expected for some hours, whoever foretold it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.devices import catalogue
from stepwell.core.devices.stock import Stock
from stepwell.core.model.devices import Device, Dra
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import GroupMemory, NoDevices
from stepwell.core.model.nodes import Node
from stepwell.core.model.selectors import INSTANCE_TYPE
from stepwell.core.model.templates import Template, template_of
from stepwell_providers.values import Description

TRY_AGAIN_AFTER = 6 * 3600
_MOST_REMEMBERED = 128  # kinds of device, for each instance type
# No other node will have a device with the same value.
_IDENTITIES = ("/uuid", "/serial", "/serialNumber")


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
    seen = _published(members, list(templates), memory)
    shown = {name: tuple(Counter(dict(kinds)).elements()) for name, kinds in seen.items()}
    real = {name: _overlaid(each, shown.get(name, ())) for name, each in foretold.items()}
    expected = foretold if group.node.devices else real
    absent = _drivers(d for each in expected.values() for d in each) - _drivers(
        device for _, stock in members for device in stock.devices
    )
    no_devices = _no_devices(group, description, memory, members, absent, now)
    surprise = next(filter(None, (_difference(foretold[n], e) for n, e in real.items())), "")
    if no_devices:
        drivers = no_devices.drivers
        expected = {n: tuple(d for d in e if d.driver not in drivers) for n, e in expected.items()}
        surprise = f"{no_devices.node} published no ResourceSlice of {' or '.join(drivers)}"
    memory = replace(memory, devices=seen, no_devices=no_devices)
    return Outlook(templates, foretold, expected, surprise, memory)


def _drivers(devices: Iterable[Device]) -> set[str]:
    return {device.driver for device in devices}


def _overlaid(earlier: Iterable[Device], later: tuple[Device, ...]) -> tuple[Device, ...]:
    superseded = _drivers(later)
    return (*(device for device in earlier if device.driver not in superseded), *later)


def _published(
    members: list[tuple[Node, Stock]], types: list[str], memory: GroupMemory
) -> dict[str, tuple[tuple[Device, int], ...]]:
    """By each type's fullest node: a device that has failed on one says nothing of the next."""
    seen = {name: kinds for name, kinds in memory.devices.items() if name in types}
    fullest = {
        types[0] if len(types) == 1 else node.labels.get(INSTANCE_TYPE, ""): stock.devices
        for node, stock in sorted(members, key=lambda e: (len(e[1].devices), e[0].created))
    }
    for name, devices in fullest.items():
        earlier = Counter(dict(seen.get(name, ()))).elements()
        kinds = Counter(_overlaid(earlier, tuple(map(_anonymous, devices))))
        if kinds and name in types and len(kinds) <= _MOST_REMEMBERED:
            seen[name] = tuple(sorted(kinds.items()))
    return seen


def _anonymous(device: Device) -> Device:
    common = tuple(each for each in device.attributes if not each.name.endswith(_IDENTITIES))
    return replace(device, attributes=common)


def _no_devices(
    group: Group,
    description: Description,
    memory: GroupMemory,
    members: list[tuple[Node, Stock]],
    absent: set[str],
    now: float,
) -> NoDevices | None:
    """`absent` are the drivers that no node shows: one odd machine is not held against a group."""
    if not absent:
        return None
    known, revision = memory.no_devices, f"{description.revision}/{group.generation}"
    drivers = tuple(sorted(absent))
    if known and ((known.revision, known.drivers) != (revision, drivers) or now >= known.until):
        known = None
    # While such a node stays, the record is renewed only now and then, to spare the status.
    if known and now < known.until - TRY_AGAIN_AFTER / 2:
        return known
    for node, _ in members:
        boot = memory.booting.get(node.provider_id)
        if (
            node.ready
            and now >= (boot.since if boot else node.created) + group.scale_up.provision_timeout
        ):
            return NoDevices(node.name, drivers, now + TRY_AGAIN_AFTER, revision)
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
