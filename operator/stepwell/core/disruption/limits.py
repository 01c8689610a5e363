"""What keeps a node, and how much disruption one pass may still cause.

`Limits` is the one owner of every allowance: a group's minimum, its maxUnavailable, each
PodDisruptionBudget, and the pace of a workload that has none. Its questions change nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from stepwell.core.disruption.availability import Availability
from stepwell.core.disruption.pdbs import Pdbs
from stepwell.core.disruption.protections import Protections
from stepwell.core.disruption.surge import Surges
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import DisruptionReason, Drain, Phase
from stepwell.core.model.nodes import Node
from stepwell.core.model.plan import Detach, Evict
from stepwell.core.model.pods import Pod
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.state import drift
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage

# Removals stop while at least this many nodes, and this share of them, are unready.
BRAKE_NODES, BRAKE_SHARE = 2, 0.3
# Repairs of busy nodes stop while BRAKE_NODES of a group, and more than this share, are unhealthy.
_UNHEALTHY_SHARE = 0.2


@dataclass(slots=True)
class _GroupCount:
    nodes: int = 0
    started: int = 0
    unhealthy: int = 0
    staying: set[MachineStatus] = field(default_factory=set)  # started, and not meant to go
    waiting: set[MachineStatus] = field(default_factory=set)  # for their replacements
    # A drain that is undone keeps its turn until the next pass, when its taint has gone.
    unavailable: set[MachineStatus] = field(default_factory=set)


class Limits:
    def __init__(self, snapshot: Snapshot, fleet: Fleet) -> None:
        self._snapshot = snapshot
        self._fleet = fleet
        self._protections = Protections(snapshot, fleet)
        self._availability = Availability(snapshot, fleet)
        self._surges = Surges(snapshot, self._availability)
        self._pdbs = Pdbs(snapshot.disruption_budgets, snapshot.nodes)
        self._homeless: set[str] = set()
        self._going = {name for name, (_, status) in fleet.managed.items() if status.marks.drain}
        self._counts: dict[GroupState, _GroupCount] = defaultdict(_GroupCount)
        for state, status in fleet.managed.values():
            if status.stage is not Stage.LEAVING:
                counts = self._counts[state]
                counts.nodes += 1
                counts.started += status.stage in (Stage.READY, Stage.UNREADY)
                counts.unhealthy += status.problem is not None
                self.count(state, status)
        self.unready_brake = _unready_brake(snapshot, fleet)

    # Questions about a group.

    def paused_because(self, state: GroupState, status: MachineStatus) -> Blocker | None:
        """Why this machine of the group may not be given back now, whatever runs on it."""
        if state.conflict:
            return blockers.GroupInConflict(state.conflict)
        if state.group.paused:
            return blockers.GroupPaused()
        if state.is_rolling:
            return blockers.GroupUpdating()
        return None if _has_nothing_to_lose(status) else self.unready_brake

    def repair_brake(self, state: GroupState) -> Blocker | None:
        counts = self._counts[state]
        if counts.unhealthy >= BRAKE_NODES and counts.unhealthy > _UNHEALTHY_SHARE * counts.started:
            return blockers.ManyUnhealthy(counts.unhealthy, counts.started)
        return None

    def upkeep_brake(
        self, state: GroupState, status: MachineStatus, reason: DisruptionReason
    ) -> Blocker | None:
        """Why the group replaces no such node now. Its new nodes may be the unhealthy ones."""
        is_busy = bool(status.node and status.node.workloads)
        if reason is DisruptionReason.UNHEALTHY:
            return self.repair_brake(state) if is_busy else None
        if drift.is_broken(state, self._fleet.now):
            return blockers.TemplateDoesNotJoin()
        return self.repair_brake(state)

    def is_under_minimum(self, state: GroupState) -> bool:
        """An overdue node that waits for its replacement still counts, unless it is dead."""
        waiting = self._counts[state].waiting
        awaited = sum(_is_upkeep(each) and not each.is_dead for each in waiting)
        return self.above_minimum(state) + awaited < 0

    def above_minimum(self, state: GroupState) -> int:
        """How many more nodes the group can lose and still have its minimum."""
        return len(self._counts[state].staying) - state.minimum

    def drains_allowed(self, state: GroupState) -> int:
        """How many more busy nodes the group's maxUnavailable lets drain."""
        counts = self._counts[state]
        return state.group.scale_down.max_unavailable.of(counts.nodes) - len(counts.unavailable)

    def trades_allowed(self, state: GroupState) -> int:
        """How many more nodes would have their turn at once, if their replacements were ready."""
        return self.drains_allowed(state) - len(self._counts[state].waiting)

    # Questions about a node.

    def protection(self, node: Node) -> Blocker | None:
        """The first thing on the node that a drain may not evict or destroy."""
        return next(self._protections_on(node), None)

    def all_that_keeps(self, node: Node) -> list[Blocker]:
        by_workloads = filter(None, (self._blocker_of(pod, node) for pod in node.evictable))
        return [*self._protections_on(node), *by_workloads]

    def only_jobs_keep(self, node: Node) -> bool:
        finishing = [blocker.is_finishing for blocker in self._protections_on(node)]
        return bool(finishing) and all(finishing)

    def workload_blocker(self, node: Node) -> Blocker | None:
        """The first pod that its workload cannot do without just now."""
        if self._is_dead(node):
            return None
        return next(filter(None, (self._blocker_of(pod, node) for pod in node.evictable)), None)

    def can_evict_from(self, node: Node) -> bool:
        """Whether some pod of the node has its turn now, if it has any."""
        return not node.workloads or any(self._has_turn(pod, node) for pod in node.workloads)

    def has_new_successor(self, node: Node, since: float) -> bool:
        """Whether a successor that some pod of the node waited for has just turned Ready."""
        if any(self._surges.has_successor_since(pod, since) for pod in node.detached):
            return True
        return any(pod.controller in self._availability.recovering for pod in node.workloads)

    # Changes.

    def count(self, state: GroupState, status: MachineStatus) -> None:
        """Bring the group's allowances up to date with the node's drain, or its lack of one."""
        counts, drain = self._counts[state], status.marks.drain
        if drain is None:
            counts.waiting.discard(status)
            if status.stage in (Stage.READY, Stage.UNREADY):
                counts.staying.add(status)
            return
        counts.staying.discard(status)
        if drain.phase is Phase.WAITING:
            counts.waiting.add(status)
            return
        counts.waiting.discard(status)
        if drain.reason.traits.takes_a_turn:
            counts.unavailable.add(status)
        if status.node and drain.phase is Phase.QUIET:
            self._going.add(status.node.name)

    def earmark(self, state: GroupState, status: MachineStatus) -> None:
        """Count a node that is to go later as gone, so that no other takes its place in line."""
        self._counts[state].staying.discard(status)

    def spend_pdbs(self, node: Node) -> None:
        self._pdbs.spend(node)

    def take_evictions(self, state: GroupState, node: Node, drain: Drain) -> list[Evict | Detach]:
        """Evict the node's pods that may go now, each at the cost of its workload's turn."""
        steps: list[Evict | Detach] = []
        # The largest first, while there is most room for them.
        for pod in sorted(node.evictable, key=lambda pod: -pod.shape.bulk):
            if self._surges.has_lost_its_deployment(pod):
                if self._surges.is_left_over(pod):
                    steps.append(Evict(pod, drain))
            elif self._surges_first(pod, node):
                steps += self._surge(pod, drain)
            elif not self._is_paced(pod, node):
                steps.append(Evict(pod, drain))
            elif self._availability.record(state, pod):
                steps.append(Evict(pod, drain, recorded_in=state.name))
        return steps

    def evictions_before_a_deadline(self, node: Node, drain: Drain) -> list[Evict | Detach]:
        """What would not come back, or asked to be left alone, runs for as long as it can."""
        steps: list[Evict | Detach] = []
        for pod in node.evictable:
            if pod.controlled and not pod.has_opted_out(self._fleet.now):
                surges = self._surges_first(pod, node)
                steps += self._surge(pod, drain) if surges else [Evict(pod, drain)]
        return steps

    def waive_pacing(self, homeless: Iterable[Pod]) -> None:
        """For pods that must go and fit nowhere, so that no successor could ever be Ready."""
        self._homeless.update(pod.uid for pod in homeless)

    def _blocker_of(self, pod: Pod, node: Node) -> Blocker | None:
        budgets = self._pdbs.blocker(pod)
        if self._surges_first(pod, node):
            # Its successor gives a budget the allowance that it lacks now.
            is_lasting = isinstance(budgets, blockers.TwoDisruptionBudgets)
            return budgets if is_lasting else self._surges.blocker(pod)
        if self._is_paced(pod, node) and self._availability.is_last_ready(pod):
            return blockers.LastReadyReplica(pod)
        return budgets

    def _has_turn(self, pod: Pod, node: Node) -> bool:
        if self._surges_first(pod, node):
            return self._surges.may_detach(pod)
        return not self._is_paced(pod, node) or self._availability.allows(pod)

    def _surges_first(self, pod: Pod, node: Node) -> bool:
        return node.ready and pod.uid not in self._homeless and self._surges.applies_to(pod)

    def _surge(self, pod: Pod, drain: Drain) -> list[Evict | Detach]:
        if pod.is_detached:
            return [Evict(pod, drain)] if self._surges.is_whole(pod) else []
        if not (drain.reason.traits.unstoppable or self._surges.may_detach(pod)):
            return []
        self._surges.take_turn(pod)
        return [Detach(pod, drain)]

    def _is_paced(self, pod: Pod, node: Node) -> bool:
        """Whether the pod serves, with no disruption budget to say how many of its kind may go."""
        serves = pod.ready and node.ready and pod.is_workload
        return serves and pod.uid not in self._homeless and not self._pdbs.covering(pod)

    def _protections_on(self, node: Node) -> Iterator[Blocker]:
        state, _ = self._fleet.managed[node.name]
        yield from self._protections.of_node(node, state.group.scale_down)
        if self._is_dead(node):
            return
        yield from self._protections.of_pods(node, state.group.scale_down)
        for pod in node.evictable:
            is_on_its_way_out = node.marks.drain and self._surges.has_lost_its_deployment(pod)
            if pod.surge and not is_on_its_way_out and (blocker := self._surges.why_it_cannot(pod)):
                yield blocker
        if node.detached and not node.marks.is_draining:
            yield blockers.SurgeBeingUndone(node.detached[0])
        for pod in node.workloads:
            if pod.is_stepwell and not self._has_replica_beside(node):
                yield blockers.LastOwnReplica(pod)

    def _is_dead(self, node: Node) -> bool:
        _, status = self._fleet.managed[node.name]
        return status.is_dead

    def _has_replica_beside(self, node: Node) -> bool:
        return any(
            pod.is_stepwell and pod.ready
            for other in self._snapshot.nodes
            if other is not node and other.name not in self._going
            for pod in other.workloads
        )


def _is_upkeep(status: MachineStatus) -> bool:
    return status.marks.drain is not None and status.marks.drain.reason.traits.is_upkeep


def _unready_brake(snapshot: Snapshot, fleet: Fleet) -> Blocker | None:
    def has_turned_unready(node: Node) -> bool:
        _, status = fleet.managed.get(node.name, (None, None))
        return status.stage is Stage.UNREADY if status else not fleet.has_lost_its_machine(node)

    unready = sum(has_turned_unready(node) for node in snapshot.nodes if not node.ready)
    if unready < max(BRAKE_NODES, BRAKE_SHARE * len(snapshot.nodes)):
        return None
    return blockers.ManyUnready(unready, len(snapshot.nodes))


def _has_nothing_to_lose(status: MachineStatus) -> bool:
    """Such machines pass the unready brake, or an outage would fill the group with them."""
    if status.node is None:
        return bool(status.boot and status.boot.ordered)
    return not status.node.ready and not status.node.workloads
