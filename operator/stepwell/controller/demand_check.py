"""The live reads before a purchase. A watch may lag, and no pod may be bought for twice."""

from contextlib import suppress
from functools import partial

from stepwell.controller.context import Context
from stepwell.controller.ports import ApiError
from stepwell.core.plan import Plan
from stepwell.core.snapshot import Snapshot
from stepwell.manifests.kinds import Kind


def was_overstated(context: Context, snapshot: Snapshot, plan: Plan) -> bool:
    """Whether the plan counts a pod that has gone. Mends the inventory if so."""
    overstated = context.kube.synchronise(Kind.POD)
    # Bound pods have a watch of their own, so a pod's successor can be seen before its eviction.
    waiting = {pod.workload for pod in snapshot.pending}
    doubted = [pod for pod in plan.displaced if pod.workload in waiting]
    nodes = sorted({pod.node for pod in doubted})
    if not nodes:
        return overstated
    listed: dict[str, set[str]] = {}

    def read(node: str) -> None:
        with suppress(ApiError):
            pods = context.kube.list(Kind.POD, f"spec.nodeName={node}")
            for pod in pods:
                context.inventory.put(Kind.POD, pod)
            listed[node] = {pod["metadata"]["uid"] for pod in pods}

    context.workers.run_all([partial(read, node) for node in nodes])
    if unread := [node for node in nodes if node not in listed]:
        raise ApiError(f"could not list the pods of {unread[0]}")
    context.inventory.discard(Kind.POD, [p.uid for p in doubted if p.uid not in listed[p.node]])
    live = filter(None, map(context.inventory.node, nodes))
    staying = {pod.uid for node in live for pod in node.workloads}
    return overstated or any(pod.uid not in staying for pod in doubted)
