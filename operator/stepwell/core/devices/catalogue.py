"""The devices that NVIDIA's and Neuron's drivers are expected to publish on a new machine.

The attributes are those of NVIDIA's k8s-dra-driver-gpu, and of the Neuron SDK's DRA guide. The
cards' figures are from Karpenter's table of GPU metadata for AWS.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stepwell.core.model import resources as r
from stepwell.core.model.devices import Attribute, Device, DeviceClass
from stepwell.core.model.templates import Template

NVIDIA, NEURON = "gpu.nvidia.com", "neuron.aws.com"
_MODEL_LABELS = ("k8s.amazonaws.com/accelerator", "cloud.google.com/gke-accelerator")
_CONNECTED_SETS = (1, 4, 8, 16)


class _Card(NamedTuple):
    product: str
    architecture: str
    capability: str
    mebibytes: int


_CARDS = {
    "t4": _Card("Tesla T4", "Turing", "7.5.0", 15360),
    "a10g": _Card("NVIDIA A10G", "Ampere", "8.6.0", 23028),
    "l4": _Card("NVIDIA L4", "Ada Lovelace", "8.9.0", 23034),
    "a100": _Card("NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", 40320),
    "a100-80gb": _Card("NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", 81920),
    "h100": _Card("NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", 81152),
}
_CARDS["h100-80gb"] = _CARDS["h100"]


def predicted(
    template: Template, cards: int, instance_type: str, classes: Mapping[str, DeviceClass]
) -> tuple[Device, ...]:
    """Only a driver that has a class in the cluster is taken to be installed."""

    def is_installed(driver: str) -> bool:
        return any(driver in text for n, each in classes.items() for text in (n, *each.selectors))

    devices: list[Device] = []
    if cards and is_installed(NVIDIA):
        devices += [_gpu(template, instance_type)] * cards
    if (count := template.allocatable.get(r.NEURON, 0)) and is_installed(NEURON):
        devices += (_neuron(number, count, instance_type) for number in range(count))
    return tuple(devices)


def _gpu(template: Template, instance_type: str) -> Device:
    label = next(filter(None, map(template.labels.get, _MODEL_LABELS)), "")
    model = label.removeprefix("nvidia-").removeprefix("tesla-")
    known = [("type", "string", "gpu"), ("brand", "string", "Nvidia")]
    if card := _CARDS.get("a100-80gb" if instance_type.startswith("p4de.") else model):
        known += [
            ("productName", "string", card.product),
            ("architecture", "string", card.architecture),
            ("cudaComputeCapability", "version", card.capability),
            ("memory", "quantity", str(card.mebibytes * r.MIB * 1000)),
        ]
    return Device(NVIDIA, tuple(sorted(Attribute(f"{NVIDIA}/{n}", t, v) for n, t, v in known)))


def _neuron(number: int, count: int, instance_type: str) -> Device:
    def attributes() -> Iterator[Attribute]:
        yield Attribute(f"{NEURON}/deviceId", "int", str(number))
        yield Attribute(f"{NEURON}/instanceType", "string", instance_type)
        yield Attribute(f"{NEURON}/resourceType", "string", "neuron_device")
        for size in (each for each in _CONNECTED_SETS if each <= count):
            yield Attribute(f"resource.aws.com/devicegroup{size}_id", "string", str(number // size))

    return Device(NEURON, tuple(sorted(attributes())))
