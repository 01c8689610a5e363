"""The live reads before a purchase or a termination.

A watch may lag. No pod may be bought for twice, and a busy node must never be lost.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import structlog

from stepwell.controller.context import Context
from stepwell.core.model.nodes import Node
from stepwell.core.model.plan import Plan, Termination
from stepwell.core.model.provider_ids import NodeIndex
from stepwell.core.model.snapshot import Snapshot
from stepwell.kube.errors import ApiError, NotFound
from stepwell.manifests.kinds import Kind

log = structlog.get_logger()

# A DaemonSet's volume never detaches, so the wait for volumes has an end.
DETACH_TIMEOUT = 90


class TerminationCheck:
    def __init__(self, context: Context) -> None:
        self._context = context

    def cleared(
        self, machines: Sequence[Termination], detaching: dict[str, float]
    ) -> list[Termination]:
        """Those that may go now. `detaching` keeps when each node was first seen with volumes."""
        context = self._context
        checked = [termination for termination in machines if termination.verify]
        if any(termination.node is None for termination in checked):
            context.kube.synchronise(Kind.NODE)
        nodes = NodeIndex(context.inventory.snapshot().nodes)
        attached = self._attached() if any(termination.node for termination in checked) else set()
        now = context.clock()
        names = [termination.node.name for termination in checked if termination.node]
        since = {name: detaching.get(name, now) for name in names}
        detaching.clear()
        detaching.update({name: at for name, at in since.items() if name in attached})

        def may_go(termination: Termination) -> bool:
            node = termination.node
            own = nodes.nodes_of(termination.machine)
            if node is None:
                return not (own or nodes.strangers(termination.machine))
            if any(twin.name != node.name and (twin.ready or twin.workloads) for twin in own):
                return False
            # Only a live kubelet unmounts, so a dead node's volumes detach once it has gone.
            is_detaching = node.ready and node.name in attached
            waited = not is_detaching or now >= since[node.name] + DETACH_TIMEOUT
            return waited and self._is_still_idle(node, is_dead=termination.is_dead)

        return [
            termination for termination in machines if not termination.verify or may_go(termination)
        ]

    def _attached(self) -> set[str]:
        attachments = self._context.kube.list(Kind.VOLUME_ATTACHMENT)
        return {attachment["spec"]["nodeName"] for attachment in attachments}

    def _is_still_idle(self, node: Node, *, is_dead: bool) -> bool:
        kube, inventory = self._context.kube, self._context.inventory
        try:
            inventory.put(Kind.NODE, kube.get(Kind.NODE, node.name))
        except NotFound:
            return False  # the next pass finds a machine with no node
        for pod in kube.list(Kind.POD, f"spec.nodeName={node.name}"):
            inventory.put(Kind.POD, pod)
        live = inventory.node(node.name)
        same = live is not None and (live.uid, live.provider_id) == (node.uid, node.provider_id)
        if live and same and live.has_drain_taint and not live.do_not_disrupt:
            is_still_dead = is_dead and not live.ready and live.ready_changed == node.ready_changed
            if live.is_vacated or is_still_dead:
                return True
        log.info("spared a node that changed at the last moment", node=node.name)
        return False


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
