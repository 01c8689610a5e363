"""The live reads before a purchase. A watch may lag, and no pod may be bought for twice."""

from stepwell.controller.context import Context
from stepwell.core.plan import Plan
from stepwell.core.snapshot import Snapshot
from stepwell.manifests.kinds import Kind


def was_overstated(context: Context, snapshot: Snapshot, plan: Plan) -> bool:
    """Whether the plan counts a pod that has gone. Mends the inventory if so."""
    overstated = context.kube.synchronise(Kind.POD)
    if not plan.displaced:
        return overstated
    # Bound pods have a watch of their own, so a pod's successor can be seen before its eviction.
    waiting = {pod.workload for pod in snapshot.pending}
    for node in sorted({pod.node for pod in plan.displaced if pod.workload in waiting}):
        listed = context.kube.list(Kind.POD, f"spec.nodeName={node}")
        for obj in listed:
            context.inventory.put(Kind.POD, obj)
        counted = {pod.uid for pod in plan.displaced if pod.node == node}
        context.inventory.discard(Kind.POD, counted - {obj["metadata"]["uid"] for obj in listed})
        live = context.inventory.node(node)
        overstated |= not counted <= {pod.uid for pod in (live.workloads if live else ())}
    return overstated
