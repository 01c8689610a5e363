"""Keeps running pods on the kind of machine that they are on, in a copy of the cluster."""

from collections.abc import Callable

from msgspec.structs import replace

from stepwell.core.assessment.bills import is_spot
from stepwell.core.model.node_settings import capacity_label
from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.model.selectors import ARCH, Requirement
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.state.fleet import Fleet
from stepwell_providers.values import CapacityType


def on_their_architecture(snapshot: Snapshot) -> Snapshot:
    """Nothing shows whether an image runs on another, unless its pod names some."""

    def same(pod: Pod, node: Node) -> Requirement | None:
        named = (each.key for terms in pod.shape.placement.nodes for term in terms for each in term)
        if ARCH not in node.labels or ARCH in named:
            return None
        return Requirement(ARCH, "In", (node.labels[ARCH],))

    return _requiring(snapshot, same)


def off_spot(snapshot: Snapshot, fleet: Fleet) -> Snapshot:
    """No pod that is not on a spot machine may move to one."""
    [(key, spot)] = capacity_label(CapacityType.SPOT).items()
    not_spot = Requirement(key, "NotIn", (spot,))
    others = {
        name
        for name, (state, status) in fleet.managed.items()
        if status.node and not is_spot(status.node, state)
    }
    return _requiring(snapshot, lambda _, node: not_spot if node.name in others else None)


def _requiring(snapshot: Snapshot, of: Callable[[Pod, Node], Requirement | None]) -> Snapshot:
    """Adds its requirement, if it has one, to each workload's pod."""
    shapes: dict[tuple[str, Requirement], Shape] = {}

    def with_it(pod: Pod, node: Node) -> Pod:
        if not pod.is_workload or (requirement := of(pod, node)) is None:
            return pod
        key = pod.shape.key, requirement
        if key not in shapes:
            shapes[key] = pod.shape.requiring(requirement)
        return replace(pod, shape=shapes[key])

    def changed(node: Node) -> Node:
        return replace(node, pods=tuple(with_it(pod, node) for pod in node.pods))

    return replace(snapshot, nodes=tuple(map(changed, snapshot.nodes)))
