"""What a group remembers of its nodes' ResourceSlices, for when it is empty."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from stepwell.core.devices.stock import Stock
from stepwell.core.model.devices import Device
from stepwell.core.model.memory import GroupMemory
from stepwell.core.model.nodes import Node
from stepwell.core.model.selectors import INSTANCE_TYPE

TRY_AGAIN_AFTER = 6 * 3600
_MOST_REMEMBERED = 128  # kinds of device, for each instance type
# No other node will have a device with the same value.
_IDENTITIES = ("/uuid", "/serial", "/serialNumber")

ByType = Mapping[str, tuple[Device, ...]]


def drivers_of(devices: Iterable[Device]) -> set[str]:
    return {device.driver for device in devices}


def is_due_for_renewal(until: float, now: float) -> bool:
    """While its cause lasts, a record is renewed only now and then, to spare the status."""
    return now >= until - TRY_AGAIN_AFTER / 2


def overlaid(earlier: Iterable[Device], later: tuple[Device, ...]) -> tuple[Device, ...]:
    """Each driver that has devices among the later ones loses its earlier ones."""
    superseded = drivers_of(later)
    return (*(device for device in earlier if device.driver not in superseded), *later)


def remembered(memory: GroupMemory) -> dict[str, tuple[Device, ...]]:
    return {name: tuple(Counter(dict(kinds)).elements()) for name, kinds in memory.devices.items()}


def remember(
    memory: GroupMemory, members: list[tuple[Node, Stock]], foretold: ByType, now: float
) -> GroupMemory:
    shown = {name: devices for name, devices in remembered(memory).items() if name in foretold}
    for name, devices in _of_the_fullest(members, list(foretold)).items():
        latest = _with_news(shown.get(name, ()), tuple(map(_anonymous, devices)))
        if latest and name in foretold and len(set(latest)) <= _MOST_REMEMBERED:
            shown[name] = latest

    # The only nodes ever seen may have had a failed card, and no purchase would ever correct that.
    short = {name for name, devices in shown.items() if _has_fewer(devices, foretold[name])}
    until = memory.fewer_devices_until if short else 0
    is_on_show = any(stock.devices for _, stock in members)
    if short and (not until or (is_on_show and is_due_for_renewal(until, now))):
        until = now + TRY_AGAIN_AFTER
    elif short and now >= until:
        shown, until = {name: each for name, each in shown.items() if name not in short}, 0

    stored = {name: tuple(sorted(Counter(devices).items())) for name, devices in shown.items()}
    return replace(memory, devices=stored, fewer_devices_until=until)


def _of_the_fullest(members: list[tuple[Node, Stock]], types: list[str]) -> ByType:
    fullest_last = sorted(members, key=lambda each: (len(each[1].devices), each[0].created))
    return {
        types[0] if len(types) == 1 else node.labels.get(INSTANCE_TYPE, ""): stock.devices
        for node, stock in fullest_last
    }


def _with_news(earlier: tuple[Device, ...], later: tuple[Device, ...]) -> tuple[Device, ...]:
    """Fewer of the same is no news: a device that has failed on one node may work on the next."""
    changed = drivers_of(Counter(later) - Counter(earlier))
    return overlaid(earlier, tuple(device for device in later if device.driver in changed))


def _has_fewer(shown: tuple[Device, ...], foretold: tuple[Device, ...]) -> bool:
    has, expected = (Counter(device.driver for device in each) for each in (shown, foretold))
    return any(0 < has[driver] < count for driver, count in expected.items())


def _anonymous(device: Device) -> Device:
    common = tuple(each for each in device.attributes if not each.name.endswith(_IDENTITIES))
    return replace(device, attributes=common)
