"""The nodes that Stepwell manages, each with all that a pass knows of it."""

import math
from typing import NamedTuple

from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.disruption import Drain
from stepwell.core.model.nodes import Node
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage


class Candidate(NamedTuple):
    info: NodeInfo
    state: GroupState
    status: MachineStatus
    node: Node

    @property
    def worth(self) -> float:
        """What trading it is sure to save, in USD an hour: nothing, if its price is not known.

        A spot group may replace an on-demand machine with another, so none counts for more than
        its group's price.
        """
        return min(self.info.price or 0, self.state.price or math.inf)

    @property
    def is_marked(self) -> bool:
        return self.status.marks.unneeded_since is not None

    @property
    def due_at(self) -> float:
        """When it will have been unneeded for long enough. A pod that lands restarts the wait."""
        since = max(self.status.marks.unneeded_since or 0, self.node.last_binding)
        return since + self.state.group.scale_down.after

    @property
    def takes_pods(self) -> Blocker | None:
        if self.info.assigned or self.status.marks.hold:
            return blockers.TakesWaitingPods()
        return blockers.TakesMovingPods() if self.info.planned_pods else None

    def mark_unneeded(self, now: float) -> None:
        if not self.is_marked:
            self.status.mark(unneeded_since=now)

    def unmark(self) -> None:
        if self.is_marked:
            self.status.mark(unneeded_since=None)


def draining(ledger: Ledger) -> list[tuple[Candidate, Drain]]:
    return [
        (candidate, info.status.marks.drain)
        for info in ledger.infos
        if info.status and info.status.marks.drain and (candidate := _candidate(info))
    ]


def in_service(ledger: Ledger) -> list[Candidate]:
    """Without the nodes whose drain this pass has undone: those have had their verdict."""
    return [
        candidate
        for candidate in map(_candidate, ledger.infos)
        if candidate and not (candidate.status.marks.drain or candidate.status.drain_undone_by)
    ]


def _candidate(info: NodeInfo) -> Candidate | None:
    if info.state and info.status and info.node and info.status.stage is not Stage.LEAVING:
        return Candidate(info, info.state, info.status, info.node)
    return None
