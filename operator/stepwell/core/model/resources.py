"""Resource lists: CPU in millicores, everything else in its base unit."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from stepwell_providers.values import ATTACHMENTS

Resources = Mapping[str, int]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
DISK = "ephemeral-storage"
GPU = "nvidia.com/gpu"
NEURON = "aws.amazon.com/neuron"
NEURON_CORE = "aws.amazon.com/neuroncore"

# Published on nodes by Stepwell.
GPU_SLOTS = "stepwell.dev/gpu-slots"
ENCODER_SLOTS = "stepwell.dev/gpu-encoder-slots"
CPU_CLAIMS = "stepwell.dev/cpu-milli"
MEMORY_CLAIMS = "stepwell.dev/memory-mib"
PUBLISHED = (GPU_SLOTS, ENCODER_SLOTS, CPU_CLAIMS, MEMORY_CLAIMS)

# Made up within a pass, to stand for the devices of DRA. Each prefix is followed by a driver's
# name and, for only some of its devices, by SUBSET and a number.
ACCELERATOR_DEVICES, OTHER_DEVICES, SUBSET = "dra/", "dra-other/", "#"

MIB = 2**20
UNLIMITED = 2**60  # leaves room for sums in 64 bits
_ACCELERATORS = (
    ACCELERATOR_DEVICES,
    GPU_SLOTS,
    ENCODER_SLOTS,
    "nvidia.com/",
    NEURON,
    "amd.com/gpu",
    "google.com/tpu",
)


def total(lists: Iterable[Resources]) -> dict[str, int]:
    summed: dict[str, int] = {}
    for resources in lists:
        for name, amount in resources.items():
            summed[name] = summed.get(name, 0) + amount
    return summed


def unstated(name: str) -> int:
    """How much a node has of a resource that it does not list. Only attachments are unlimited."""
    return UNLIMITED if name.startswith(ATTACHMENTS) else 0


def has_accelerator(resources: Resources) -> bool:
    return any(resources[name] for name in filter(is_accelerator, resources))


@lru_cache(maxsize=1024)
def is_accelerator(name: str) -> bool:
    return name.startswith(_ACCELERATORS)


def is_bytes(name: str) -> bool:
    return name in (MEMORY, DISK) or name.startswith("hugepages-")


def is_device(name: str) -> bool:
    return name.startswith((ACCELERATOR_DEVICES, OTHER_DEVICES))
