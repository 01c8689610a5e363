"""Takes the drains that are under way one step further. `lifecycle.py` has their phases.

Each pass checks again that a drain is safe and still pays. If not, or if it is stuck, it is
undone. Only an interruption goes on regardless, since the cloud takes the machine anyway. Until a
trade has evicted a pod, its drains are judged together and undone together.
"""

from functools import cached_property, partial
from typing import NamedTuple

from stepwell.core.disruption import candidates
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.headroom import vacant_spares
from stepwell.core.disruption.lifecycle import QUIET_PERIOD, Lifecycle, Trigger
from stepwell.core.disruption.limits import Limits
from stepwell.core.disruption.objections import blackout_for, why_it_is_moot
from stepwell.core.disruption.open_trades import open_trades
from stepwell.core.disruption.reschedule import Held, try_reschedule
from stepwell.core.disruption.trades import OpenTrade
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import DisruptionReason, Drain, Phase
from stepwell.core.model.nodes import Node
from stepwell.core.model.plan import Detach, Evict, Kept
from stepwell.core.model.snapshot import NOTICE_LIFETIME
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.machines import MachineStatus
from stepwell.core.state.orders import CLOCK_SKEW

# A warned machine is terminated this long before the cloud would, so that it is not replaced.
LAST_CALL = 10
_AFTER_LOSING_ROOM = 60  # the cool-down of a trade whose pods no longer fit
# A dead node's evictions only let successors start sooner, so none is waited for beyond this.
_DEAD_NODE_PATIENCE = 10
# Each try at a surge may buy a node, so each failure doubles the wait for the next.
_MOST_DOUBLINGS = 6
# The drains that are furthest along get the room and the allowances first.
_PRECEDENCE = (Phase.EVICTING, Phase.QUIET, Phase.WAITING)


class _Undo(NamedTuple):
    cause: Blocker
    cool_down: float = 0


class Progress(NamedTuple):
    steps: list[Evict | Detach]
    kept: list[Kept]  # the nodes whose drain waits, or has been undone


class Drains:
    def __init__(self, fleet: Fleet, ledger: Ledger, limits: Limits) -> None:
        self._fleet = fleet
        self._ledger = ledger
        self._limits = limits
        self._lifecycle = Lifecycle(fleet, limits)
        self._now = fleet.now
        self._progress = Progress([], [])
        self._whole: dict[NodeInfo, OpenTrade] = {}  # the trades that have evicted nothing yet
        self._trades: dict[NodeInfo, OpenTrade] = {}  # all of them, by each old node

    def advance(self) -> Progress:
        drains = candidates.draining(self._ledger)
        for candidate, _ in drains:
            self._ledger.close(candidate.info)
        self._waive_pacing(
            [each.node for each, drain in drains if drain.reason is DisruptionReason.GROUP_DELETED]
        )
        trades = []
        if self._fleet.loading:  # a trade's other nodes may be in a group that has yet to be read
            drains = [(each, drain) for each, drain in drains if not drain.trade]
        else:
            trades = open_trades(self._fleet, self._ledger, drains)
        self._whole = {info: each for each in trades if not each.begun for info in each.sources}
        for each in trades:
            each.stop_holding_if_a_pod_waits(self._fleet)
            self._trades |= dict.fromkeys(each.sources, each)
        for candidate, drain in sorted(drains, key=lambda pair: _PRECEDENCE.index(pair[1].phase)):
            if trade := self._whole.get(candidate.info):
                self._step_trade(trade)
            elif undo := self._step(candidate, drain):
                self._undo(candidate, undo)
        for trade in trades:
            trade.mark_nodes(self._ledger)
        return self._progress

    def _undo(self, candidate: Candidate, undo: _Undo) -> None:
        self._lifecycle.undo(candidate.state, candidate.status, *undo)
        self._progress.kept.append(Kept(candidate.node.name, undo.cause))

    def _waive_pacing(self, nodes_of_deleted_groups: list[Node]) -> None:
        if nodes_of_deleted_groups:
            housed = {pod.uid for info in self._ledger.infos for pod in info.assigned}
            pods = (pod for node in nodes_of_deleted_groups for pod in node.workloads)
            self._limits.waive_pacing(pod for pod in pods if pod.uid not in housed)

    def _step(self, candidate: Candidate, drain: Drain) -> _Undo | None:
        _, state, status, node = candidate
        if drain.reason.traits.unstoppable and state.writable:
            self._race_the_deadline(status, node, drain)
            return None
        if drain.phase is Phase.EVICTING:
            return self._step_evicting(candidate, drain)
        step = self._wait if drain.phase is Phase.WAITING else self._keep_quiet
        return self._objection(candidate, drain) or step(candidate, drain)

    def _step_evicting(self, candidate: Candidate, drain: Drain) -> _Undo | None:
        _, state, status, node = candidate
        if (node.is_vacated or status.is_dead) and (state.view.busy or not state.fresh):
            return None  # its termination may be under way, so the taint must stay
        if self._limits.has_new_successor(node, drain.since):
            # The pace is Stepwell's own. Giving up would move the same pods to and fro for ever.
            drain = self._lifecycle.advance(state, status, Trigger.SUCCESSOR_READY)
        stuck_at = drain.since + state.group.scale_down.drain_timeout
        if self._now >= stuck_at:
            cool_down = stuck_at - drain.since
            if node.detached:
                status.mark(failed_surges=status.marks.failed_surges + 1)
                cool_down *= 2 ** min(status.marks.failed_surges, _MOST_DOUBLINGS)
            return _Undo(_stuck(node), cool_down)
        step = self._evict if node.has_drain_taint else self._keep_quiet
        return self._objection(candidate, drain) or step(candidate, drain)

    # Trades that have evicted nothing yet.

    def _step_trade(self, trade: OpenTrade) -> None:
        if trade.is_judged:
            return
        trade.is_judged = True
        checkpoint = self._ledger.checkpoint()
        if found := self._flaw_in(trade) or self._step_members(trade):
            self._ledger.rollback(checkpoint)
            self._call_off(trade, *found)

    def _flaw_in(self, trade: OpenTrade) -> tuple[Candidate | None, _Undo] | None:
        """Returns the node that is to blame, if one is. Otherwise the trade's pods are planned."""
        for candidate, drain in trade.members:
            if undo := self._objection(candidate, drain):
                return candidate, undo
        others = {info for each in self._whole.values() if each is not trade for info in each.nodes}
        avoid = others.union(self._older_spares(trade.record.at))
        flaw = trade.flaw() or trade.plan_pods(self._ledger, avoid)
        # The drain that took its room has time to end, so that the two do not meet again and again.
        cool_down = _AFTER_LOSING_ROOM if isinstance(flaw, blockers.PodNoLongerFits) else 0
        return (None, _Undo(flaw, cool_down)) if flaw else None

    def _step_members(self, trade: OpenTrade) -> tuple[Candidate, _Undo] | None:
        for candidate, drain in trade.members:
            undo = self._step(candidate, drain)
            if undo and not trade.begun:
                return candidate, undo
            if undo:
                self._undo(candidate, undo)
        return None

    def _call_off(self, trade: OpenTrade, culprit: Candidate | None, undo: _Undo) -> None:
        going = trade.record.going
        self._progress.kept[:] = [kept for kept in self._progress.kept if kept.node not in going]
        for candidate, _ in trade.members:
            if culprit in (None, candidate):
                self._undo(candidate, undo)
            elif culprit:
                cause = blockers.TradeCalledOff(culprit.node.name, undo.cause)
                self._undo(candidate, _Undo(cause, undo.cool_down))
        trade.call_off(undo.cause)

    # Checks.

    def _objection(self, candidate: Candidate, drain: Drain) -> _Undo | None:
        _, state, status, node = candidate
        protection = self._limits.protection(node)
        cause = (
            self._limits.paused_because(state, status)
            or protection
            or why_it_is_moot(candidate, drain.reason, self._limits)
        )
        if not cause and not self._is_under_way(candidate, drain):
            cause = blackout_for(candidate, drain.reason)
        # Pods that keep a node and soon finish would otherwise restart its trade each time.
        cool_down = state.group.scale_down.after if protection and drain.is_trade else 0
        return _Undo(cause, cool_down) if cause else None

    def _is_under_way(self, candidate: Candidate, drain: Drain) -> bool:
        trade = self._trades.get(candidate.info)
        return trade.has_touched_a_node if trade else drain.phase is not Phase.WAITING

    def _plan_pods_elsewhere(self, info: NodeInfo, drain: Drain) -> Blocker | None:
        if drain.reason.traits.forced or info in self._whole:
            return None  # its pods were planned with the pending ones, or with its trade's
        traits, has_begun = drain.reason.traits, drain.phase is Phase.EVICTING
        destination = traits.destination_once_begun if has_begun else traits.destination
        held = self._held_for(info)
        stranded = try_reschedule(self._ledger, {info: destination}, avoid=held, held=held)
        is_dead = info.status and info.status.is_dead  # so no pod can be harmed
        return blockers.PodNoLongerFits(stranded) if stranded and not is_dead else None

    def _held_for(self, old: NodeInfo) -> Held:
        return self._trades[old].held if old in self._trades else {}

    # WAITING.

    def _wait(self, candidate: Candidate, drain: Drain) -> _Undo | None:
        if drain.reason.traits.forced:
            return self._wait_for_homes(candidate, drain)
        if trade := self._whole.get(candidate.info):
            return self._await_turn(candidate, drain, trade.is_ready)
        traits = drain.reason.traits
        destination = traits.destination_once_begun if drain.trade else traits.destination
        held = self._held_for(candidate.info)
        avoid = [*self._older_spares(drain.since), *held]
        reschedule = partial(
            try_reschedule, self._ledger, {candidate.info: destination}, avoid=avoid, held=held
        )
        stranded = reschedule()
        if stranded and reschedule(upcoming=True):
            if not drain.trade:
                return _Undo(blockers.ReplacementDidNotCome())
            # Pods on the move upset a spread for a moment, and the room may yet come back.
            trade = self._trades.get(candidate.info)
            if not (trade and trade.is_evicting):
                return _Undo(blockers.PodNoLongerFits(stranded))
        return self._await_turn(candidate, drain, stranded is None)

    def _wait_for_homes(self, candidate: Candidate, drain: Drain) -> _Undo | None:
        """A forced drain's pods were planned with the pending ones."""
        node, infos = candidate.node, self._ledger.infos
        homes = [info for info in infos for pod in info.assigned if pod.node == node.name]
        if drain.reason is DisruptionReason.REBALANCED and len(homes) < len(node.workloads):
            return _Undo(blockers.PodsHaveNowhereToGo(), cool_down=NOTICE_LIFETIME)
        is_ready = all(home.origin is Origin.EXISTING for home in homes)
        return self._await_turn(candidate, drain, is_ready)

    def _await_turn(self, candidate: Candidate, drain: Drain, is_ready: bool) -> _Undo | None:
        _, state, status, node = candidate
        group, limits = state.group, self._limits
        blocker = limits.workload_blocker(node) if is_ready else blockers.ReplacementNotReady()
        turns = len(drain.trade.going) if drain.trade else 1
        patience = group.scale_up.provision_timeout + turns * group.scale_down.drain_timeout
        stuck_at = drain.since + patience
        self._fleet.timers.requeue_at(stuck_at)
        if blocker and self._now >= stuck_at:
            return _Undo(blocker, cool_down=group.scale_down.drain_timeout)
        has_turn = group.deleting or limits.drains_allowed(state) > 0
        if blocker or not has_turn:
            self._progress.kept.append(Kept(node.name, blocker or blockers.AwaitsTurn()))
        else:
            self._lifecycle.advance(state, status, Trigger.REPLACEMENT_READY)
            limits.spend_pdbs(node)
        return None

    def _older_spares(self, traded_at: float) -> list[NodeInfo]:
        """The headroom nodes that were there before the trade, which its pods must not use.

        A spare that stood in for the replacement would be bought again, and then traded again.
        """
        return [
            info
            for state in self._fleet.groups.values()
            for info in vacant_spares(self._ledger, state)
            if info.status and info.node
            if (info.status.machine.launched_at or info.node.created) < traded_at - CLOCK_SKEW
        ]

    # QUIET.

    def _keep_quiet(self, candidate: Candidate, drain: Drain) -> _Undo | None:
        info, state, status, node = candidate
        if not node.has_drain_taint:
            drain = self._lifecycle.advance(state, status, Trigger.TAINT_MISSING)
        # A binding's time is rounded down to the second.
        over_at = max(drain.since, node.last_binding + 1) + QUIET_PERIOD
        self._fleet.timers.requeue_at(over_at)
        lacking = self._limits.workload_blocker(node)
        # A trade's nodes are paid for, so it waits for an allowance that a removal gives up on.
        if lacking and not drain.trade:
            return _Undo(lacking)
        if blocker := self._plan_pods_elsewhere(info, drain):
            return _Undo(blocker)
        self._limits.spend_pdbs(node)
        trade = self._whole.get(info)
        is_held_up = lacking or (trade and not trade.is_ready) or not state.fresh
        is_due = self._now >= over_at and not is_held_up and self._limits.can_evict_from(node)
        if is_due and not self._would_take_claimed_room(node, drain):
            self._lifecycle.advance(state, status, Trigger.QUIET_PERIOD_OVER)
        elif self._now >= drain.since + QUIET_PERIOD + state.group.scale_down.drain_timeout:
            return _Undo(_stuck(node), cool_down=QUIET_PERIOD)
        return None

    def _would_take_claimed_room(self, node: Node, drain: Drain) -> bool:
        """The scheduler would send an evicted pod to an empty node that is for pending pods."""
        return not drain.reason.traits.forced and any(
            not self._ledger.obstacle(pod.shape, info)
            for pod in node.workloads
            for info in self._claimed
        )

    @cached_property
    def _claimed(self) -> list[NodeInfo]:
        """The empty nodes that pending pods are planned on.

        A node that awaits only displaced pods is left out: their drain may be waiting for this one.
        """
        return [
            info
            for info in self._ledger.infos
            if info.origin is Origin.EXISTING and any(not pod.node for pod in info.assigned)
            if info.node and not (info.node.workloads or info.node.marks.hold)
        ]

    # EVICTING.

    def _evict(self, candidate: Candidate, drain: Drain) -> _Undo | None:
        info, state, status, node = candidate
        if blocker := self._plan_pods_elsewhere(info, drain):
            return _Undo(blocker)
        self._fleet.timers.requeue_at(drain.since + state.group.scale_down.drain_timeout)
        self._limits.spend_pdbs(node)
        self._keep_room_for_successors(node)
        if state.fresh:
            self._progress.steps.extend(self._limits.take_evictions(state, node, drain))
        if trade := self._whole.get(info):
            trade.begun = True
        is_needed = info in self._trades and self._trades[info].awaits_a_successor(self._fleet)
        is_done = node.is_vacated or (status.is_dead and self._has_waited_for_the_dead(drain))
        status.terminate_for = drain.reason if is_done and not is_needed else None
        return None

    def _has_waited_for_the_dead(self, drain: Drain) -> bool:
        self._fleet.timers.requeue_at(drain.since + _DEAD_NODE_PATIENCE)
        return self._now >= drain.since + _DEAD_NODE_PATIENCE

    def _keep_room_for_successors(self, node: Node) -> None:
        for pod in node.pods:
            if pod.terminating and pod.stateful:
                self._ledger.fill(pod.shape, 1, lambda info: info.origin is Origin.EXISTING)

    def _race_the_deadline(self, status: MachineStatus, node: Node, drain: Drain) -> None:
        last_call = (drain.deadline or self._now) - LAST_CALL
        self._fleet.timers.requeue_at(last_call)
        if not node.has_drain_taint and self._now < last_call:
            return
        self._progress.steps.extend(self._limits.evictions_before_a_deadline(node, drain))
        if node.is_vacated or self._now >= last_call:
            status.terminate_for = drain.reason


def _stuck(node: Node) -> Blocker:
    return blockers.DrainStuck(next((pod for pod in node.pods if not pod.daemon), None))
