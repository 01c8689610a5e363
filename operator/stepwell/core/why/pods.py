"""Why a pod or a ProvisioningRequest waits."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.decide import decide
from stepwell.core.model.causes import obstacles
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import GROUP_LABEL
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.plan import Plan, Planned, RequestVerdict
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


class BuyingPass:
    """One pass that looks for no savings. It runs at the first question that needs it."""

    def __init__(self, snapshot: Snapshot, memory: Memory, now: float) -> None:
        only_buying = replace(snapshot, options=replace(snapshot.options, consolidate=False))
        self._snapshot, self._memory = translated(only_buying, memory, now)
        self._now = now

    @cached_property
    def _plan(self) -> Plan:
        plan, _ = decide(self._snapshot, self._memory, self._now)
        return plan

    def requests(self) -> list[RequestVerdict]:
        """How far each ProvisioningRequest has got."""
        return self._plan.requests if self._snapshot.requests else []

    def waiting(self, pods: Iterable[Pod]) -> list[Waiting]:
        """Why these pending pods wait. Those that have waited longest come first."""
        asked = {pod.uid for pod in pods}
        if not asked:
            return []
        snapshot, plan = self._snapshot, self._plan
        places = {pod.uid: planned for planned in plan.planned for pod in planned.pods}
        nodes = {node.name for node in snapshot.nodes}
        pending = [pod for pod in snapshot.pending if pod.uid in asked]
        alike: dict[tuple[object, ...], list[Pod]] = defaultdict(list)
        for pod in sorted(pending, key=lambda pod: pod.created):
            excuse, planned = why_not_demand(pod, pod.nominated_node in nodes), places.get(pod.uid)
            alike[pod.controller, excuse, planned and planned.group].append(pod)
        ladder = _Ladder(snapshot, self._memory, self._now, [each[0] for each in alike.values()])

        def judge(pod: Pod) -> PodVerdict:
            said = pod.scheduler_message or None
            verdict = PodVerdict(pod.full_name, "", "", scheduler_message=said)
            if excuse := why_not_demand(pod, pod.nominated_node in nodes):
                return replace(verdict, state="NotDemand", message=f"gets no new node: {excuse}")
            planned = places.get(pod.uid)
            verdict = replace(verdict, groups=ladder.verdicts(pod, plan, planned))
            if planned:
                return _planned(verdict, planned)
            return _unplaced(verdict, snapshot, pod, plan)

        return [Waiting(each[0].workload, len(each), judge(each[0])) for each in alike.values()]


def why_pod(snapshot: Snapshot, memory: Memory, pod: Pod, now: float) -> PodVerdict:
    if pod.node:
        group = next(
            (n.labels.get(GROUP_LABEL) for n in snapshot.nodes if n.name == pod.node), None
        )
        return PodVerdict(pod.full_name, "Bound", f"is bound to {pod.node}", group, pod.node)
    [waiting] = BuyingPass(snapshot, memory, now).waiting([pod])
    return waiting.oldest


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


class _Ladder:
    """A plan keeps only the reasons that its Events need, so the rest are worked out here.

    Nothing is placed in the ledger, so one serves all the pods that it was opened for.
    """

    def __init__(self, snapshot: Snapshot, memory: Memory, now: float, pods: list[Pod]) -> None:
        self._fleet = Fleet(snapshot, memory, now)
        builder = NodeInfoBuilder(snapshot, self._fleet)
        self._ledger = builder.open_ledger(pod.shape for pod in pods)
        self._offerings = Offerings(snapshot, self._fleet, builder, self._ledger)

    def verdicts(self, pod: Pod, plan: Plan, planned: Planned | None) -> tuple[GroupVerdict, ...]:
        offerings = self._offerings
        [demand] = classes([pod], self._ledger)
        unplaced = next((row.reasons for row in plan.unplaced if row.workload == pod.workload), {})
        told = planned.passed_over if planned else unplaced

        def reason(state: GroupState) -> str:
            fitting = offerings.fitting(demand, offerings.of_group(state))
            flagged = obstacles.all_of((offering.flagged for offering in fitting), "; ")
            if planned and planned.group == state.name:
                return f"chosen, though {flagged}" if flagged else "chosen"
            obstacle = told.get(state.name) or offerings.obstacle(demand, state)
            return str(obstacle or flagged or "fits, but is not needed")

        states = sorted(self._fleet.groups.values(), key=lambda state: standing(pod.shape, state))
        return tuple(GroupVerdict(each.name, each.group.priority, reason(each)) for each in states)
