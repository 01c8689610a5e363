"""Every group as a pass finds it, with what the cloud has said folded into its memory."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from stepwell.core.model import comparison, learning, templates
from stepwell.core.model.causes import mismatches
from stepwell.core.model.groups import Group
from stepwell.core.model.memo import Memo
from stepwell.core.model.memory import GroupMemory, Learned, Memory
from stepwell.core.model.nodes import GROUP_LABEL, Node, nodes_by_group
from stepwell.core.model.provider_ids import NodeIndex
from stepwell.core.model.selectors import ZONE, ZONE_ID
from stepwell.core.model.snapshot import CloudView, FaultKind, Snapshot
from stepwell.core.model.templates import Template
from stepwell.core.model.volumes import claims_by_node
from stepwell.core.state import (
    backoffs,
    boots,
    drift,
    interruptions,
    listings,
    orders,
    overdue,
    unaimed_zones,
)
from stepwell.core.state.conflicts import mark_conflicts
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage, pair
from stepwell.core.state.schedules import blackout_of, floor_of
from stepwell.core.state.timers import Timers
from stepwell_providers.values import Description, NoticeKind, Observation

# A group that has never been read may have machines on their way. Purchases wait this long for it.
LOADING_GRACE = 15
_WARNINGS = (NoticeKind.INTERRUPTION, NoticeKind.REBALANCE)


class Fleet:
    def __init__(self, snapshot: Snapshot, memory: Memory, now: float) -> None:
        self.now = now
        self.timers = Timers(now)
        self.memo = Memo(memory.memo)
        self._snapshot = snapshot
        self.pending, self.unholdable = snapshot.pending, snapshot.unholdable
        self.nodes = NodeIndex(snapshot.nodes)
        self._labelled = nodes_by_group(snapshot.nodes)
        self._warned = {notice.machine for notice in snapshot.notices if notice.kind in _WARNINGS}
        ladder = sorted(snapshot.groups, key=lambda group: (-group.priority, group.name))
        self.groups = {group.name: self._read_group(group, snapshot, memory) for group in ladder}
        # By the node's name.
        self.managed: dict[str, tuple[GroupState, MachineStatus]] = {
            status.node.name: (state, status)
            for state in reversed(self.groups.values())
            for status in state.machines
            if status.node
        }
        self.loading: list[GroupState] = []  # the groups whose first read purchases wait for
        for state in self.groups.values():
            awaited_until = _first_read_awaited_until(state.view)
            self.timers.requeue_at(awaited_until)
            if now < awaited_until:
                self.loading.append(state)
        mark_conflicts(list(self.groups.values()), snapshot.cluster_autoscaler)

    @cached_property
    def preferred(self) -> set[str]:
        """The groups that a pending pod ranks above the ladder."""
        return {name for pod in self.pending for name in pod.shape.prefer}

    @cached_property
    def local_claims(self) -> Mapping[str, list[str]]:
        """By node: the claims whose volumes are on its own disk."""
        return claims_by_node(self._snapshot.local_volumes, self._snapshot.nodes)

    @cached_property
    def zone_ids(self) -> Mapping[str, str]:
        """By the zone's name, as far as the cluster's nodes show them."""
        labelled = (node.labels for node in self._snapshot.nodes if ZONE_ID in node.labels)
        return {labels[ZONE]: labels[ZONE_ID] for labels in labelled if ZONE in labels}

    def has_lost_its_machine(self, node: Node) -> bool:
        """Whether a node of one of our groups lingers after the cloud has let it go."""
        state = self.groups.get(node.labels.get(GROUP_LABEL, ""))
        return bool(state and state.view.observation) and node.name not in self.managed

    def can_order(self, state: GroupState) -> bool:
        """Whether the group can be sent an order now. If not, its planned nodes wait a pass."""
        seen = state.view.observation
        if seen is None or not state.accepts_a_change or state.memory.request:
            return False
        if orders.awaits_withdrawal(seen, state.memory, self.now):
            return False
        return not any(self._must_be_read_first(other, state) for other in self.loading)

    def _must_be_read_first(self, unread: GroupState, buyer: GroupState) -> bool:
        """Whether the unread group may be the better one, or have machines on their way."""
        may_be_better = (
            unread.group.priority >= buyer.group.priority or unread.name in self.preferred
        )
        return may_be_better or bool(unread.awaited) or _is_being_read(unread.view)

    def _read_group(self, group: Group, snapshot: Snapshot, memory: Memory) -> GroupState:
        view = snapshot.clouds.get(group.name) or CloudView()
        if view.observation and self._is_update_announced(group):
            view = replace(view, observation=dataclasses.replace(view.observation, updating=True))
        before = memory.groups.get(group.name) or GroupMemory()
        if view.description and view.description is not before.description:
            before = _redescribed(before, view.description)
        if before.description and before.description.gpus:
            group = self.memo(templates.with_known_sharing, group, before.description)
        state = GroupState(group, view, before, *self._bounds(group, view.observation))
        if description := before.description:
            state.template = self._template(group, description, before.learned)
        if group.scale_down.blackouts:
            state.blackout, changes_at = blackout_of(group, self.now)
            self.timers.requeue_at(changes_at)
        self._cross_check(state)
        if not state.is_dormant:
            self._follow(state)
        if (expected := snapshot.expected_devices.get(group.name)) and expected.mismatch:
            state.mismatch = mismatches.OtherDevices("", expected.mismatch)
        interruptions.follow(state, before, self._warned, self._labelled[group.name], self.now)
        return state

    def _template(
        self, group: Group, description: Description, learned: Learned | None
    ) -> Template:
        template = self.memo(templates.template_of, group, description, learned)
        expected = self._snapshot.expected_devices.get(group.name)
        return templates.with_devices(template, expected) if expected else template

    def _is_update_announced(self, group: Group) -> bool:
        ends = [
            update.valid_until
            for update in self._snapshot.node_updates
            if any(node.name in update.nodes for node in self._labelled[group.name])
        ]
        last_end = max(ends, default=0.0)
        self.timers.consolidate_at(last_end)
        return self.now < last_end

    def _cross_check(self, state: GroupState) -> None:
        def is_precious(node: Node) -> bool:
            keeps_volumes = state.group.scale_down.local_volumes == "Keep"
            return node.do_not_disrupt or (keeps_volumes and node.name in self.local_claims)

        listings.cross_check(state, self._labelled[state.name], is_precious, self.now)
        for deadline in listings.deadlines(state.memory):
            self.timers.requeue_at(deadline)

    def _bounds(self, group: Group, seen: Observation | None) -> tuple[int, int, int]:
        """Work out the minimum, the maximum and the headroom that are in force."""
        minimum, maximum, headroom = group.min_nodes, group.max_nodes, group.scale_up.headroom_nodes
        if group.schedules:
            minimum, headroom, changes_at = floor_of(group, self.now)
            self.timers.requeue_at(changes_at)
            self.timers.consolidate_at(changes_at)
        if seen:
            minimum, maximum = max(minimum, seen.minimum), min(maximum, seen.maximum)
        if group.deleting:
            return 0, maximum, 0
        return min(minimum, maximum), maximum, headroom

    def _follow(self, state: GroupState) -> None:
        group, view, before = state.group, state.view, state.memory
        description = before.description
        state.memory, state.failures = orders.follow(group, view, before, self.now)
        if description and state.template:
            if view.observation:
                ordering = bool(before.request or (before.unfilled and before.unfilled.ordered))
                self._count_machines(state, view.observation, state.template, ordering)
                self._learn(state, description, state.template)
            else:
                self._trust_memory(state)
        backoffs.charge_failures(state, self.now)
        drift.follow(state, self.now)
        overdue.judge(state, self.timers, self.now, skip_waits=self._snapshot.options.skip_waits)
        if unaimed_zones.is_left_to_the_cloud(state):
            unaimed_zones.write_off_dead_zones(state)
        for deadline in chain(
            orders.deadlines(group, view, state.memory),
            boots.deadlines(state),
            (backoff.until for backoff in state.memory.backoffs),
        ):
            self.timers.requeue_at(deadline)

    def _count_machines(
        self, state: GroupState, seen: Observation, template: Template, ordering: bool
    ) -> None:
        group, memory, now = state.group, state.memory, self.now
        state.machines = [
            pair(group, template, machine, self.nodes, memory, ordering, now)
            for machine in seen.machines
        ]
        for status in state.machines:
            status.template = template.of_type(status.instance_type) if template.types else template
            status.apply_settings(group, memory.description, self.memo)
        state.awaited = orders.awaited(group, seen, memory, now)
        state.size = max(seen.size, orders.promised_size(memory.request))
        if memory.booting or any(status.boot for status in state.machines):
            self._follow_boots(state)
        boots.remember_starts(state, now)
        if memory.size != seen.size:
            state.memory = replace(state.memory, size=seen.size)
        if not memory.had_node and any(status.node for status in state.machines):
            state.memory = replace(state.memory, had_node=True)

    def _follow_boots(self, state: GroupState) -> None:
        arrivals = boots.follow(state, self.now)
        if unaimed_zones.is_left_to_the_cloud(state):
            for failure in unaimed_zones.passed_over(state, arrivals, self.now):
                backoffs.back_off(state, failure, failure.zone, self.now)

    def _learn(self, state: GroupState, description: Description, template: Template) -> None:
        ready = [m.node for m in state.machines if m.node and m.stage is Stage.READY]
        samples = self.memo(templates.sample_nodes, description, template, *ready) if ready else []
        if samples:
            earlier = state.memory.learned
            learned = self.memo(learning.learn, state.group, description, earlier, *samples)
            if any(node.is_fresh(self.now) for node in samples):
                learned = learning.with_earlier(learned, earlier)
            if learned != earlier:
                state.memory = replace(state.memory, learned=learned)
                state.template = template = self._template(state.group, description, learned)
            state.mismatch = self.memo(comparison.mismatch, state.group, template, samples[0])

    def _trust_memory(self, state: GroupState) -> None:
        """A group that cannot be read is not empty: what it promised stands until it expires."""
        memory = state.memory
        starts = [boot.since for boot in memory.booting.values()]
        starts += [memory.request.at] if memory.request else []
        starts += [memory.unfilled.moved_at] if memory.unfilled else []
        expires = max(starts, default=-math.inf) + state.group.scale_up.provision_timeout
        self.timers.requeue_at(expires)
        if self.now < expires:
            state.awaited = sum(promise.nodes for promise in memory.promises)
        joined = len(self._labelled[state.name])
        read_fault = state.view.read_fault
        state.size = max(
            joined + state.awaited,
            orders.promised_size(memory.request),
            0 if read_fault and read_fault.is_absence else memory.size,
        )


def _redescribed(memory: GroupMemory, description: Description) -> GroupMemory:
    if memory.description and memory.description.id != description.id:
        # The NodeGroup now names another cloud group, of which nothing is known.
        return GroupMemory(description=description, evictions=memory.evictions)
    return replace(memory, description=description)


def _first_read_awaited_until(view: CloudView) -> float:
    fault = view.read_fault
    if view.observation or fault is None or fault.kind is FaultKind.BROKEN:
        return -math.inf
    return fault.since + LOADING_GRACE


def _is_being_read(view: CloudView) -> bool:
    """Whether a first read is still out. A group yet to be created has no machines to find."""
    fault = view.read_fault
    return fault is not None and fault.kind is FaultKind.LOADING and not fault.is_absence
