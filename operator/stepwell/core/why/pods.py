"""Why a pod waits."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.decide import decide
from stepwell.core.model.causes import obstacles
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import GROUP_LABEL
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.plan import Plan, Planned
from stepwell.core.model.pods import Pod
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.model.text import some
from stepwell.core.provisioning.offerings import Offerings, standing
from stepwell.core.scheduling.builder import NodeInfoBuilder
from stepwell.core.scheduling.demand import classes
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.translation import translated


class GroupVerdict(Struct, frozen=True):
    group: str
    priority: int
    reason: str


class PodVerdict(Struct, frozen=True, rename="camel"):
    pod: str
    state: str  # Bound, Planned, Unplaced, NotDemand or Unknown
    message: str
    group: str | None = None
    node: str | None = None
    scheduler_message: str | None = None
    groups: tuple[GroupVerdict, ...] = ()  # in the order that this pod asks them


class Waiting(Struct, frozen=True):
    """Those pods of a workload that wait for the same reason."""

    workload: str
    pods: int
    oldest: PodVerdict


def why_pod(snapshot: Snapshot, memory: Memory, pod: Pod, now: float) -> PodVerdict:
    if pod.node:
        group = next(
            (n.labels.get(GROUP_LABEL) for n in snapshot.nodes if n.name == pod.node), None
        )
        return PodVerdict(pod.full_name, "Bound", f"is bound to {pod.node}", group, pod.node)
    [waiting] = why_waiting(snapshot, memory, [pod], now)
    return waiting.oldest


def plan_purchases(snapshot: Snapshot, memory: Memory, now: float) -> Plan:
    """A pass that looks for no savings."""
    only_buying = replace(snapshot.options, consolidate=False)
    plan, _ = decide(replace(snapshot, options=only_buying), memory, now)
    return plan


def why_waiting(
    snapshot: Snapshot, memory: Memory, pods: Iterable[Pod], now: float
) -> list[Waiting]:
    """Of some pending pods. Those that have waited longest come first."""
    asked = {pod.uid for pod in pods}
    snapshot, memory = translated(snapshot, memory, now)
    plan = plan_purchases(snapshot, memory, now)
    places = {pod.uid: planned for planned in plan.planned for pod in planned.pods}
    nodes = {node.name for node in snapshot.nodes}
    alike: dict[tuple[object, ...], list[Pod]] = defaultdict(list)
    for pod in sorted((p for p in snapshot.pending if p.uid in asked), key=lambda pod: pod.created):
        excuse, planned = why_not_demand(pod, pod.nominated_node in nodes), places.get(pod.uid)
        alike[pod.controller, excuse, planned and planned.group].append(pod)
    fleet = Fleet(snapshot, memory, now)

    def judge(pod: Pod) -> PodVerdict:
        verdict = PodVerdict(pod.full_name, "", "", scheduler_message=pod.scheduler_message or None)
        if excuse := why_not_demand(pod, pod.nominated_node in nodes):
            return replace(verdict, state="NotDemand", message=f"gets no new node: {excuse}")
        planned = places.get(pod.uid)
        verdict = replace(verdict, groups=_ladder(snapshot, fleet, pod, plan, planned))
        return _planned(verdict, planned) if planned else _unplaced(verdict, snapshot, pod, plan)

    return [Waiting(each[0].workload, len(each), judge(each[0])) for each in alike.values()]


def _unplaced(verdict: PodVerdict, snapshot: Snapshot, pod: Pod, plan: Plan) -> PodVerdict:
    unread = [name for name, view in snapshot.clouds.items() if not view.description]
    state = "Unplaced"
    if pod.shape.unjudgeable:
        cause = pod.shape.unjudgeable
    elif not snapshot.groups:
        cause = "there is no NodeGroup"
    elif not any(row.workload == pod.workload for row in plan.unplaced):
        cause = "the scheduler is still filling new nodes"
    elif unread:
        state, cause = "Unknown", f"there is no telling whether it fits {some(unread)}"
    else:
        cause = "no group can take it"
    return replace(verdict, state=state, message=f"waits: {cause}")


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
    snapshot: Snapshot, fleet: Fleet, pod: Pod, plan: Plan, planned: Planned | None
) -> tuple[GroupVerdict, ...]:
    """A plan keeps only the reasons that its Events need, so the rest are worked out here."""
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
