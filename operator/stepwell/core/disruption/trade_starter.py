"""Begins trades, whatever they are for. A group that may fail is first probed with one node."""

from collections.abc import Collection, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.lifecycle import Lifecycle
from stepwell.core.disruption.limits import Limits
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import Coming, DisruptionReason, Trade
from stepwell.core.provisioning.offerings import Offering, Offerings
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state import drift
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import Stage

Going = Sequence[tuple[Candidate, DisruptionReason]]


class Start(NamedTuple):
    wait: Blocker  # what the old nodes wait for, whether or not their trade has begun
    not_bought: Sequence[NodeInfo] = ()  # planned nodes that the caller must drop


class TradeStarter:
    def __init__(self, fleet: Fleet, ledger: Ledger, offerings: Offerings, limits: Limits) -> None:
        self._fleet = fleet
        self._ledger = ledger
        self._offerings = offerings
        self._lifecycle = Lifecycle(fleet, limits)
        self._probed: set[GroupState] = set()

    def is_being_probed(self, offering: Offering) -> bool:
        state = offering.state
        return state in self._probed or (_needs_a_probe(offering) and _has_machines_coming(state))

    def offering_of(self, planned: NodeInfo) -> Offering:
        assert planned.state
        offered = self._offerings.of_group(planned.state)
        return next(each for each in offered if each.info.zone == planned.zone)

    def was_called_off(self, going: Sequence[Candidate]) -> bool:
        """Whether a trade of these nodes has failed on the very facts that hold now."""
        called_off = {each.status.marks.called_off for each in going} - {""}
        return bool(called_off) and self._facts(going) in called_off

    def start(
        self,
        going: Going,
        new: list[NodeInfo],
        *,
        saving: float = 0,
        held: Collection[NodeInfo] = (),
    ) -> Start:
        to_buy = {info: self.offering_of(info) for info in new if info.origin is Origin.PLANNED}
        groups = tuple(dict.fromkeys(info.group_name for info in to_buy))
        if not all(self._fleet.can_order(offering.state) for offering in to_buy.values()):
            self._fleet.timers.consolidate_at(self._fleet.now + 1)
            return Start(blockers.AwaitsPurchase(groups), list(to_buy))
        probes = [info for info, offering in to_buy.items() if _needs_a_probe(offering)]
        self._probed.update(to_buy[info].state for info in probes)
        if probes and len(new) > 1:
            others = [info for info in to_buy if info is not probes[0]]
            return Start(blockers.AwaitsProbe(probes[0].group_name), others)
        self._begin(going, new, saving, held)
        return Start(blockers.AwaitsPurchase(groups) if groups else blockers.AwaitsUpcomingNode())

    def _begin(
        self,
        going: Going,
        new: list[NodeInfo],
        saving: float,
        held: Collection[NodeInfo],
    ) -> None:
        """The old nodes share the trade's saving in proportion to their prices."""
        old = [candidate for candidate, _ in going]
        trade = Trade(
            self._facts(old),
            self._fleet.now,
            going=tuple(each.node.name for each in old),
            coming=tuple(
                Coming(info.group_name, info.zone, dict(info.planned_pods) if info in held else {})
                for info in new
            ),
            saving=round(saving, 6) or None,
        )
        worth = sum(each.worth for each in old)
        for each, reason in going:
            share = round(saving * each.worth / worth, 6) if saving else None
            self._lifecycle.begin(each.state, each.status, reason, saving=share, trade=trade)
        _name_the_pods(new, old)
        for info in new:
            if info.status and info.node:
                info.status.mark(bought_for=trade.id)

    def _facts(self, going: Sequence[Candidate]) -> str:
        """A digest of what a trade of these nodes is chosen on, the same in every process."""
        pods = sorted(uid for each in going for uid in each.node.tenancy)
        names = [] if pods else [each.node.uid for each in going]
        facts = self._fleets_facts + msgspec.json.encode(pods + names)
        return blake2b(facts, digest_size=8).hexdigest()

    @cached_property
    def _fleets_facts(self) -> bytes:
        busy = sorted(i.node.uid for i in self._ledger.infos if i.node and i.node.workloads)
        groups = [(s.name, s.group.generation, s.price) for s in self._fleet.groups.values()]
        return blake2b(msgspec.json.encode((busy, groups))).digest()


def _needs_a_probe(offering: Offering) -> bool:
    """It is trusted with one node, until that one has joined."""
    return offering.last_failure is not None or drift.is_untried(offering.state)


def _has_machines_coming(state: GroupState) -> bool:
    return bool(state.awaited) or any(status.stage is Stage.BOOTING for status in state.machines)


def _name_the_pods(new: list[NodeInfo], going: list[Candidate]) -> None:
    pods = [pod for each in going for pod in each.node.workloads]
    for info in new:
        for key, count in info.planned_pods.items():
            alike = [pod for pod in pods if pod.shape.key == key][:count]
            info.moving += alike
            pods = [pod for pod in pods if pod not in alike]
