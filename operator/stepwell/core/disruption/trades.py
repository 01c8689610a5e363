"""What a trade's new nodes may cost, and `OpenTrade`, a trade that is under way."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.disruption.reschedule import is_ready_for_pods, is_reserved, try_reschedule
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import Destination, Drain, Phase, Trade
from stepwell.core.model.nodes import HOLD_PATIENCE
from stepwell.core.model.search import Filling
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo
from stepwell.core.state.fleet import Fleet

LEAST_SAVING = 0.05


def hourly_cost(info: NodeInfo) -> float:
    """The most that a new node may add to the bill."""
    if is_reserved(info):
        return 0  # paid for, used or not
    return math.inf if info.price is None else info.price


def ceiling(going: Sequence[tuple[Candidate, Destination]]) -> float:
    """The most that these nodes' replacements may cost."""
    if all(_is_at_any_price(each, destination) for each, destination in going):
        return math.inf
    worth = sum(each.worth for each, _ in going)
    if not worth:
        return -1  # with no price known, not even a reserved node is sure to save anything
    return worth * (1 - LEAST_SAVING) + 1e-9


def _is_at_any_price(candidate: Candidate, destination: Destination) -> bool:
    if destination is Destination.BETTER_TIER:
        return candidate.state.group.scale_down.move_back == "Always"
    return destination is Destination.ANYWHERE


@dataclass(eq=False)
class OpenTrade:
    record: Trade
    members: list[tuple[Candidate, Drain]]  # the nodes that have yet to go, in their order
    begun: bool  # it has evicted a pod
    nodes: list[NodeInfo] = field(default_factory=list)  # the new ones, come or coming
    held: dict[NodeInfo, Filling] = field(default_factory=dict)  # all the new nodes, or none
    is_judged: bool = False  # in this pass
    is_called_off: bool = False

    @property
    def sources(self) -> dict[NodeInfo, Destination]:
        return {each.info: drain.reason.traits.destination for each, drain in self.members}

    @property
    def is_ready(self) -> bool:
        return all(map(is_ready_for_pods, self.nodes))

    @property
    def is_evicting(self) -> bool:
        return any(drain.phase is Phase.EVICTING for _, drain in self.members)

    @property
    def has_touched_a_node(self) -> bool:
        return self.begun or any(drain.phase is not Phase.WAITING for _, drain in self.members)

    def flaw(self) -> Blocker | None:
        """Why it is no longer the trade that was chosen."""
        present = {each.node.name for each, _ in self.members}
        if missing := [name for name in self.record.going if name not in present]:
            return blockers.TradeNotWhole(missing[0])
        if len(self.nodes) < len(self.record.coming):
            return blockers.ReplacementDidNotCome()
        most = ceiling([(each, drain.reason.traits.destination) for each, drain in self.members])
        return blockers.TradeNoLongerPays() if sum(map(hourly_cost, self.nodes)) > most else None

    def plan_pods(self, ledger: Ledger, avoid: Iterable[NodeInfo]) -> Blocker | None:
        """The cautious check is dear, so it is made only once the first eviction is near."""
        stranded = try_reschedule(
            ledger,
            self.sources,
            new=() if self.held else self.nodes,
            cautious=self.is_ready,
            avoid={*avoid, *self.held},
            held=self.held,
        )
        is_dead = all(each.status.is_dead for each, _ in self.members)  # so no pod can be harmed
        return blockers.PodNoLongerFits(stranded) if stranded and not is_dead else None

    def call_off(self, cause: Blocker) -> None:
        """A trade that did not fit or pay is remembered, and not begun again on the same facts.

        Any other cause names a fact that has changed, so that trade may come up again.
        """
        self.is_called_off = True
        if isinstance(cause, blockers.PodNoLongerFits | blockers.TradeNoLongerPays):
            for each, _ in self.members:
                each.status.mark(called_off=self.record.id)

    def stop_holding_if_a_pod_waits(self, fleet: Fleet) -> None:
        """The trade then goes on as any other, for as long as its pods fit."""
        waiting = [pod for info in self.held for pod in info.assigned]
        due_at = min((pod.created for pod in waiting), default=math.inf) + HOLD_PATIENCE
        fleet.timers.requeue_at(due_at)
        if fleet.now >= due_at or any(pod.uid in fleet.unholdable for pod in waiting):
            self.held = {}

    def awaits_a_successor(self, fleet: Fleet) -> bool:
        """Its holds end with its last old node, which must therefore stay until all are seated."""
        shapes = {key for filling in self.held.values() for key in filling}
        if not shapes:
            return False
        created = (pod.created for pod in fleet.pending if pod.shape.key in shapes)
        until = max(created, default=-math.inf) + HOLD_PATIENCE
        fleet.timers.requeue_at(until)
        return fleet.now < until

    def mark_nodes(self, ledger: Ledger) -> None:
        """Store how far it has got, and keep its new nodes for it."""
        if self.is_called_off:
            return
        drains = {e.status: e.status.marks.drain for e, _ in self.members if e.status.marks.drain}
        is_moving = self.begun or any(drain.phase is Phase.EVICTING for drain in drains.values())
        coming = tuple(c if self.held else replace(c, pods={}) for c in self.record.coming)
        record = replace(self.record, coming=coming, begun=self.begun)
        for status, drain in drains.items():
            if self.begun and drain.trade != record:
                status.mark(drain=replace(drain, trade=record))
            if self.held and is_moving:
                status.mark(kept_for={})  # or evicted pods would take its room, and not wait
        for info in self.nodes:
            ledger.close(info)
            info.needed = info.needed or blockers.TakesMovingPods()
            if info.status and info.node and (info in self.held or not info.assigned):
                # The scheduler likes an empty node best, and would send other pods to it.
                info.status.mark(
                    bought_for=self.record.id,
                    fill_last=not is_moving,
                    kept_clear=not is_moving,
                    kept_for=self.held.get(info) if is_moving else None,
                )
