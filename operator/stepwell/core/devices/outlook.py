"""The devices of a group's next node.

In rising order of trust: the catalogue, what its real nodes published, then `spec.node.devices`.
If a node publishes none of them, none are expected for some hours, whoever foretold them.
"""

from collections import Counter
from collections.abc import Mapping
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
    is_sure: bool  # more than the catalogue says so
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
    expected = {
        name: group.node.devices or shown.get(name, each) for name, each in foretold.items()
    }
    drivers = frozenset.intersection(*(frozenset(d.driver for d in e) for e in expected.values()))
    no_devices = _no_devices(group, description, memory, members, drivers, now)
    if no_devices:
        expected = dict.fromkeys(templates, ())
        surprise = f"{no_devices.node} published no ResourceSlice of {' or '.join(sorted(drivers))}"
    else:
        surprise = next(filter(None, (_difference(foretold[n], e) for n, e in shown.items())), "")
    memory = replace(memory, devices=seen, no_devices=no_devices)
    return Outlook(
        templates, foretold, expected, bool(group.node.devices or seen), surprise, memory
    )


def _published(
    members: list[tuple[Node, Stock]], types: list[str], memory: GroupMemory
) -> dict[str, tuple[tuple[Device, int], ...]]:
    """By each type's fullest node: a device that has failed on one says nothing of the next."""
    seen = {name: kinds for name, kinds in memory.devices.items() if name in types}
    for node, stock in sorted(members, key=lambda each: (len(each[1].devices), each[0].created)):
        name = types[0] if len(types) == 1 else node.labels.get(INSTANCE_TYPE, "")
        kinds = Counter(map(_anonymous, stock.devices))
        if kinds and name in types and len(kinds) <= _MOST_REMEMBERED:
            seen[name] = tuple(
                sorted(kinds.items(), key=lambda kind: (kind[0].driver, kind[0].attributes))
            )
    return seen


def _anonymous(device: Device) -> Device:
    common = tuple(each for each in device.attributes if not each.name.endswith(_IDENTITIES))
    return replace(device, attributes=common)


def _no_devices(
    group: Group,
    description: Description,
    memory: GroupMemory,
    members: list[tuple[Node, Stock]],
    drivers: frozenset[str],
    now: float,
) -> NoDevices | None:
    """One odd machine among sound ones is not held against the group."""
    if not drivers or any(drivers <= {d.driver for d in stock.devices} for _, stock in members):
        return None
    known, revision = memory.no_devices, f"{description.revision}/{group.generation}"
    if known and (known.revision != revision or now >= known.until):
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
            return NoDevices(node.name, now + TRY_AGAIN_AFTER, revision)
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
