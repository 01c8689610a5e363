"""Finds a place for every waiting pod, and names the pods planned on each node."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from stepwell.core.model.memory import DemandSample
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.provisioning import promises, trend
from stepwell.core.provisioning.ahead import Lookahead
from stepwell.core.provisioning.fairness import serve_fairly
from stepwell.core.provisioning.gangs import Gang, in_turn, serve_gang, waiting_gangs
from stepwell.core.provisioning.offerings import Offerings, grow
from stepwell.core.provisioning.provisioner import Provisioner
from stepwell.core.provisioning.slices import Slice, is_too_much, slice_from
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state import boots
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import Stage

# The scheduler gets this long to fill a node that has just turned Ready.
SETTLING = 5


class ScaledUp(NamedTuple):
    unplaced: list[Demand]  # those that are left with pods that nothing can take
    cursor: int  # where the next pass goes on, in a backlog that is too long for one


class ScaleUpPass:
    def __init__(
        self,
        snapshot: Snapshot,
        fleet: Fleet,
        ledger: Ledger,
        offerings: Offerings,
        history: Sequence[DemandSample],
    ) -> None:
        self._history = history
        self._snapshot = snapshot
        self._fleet = fleet
        self._ledger = ledger
        self._offerings = offerings
        self._gangs: dict[str, Gang] = {}

    def run(self, demands: list[Demand], cursor: int) -> ScaledUp:
        promises.honour(self._fleet, self._ledger, {d.shape.key: d for d in demands})
        for state in self._fleet.groups.values():
            if (short := state.minimum - state.size) > 0:
                grow(self._ledger, self._offerings, state, short)
        if not demands:
            return ScaledUp([], 0)
        self._gangs = waiting_gangs(self._snapshot, demands)
        settling = self._let_settle(demands)
        active, cursor = self._slice([d for d in demands if d not in settling], cursor)
        checkpoint = self._ledger.checkpoint()
        start = len(self._ledger.infos)
        self._serve(active, fairly=False)
        if any(demand.unplaced() for demand in active):
            self._share_out(active, start, checkpoint)
        else:
            self._buy_ahead(active, start)
        self._give_back_partial_gangs(demands)
        self._assign(demands)
        # After a purchase the next pass starts from the top. Otherwise it tries the next slice.
        has_bought = len(self._ledger.infos) > start
        return ScaledUp([d for d in active if d.unplaced()], 0 if has_bought else cursor)

    def _slice(self, demands: list[Demand], cursor: int) -> Slice:
        """The demands to buy for in this pass. The others only use the room that is there."""
        offerings = len(self._offerings.all)
        if not (self._snapshot.options.slices and is_too_much(demands, offerings)):
            return Slice(demands, 0)
        singles = [demand for demand in demands if demand.shape.gang not in self._gangs]
        Provisioner(self._ledger, self._offerings).fill(singles)
        waiting = [d for d in demands if d.unplaced() or d.shape.gang in self._gangs]
        chosen = slice_from(cursor, waiting, offerings)
        if chosen.cursor:
            self._fleet.timers.requeue_at(self._fleet.now + 1)
        return chosen

    def _serve(self, demands: list[Demand], *, fairly: bool) -> None:
        ledger, offerings = self._ledger, self._offerings
        self._serve_gangs(demands, that_may_buy=True)
        singles = [demand for demand in demands if demand.shape.gang not in self._gangs]
        if fairly and len({demand.shape.namespace for demand in singles}) > 1:
            serve_fairly(Provisioner(ledger, offerings), self._snapshot, singles)
        else:
            Provisioner(ledger, offerings).provision(singles)
        # A mere check of capacity must not take the room that real pods would then have to buy.
        self._serve_gangs(demands, that_may_buy=False)

    def _serve_gangs(self, demands: list[Demand], *, that_may_buy: bool) -> None:
        for name, roles in in_turn(demands, self._gangs):
            if (gang := self._gangs[name]).may_buy == that_may_buy:
                serve_gang(self._ledger, self._offerings, roles, gang)

    def _share_out(self, demands: list[Demand], start: int, checkpoint: int) -> None:
        """Where a cap binds, who is served matters more than how tightly they pack."""
        offerings = self._offerings
        served = {key for info in self._ledger.planned_nodes(start) for key in info.planned_pods}
        capped = offerings.capped() if served else []
        starved = [d.shape for d in demands if d.unplaced() and offerings.fitting(d, capped)]
        if not starved:
            return
        competing = [demand.shape for demand in demands if demand.shape.key in served] + starved
        namespaces = {shape.namespace for shape in competing}
        fairly = len(namespaces) > 1 and offerings.has_spent_a_budget()
        if fairly or starved[0].priority > min(shape.priority for shape in competing):
            self._ledger.rollback(checkpoint)
            for band in _by_priority(demands):
                self._serve(band, fairly=fairly)

    def _buy_ahead(self, demands: list[Demand], start: int) -> None:
        if planned := self._ledger.planned_nodes(start):
            expected = trend.expected_pods(self._history, self._snapshot.nodes, self._fleet.now)
            if expected:
                Lookahead(self._ledger, self._offerings, demands, expected).enlarge(planned)

    def _let_settle(self, demands: list[Demand]) -> set[Demand]:
        """Returns the demands that buy nothing now, as the scheduler is rewriting their packing.

        Until it has done, the room that is left cannot be told, and buying could buy too much.
        """
        states = self._fleet.groups.values()
        promised = {key for state in states for p in state.memory.promises for key in p.pods}
        adrift = [d for d in demands if d.unplaced() and d.shape.key in promised]
        if len(promised) < 2 or not adrift or not self._is_scheduler_at_work(adrift):
            return set()
        self._fleet.timers.requeue_at(self._fleet.now + 1)
        singles = [demand for demand in adrift if demand.shape.gang not in self._gangs]
        Provisioner(self._ledger, self._offerings).fill(singles)
        return set(singles)

    def _is_scheduler_at_work(self, adrift: list[Demand]) -> bool:
        def is_filling(info: NodeInfo) -> bool:
            node = info.node
            if node is None or info.origin is not Origin.EXISTING or node.marks.hold:
                return False
            return self._fleet.now < node.ready_changed + SETTLING

        if any(is_filling(info) and info.planned_pods for info in self._ledger.infos):
            return True
        return any(next(self._ledger.candidates(d.shape, is_filling), None) for d in adrift)

    def _give_back_partial_gangs(self, demands: list[Demand]) -> None:
        """Give up the machines that are booting for a gang that will not run on them."""
        planned = {demand.shape.gang for demand in demands if demand.unplaced() < len(demand.pods)}
        unused = (info for info in self._ledger.infos if info.gang in self._gangs and info.is_empty)
        for info in unused:
            state, status = info.state, info.status
            if state and status and status.boot and self._has_moved_on(state, info.gang in planned):
                boots.give_up(state, status)
                self._ledger.close(info)

    def _has_moved_on(self, state: GroupState, is_planned_elsewhere: bool) -> bool:
        """A gang that is only missing a pod for a moment keeps its machines."""
        staying = sum(m.stage in (Stage.READY, Stage.BOOTING) for m in state.machines)
        has_failed = any(self._fleet.now < backoff.until for backoff in state.memory.backoffs)
        return staying > state.minimum and (has_failed or is_planned_elsewhere)

    def _assign(self, demands: list[Demand]) -> None:
        pods = {demand.shape.key: demand.pods for demand in demands}
        taken = dict.fromkeys(pods, 0)
        for info in self._ledger.infos:
            for key, n in info.planned_pods.items():
                info.assigned += pods[key][taken[key] : taken[key] + n]
                taken[key] += n


def _by_priority(demands: list[Demand]) -> list[list[Demand]]:
    """The highest first. A gang stays together, whatever its pods' own priorities."""
    gang_priority = {d.shape.gang: d.shape.priority for d in demands if d.shape.gang}

    def band(demand: Demand) -> int:
        return -gang_priority.get(demand.shape.gang, demand.shape.priority)

    return [list(alike) for _, alike in groupby(sorted(demands, key=band), key=band)]
