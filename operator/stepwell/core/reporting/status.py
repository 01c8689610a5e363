"""A plan's purchases, removals and kept nodes, and each group's and NodeBudget's figures."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from stepwell.core.disruption.limits import Limits
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker, Overdue
from stepwell.core.model.disruption import DisruptionReason
from stepwell.core.model.groups import NodeBudget
from stepwell.core.model.memory import Advice
from stepwell.core.model.plan import (
    BudgetReport,
    Condition,
    Filling,
    GroupReport,
    Kept,
    Purchase,
    Removal,
)
from stepwell.core.model.prices import known_sum
from stepwell.core.model.snapshot import Options
from stepwell.core.provisioning import budgets
from stepwell.core.reporting.conditions import conditions_of
from stepwell.core.reporting.waiting_pods import Explained
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, by_group
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage


def purchases(fleet: Fleet, ledger: Ledger) -> list[Purchase]:
    bought = by_group(ledger.planned_nodes())
    return [_purchase(state, bought[name]) for name, state in fleet.groups.items() if bought[name]]


def _purchase(state: GroupState, infos: list[NodeInfo]) -> Purchase:
    fillings = Counter(
        tuple(sorted(Counter(pod.workload for pod in info.assigned + info.moving).items()))
        for info in infos
    )
    return Purchase(
        state.name,
        len(infos),
        None if state.price is None else state.price * len(infos),
        tuple(Filling(nodes, dict(pods)) for pods, nodes in fillings.most_common()),
    )


def removals(fleet: Fleet) -> list[Removal]:
    return [
        Removal(name, state.name, drain.reason)
        for name, (state, status) in fleet.managed.items()
        if (drain := status.marks.drain) and _is_draining(status)
    ]


def kept(fleet: Fleet, verdicts: list[Kept], overdue: Mapping[str, Overdue]) -> list[Kept]:
    """That a node is unhealthy, old or drifted is more telling than why it saves no money."""
    by_node = {each.node: each.blocker for each in verdicts}
    for name, blocker in by_node.items():
        state, status = fleet.managed[name]
        if not (status.marks.is_going or status.drain_undone_by):
            by_node[name] = overdue.get(name) or _with_repair(blocker, state, status, fleet.now)
    # A trade that began in this pass has had no other verdict.
    by_node |= {name: each for name, each in overdue.items() if name not in by_node}
    return [Kept(*each) for each in by_node.items()]


def _with_repair(blocker: Blocker, state: GroupState, status: MachineStatus, now: float) -> Blocker:
    if status.problem is None:
        return blocker
    wait = status.problem.since + state.group.replace.unhealthy_after - now
    is_coming = 0 < wait < math.inf
    return blockers.AwaitsRepair(blocker, status.problem.condition, wait) if is_coming else blocker


def _is_draining(status: MachineStatus) -> bool:
    return status.marks.is_draining and status.stage is not Stage.LEAVING


def budget_reports(
    node_budgets: Iterable[NodeBudget], fleet: Fleet, explained: Explained
) -> dict[str, BudgetReport]:
    states = fleet.groups.values()
    return {
        budget.name: budgets.report(budget, states, explained.pods_held_back(budget.name))
        for budget in node_budgets
    }


def group_reports(
    fleet: Fleet,
    explained: Explained,
    limits: Limits,
    overdue: Mapping[str, Overdue],
    advice: Advice,
    options: Options,
) -> dict[str, GroupReport]:
    reports = {}
    for name, state in fleet.groups.items():
        conditions = conditions_of(
            state,
            fleet.now,
            brake=limits.unready_brake,
            overdue=overdue,
            pods_needing_aim=explained.pods_needing_aim(name),
            advice=advice.messages.get(name, ""),
        )
        reports[name] = _group_report(state, conditions, options)
    return reports


def _group_report(
    state: GroupState, conditions: Iterable[Condition], options: Options
) -> GroupReport:
    stages = [status.stage for status in state.machines if not _is_draining(status)]
    machines = len(state.machines) - stages.count(Stage.LEAVING)
    ready, booting = stages.count(Stage.READY), stages.count(Stage.BOOTING)
    draining = len(state.machines) - len(stages)
    return GroupReport(
        ready=ready,
        upcoming=booting + state.awaited,
        draining=draining,
        unready=machines - ready - booting - draining,
        unhealthy=sum(status.problem is not None for status in state.machines),
        expired=sum(DisruptionReason.EXPIRED in status.overdue for status in state.machines),
        drifted=sum(status.machine.drifted for status in state.live_machines),
        may_surge=options.surge,
        minimum=state.minimum,
        maximum=state.maximum,
        hourly_cost=_hourly_cost(state),
        template=state.template,
        conditions=tuple(conditions),
        shortages=tuple(failure.cause for failure in state.failures),
    )


def _hourly_cost(state: GroupState) -> float | None:
    """Of the machines that exist. Those of a group that has not been read are not known."""
    if state.view.observation is None and (state.size or state.price is None):
        return None
    return known_sum(status.price for status in state.live_machines)
