"""Logs what a pass would do, in place of doing it."""

from collections.abc import Iterable

import structlog
from msgspec.structs import replace

from stepwell.core.decide import decide
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import Node
from stepwell.core.model.plan import Plan
from stepwell.core.model.second_pass import without_the_pods_that_buy
from stepwell.core.model.snapshot import Snapshot

log = structlog.get_logger()


class DryRun:
    def __init__(self) -> None:
        self._said: dict[str, set[tuple[tuple[str, object], ...]]] = {}  # the rows, by event
        self._unneeded_since: dict[str, float] = {}  # by the node's UID

    def as_if_marked(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        """The waits before a scale-down run from marks that a leader would have stored."""
        nodes, known = tuple(nodes), self._unneeded_since
        self._unneeded_since = {node.uid: known[node.uid] for node in nodes if node.uid in known}
        return tuple(
            replace(node, marks=replace(node.marks, unneeded_since=known[node.uid]))
            if node.uid in known
            else node
            for node in nodes
        )

    def report(
        self, snapshot: Snapshot, plan: Plan, memory: Memory, now: float
    ) -> tuple[Plan, Memory]:
        """Returns the plan whose timers count, and the memory without the orders."""
        bought = [{"group": each.group, "nodes": each.nodes} for each in plan.purchases]
        self._say("would request", bought)
        unplaced = plan.unplaced
        if plan.purchases and plan.puts_search_off:
            # A leader would have bought by now and gone on, and here those pods wait for ever.
            rest = without_the_pods_that_buy(snapshot, plan)
            plan, memory = decide(rest, _unordered(memory), now)
        if not plan.puts_search_off:  # the search is also put off until every group has been read
            self._say("no group fits", [{"workload": u.workload, "pods": u.pods} for u in unplaced])
            if snapshot.options.consolidate:
                self._say("would remove", list(_going(plan)))
        self._remember_marks(plan)
        return plan, _unordered(memory)

    def _remember_marks(self, plan: Plan) -> None:
        for change in plan.node_changes:
            if (since := change.marks.unneeded_since) is None:
                self._unneeded_since.pop(change.node.uid, None)
            else:
                self._unneeded_since[change.node.uid] = since

    def _say(self, event: str, rows: list[dict[str, object]]) -> None:
        """Logs a row when it becomes true, and not again while it stays so."""
        before = self._said.get(event, set())
        self._said[event] = {tuple(row.items()) for row in rows}
        for row in rows:
            if tuple(row.items()) not in before:
                log.info(event, dry_run=True, **row)


def _going(plan: Plan) -> Iterable[dict[str, object]]:
    """The removals, and the old nodes of trades, whose replacements never come in a dry run."""
    traded = {c.node.name: c.marks.drain.reason for c in plan.node_changes if c.marks.drain}
    reasons = traded | {each.node: each.reason for each in plan.removals}
    return ({"node": node, "reason": reason} for node, reason in reasons.items())


def _unordered(memory: Memory) -> Memory:
    groups = {name: replace(m, request=None, promises=()) for name, m in memory.groups.items()}
    return replace(memory, groups=groups)
