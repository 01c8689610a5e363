"""A pass, its plan carried out at once, and again, until the fleet is at rest."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.decide import decide
from stepwell.core.model.groups import Group, Share
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import Marks, Node, is_own_taint
from stepwell.core.model.pods import PodDisruptionBudget
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.settling.carrying_out import carry_out

# A fleet that still changes after this many rounds is taken as it then stands.
MOST_ROUNDS = 300
_ANY_NUMBER = 10**9


class Settled(NamedTuple):
    snapshot: Snapshot
    memory: Memory
    evictions: int
    is_at_rest: bool


def without_pace(snapshot: Snapshot, memory: Memory) -> tuple[Snapshot, Memory]:
    """Without what delays a change and never prevents it, and with nothing under way."""
    snapshot = replace(
        snapshot,
        groups=tuple(map(_unhurried, snapshot.groups)),
        nodes=tuple(map(_in_service, snapshot.nodes)),
        # In a file, one value stands for all the replicas of a workload.
        pending=tuple(replace(p, uid=f"{p.uid}/{n}") for n, p in enumerate(snapshot.pending)),
        disruption_budgets=tuple(map(_one_by_one, snapshot.disruption_budgets)),
        options=snapshot.options.as_preview(),
    )
    calm = {
        name: replace(each, backoffs=(), interruptions=()) for name, each in memory.groups.items()
    }
    return snapshot, Memory(groups=calm)


def settle(
    snapshot: Snapshot, memory: Memory, now: float, on_round: Callable[[int], None] = lambda _: None
) -> Settled:
    """A large fleet is examined a part at a time, and rests once a whole sweep changes nothing."""
    evictions, has_changed = 0, False
    for rounds in range(1, MOST_ROUNDS + 1):
        plan, decided = decide(snapshot, memory, now)
        if outcome := carry_out(snapshot, memory, plan, decided, now):
            snapshot, evictions, has_changed = outcome.snapshot, evictions + outcome.evictions, True
        memory = _for_the_next_round(memory, decided)
        on_round(rounds)
        if memory.search.cursor == 0:
            if not has_changed:
                return Settled(snapshot, memory, evictions, is_at_rest=True)
            has_changed = False
    return Settled(snapshot, memory, evictions, is_at_rest=False)


def _for_the_next_round(before: Memory, decided: Memory) -> Memory:
    """The orders have been filled, and no mark was stored."""
    groups = {
        name: replace(before.groups[name], learned=each.learned, description=each.description)
        for name, each in decided.groups.items()
    }
    search = replace(decided.search, standing=())
    return Memory(groups=groups, search=search, advice=decided.advice, memo=decided.memo)


def _unhurried(group: Group) -> Group:
    settings = group.scale_down
    may_drain = settings.max_unavailable.amount > 0
    at_once = Share(100, percent=True) if may_drain else settings.max_unavailable
    return replace(group, scale_down=replace(settings, max_unavailable=at_once, blackouts=()))


def _in_service(node: Node) -> Node:
    taints = tuple(taint for taint in node.taints if not is_own_taint(taint))
    return replace(
        node, taints=taints, marks=Marks(labels=node.marks.labels, cordoned=node.marks.cordoned)
    )


def _one_by_one(budget: PodDisruptionBudget) -> PodDisruptionBudget:
    return replace(budget, allowed=_ANY_NUMBER) if budget.allowed > 0 else budget
