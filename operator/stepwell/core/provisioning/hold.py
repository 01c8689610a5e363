"""Keeps a new node for the pods that were planned on it.

kube-scheduler knows nothing of the plan: it spreads pods and strands the last ones. A taint that
only the planned pods tolerate leaves it one sensible choice. It still makes every binding.
"""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from stepwell.core.model.groups import Group
from stepwell.core.model.memory import Promise
from stepwell.core.model.nodes import Hold, Node, hold_taint
from stepwell.core.model.plan import AwaitedNode, Holding, HoldLoss, LostHold
from stepwell.core.model.pods import Shape
from stepwell.core.model.selectors import untolerated
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.model.startup_taints import is_startup_taint
from stepwell.core.provisioning.progress import Progress
from stepwell.core.provisioning.relations import Relations
from stepwell.core.provisioning.tolerations import missing_tolerations
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.machines import MachineStatus

_LONGEST_TAINT_VALUE = 63


def can_be_held(node: Node, group: Group) -> bool:
    """Not once the scheduler may have begun to fill it."""
    is_open = node.ready and not any(is_startup_taint(taint, group) for taint in node.taints)
    return not is_open and len(node.name) <= _LONGEST_TAINT_VALUE


class HoldPass:
    def __init__(
        self, snapshot: Snapshot, fleet: Fleet, ledger: Ledger, demands: list[Demand]
    ) -> None:
        self._snapshot = snapshot
        self._fleet = fleet
        self._ledger = ledger
        self._demands = demands
        self._infos = [i for i in ledger.infos if i.hold or (i.node and i.node.marks.hold)]
        self._progress = Progress(fleet, self._infos)
        self._held: list[NodeInfo] = []  # before this pass, and still
        self._awaited: dict[str, AwaitedNode] = {}
        self._lost: list[LostHold] = []

    def run(self) -> Holding:
        """Place, keep and lift holds."""
        # Lifting node by node would let other pods take the room that DaemonSets are waiting for.
        may_hold = self._snapshot.options.hold and any(map(self._guests, self._infos))
        for info in self._infos:
            if info.status and may_hold and self._is_wanted(info):
                self._renew(info, info.status)
            elif info.status and info.node:
                info.status.mark(hold=None)
        if self._snapshot.options.hold:
            self._count_the_late()
        guests = {info: self._guests(info) for info in self._held}
        for info in self._ledger.infos:
            if info.planned_pods and info.node and info.node.marks.kept_for:
                guests[info] = info.planned_pods
        tolerations = missing_tolerations(guests, self._demands, self._progress)
        return Holding(tolerations, self._awaited, self._lost)

    def _guests(self, info: NodeInfo) -> dict[str, int]:
        """The waiting pods that the node is kept for, by shape key."""
        pods = info.planned_pods if info.origin is Origin.PLANNED else info.honoured
        return {key: n for key, n in pods.items() if key not in self._go_last}

    @cached_property
    def _go_last(self) -> set[str]:
        """These pods get no toleration. They take the room that is left when the holds end."""
        last = {demand for demand in self._demands if _is_blind_to_held_nodes(demand.shape)}
        if last:
            last = Relations(self._demands, self._ledger.topology).with_dependants(last)
        return {demand.shape.key for demand in last}

    @cached_property
    def _refused(self) -> set[str]:
        """The shapes that can get no toleration, so a hold would keep them off their own nodes."""
        uids = self._snapshot.unholdable
        pods = (pod for demand in self._demands for pod in demand.pods) if uids else ()
        foretold = {each.shape.key for each in self._demands if each.pods[0].is_stand_in}
        return foretold | {pod.shape.key for pod in pods if pod.uid in uids}

    def _is_wanted(self, info: NodeInfo) -> bool:
        state = info.state
        is_allowed = state is not None and state.group.scale_up.hold == "Auto" and state.writable
        is_refused = not self._refused.isdisjoint(info.planned_pods)
        return is_allowed and self._ledger.is_open(info) and not is_refused

    def _renew(self, info: NodeInfo, status: MachineStatus) -> None:
        node = info.node
        if not (node and node.marks.hold):
            self._place(info, status)
            return
        hold = node.marks.hold
        # The hold's own shapes count too: while pods that were just bound are unseen, a node may
        # have no guests, though the scheduler is at work on them.
        shapes = {*hold.pods, *self._guests(info)}
        last_progress = max(map(self._progress.latest, shapes), default=0)
        deadline = hold.deadline(node, last_progress)
        if self._fleet.now >= deadline or not (hold.pods or info.planned_pods):
            status.mark(hold=None)
            if self._guests(info):
                self._lost.append(LostHold(info.group_name, HoldLoss.DEADLINE))
            return
        self._fleet.timers.requeue_at(deadline)
        if not hold.pods or info.planned_pods != info.honoured:
            status.mark(hold=Hold(hold.until, self._refilled(info, node)))
        if hold.pods:
            self._held.append(info)

    def _refilled(self, info: NodeInfo, node: Node) -> Mapping[str, int]:
        """The pods that the hold is for from now on: those bound there, and those planned there.

        A pod that was not promised the node is let in too, as another's spread may wait on it.
        """
        bound = Counter(pod.shape.key for pod in node.pods if not pod.daemon)
        return dict(bound + Counter(info.filling()))

    def _place(self, info: NodeInfo, status: MachineStatus) -> None:
        assert info.state
        group, node = info.state.group, info.node
        if not (status.boot and info.planned_pods) or self._needs_an_intolerant_daemon(info, group):
            return
        until = status.boot.since + group.scale_up.provision_timeout
        hold = Hold(until, info.filling())
        if node is None:
            self._awaited[status.machine.name] = AwaitedNode(status.machine, group, until)
        elif can_be_held(node, group) and self._fleet.now < hold.deadline(node):
            status.mark(hold=hold)

    def _needs_an_intolerant_daemon(self, info: NodeInfo, group: Group) -> bool:
        """A node that needs a DaemonSet to turn Ready must not keep that DaemonSet off."""
        startup_keys = {taint.key for taint in group.node.startup_taints}
        for daemon_set in self._snapshot.daemon_sets:
            placement = daemon_set.shape.placement
            lifts_a_taint = any(each.key in startup_keys for each in placement.tolerations)
            needed = daemon_set.essential or lifts_a_taint
            blocked = needed and untolerated([hold_taint(info.name)], placement.tolerations)
            if blocked and not filters.placement_obstacle(placement, info):
                return True
        return False

    def _count_the_late(self) -> None:
        for state in self._fleet.groups.values():
            promises = [promise for promise in state.memory.promises if promise.hold]
            if not promises or state.group.scale_up.hold != "Auto":
                continue
            for status in state.machines:
                if status.started and self._has_missed_its_hold(status, promises):
                    self._lost.append(LostHold(state.name, HoldLoss.NOT_PLACED))

    def _has_missed_its_hold(self, status: MachineStatus, promises: list[Promise]) -> bool:
        if status.node is None or status.was_held:
            return False
        bound = (pod.shape for pod in status.node.pods)
        go_last = self._go_last | {shape.key for shape in bound if _is_blind_to_held_nodes(shape)}
        in_its_zone = (each for each in promises if each.zone in ("", status.machine.zone))
        return any(not go_last.issuperset(promise.pods) for promise in in_its_zone)


def _is_blind_to_held_nodes(shape: Shape) -> bool:
    """A spread that honours taints would not count its pods on any held node but its own."""
    return any(spread.honours_taints for spread in shape.spread)
