"""ResourceSlices, and the devices in them or in a NodeGroup's spec."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import field

from stepwell.core.model.devices import Attribute, Device, Published, ResourceSlice
from stepwell.manifests.errors import BadObject
from stepwell.manifests.quantity import parse_millis
from stepwell.manifests.wire import Object, Source, Wire, decode


class _Capacity(Wire):
    value: int | float | str


class _Taint(Wire):
    effect: str = ""


class _Device(Wire):
    name: str = ""
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    capacity: dict[str, _Capacity] = field(default_factory=dict)
    taints: tuple[_Taint, ...] = ()
    consumes_counters: tuple[Wire, ...] = ()
    allow_multiple_allocations: bool = False


class _Pool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _Spec(Wire):
    driver: str
    pool: _Pool
    node_name: str = ""
    devices: tuple[_Device, ...] = ()


class _Slice(Object, kw_only=True):
    spec: _Spec


def read_slice(source: Source) -> ResourceSlice:
    spec = decode(source, _Slice).spec
    devices = tuple(
        Published(
            each.name,
            _device(spec.driver, each),
            is_tainted=any(taint.effect in ("NoSchedule", "NoExecute") for taint in each.taints),
        )
        for each in spec.devices
    )
    pool = spec.pool
    return ResourceSlice(
        spec.driver, pool.name, pool.generation, pool.resource_slice_count, spec.node_name, devices
    )


def read_device(driver: str, body: Mapping[str, Any]) -> Device:
    """From `attributes` and `capacity` in the form that a slice has them."""
    return _device(driver, decode(body, _Device))


def _device(driver: str, wire: _Device) -> Device:
    unmodelled = ""
    if wire.consumes_counters:
        unmodelled = "is a partition"
    elif wire.allow_multiple_allocations:
        unmodelled = "has consumable capacity"
    return Device(driver, tuple(sorted(_attributes(driver, wire))), unmodelled)


def _attributes(driver: str, wire: _Device) -> Iterator[Attribute]:
    def qualified(name: str) -> str:
        return name if "/" in name else f"{driver}/{name}"

    for name, typed in wire.attributes.items():
        for kind, expected in (("string", str), ("version", str), ("int", int), ("bool", bool)):
            if (value := typed.get(kind)) is not None:
                if type(value) is not expected:
                    raise BadObject(f"attributes.{name}.{kind}: {value!r:.80} is of another type")
                yield Attribute(
                    qualified(name), kind, str(value).lower() if kind == "bool" else str(value)
                )
    for name, capacity in wire.capacity.items():
        try:
            yield Attribute(qualified(name), "quantity", str(parse_millis(capacity.value)))
        except ValueError as error:
            raise BadObject(f"capacity.{name}.value: {error}") from None
