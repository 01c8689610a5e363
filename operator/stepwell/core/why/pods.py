"""What a pass makes of one pod or one node, for `stepwell why`."""

from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.decide import decide
from stepwell.core.model.causes import blockers, obstacles
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import GROUP_LABEL, Node
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.plan import Plan, Planned
from stepwell.core.model.pods import Pod
from stepwell.core.model.search import Search
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.provisioning.offerings import Offerings, standing
from stepwell.core.scheduling.builder import NodeInfoBuilder
from stepwell.core.scheduling.demand import classes
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState


class GroupVerdict(Struct, frozen=True):
    group: str
    priority: int
    reason: str


class PodVerdict(Struct, frozen=True, rename="camel"):
    pod: str
    state: str  # Bound, Planned, Unplaced or NotDemand
    message: str
    group: str | None = None
    node: str | None = None
    scheduler_message: str | None = None
    groups: tuple[GroupVerdict, ...] = ()  # in the order that this pod asks them


class NodeVerdict(Struct, frozen=True):
    node: str
    state: str  # Kept, Removing or Unmanaged
    message: str
    group: str | None = None


def why_pod(snapshot: Snapshot, memory: Memory, pod: Pod, now: float) -> PodVerdict:
    nodes = {node.name: node for node in snapshot.nodes}
    if pod.node:
        group = nodes[pod.node].labels.get(GROUP_LABEL) if pod.node in nodes else None
        return PodVerdict(pod.full_name, "Bound", f"is bound to {pod.node}", group, pod.node)
    verdict = PodVerdict(pod.full_name, "", "", scheduler_message=pod.scheduler_message or None)
    if excuse := why_not_demand(pod, pod.nominated_node in nodes):
        return replace(verdict, state="NotDemand", message=f"gets no new node: {excuse}")

    only_buying = replace(snapshot.options, consolidate=False)
    plan, _ = decide(replace(snapshot, options=only_buying), memory, now)
    planned = next((p for p in plan.planned if any(each.uid == pod.uid for each in p.pods)), None)
    verdict = replace(verdict, groups=_ladder(snapshot, memory, pod, plan, planned, now))
    if planned is None:
        return replace(verdict, state="Unplaced", message=f"waits: {_wait(snapshot, pod, plan)}")
    return _planned(verdict, planned)


def _wait(snapshot: Snapshot, pod: Pod, plan: Plan) -> str:
    if pod.shape.unjudgeable:
        return pod.shape.unjudgeable
    if not snapshot.groups:
        return "there is no NodeGroup"
    is_unplaced = any(row.workload == pod.workload for row in plan.unplaced)
    return "no group can take it" if is_unplaced else "the scheduler is still filling new nodes"


def _planned(verdict: PodVerdict, planned: Planned) -> PodVerdict:
    where = planned.node or f"a new node of {planned.group}"
    return replace(
        verdict,
        state="Planned",
        message=f"is planned on {where}",
        group=planned.group or None,
        node=planned.node or None,
    )


def _ladder(
    snapshot: Snapshot, memory: Memory, pod: Pod, plan: Plan, planned: Planned | None, now: float
) -> tuple[GroupVerdict, ...]:
    """A plan keeps only the reasons that its Events need, so the rest are worked out here."""
    fleet = Fleet(snapshot, memory, now)
    builder = NodeInfoBuilder(snapshot, fleet)
    ledger = builder.open_ledger([pod.shape])
    offerings = Offerings(snapshot, fleet, builder, ledger)
    [demand] = classes([pod], ledger)
    unplaced = next((row.reasons for row in plan.unplaced if row.workload == pod.workload), {})
    told = planned.passed_over if planned else unplaced

    def reason(state: GroupState) -> str:
        fitting = offerings.fitting(demand, offerings.of_group(state))
        flagged = obstacles.all_of((offering.flagged for offering in fitting), "; ")
        if planned and planned.group == state.name:
            return f"chosen, though {flagged}" if flagged else "chosen"
        obstacle = told.get(state.name) or offerings.obstacle(demand, state)
        return str(obstacle or flagged or "fits, but is not needed")

    ladder = sorted(fleet.groups.values(), key=lambda state: standing(pod.shape, state))
    return tuple(GroupVerdict(state.name, state.group.priority, reason(state)) for state in ladder)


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
    return NodeVerdict(node.name, "Kept", f"is kept: {reason or 'its group is unread'}", group)


def judge_every_node(snapshot: Snapshot, memory: Memory, now: float) -> Plan:
    """A plan with a verdict on every node, which a single pass may stop short of."""
    plan, after = decide(snapshot, memory, now)
    if plan.purchases and not plan.kept:  # a pass that buys for pods judges no node
        snapshot = _without_the_pods_that_buy(snapshot, plan)
        plan, after = decide(snapshot, memory, now)
    verdicts, cursor = {kept.node: kept for kept in plan.kept}, 0
    while after.search.cursor > cursor:
        cursor = after.search.cursor
        more, after = decide(snapshot, replace(memory, search=Search(cursor)), now)
        verdicts |= {
            k.node: k for k in more.kept if not isinstance(k.blocker, blockers.NotExamined)
        }
    plan.kept = list(verdicts.values())
    return plan


def _without_the_pods_that_buy(snapshot: Snapshot, plan: Plan) -> Snapshot:
    buying = {pod.uid for planned in plan.planned if not planned.node for pod in planned.pods}
    return replace(snapshot, pending=tuple(p for p in snapshot.pending if p.uid not in buying))
