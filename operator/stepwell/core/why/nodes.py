"""Why a node is kept."""

from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.decide import decide
from stepwell.core.model.causes import blockers
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import GROUP_LABEL, Node
from stepwell.core.model.plan import Plan
from stepwell.core.model.search import Search
from stepwell.core.model.second_pass import without_the_pods_that_buy
from stepwell.core.model.snapshot import Snapshot


class NodeVerdict(Struct, frozen=True):
    node: str
    state: str  # Kept, Removing or Unmanaged
    message: str
    group: str | None = None


def why_node(snapshot: Snapshot, memory: Memory, node: Node, now: float) -> NodeVerdict:
    group = node.labels.get(GROUP_LABEL)
    if all(each.name != group for each in snapshot.groups):
        return NodeVerdict(node.name, "Unmanaged", "is in no NodeGroup, so Stepwell leaves it be")
    plan = judge_every_node(snapshot, memory, now)
    for removal in plan.removals:
        if removal.node == node.name:
            return NodeVerdict(node.name, "Removing", f"is being removed: {removal.reason}", group)
    reason = next((kept.reason for kept in plan.kept if kept.node == node.name), "")
    if drain := node.marks.drain:
        but = f", but {reason}" if reason else ""
        reason = f"it goes once its replacement is ready ({drain.reason}){but}"
    if not reason and node.deleting:
        return NodeVerdict(node.name, "Removing", "is being deleted", group)
    return NodeVerdict(node.name, "Kept", f"is kept: {reason or _why_unjudged(plan)}", group)


def _why_unjudged(plan: Plan) -> str:
    if plan.displaced and plan.purchases and plan.puts_search_off:
        return "nodes are being bought for the pods of one that must go, and savings wait for that"
    return "its group is unread"


def judge_every_node(snapshot: Snapshot, memory: Memory, now: float) -> Plan:
    """A plan with a verdict on every node, which a single pass may stop short of."""
    plan, after = decide(snapshot, memory, now)
    if plan.purchases and plan.puts_search_off:
        snapshot = without_the_pods_that_buy(snapshot, plan)
        plan, after = decide(snapshot, memory, now)
    # In a large cluster a pass examines part of the nodes, and its cursor says where to go on.
    verdicts, cursor = {kept.node: kept for kept in plan.kept}, 0
    while after.search.cursor > cursor:
        cursor = after.search.cursor
        more, after = decide(snapshot, replace(memory, search=Search(cursor)), now)
        verdicts |= {
            k.node: k for k in more.kept if not isinstance(k.blocker, blockers.NotExamined)
        }
    plan.kept = list(verdicts.values())
    return plan
