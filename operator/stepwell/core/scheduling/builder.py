"""Turns the fleet into NodeInfos, and opens the ledger over them."""

from collections.abc import Iterable, Iterator

from stepwell.core.model import resources as r
from stepwell.core.model.causes import obstacles
from stepwell.core.model.disruption import Drain, Phase
from stepwell.core.model.nodes import FRESH, Node, is_own_taint
from stepwell.core.model.pods import Shape
from stepwell.core.model.selectors import HOSTNAME, ZONE_ID, Labels
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.boots import owed_zones
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage
from stepwell_providers.values import Description, Taint

_CORDON = "node.kubernetes.io/unschedulable"


class NodeInfoBuilder:
    def __init__(self, snapshot: Snapshot, fleet: Fleet) -> None:
        self._snapshot = snapshot
        self._fleet = fleet
        self._templates: dict[tuple[str, str, str], NodeInfo] = {}

    def open_ledger(self, shapes: Iterable[Shape]) -> Ledger:
        """A ledger of every node that exists or is on its way, ready for these pending pods."""
        infos = [self._info_of(node) for node in self._snapshot.nodes]
        for state in self._fleet.groups.values():
            infos += self._nodeless(state)
        infos.sort(key=_fill_order)
        resources = {r.PODS}
        for shape in shapes:
            resources.update(shape.requests, (volume.limit for volume in shape.shared_volumes))
        resources.update(*(node.used for node in self._snapshot.nodes))
        return Ledger(infos, resources, self._snapshot.namespaces)

    def from_template(self, state: GroupState, zone: str, instance_type: str = "") -> NodeInfo:
        """An empty node of the group. An empty zone or type leaves that choice to the cloud."""
        key = state.name, zone, instance_type
        if info := self._templates.get(key):
            return info
        assert state.template and state.memory.description
        template, description = state.template.of_type(instance_type), state.memory.description
        zones = [
            self._zone_labels(description, each) for each in ((zone,) if zone else state.zones)
        ]
        name = f"{state.name}/{zone}"
        labels = {**template.labels, HOSTNAME: name, **(zones[0] if len(zones) == 1 else {})}
        info = NodeInfo(name, Origin.TEMPLATE, labels, template.allocatable, template.taints, state)
        info.zone = zone
        info.possible_zones = tuple(zones) if len(zones) > 1 else ()
        info.possible_types = tuple(each.labels for each in template.types.values())
        info.daemons = self._missing_daemons(info)
        self._templates[key] = info
        return info

    def _zone_labels(self, description: Description, zone: str) -> Labels:
        zone_id = self._fleet.zone_ids.get(zone)
        return ({ZONE_ID: zone_id} if zone_id else {}) | description.labels_in(zone)

    def _info_of(self, node: Node) -> NodeInfo:
        state, status = self._fleet.managed.get(node.name, (None, None))
        taints = tuple(taint for taint in node.taints if not is_own_taint(taint))
        info = NodeInfo(
            node.name, Origin.EXISTING, node.labels, node.allocatable, taints, node=node
        )
        if state and status:
            self._adopt(info, node, state, status)
        else:
            is_going = node.deleting or node.marks.drain or self._fleet.has_lost_its_machine(node)
            info.usable = node.ready and not is_going
        info.taints = _with_cordon(info.taints, _will_be_cordoned(node, status))
        is_new = node.is_fresh(self._fleet.now) or node.marks.hold or info.origin is Origin.UPCOMING
        if is_new or self._snapshot.options.assume_daemons:
            info.daemons = self._missing_daemons(info)
        return info

    def _adopt(self, info: NodeInfo, node: Node, state: GroupState, status: MachineStatus) -> None:
        """Show the node as it will be once it has started, and has our labels and resources."""
        info.state, info.status, info.zone = state, status, status.machine.zone
        if not status.labels.items() <= node.labels.items():
            info.labels = {**node.labels, **status.labels}
        is_booting = status.stage is Stage.BOOTING
        # Agents add labels and devices some time after Ready. Pods wait for them, and buy no more.
        if is_booting or (self._snapshot.pending and node.is_fresh(self._fleet.now)):
            self._fleet.timers.requeue_at(node.ready_changed + FRESH)
            template = self.from_template(state, info.zone, status.instance_type)
            _complete(info, node, template, is_booting)
        if status.published:
            info.allocatable = {**info.allocatable, **status.published}
        info.usable = status.stage in (Stage.BOOTING, Stage.READY) and _may_stay(status.marks.drain)

    def _nodeless(self, state: GroupState) -> Iterator[NodeInfo]:
        booting = [status for status in state.machines if status.stage is Stage.BOOTING]
        for status in booting:
            if status.node is None:
                template = self.from_template(state, status.machine.zone, status.instance_type)
                info = template.copy(status.machine.provider_id, Origin.UPCOMING)
                info.status, info.usable = status, not status.written_off
                yield info
        if not state.awaited:
            return
        # A machine that does not exist yet is in a zone that was promised and has not had it.
        # If it is not known which are still coming, those of a zone that has failed are not.
        failed = {b.zone for b in state.memory.backoffs if self._fleet.now < b.until}
        owed = [zone for zone in owed_zones(state).elements() if zone]
        failed_last = sorted(owed, key=lambda zone: zone in failed)
        zones = failed_last + [""] * state.awaited
        for n, zone in enumerate(zones[: state.awaited]):
            yield self.from_template(state, zone).copy(f"{state.name}+{n}", Origin.UPCOMING)

    def _missing_daemons(self, info: NodeInfo) -> tuple[Shape, ...]:
        """The DaemonSets' pods and the static pods that will run there, and do not yet."""
        missing = []
        if self._snapshot.daemon_sets:
            running = {pod.workload for pod in info.bound_pods if pod.daemon}
            absent = (each for each in self._snapshot.daemon_sets if each.workload not in running)
            missing = [each.shape for each in absent if _may_run(each.shape, info)]
        static = info.state.template.static_pods if info.state and info.state.template else None
        if static and not any(pod.is_static for pod in info.bound_pods):
            missing.append(static)
        return tuple(missing)


def _complete(info: NodeInfo, node: Node, template: NodeInfo, is_booting: bool) -> None:
    """Give a young node the labels and resources that it does not show yet."""
    if is_booting:
        info.origin, info.taints = Origin.UPCOMING, template.taints
    info.labels = {**template.labels, HOSTNAME: node.name, **info.labels}
    coming = {k: n for k, n in template.allocatable.items() if is_booting or k not in r.PUBLISHED}
    shown = {name: amount for name, amount in node.allocatable.items() if amount}
    info.allocatable = {**coming, **shown}


def _may_stay(drain: Drain | None) -> bool:
    """A drain that has evicted nothing yet is cheaper to undo than a node is to buy."""
    return not drain or (drain.phase is not Phase.EVICTING and not drain.reason.traits.forced)


def _will_be_cordoned(node: Node, status: MachineStatus | None) -> bool:
    if status is None:
        return node.cordoned
    return status.unschedulable or node.has_users_cordon


def _with_cordon(taints: tuple[Taint, ...], cordoned: bool) -> tuple[Taint, ...]:
    others = tuple(taint for taint in taints if taint.key != _CORDON)
    return (*others, Taint(_CORDON)) if cordoned else others


def _may_run(daemon: Shape, info: NodeInfo) -> bool:
    obstacle = filters.placement_obstacle(daemon.placement, info)
    # A DaemonSet that runs in only some of the possible zones or types is counted, to be safe.
    if obstacle and not isinstance(obstacle, obstacles.Unaimed | obstacles.OnlySomeTypes):
        return False
    return all(need <= info.free(name, {}) for name, need in daemon.requests.items())


def _fill_order(info: NodeInfo) -> tuple[bool, bool, bool, int]:
    """Ready nodes are filled before upcoming ones, higher tiers first, and draining nodes last."""
    draining = bool(info.node and info.node.marks.drain)
    return draining, info.origin is Origin.UPCOMING, info.node is None, -info.priority
