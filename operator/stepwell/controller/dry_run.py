"""Logs what a pass would do, in place of doing it."""

import structlog
from msgspec.structs import replace

from stepwell.core.model.memory import Memory
from stepwell.core.model.plan import Plan

log = structlog.get_logger()


class DryRun:
    def __init__(self) -> None:
        self._said: dict[str, set[tuple[tuple[str, object], ...]]] = {}

    def report(self, plan: Plan, memory: Memory, *, consolidated: bool) -> Memory:
        """Returns the memory without the orders, since none was sent."""
        self._say("would request", [{"group": p.group, "nodes": p.nodes} for p in plan.purchases])
        self._say(
            "no group fits", [{"workload": u.workload, "pods": u.pods} for u in plan.unplaced]
        )
        if consolidated and not plan.puts_search_off:
            self._say("would remove", [{"node": r.node, "reason": r.reason} for r in plan.removals])
        groups = {name: replace(m, request=None, promises=()) for name, m in memory.groups.items()}
        return replace(memory, groups=groups)

    def _say(self, event: str, rows: list[dict[str, object]]) -> None:
        """Each row once, for as long as it stays true."""
        before = self._said.get(event, set())
        self._said[event] = {tuple(row.items()) for row in rows}
        for row in rows:
            if tuple(row.items()) not in before:
                log.info(event, dry_run=True, **row)
