"""The trades under way, each put together again from the record that its nodes carry."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.reschedule import is_reserved, try_reschedule
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import Coming, Destination, Drain, Phase, Trade
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin, by_group
from stepwell.core.state.fleet import Fleet

LEAST_SAVING = 0.05


def hourly_cost(info: NodeInfo) -> float:
    """The most that a new node may add to the bill."""
    if is_reserved(info):
        return 0  # paid for, used or not
    return math.inf if info.price is None else info.price


def ceiling(going: Sequence[tuple[Candidate, Destination]]) -> float:
    """The most that these nodes' replacements may cost."""
    if all(
        destination is Destination.BETTER_TIER and each.state.group.scale_down.move_back == "Always"
        for each, destination in going
    ):
        return math.inf
    worth = sum(each.worth for each, _ in going)
    return worth * (1 - LEAST_SAVING) + 1e-9 if worth else -1


@dataclass(eq=False)
class OpenTrade:
    record: Trade
    members: list[tuple[Candidate, Drain]]  # the nodes that have yet to go, in their order
    begun: bool
    nodes: list[NodeInfo] = field(default_factory=list)  # those that have come for it, or will
    is_judged: bool = False  # in this pass
    is_called_off: bool = False

    @property
    def sources(self) -> dict[NodeInfo, Destination]:
        return {each.info: drain.reason.traits.destination for each, drain in self.members}

    @property
    def is_ready(self) -> bool:
        return all(
            info.origin is Origin.EXISTING and info.node and not info.node.marks.hold
            for info in self.nodes
        )

    def flaw(self) -> Blocker | None:
        """Why it is no longer the trade that was chosen."""
        present = {each.node.name for each, _ in self.members}
        if missing := [name for name in self.record.going if name not in present]:
            return blockers.TradeNotWhole(missing[0])
        if len(self.nodes) < len(self.record.coming):
            return blockers.ReplacementDidNotCome()
        most = ceiling([(each, drain.reason.traits.destination) for each, drain in self.members])
        return blockers.TradeNoLongerPays() if sum(map(hourly_cost, self.nodes)) > most else None

    def plan_pods(self, ledger: Ledger, avoid: Container[NodeInfo]) -> Blocker | None:
        """The cautious check is dear, so it is made only once the first eviction is near."""
        stranded = try_reschedule(
            ledger,
            self.sources,
            new=self.nodes,
            fills_gaps=self.record.fills_gaps,
            cautious=self.is_ready,
            avoid=avoid,
        )
        return blockers.PodNoLongerFits(stranded) if stranded else None

    def call_off(self, cause: Blocker) -> None:
        """Any other cause names a fact that has changed, so the trade may come up again."""
        self.is_called_off = True
        if isinstance(cause, blockers.PodNoLongerFits | blockers.TradeNoLongerPays):
            for each, _ in self.members:
                each.status.mark(called_off=self.record.id)

    def mark_nodes(self, ledger: Ledger) -> None:
        """Store how far it has got, and keep its new nodes for it."""
        if self.is_called_off:
            return
        drains = [(each, each.status.marks.drain) for each, _ in self.members]
        for each, drain in drains:
            if self.begun and drain and drain.trade and not drain.trade.begun:
                each.status.mark(drain=replace(drain, trade=replace(drain.trade, begun=True)))
        is_waiting = not self.begun and all(d and d.phase is Phase.WAITING for _, d in drains)
        for info in self.nodes:
            ledger.close(info)
            info.needed = info.needed or blockers.TakesMovingPods()
            if info.status and info.node and not info.assigned:
                # The scheduler likes an empty node best, and would send other pods to it.
                fill_last = is_waiting or self.record.fills_gaps
                info.status.mark(bought_for=self.record.id, fill_last=fill_last)


def open_trades(
    fleet: Fleet, ledger: Ledger, drains: Iterable[tuple[Candidate, Drain]]
) -> list[OpenTrade]:
    """The oldest first, each with its new nodes. `mark_nodes` gives those their marks back."""
    by_id: dict[tuple[float, str], OpenTrade] = {}
    for candidate, drain in drains:
        if (record := drain.trade) and candidate.node.name in record.going:
            trade = by_id.setdefault((record.at, record.id), OpenTrade(record, [], begun=False))
            trade.members.append((candidate, drain))
            trade.begun |= record.begun
    trades = [by_id[key] for key in sorted(by_id)]
    for trade in trades:
        trade.members.sort(key=lambda member: trade.record.going.index(member[0].node.name))
    if trades:
        _find_new_nodes(trades, ledger)
    for _, status in fleet.managed.values():
        if status.marks.bought_for:
            status.mark(bought_for="", fill_last=False)
    return trades


def _find_new_nodes(trades: list[OpenTrade], ledger: Ledger) -> None:
    """An order does not say which machine is whose, so alike ones are shared out once they show."""
    unclaimed = by_group(
        info for info in ledger.infos if info.origin is not Origin.PLANNED and ledger.is_open(info)
    )
    ids = {trade.record.id for trade in trades}
    for trade in trades:
        others = ids - {trade.record.id}
        for coming in trade.record.coming:
            infos = [
                info
                for info in unclaimed[coming.group]
                if _bought_for(info) not in others and _could_be(info, coming, trade)
            ]
            if infos:
                trade.nodes.append(min(infos, key=_unlikelihood))
                unclaimed[coming.group].remove(trade.nodes[-1])


def _bought_for(info: NodeInfo) -> str:
    return info.node.marks.bought_for if info.node else ""


def _could_be(info: NodeInfo, coming: Coming, trade: OpenTrade) -> bool:
    if _bought_for(info) == trade.record.id:
        return True
    if trade.begun or (coming.zone and info.zone not in ("", coming.zone)):
        return False
    node, at = info.node, trade.record.at
    if node is None or info.origin is Origin.UPCOMING:
        return True
    # The API server rounds its times down to the second.
    return node.ready_changed >= at - 1 and all(pod.bound_at >= at - 1 for pod in node.workloads)


def _unlikelihood(info: NodeInfo) -> tuple[bool, bool, int, int]:
    is_for_waiting_pods = bool(info.assigned or (info.node and info.node.marks.hold))
    tenants = len(info.node.workloads) if info.node else 0
    return is_for_waiting_pods, not _bought_for(info), tenants, info.index
