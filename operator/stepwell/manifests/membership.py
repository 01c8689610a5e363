"""Ties Nodes to NodeGroups where no operator has, so that a command needs no cloud."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from stepwell.core.model.node_settings import capacity_label
from stepwell.core.model.nodes import GROUP_LABEL, Node
from stepwell.core.model.selectors import INSTANCE_TYPE, ZONE
from stepwell.manifests import cloud_labels
from stepwell_providers.contract import GroupSpec
from stepwell_providers.values import CapacityType


def with_groups(nodes: Iterable[Node], specs: Collection[GroupSpec]) -> tuple[Node, ...]:
    """Each node that has no group yet is labelled with the one that its cloud's labels name."""
    declared = {spec.name: spec.capacity_type for spec in specs}

    def labelled(node: Node) -> Node:
        if node.labels.get(GROUP_LABEL) in declared:
            return node
        group = cloud_labels.group_of(node, specs)
        return in_group(node, group, declared[group]) if group else node

    return tuple(map(labelled, nodes))


def in_group(node: Node, group: str, declared: CapacityType | None = None) -> Node:
    """With the labels that the operator would give it. `declared` is its group's capacity type."""
    capacity_type = cloud_labels.capacity_type(node)
    if declared is not CapacityType.RESERVED and cloud_labels.says_on_demand(node):
        capacity_type = capacity_type or CapacityType.ON_DEMAND
    shown = {INSTANCE_TYPE: cloud_labels.instance_type(node), ZONE: cloud_labels.zone(node)}
    labels = {**{key: value for key, value in shown.items() if value}, **node.labels}
    labels |= capacity_label(capacity_type) if capacity_type else {}
    return replace(node, labels=labels | {GROUP_LABEL: group})


def completed(spec: GroupSpec, members: Sequence[Node]) -> GroupSpec:
    """What the spec leaves to the cloud, as far as the group's nodes show it."""
    return dataclasses.replace(
        spec,
        instance_types=spec.instance_types or _distinct(map(cloud_labels.instance_type, members)),
        zones=spec.zones or _distinct(map(cloud_labels.zone, members)),
        capacity_type=spec.capacity_type or capacity_type_among(members),
    )


def capacity_type_among(nodes: Iterable[Node]) -> CapacityType | None:
    """A group with any spot machine is a spot group."""
    kinds = set(map(cloud_labels.capacity_type, nodes))
    if CapacityType.SPOT in kinds:
        return CapacityType.SPOT
    return CapacityType.RESERVED if kinds == {CapacityType.RESERVED} else None


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names) - {""}))
