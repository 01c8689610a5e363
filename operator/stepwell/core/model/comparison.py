"""How a real node differs from its group's template."""

from collections.abc import Iterator

from stepwell.core.model import resources as r
from stepwell.core.model.causes import mismatches
from stepwell.core.model.causes.mismatches import Mismatch
from stepwell.core.model.groups import Group
from stepwell.core.model.learning import hardware
from stepwell.core.model.node_settings import own_labels
from stepwell.core.model.nodes import Node
from stepwell.core.model.templates import Template, unexpected_taint, uses_dra
from stepwell_providers.values import Description

# Machines of one type differ a little, by their kernels and firmware.
_TOLERANCE = 0.01


def mismatch(group: Group, template: Template, node: Node) -> Mismatch | None:
    """The first difference that learning from real nodes cannot mend."""
    for name, expected in template.allocatable.items():
        shown = node.allocatable.get(name, 0)
        if _is_promised(name, group) and shown < expected:
            is_claimed_through_dra = name == r.GPU and not shown and uses_dra(node)
            if not is_claimed_through_dra:
                return mismatches.TooLittle(node.name, name, shown, expected)
    if node.allocatable.get(r.GPU, 0) % group.node.gpu_replicas:
        return mismatches.GpusNotShared(node.name, group.node.gpu_replicas)
    return next(wrong_taints(template, node), None)


def shortfalls(group: Group, template: Template, node: Node) -> Iterator[Mismatch]:
    """Each resource that the node has too little of.

    One that only an add-on would give it, such as branch interfaces, may be absent.
    """
    for name, expected in hardware(template.allocatable).items():
        is_due = name in node.allocatable or "/" not in name or _is_promised(name, group)
        if is_due and (shown := node.allocatable.get(name, 0)) < expected * (1 - _TOLERANCE):
            yield mismatches.TooLittle(node.name, name, shown, expected)


def wrong_labels(
    group: Group, description: Description, template: Template, node: Node, zone: str
) -> Iterator[Mismatch]:
    """The expected labels that the node lacks, apart from those that the operator adds."""
    expected = {**template.labels, **description.labels_in(zone)}
    ours = own_labels(group, group.node.tags, description.capacity_type)
    for key, value in expected.items():
        if key not in ours and node.labels.get(key) != value:
            yield mismatches.MissingLabel(node.name, key, value)


def wrong_taints(template: Template, node: Node) -> Iterator[Mismatch]:
    if taint := unexpected_taint(node, template):
        yield mismatches.ExtraTaint(node.name, taint)
    shown_keys = {taint.key for taint in node.taints}
    for taint in template.taints:
        if taint.key not in shown_keys:
            yield mismatches.MissingTaint(node.name, taint)


def _is_promised(resource: str, group: Group) -> bool:
    return resource in group.node.allocatable or resource == r.GPU
