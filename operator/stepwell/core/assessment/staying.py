"""Keeps running pods on the kind of machine that they are on, in a copy of the cluster."""

from collections.abc import Callable

from msgspec.structs import replace

from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.model.selectors import ARCH, Requirement
from stepwell.core.model.snapshot import Snapshot


def on_their_architecture(snapshot: Snapshot) -> Snapshot:
    """Nothing shows whether an image runs on another, unless its pod names some."""

    def same(node: Node) -> Requirement | None:
        return Requirement(ARCH, "In", (node.labels[ARCH],)) if ARCH in node.labels else None

    return requiring(snapshot, same)


def requiring(snapshot: Snapshot, of: Callable[[Node], Requirement | None]) -> Snapshot:
    """Adds each node's requirement to its pods, but for those that select on that label."""
    shapes: dict[tuple[str, Requirement], Shape] = {}

    def with_it(pod: Pod, requirement: Requirement) -> Pod:
        shape, placement = pod.shape, pod.shape.placement
        named = (each.key for terms in placement.nodes for term in terms for each in term)
        if not pod.is_workload or requirement.key in named:
            return pod
        if (shape.key, requirement) not in shapes:
            shapes[shape.key, requirement] = shape.requiring(requirement)
        return replace(pod, shape=shapes[shape.key, requirement])

    def changed(node: Node) -> Node:
        if (requirement := of(node)) is None:
            return node
        return replace(node, pods=tuple(with_it(pod, requirement) for pod in node.pods))

    return replace(snapshot, nodes=tuple(map(changed, snapshot.nodes)))
