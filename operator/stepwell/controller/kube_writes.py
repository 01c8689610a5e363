"""Writes a plan to nodes and pods. A write that fails is decided again by a later pass."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import structlog
from msgspec.structs import replace

from stepwell.controller.context import Context
from stepwell.controller.events import Events
from stepwell.core.model.disruption import Phase
from stepwell.core.model.nodes import Node
from stepwell.core.model.plan import DeletionCost, Detach, Event, Evict, NodeChange, Plan, Publish
from stepwell.core.model.pods import Pod
from stepwell.core.reporting import events
from stepwell.kube.errors import ApiError, BudgetExhausted, Conflict, NotFound, NotLeader, Refused
from stepwell.kube.reattach import reattach
from stepwell.manifests import patches, surge
from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import Json

log = structlog.get_logger()

K = TypeVar("K")

# Pods written in one pass. A new node must not wait for its hold behind thousands of them.
BATCH = 64
_AFTER_ERROR, _AFTER_EVICTION, _AFTER_REFUSAL = 1, 5, 60
_EXPLAIN_EVERY = 900  # seconds between log lines on why the same pod cannot be evicted
# A node whose change was refused is left alone for this long, or it would take its
# group's turn in every pass. If its replacement had been bought, each try costs a machine.
_UNWRITABLE_FOR, _UNWRITABLE_AFTER_A_PURCHASE = 1800, 6 * 3600


class _Write(NamedTuple):
    key: Hashable
    send: Callable[[], None]


class KubeWrites:
    def __init__(self, context: Context, events: Events) -> None:
        self._context = context
        self._events = events
        self._done: list[Event] = []
        self._not_before: dict[Hashable, float] = {}
        self._failed: set[Hashable] = set()
        self._explained_until: dict[tuple[str, type[ApiError]], float] = {}  # by pod UID and error
        self._refused_until: dict[str, float] = {}  # by node UID
        self._untaintable_until: dict[str, float] = {}  # these may accept other changes
        self.next_at = math.inf  # when something that was put off is due

    def unwritable(self, now: float) -> frozenset[str]:
        self._refused_until = _after(now, self._refused_until)
        self._untaintable_until = _after(now, self._untaintable_until)
        return frozenset([*self._refused_until, *self._untaintable_until])

    def begin(self, now: float) -> None:
        self._not_before = _after(now, self._not_before)
        self._explained_until = _after(now, self._explained_until)
        self.next_at = math.inf

    def nodes(self, changes: Sequence[NodeChange]) -> bool:
        """Returns whether all were made."""
        return self._send([_Write(c.node.uid, partial(self._change, c)) for c in changes])

    def rest(self, plan: Plan, recorded: set[str]) -> bool:
        """`recorded` names the groups whose status is stored. Returns whether all were made."""
        writes = [
            _Write(("publish", each.node.uid), partial(self._publish, each))
            for each in plan.publishes
        ]
        writes += [
            _Write(("evict", evict.pod.uid), partial(self._evict, evict))
            for evict in plan.evictions
            if not evict.recorded_in or evict.recorded_in in recorded
        ]
        writes += [
            _Write(("surge", each.pod.uid), partial(self._detach, each))
            for each in plan.detachments
        ]
        writes += [
            _Write(("surge", pod.uid), partial(self._reattach, pod)) for pod in plan.reattachments
        ]
        writes += [
            _Write(("cost", each.pod.uid), partial(self._set_deletion_cost, each))
            for each in plan.deletion_costs[: 4 * BATCH]
        ]
        return self._send(writes, BATCH)

    def _send(self, writes: list[_Write], most: int | None = None) -> bool:
        if not writes:
            return True
        due = [write for write in writes if write.key not in self._not_before]
        batch = due[:most]
        self._failed.clear()
        self._context.workers.run_all([partial(self._attempt, write) for write in batch])
        self._events.send(self._done)
        self._done.clear()
        put_off = (self._not_before[w.key] for w in writes if w.key in self._not_before)
        self.next_at = min([self.next_at, *put_off])
        if len(batch) < len(due):
            self._context.changed()
        return len(batch) == len(writes) and not self._failed

    def _attempt(self, write: _Write) -> None:
        try:
            write.send()
        except (ApiError, NotLeader) as error:  # a lapsed Lease may yet be renewed
            self._failed.add(write.key)
            if isinstance(error, Conflict):
                return
            if not isinstance(error, NotFound):
                log.warning("could not write", error=str(error))
            wait = _AFTER_REFUSAL if isinstance(error, Refused) else _AFTER_ERROR
            self._not_before[write.key] = self._context.clock() + wait

    def _change(self, change: NodeChange) -> None:
        context, node, drain = self._context, change.node, change.marks.drain
        if drain and drain.phase is Phase.QUIET and not node.has_drain_taint:
            # The quiet period starts with the taint, and other writes may have come first.
            marks = replace(change.marks, drain=replace(drain, since=context.clock()))
            change = replace(change, marks=marks)
        try:
            context.inventory.put(Kind.NODE, self._patch_node(change))
        except Refused:
            self._refused_until[node.uid] = context.clock() + _UNWRITABLE_FOR
            if drain and node.marks.drain and node.marks.drain.phase is Phase.WAITING:
                self._untaintable_until[node.uid] = context.clock() + _UNWRITABLE_AFTER_A_PURCHASE
            raise
        if self._refused_until.pop(node.uid, None):
            context.changed()
        before, after = node.marks.drain, change.marks.drain
        moved_on = after != before and not (after and after.phase is Phase.QUIET)
        if moved_on or node.marks.hold != change.marks.hold:
            context.changed()  # only these have a next step that is due at once
        if event := events.drain_step(change):
            self._done.append(event)
        if after and (not before or before.phase is not after.phase):
            log.info("draining", node=node.name, reason=after.reason, phase=after.phase)
        elif before and not after:
            log.info(
                "drain undone",
                node=node.name,
                reason=before.reason,
                why=str(change.undone_by or ""),
            )

    def _patch_node(self, change: NodeChange) -> Json:
        """Several controllers write to a new node at once, mostly in ways that do not matter."""
        context, name = self._context, change.node.name
        try:
            return context.kube.patch(Kind.NODE, name, patches.node_patch(change))
        except Conflict:
            context.inventory.put(Kind.NODE, context.kube.get(Kind.NODE, name))
            context.changed()
            fresh = context.inventory.node(name)
            if fresh is None or change.marks.drain or _footing(fresh) != _footing(change.node):
                raise
        return context.kube.patch(Kind.NODE, name, patches.node_patch(replace(change, node=fresh)))

    def _publish(self, publish: Publish) -> None:
        kube, patch = self._context.kube, patches.publish_patch(publish)
        self._keep(Kind.NODE, kube.patch(Kind.NODE, publish.node.name, patch, subresource="status"))

    def _set_deletion_cost(self, cost: DeletionCost) -> None:
        self._patch_pod(cost.pod, patches.deletion_cost_patch(cost))

    def _evict(self, evict: Evict) -> None:
        pod = evict.pod
        self._not_before["evict", pod.uid] = self._context.clock() + _AFTER_EVICTION
        try:
            self._context.kube.evict(pod.shape.namespace, pod.name, pod.uid)
        except (BudgetExhausted, Conflict, NotFound):
            return  # a disruption budget is at work, or the pod has gone
        except ApiError as error:
            self._explain_failed_eviction(pod, error)
            return
        log.info("evicted", pod=pod.full_name, node=pod.node)
        self._done.append(events.evicted(evict))

    def _explain_failed_eviction(self, pod: Pod, error: ApiError) -> None:
        key = pod.uid, type(error)
        if key not in self._explained_until:
            self._explained_until[key] = self._context.clock() + _EXPLAIN_EVERY
            log.warning("could not evict", pod=pod.full_name, node=pod.node, error=str(error))

    def _detach(self, detach: Detach) -> None:
        self._patch_pod(detach.pod, surge.detach_patch(detach.pod))
        log.info("surging", pod=detach.pod.full_name, node=detach.pod.node)
        self._done.append(events.detached(detach))

    def _reattach(self, pod: Pod) -> None:
        if written := reattach(self._context.kube, pod):
            self._keep(Kind.POD, written)
            self._done.append(events.reattached(pod))
        else:
            self._not_before["surge", pod.uid] = self._context.clock() + _AFTER_EVICTION
        log.info("surge undone", pod=pod.full_name, evicted=not written)

    def _patch_pod(self, pod: Pod, patch: Json) -> None:
        kube = self._context.kube
        self._keep(Kind.POD, kube.patch(Kind.POD, pod.name, patch, namespace=pod.shape.namespace))

    def _keep(self, kind: Kind, written: Json) -> None:
        """The next pass must see this write, whether or not the watch has reported it."""
        self._context.inventory.put(kind, written)
        self._context.changed()


def _after(now: float, times: dict[K, float]) -> dict[K, float]:
    return {key: at for key, at in times.items() if at > now}


def _footing(node: Node) -> tuple[object, ...]:
    """What a change to a node was decided on."""
    return node.uid, node.marks, node.ready, node.cordoned, node.overrides
