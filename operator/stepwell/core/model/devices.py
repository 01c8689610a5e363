"""Dynamic resource allocation: the devices that drivers publish, and pods' claims on them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct

from stepwell.core.model.resources import Resources

ALL = 0  # as a request's count: every device of the node that it selects


class Attribute(NamedTuple):
    name: str  # with its domain, as in gpu.nvidia.com/productName
    type: str  # string, int, bool or version; or quantity, for a capacity
    value: str  # a quantity's is in thousandths


class Device(Struct, frozen=True, order=True, cache_hash=True, omit_defaults=True):
    """What a selector can see of a device. It is stored in statuses."""

    driver: str
    attributes: tuple[Attribute, ...] = ()  # sorted, with its capacities
    unmodelled: str = ""  # why Stepwell cannot count it


DeviceId = tuple[str, str, str]  # the driver, the pool and the name


class Published(NamedTuple):
    name: str
    device: Device
    is_tainted: bool = False


class ResourceSlice(NamedTuple):
    driver: str
    pool: str
    generation: int
    slices_in_pool: int
    node: str  # empty if its devices are not one node's own
    devices: tuple[Published, ...]


Selectors = tuple[str, ...]  # CEL expressions, a class's before a request's. All must hold


class DeviceClass(NamedTuple):
    selectors: Selectors
    extended_resource: str = ""


class DeviceRequest(Struct, frozen=True, order=True, array_like=True):
    name: str  # of an alternative: request/subrequest
    device_class: str
    selectors: Selectors
    count: int = 1


class Constraint(NamedTuple):
    attribute: str
    requests: tuple[str, ...] = ()  # empty for all
    is_distinct: bool = False  # the values must differ, and otherwise match

    def covers(self, request: DeviceRequest) -> bool:
        named = request.name, request.name.partition("/")[0]
        return not self.requests or any(name in self.requests for name in named)


class Claim(NamedTuple):
    requests: tuple[tuple[DeviceRequest, ...], ...]  # each with its alternatives, in order
    constraints: tuple[Constraint, ...] = ()
    shared_as: str = ""  # the name of a ResourceClaim that other pods may use too

    @property
    def only_counts(self) -> bool:
        """Whether it asks for nothing but so many devices of some kinds."""
        is_plain = all(len(each) == 1 and each[0].count != ALL for each in self.requests)
        return is_plain and not self.constraints

    @property
    def is_held_by_another(self) -> bool:
        """Whether its devices are counted for another pod, which this one must be beside."""
        return bool(self.shared_as) and not self.requests


class Dra(Struct, frozen=True):
    """A cluster's DRA objects, but for the claims that are in its pods' shapes."""

    classes: Mapping[str, DeviceClass]
    slices: tuple[ResourceSlice, ...]
    allocated: frozenset[DeviceId]
    # A pure function: whether an expression holds for a device, or else what its error is.
    evaluate: Callable[[str, Device], bool | str]


class ExpectedDevices(Struct, frozen=True):
    """What a group's next node will publish, as resources."""

    by_type: Mapping[str, Resources]
    awaited: tuple[str, ...]  # the resources without which a node has not started
    lacking: tuple[str, ...] = ()  # what only a device plugin would show, and it has none
    mismatch: str = ""  # how a real node has differed
