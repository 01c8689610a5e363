"""Finds new homes for an overdue node's pods, and buys what is missing, down the ladder."""

from collections.abc import Collection, Iterator
from functools import cached_property

from msgspec.structs import replace

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.headroom import vacant_spares
from stepwell.core.disruption.limits import Limits
from stepwell.core.disruption.reschedule import is_ready_for_pods, may_move, try_reschedule
from stepwell.core.model.causes import blockers, obstacles
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import Destination
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.provisioning.offerings import Offering, Offerings
from stepwell.core.provisioning.provisioner import Provisioner
from stepwell.core.scheduling.demand import Demand, classes, count_unplaced
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state import drift
from stepwell.core.state.fleet import Fleet


class Homes:
    """For one node. `overdue` are the nodes that go too, so that their room is used last."""

    def __init__(
        self,
        fleet: Fleet,
        ledger: Ledger,
        offerings: Offerings,
        limits: Limits,
        old: Candidate,
        overdue: Collection[NodeInfo],
    ) -> None:
        self._fleet = fleet
        self._ledger = ledger
        self._offerings = offerings
        self._limits = limits
        self._old = old
        self._overdue = overdue
        self._must_keep_its_size = self._group_needs_another()
        self._start = ledger.checkpoint()

    def plan(self) -> list[NodeInfo] | Blocker:
        """Returns the nodes to wait for, with its pods planned. If it fails, nothing is planned."""
        outcome = self._for_a_dead_node() if self._old.status.is_dead else self._for_a_live_node()
        if not isinstance(outcome, list):
            self._ledger.rollback(self._start)
        return outcome

    def _for_a_live_node(self) -> list[NodeInfo] | Blocker:
        if self._must_keep_its_size and not self._one_of_its_group():
            return self._no_node_for_group()
        sources, stranded = {self._old.info: Destination.ANYWHERE}, None
        for new, avoid in self._ways():
            stranded = try_reschedule(self._ledger, sources, new=new, cautious=True, avoid=avoid)
            if not stranded:
                return new
        assert stranded
        self._ledger.rollback(self._start)
        return self._no_room_for(stranded)

    def _ways(self) -> Iterator[tuple[list[NodeInfo], Collection[NodeInfo]]]:
        """New nodes, and nodes to avoid. The tightest come first, and may be too tight to fill."""
        for may_use_room in (True, False):
            yield self._quote(may_use_room=may_use_room), self._not_lasting
        self._ledger.rollback(self._start)
        yield self._one_of_its_group(), self._not_lasting
        self._ledger.rollback(self._start)
        yield (self._one_of_its_group() if self._must_keep_its_size else []), ()

    def _quote(self, *, may_use_room: bool) -> list[NodeInfo]:
        """The nodes that the solver would buy, still empty."""
        self._ledger.rollback(self._start)
        new, _ = self._provision(self._old.node.workloads, may_use_room=may_use_room)
        wanted = [(info.state, info.zone) for info in new if info.origin is Origin.PLANNED]
        self._ledger.rollback(self._start)
        templates = {(each.state, each.info.zone): each.info for each in self._offerings.all}
        bought = [self._ledger.buy(templates[state, zone]) for state, zone in wanted if state]
        return [info for info in new if info.origin is Origin.UPCOMING] + bought

    def _for_a_dead_node(self) -> list[NodeInfo] | Blocker:
        """Its pods have stopped already, so it goes unless that gains nothing.

        At the maximum, its going makes room. While its group sells nothing, it may yet come back.
        """
        # A StatefulSet makes no successor until the pod has gone, which only its node's going does.
        pods = [p for p in self._old.node.pods if p.is_workload or (p.terminating and p.stateful)]
        new, demands = self._provision([p for p in pods if p.controlled], may_use_room=True)
        zones = ("", self._old.info.zone)
        own = (o for o in self._offerings.of_group(self._old.state) if o.info.zone in zones)
        if new or any(not offering.closed for offering in own):
            return new
        if demands and count_unplaced(demands) == sum(len(demand.pods) for demand in demands):
            return self._no_room_for(demands[0].pods[0])
        return self._no_node_for_group() if self._must_keep_its_size and not demands else new

    def _provision(
        self, pods: Collection[Pod], *, may_use_room: bool
    ) -> tuple[list[NodeInfo], list[Demand]]:
        ledger, old = self._ledger, self._old.info
        own = self._one_of_its_group() if self._must_keep_its_size else []
        before = {info: dict(info.planned_pods) for info in self._upcoming}
        start = len(ledger.infos)
        shapes = [pod.shape for pod in pods]

        def accept(info: NodeInfo) -> bool:
            if not all(may_move(shape, old, info, Destination.ANYWHERE) for shape in shapes):
                return False
            is_lasting = is_ready_for_pods(info) and info not in self._not_lasting
            return info in own or info in before or (may_use_room and is_lasting)

        def allow(shape: Shape, offering: Offering) -> bool:
            is_suited = may_move(shape, old, offering.info, Destination.ANYWHERE)
            return is_suited and self._may_buy(offering)

        ledger.vacate(old)
        # As new pods, which no group has failed yet: the best one on sale is asked first.
        demands = classes([replace(pod, created=self._fleet.now) for pod in pods], ledger)
        Provisioner(ledger, self._offerings, accept, allow).provision(demands)
        used = [info for info, had in before.items() if info.planned_pods != had]
        return list(dict.fromkeys([*own, *used, *ledger.planned_nodes(start)])), demands

    def _one_of_its_group(self) -> list[NodeInfo]:
        """In its own zone if that can be had. Empty if none can."""
        state, zone = self._old.state, self._old.info.zone
        if upcoming := [info for info in self._upcoming if info.state is state]:
            return [min(upcoming, key=lambda info: info.zone != zone)]
        on_sale = [
            offering
            for offering in self._offerings.of_group(state)
            if self._offerings.is_open(offering) and not offering.hoped_for
            if self._may_buy(offering)
        ]
        best = min(on_sale, key=lambda o: (o.suspicion, o.info.zone != zone), default=None)
        return [self._ledger.buy(best.info)] if best else []

    def _may_buy(self, offering: Offering) -> bool:
        """An order to a group that is being rolled could not be withdrawn if it failed."""
        state = offering.state
        is_repair = self._old.status.problem is not None
        return not state.is_rolling and (is_repair or not drift.is_broken(state, self._fleet.now))

    def _group_needs_another(self) -> bool:
        """For its minimum, its policy or its headroom, whatever becomes of the pods."""
        state = self._old.state
        if self._limits.above_minimum(state) <= 0 or state.group.scale_down.policy == "Never":
            return True
        return self._old.info in vacant_spares(self._ledger, state)

    @cached_property
    def _upcoming(self) -> list[NodeInfo]:
        """The nodes on their way that no pod waits for, as after a probe or a trade called off."""
        infos = (info for info in self._ledger.infos if info.origin is Origin.UPCOMING)
        return [info for info in infos if self._ledger.is_open(info) and not info.planned_pods]

    @cached_property
    def _not_lasting(self) -> set[NodeInfo]:
        """A headroom node that took the pods would only be bought again."""
        states = self._fleet.groups.values()
        return {*self._overdue, *(info for s in states for info in vacant_spares(self._ledger, s))}

    def _no_room_for(self, pod: Pod) -> Blocker:
        state, [demand] = self._old.state, classes([pod], self._ledger)
        obstacle = self._offerings.obstacle(demand, state) or obstacles.NoRoomBesideItsPeers()
        return blockers.NoRoomForPod(pod, state.name, obstacle)

    def _no_node_for_group(self) -> Blocker:
        offered = self._offerings.of_group(self._old.state)
        shortages = obstacles.all_of(map(self._offerings.shortage, offered), "; ")
        return blockers.NoNodeForGroup(shortages or obstacles.NotReadYet())
