"""Keeps a workload up where no PodDisruptionBudget does.

A quarter of its pods may be evicted at a time, and never its last Ready replica. The cluster does
not show which pods are missing because of Stepwell, so each eviction is recorded in its group's
status before it is sent, and counts until a successor is Ready or `drainTimeout` has passed.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from stepwell.core.model.memory import Eviction
from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import Pod
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.orders import CLOCK_SKEW

SHARE_AT_A_TIME = 0.25
# A record whose pod still runs is renewed before it is acted on again, or else it lapses. The
# time between the two is for a watch to report an eviction that was sent at the last moment.
_RENEWED_AFTER, _LAPSES_AFTER = 15, 30
_MOST_UNSENT = 64  # as many as one pass sends
_MOST_IN_A_STATUS = 1000


class Availability:
    """Making one brings the evictions in each group's memory up to date."""

    def __init__(self, snapshot: Snapshot, fleet: Fleet) -> None:
        self._snapshot = snapshot
        self._fleet = fleet
        self._now = fleet.now
        self._open: dict[str, set[str]] = defaultdict(set)  # by workload: the pods that count
        self._unsent = 0
        self.recovering: set[str] = set()  # the workloads that gained a successor in this pass
        self._follow_records()
        # Taken before this pass adds its own, whose successors cannot be among the pods yet.
        self._recorded_before = {uid for uids in self._open.values() for uid in uids}

    def allows(self, pod: Pod) -> bool:
        evicted = self._open[pod.controller] - {pod.uid}
        if not evicted and self._is_only_replica(pod):
            return True
        quota = math.ceil(SHARE_AT_A_TIME * len(self._replicas(pod)))
        has_turn = pod.uid in self._open[pod.controller] or len(evicted) < quota
        return has_turn and self._has_ready_sibling(pod)

    def is_last_ready(self, pod: Pod) -> bool:
        """Whether it alone of several replicas is Ready, with no successor of ours on its way."""
        if pod.controller not in self._unready_controllers or self._open[pod.controller]:
            return False
        return not (self._is_only_replica(pod) or self._has_ready_sibling(pod))

    def record(self, state: GroupState, pod: Pod) -> bool:
        """Take the pod's turn. Returns whether it may be evicted once the status is stored."""
        if not self.allows(pod):
            return False
        records, evicted = state.memory.evictions, self._open[pod.controller]
        if pod.uid in evicted:
            if any(r.pod == pod.uid and self._now < r.at + _RENEWED_AFTER for r in records):
                return True
            records = tuple(record for record in records if record.pod != pod.uid)
        elif self._is_only_replica(pod):
            return True
        elif self._unsent >= _MOST_UNSENT or len(records) >= _MOST_IN_A_STATUS:
            return False
        else:
            self._unsent += 1
        evicted.add(pod.uid)
        record = Eviction(pod.controller, pod.uid, self._now)
        state.memory = replace(state.memory, evictions=(*records, record))
        self._fleet.timers.requeue_at(self._now + _LAPSES_AFTER)
        return True

    # What the cluster shows.

    @cached_property
    def _pods(self) -> dict[str, list[Pod]]:
        """By workload. A StatefulSet's terminating pod stands for its successor."""
        found = defaultdict(list)
        for pods in (self._snapshot.pending, *(node.pods for node in self._snapshot.nodes)):
            for pod in pods:
                if pod.stateful or not pod.terminating:
                    found[pod.controller].append(pod)
        return found

    @cached_property
    def _unready_controllers(self) -> set[str]:
        waiting = {pod.controller for pod in self._snapshot.pending}
        return waiting.union(*(node.unready_controllers for node in self._snapshot.nodes))

    @cached_property
    def _lasting_nodes(self) -> set[str]:
        return {node.name for node in self._snapshot.nodes if self._will_last(node)}

    def _will_last(self, node: Node) -> bool:
        _, status = self._fleet.managed.get(node.name, (None, None))
        drain = status.marks.drain if status else None
        is_doomed = drain and drain.reason.traits.unstoppable
        return node.ready and not (is_doomed or self._fleet.has_lost_its_machine(node))

    def _replicas(self, pod: Pod) -> list[Pod]:
        """Without the evicted and the lost: a watch may show one of them beside its successor."""
        evicted, lasting = self._recorded_before, self._lasting_nodes
        return [
            each
            for each in self._pods[pod.controller]
            if each.uid == pod.uid
            or (each.uid not in evicted and (not each.node or each.node in lasting))
        ]

    def _is_only_replica(self, pod: Pod) -> bool:
        return len(self._pods[pod.controller]) == 1

    def pods_of(self, pod: Pod) -> list[Pod]:
        return self._pods[pod.controller]

    def serving(self, workload: str) -> Iterator[Pod]:
        for pod in self._pods[workload]:
            stays = not pod.terminating and pod.uid not in self._open[workload]
            if stays and pod.ready and pod.node in self._lasting_nodes:
                yield pod

    def _has_ready_sibling(self, pod: Pod) -> bool:
        return any(other.uid != pod.uid for other in self.serving(pod.controller))

    # What was recorded.

    def _follow_records(self) -> None:
        states = [state for state in self._fleet.groups.values() if state.memory.evictions]
        by_workload: dict[str, list[Eviction]] = defaultdict(list)
        for state in states:
            for record in state.memory.evictions:
                expires_at = record.at + state.group.scale_down.drain_timeout
                if self._now < expires_at:
                    self._fleet.timers.requeue_at(expires_at)
                    by_workload[record.workload].append(record)
        standing = {
            record.pod: record
            for workload, records in by_workload.items()
            for record in self._settle(workload, records)
        }
        for state in states:
            kept = tuple(standing[r.pod] for r in state.memory.evictions if r.pod in standing)
            state.memory = replace(state.memory, evictions=kept)

    def _settle(self, workload: str, records: Collection[Eviction]) -> list[Eviction]:
        """Give each eviction a successor of its own, if one is Ready. Returns what to keep."""
        running = {pod.uid: pod for pod in self._pods[workload] if not pod.terminating}
        settled = [record for record in records if record.successor]
        heirs = self._unclaimed_successors(workload, records)
        counting = []
        for record in sorted((r for r in records if not r.successor), key=lambda r: r.at):
            if record.pod in running:
                counting += self._unless_lapsed(record)
            elif heir := next((p for p in heirs if p.created >= record.at - CLOCK_SKEW), None):
                heirs.remove(heir)
                self.recovering.add(workload)
                settled.append(replace(record, successor=heir.uid))
            else:
                counting.append(record)
        self._open[workload] = {record.pod for record in counting}
        return counting + self._worth_remembering(settled, counting, running)

    def _unclaimed_successors(self, workload: str, records: Collection[Eviction]) -> list[Pod]:
        """The workload's Ready pods that no record names, oldest first."""
        named = {uid for record in records for uid in (record.pod, record.successor)}
        unnamed = (pod for pod in self.serving(workload) if pod.uid not in named)
        return sorted(unnamed, key=lambda pod: (pod.created, pod.uid))

    def _unless_lapsed(self, unsent: Eviction) -> list[Eviction]:
        if self._now >= unsent.at + _LAPSES_AFTER:
            return []
        self._fleet.timers.requeue_at(unsent.at + _LAPSES_AFTER)
        self._unsent += 1
        return [unsent]

    def _worth_remembering(
        self, settled: list[Eviction], counting: list[Eviction], running: Mapping[str, Pod]
    ) -> list[Eviction]:
        """A successor is remembered for as long as another eviction could take it for its own."""
        earliest = min([self._now, *(record.at for record in counting)])
        remembered = []
        for record in settled:
            if (heir := running.get(record.successor)) and heir.created >= earliest - CLOCK_SKEW:
                self._fleet.timers.requeue_at(heir.created + CLOCK_SKEW + 1)
                remembered.append(record)
        return remembered
