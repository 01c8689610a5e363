"""A node's rates, slots, tags and schedulability: its own overrides over its group's."""

import math
from collections.abc import Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

from stepwell.core.model import resources as r
from stepwell.core.model.groups import Group
from stepwell.core.model.nodes import CAPACITY_TYPE_LABEL, GROUP_LABEL, TAG_PREFIX, Overrides
from stepwell_providers.values import CapacityType

T = TypeVar("T")

_CAPACITY_LABELS = {
    CapacityType.SPOT: "spot",
    CapacityType.ON_DEMAND: "on-demand",
    CapacityType.RESERVED: "reserved",
}
_CAPACITY_TYPES = {label: kind for kind, label in _CAPACITY_LABELS.items()}


class Setting(NamedTuple, Generic[T]):
    value: T
    source: Literal["node", "group"]


class Effective(NamedTuple):
    gpus: int
    cpu_rate: Setting[float | None]
    memory_rate: Setting[float | None]
    slots: Setting[int | None]  # of the whole node
    encoder_slots: Setting[int | None]
    tags: Setting[tuple[str, ...]]
    unschedulable: Setting[bool]


def effective(group: Group, overrides: Overrides, allocatable: r.Resources) -> Effective:
    node = group.node
    gpus = math.ceil(allocatable.get(r.GPU, 0) / node.gpu_replicas)
    return Effective(
        gpus,
        _either(overrides.cpu_rate, node.cpu_rate),
        _either(overrides.memory_rate, node.memory_rate),
        _slots(gpus, overrides.slots, overrides.gpu_slots, node.slots_per_gpu),
        _slots(
            gpus, overrides.encoder_slots, overrides.gpu_encoder_slots, node.encoder_slots_per_gpu
        ),
        _either(overrides.tags, node.tags),
        _either(overrides.unschedulable, group.unschedulable),
    )


def _either(own: T | None, inherited: T) -> Setting[T]:
    return Setting(inherited, "group") if own is None else Setting(own, "node")


def _slots(
    gpus: int, whole: int | None, by_card: Mapping[int, int], per_card: int | None
) -> Setting[int | None]:
    if not gpus:
        return Setting(None, "group")
    if any(card < gpus for card in by_card):
        return Setting(sum(by_card.get(card, per_card or 0) for card in range(gpus)), "node")
    return _either(whole, None if per_card is None else per_card * gpus)


def published(settings: Effective, allocatable: r.Resources) -> dict[str, int]:
    """The extended resources that Stepwell puts on such a node."""
    amounts = {r.GPU_SLOTS: settings.slots.value, r.ENCODER_SLOTS: settings.encoder_slots.value}
    if rate := settings.cpu_rate.value:
        amounts[r.CPU_CLAIMS] = _times(allocatable.get(r.CPU, 0), rate)
    if rate := settings.memory_rate.value:
        amounts[r.MEMORY_CLAIMS] = _times(allocatable.get(r.MEMORY, 0), rate) // r.MIB
    return {name: amount for name, amount in amounts.items() if amount is not None}


def _times(amount: int, rate: float) -> int:
    # In thousandths, so that 2000 at a rate of 1.15 is 2300 and not 2299.
    return amount * round(rate * 1000) // 1000


def own_labels(group: Group, tags: tuple[str, ...], capacity_type: CapacityType) -> dict[str, str]:
    """The labels that Stepwell puts on such a node."""
    return {
        **{key: value for key, value in group.node.labels.items() if not _is_kubernetes(key)},
        **{TAG_PREFIX + tag: "true" for tag in tags},
        GROUP_LABEL: group.name,
        **capacity_label(capacity_type),
    }


def capacity_label(capacity_type: CapacityType) -> dict[str, str]:
    return {CAPACITY_TYPE_LABEL: _CAPACITY_LABELS[capacity_type]}


def capacity_type_of(labels: Mapping[str, str]) -> CapacityType | None:
    """As `own_labels` wrote it."""
    return _CAPACITY_TYPES.get(labels.get(CAPACITY_TYPE_LABEL, ""))


def _is_kubernetes(key: str) -> bool:
    prefix, slash, _ = key.partition("/")
    return bool(slash) and f".{prefix}".endswith(".kubernetes.io")
