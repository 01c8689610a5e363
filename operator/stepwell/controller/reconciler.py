"""The loop: snapshot, decide, act. It has no thread or clock of its own, so the simulator runs it.

The order of a pass's writes is what makes a crash at any point harmless. A trade's mark on the old
node comes before its purchase, and every intent is in a status before its cloud call or eviction.
"""

import math
from collections.abc import Callable

import structlog
from msgspec.structs import replace

from stepwell.controller.arrivals import Arrivals
from stepwell.controller.batcher import Batcher
from stepwell.controller.cadence import REST, REST_WHILE_PODS_WAIT, Cadence
from stepwell.controller.cloud_reads import CloudReads
from stepwell.controller.cloud_writes import CloudWrites
from stepwell.controller.cluster_autoscaler import ClusterAutoscalerWatch
from stepwell.controller.context import Context, Pace, Providers
from stepwell.controller.dry_run import DryRun
from stepwell.controller.events import Events
from stepwell.controller.kube_writes import KubeWrites
from stepwell.controller.live_checks import was_overstated
from stepwell.controller.metrics import Metrics
from stepwell.controller.node_groups import NodeGroups
from stepwell.controller.notices import Notices
from stepwell.controller.ports import Kube, Workers
from stepwell.controller.request_statuses import answer_requests
from stepwell.controller.statuses import Statuses
from stepwell.controller.tolerations import Tolerations, as_if_sent
from stepwell.core.decide import decide
from stepwell.core.model.disruption import Phase
from stepwell.core.model.memory import Memory
from stepwell.core.model.plan import NodeChange, Plan
from stepwell.core.model.snapshot import CloudView, Options, Snapshot
from stepwell.manifests.groups import stand_in
from stepwell.manifests.inventory import Inventory

log = structlog.get_logger()


class Reconciler:
    def __init__(
        self,
        inventory: Inventory,
        kube: Kube,
        workers: Workers,
        providers: Providers,
        *,
        clock: Callable[[], float],
        wake: Callable[[], None],
        metrics: Metrics,
        options: Options,
        dry_run: bool = False,
        identity: str = "",
        interruption_queue: str | None = None,
        pace: Pace | None = None,
    ) -> None:
        self._context = context = Context(
            inventory,
            kube,
            workers,
            providers,
            metrics,
            pace or Pace(),
            clock,
            wake,
            self._look_again,
            self.changed,
        )
        # A dry run plans no holds, as a hold is a write to a node and its pods.
        self._options = replace(options, hold_purchases=False) if dry_run else options
        self._dry_run = DryRun() if dry_run else None
        self.clouds = CloudReads(context)
        self.notices = Notices(
            context, None if dry_run else interruption_queue, self.clouds.refresh
        )
        self._events = Events(context, identity)
        self._changes = CloudWrites(context, self.clouds, self._events)
        self._statuses = Statuses(context)
        self._writes = KubeWrites(context, self._events)
        self._tolerations = Tolerations(context)
        self._arrivals = Arrivals(context)
        self._cluster_autoscaler = ClusterAutoscalerWatch(context)
        self._batcher = Batcher()
        self.cadence = Cadence(context.pace, self._batcher)
        self._memory = Memory()
        self._node_groups = NodeGroups()
        self._writable: dict[str, str] = {}
        self._started = False

    def changed(self) -> None:
        """Something that a pass looks at has changed."""
        self.cadence.want_consolidation(self._context.clock())
        self._look_again()

    def _look_again(self) -> None:
        self.cadence.want_pass()
        self._context.wake()

    def warm(self) -> None:
        """Read the clouds and write nothing, so that a takeover has little left to load."""
        now = self._context.clock()
        self._follow_groups(now)
        self.clouds.read({}, now)

    def step(self) -> float:
        """Run a pass if one is due. Returns the time by which to call again."""
        context, batcher = self._context, self._batcher
        now = context.clock()
        if not self._started:
            # What was read while another process led says nothing of that one's last calls.
            self.clouds.forget_observations(now)
            self._started = True
        # Running beside Cluster Autoscaler is what a dry run is for.
        if not self._dry_run and self._cluster_autoscaler.look(now):
            self.cadence.want_pass()
        was_open = batcher.is_open
        batcher.gather(context.inventory.pending(), now)
        if was_open and not batcher.is_open:
            self.cadence.want_pass_at_once()
        if now >= self.cadence.next_pass():
            self._pass(now)
        else:
            self._follow_groups(now)
        now = context.clock()
        routine = [self.clouds.read(self._memory.groups, now), self.notices.listen(now)]
        if not self._dry_run:
            routine += [
                self._changes.prepare(self._writable, now),
                self._cluster_autoscaler.next_at,
            ]
        return min(self.cadence.next_pass(), batcher.closes_at, *routine)

    def _pass(self, now: float) -> None:
        context = self._context
        consolidate = self.cadence.begin(now)
        snapshot, plan, decided = self._decide(now, consolidate)
        if plan.launches and not self._dry_run and was_overstated(context, snapshot, plan):
            snapshot, plan, decided = self._decide(now, consolidate)
        spent = context.clock() - now
        context.metrics.passed(plan, snapshot.pending, now, spent)
        _log_backoffs(decided, now)
        if plan.solver_failure:
            log.warning("the solver failed", error=plan.solver_failure)
        if self._dry_run:
            plan, self._memory = self._dry_run.report(snapshot, plan, decided, now)
            due_at, carried_out = math.inf, True
        else:
            self._memory, self._writable = decided, plan.writable
            self.notices.stored = plan.stored_notices
            due_at, carried_out = self._act(snapshot, plan, now)
        if snapshot.pending:
            due_at = min(due_at, now + context.pace.refresh)
        rest = REST_WHILE_PODS_WAIT if snapshot.pending else REST
        self.cadence.passed(plan, due_at, spent * rest)
        if consolidate:
            self.cadence.consolidated(plan, spent, carried_out=carried_out)

    def _decide(self, now: float, consolidate: bool) -> tuple[Snapshot, Plan, Memory]:
        self._follow_groups(now)
        # The clouds are read first. A machine that lands in between then shows as a node that
        # nobody expected, which is spare room, and never as a promise that nobody kept.
        views = self._cloud_views(now)
        unsent = self._tolerations.unsent()
        cluster = self._context.inventory.snapshot()
        snapshot = replace(
            cluster,
            nodes=self._dry_run.as_if_marked(cluster.nodes) if self._dry_run else cluster.nodes,
            groups=tuple(obj.group or stand_in(obj) for obj in self._node_groups.groups.values()),
            pending=as_if_sent(self._batcher.admitted(cluster.pending), unsent),
            clouds=views,
            notices=self.notices.current(now),
            cluster_autoscaler=self._cluster_autoscaler.running,
            unwritable=self._writes.unwritable(now),
            unholdable=self._tolerations.refused(now),
            options=replace(self._options, consolidate=consolidate),
        )
        memory = replace(self._memory, groups=self._node_groups.recall(self._memory.groups))
        return snapshot, *decide(snapshot, memory, now)

    def _cloud_views(self, now: float) -> dict[str, CloudView]:
        """A renamed NodeGroup takes over its old name's purchase, and does not conflict with it."""
        views = self.clouds.views()
        for old, new in self._node_groups.new_names(views).items():
            self._node_groups.rename(old, new)
            self.clouds.rename(old, new, now)
            memories = dict(self._memory.groups)
            memories[new], views[new] = memories.pop(old), views.pop(old)
            self._memory = replace(self._memory, groups=memories)
        return views

    def _follow_groups(self, now: float) -> None:
        self._node_groups.update(self._context.inventory.groups(), self._memory.groups)
        self.clouds.follow(self._node_groups.groups, now)

    def _act(self, snapshot: Snapshot, plan: Plan, now: float) -> tuple[float, bool]:
        """Returns when what was put off is due, and whether every write to a node or pod went."""
        writes, node_groups = self._writes, self._node_groups
        groups = {
            name: obj
            for name, obj in node_groups.groups.items()
            if name not in node_groups.departed
        }
        writes.begin(now)
        recorded: set[str] = set()
        status_at = now + self._context.pace.status
        try:
            self._arrivals.expect(plan.holding.awaited)
            writes.nodes([change for change in plan.node_changes if _opens_hold(change)])
            self._tolerations.add(plan.holding.tolerations)
            marked = writes.nodes([change for change in plan.node_changes if _opens_trade(change)])
            # Without the mark, a new process would find the trade's intent and buy for no node.
            unfounded = set() if marked else {purchase.group for purchase in plan.purchases}
            groups = {name: obj for name, obj in groups.items() if name not in unfounded}
            stored, status_at = self._statuses.store(groups, plan, self._memory, now)
            recorded = stored | node_groups.departed
        finally:
            # Even if those failed: the memory holds orders that must be sent or called off.
            change_at = self._changes.start(plan, recorded, self._statuses.refused, now)
        others = [c for c in plan.node_changes if not (_opens_hold(c) or _opens_trade(c))]
        tended = writes.nodes(others)
        finished = writes.rest(plan, recorded)
        self._events.post(plan.events, snapshot.pending)
        answer_at = answer_requests(self._context, plan.requests, now)
        return min(status_at, change_at, writes.next_at, answer_at), marked and tended and finished


def _opens_hold(change: NodeChange) -> bool:
    """Whether it places a hold or changes one. Its pods' tolerations must come after that."""
    return change.marks.hold not in (None, change.node.marks.hold)


def _opens_trade(change: NodeChange) -> bool:
    """Whether it marks a node to wait for its replacement, in a trade or a forced move."""
    drain = change.marks.drain
    return drain is not None and drain.phase is Phase.WAITING and not change.node.marks.drain


def _log_backoffs(memory: Memory, now: float) -> None:
    for name, group in memory.groups.items():
        for backoff in group.backoffs:
            if backoff.begins_at(now):
                log.warning(
                    "backing off",
                    group=name,
                    zone=backoff.zone,
                    cause=backoff.cause,
                    message=backoff.message,
                    seconds=round(backoff.until - now),
                )
