"""Puts each trade under way together again, from the record that its old nodes carry."""

from collections.abc import Iterable

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.trades import OpenTrade
from stepwell.core.model.disruption import Coming, Drain
from stepwell.core.model.search import Filling
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin, by_group
from stepwell.core.state.fleet import Fleet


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
            status.mark(bought_for="", fill_last=False, kept_clear=False)
        if status.marks.kept_for is not None:
            status.mark(kept_for=None)
    return trades


def _find_new_nodes(trades: list[OpenTrade], ledger: Ledger) -> None:
    """An order does not say which machine is whose, so alike ones are shared out once they show."""
    unclaimed = by_group(
        info
        for info in ledger.infos
        if info.origin is not Origin.PLANNED
        if ledger.is_open(info) or (info.usable and _kept_for(info))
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
                if coming.pods:
                    trade.held[trade.nodes[-1]] = coming.pods


def _bought_for(info: NodeInfo) -> str:
    return info.node.marks.bought_for if info.node else ""


def _kept_for(info: NodeInfo) -> Filling | None:
    return info.node.marks.kept_for if info.node else None


def _could_be(info: NodeInfo, coming: Coming, trade: OpenTrade) -> bool:
    if coming.pods and _kept_for(info) not in (None, coming.pods):
        return False
    if _bought_for(info) == trade.record.id:
        return True
    if trade.begun or (coming.zone and info.zone not in ("", coming.zone)):
        return False
    node, at = info.node, trade.record.at
    if node is None or info.origin is Origin.UPCOMING:
        return True
    # The API server rounds its times down to the second.
    return node.ready_changed >= at - 1 and all(pod.bound_at >= at - 1 for pod in node.workloads)


def _unlikelihood(info: NodeInfo) -> tuple[bool, bool, bool, int, int]:
    is_for_waiting_pods = bool(info.assigned or (info.node and info.node.marks.hold))
    tenants = len(info.node.workloads) if info.node else 0
    return not _kept_for(info), is_for_waiting_pods, not _bought_for(info), tenants, info.index
