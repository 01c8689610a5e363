"""NodeBudgets as caps on a weighted count of machines."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from stepwell.core.model import resources as r
from stepwell.core.model.causes import obstacles
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.groups import NodeBudget
from stepwell.core.model.plan import BudgetReport
from stepwell.core.model.prices import known_sum
from stepwell.core.model.selectors import matches
from stepwell.core.model.templates import Template
from stepwell.core.state.group_state import GroupState

COST = "hourlyCost"
# Three nodes at 0.1 must fit under 0.3.
_ROUNDING = 1e-9


class Cap(NamedTuple):
    budget: str
    measure: str  # COST, or a resource
    most: float
    # By group. None stands for a price that is not known.
    weights: Mapping[str, float | None]  # the most that its next machine may count for
    used: Mapping[str, float | None]  # by its machines that exist or are promised
    total: float | None

    def left(self, bought: Mapping[str, int]) -> float:
        """What the cap still allows. That is nothing while any machine's cost is not known."""
        if self.total is None:
            return 0
        spent = sum((weight or 0) * bought.get(name, 0) for name, weight in self.weights.items())
        return self.most - self.total - spent + _ROUNDING

    def allows(self, group: str, bought: Mapping[str, int]) -> float:
        """How many more of the group's machines."""
        weight = self.weights.get(group, 0)
        if weight is None:
            return 0
        return max(0, self.left(bought) // weight) if weight else math.inf

    def obstacle(self, group: str) -> Obstacle:
        if self.weights[group] is None:
            return obstacles.Unpriced(self.budget)
        if unpriced := [name for name, used in self.used.items() if used is None]:
            return obstacles.UnknownSpending(self.budget, unpriced[0])
        if self.measure == COST:
            return obstacles.OverCostCap(self.budget, self.most)
        return obstacles.OverResourceCap(self.budget, self.measure, int(self.most))


def caps(budgets: Iterable[NodeBudget], states: Collection[GroupState]) -> Iterator[Cap]:
    for budget in budgets:
        selected = _selected(budget, states)
        limits: dict[str, float] = dict(budget.resources)
        if budget.max_hourly_cost is not None:
            limits[COST] = budget.max_hourly_cost
        for measure, most in limits.items():
            weights = {state.name: _next_weight(state, measure) for state in selected}
            used = {state.name: _use(state, measure) for state in selected}
            yield Cap(budget.name, measure, most, weights, used, known_sum(used.values()))


def report(budget: NodeBudget, states: Iterable[GroupState], waiting_pods: int) -> BudgetReport:
    selected = _selected(budget, states)
    return BudgetReport(
        hourly_cost=known_sum(_use(state, COST) for state in selected),
        resources={
            name: sum(int(_use(state, name) or 0) for state in selected)
            for name in budget.resources
        },
        groups=tuple(state.name for state in selected),
        waiting_pods=waiting_pods,
    )


def _selected(budget: NodeBudget, states: Iterable[GroupState]) -> list[GroupState]:
    return [state for state in states if matches(budget.selector, state.group.labels)]


def _use(state: GroupState, measure: str) -> float | None:
    machines = state.live_machines
    if measure == COST:
        weights = [status.price for status in machines]
    else:
        weights = [_amount(status.template, measure) for status in machines]
    if (promised := state.size - len(machines)) > 0:
        weight = _next_weight(state, measure)
        weights.append(None if weight is None else weight * promised)
    return known_sum(weights)


def _next_weight(state: GroupState, measure: str) -> float | None:
    return state.price if measure == COST else _amount(state.template, measure)


def _amount(template: Template | None, resource: str) -> int:
    """Of a mixed group's template: that of its largest type."""
    if template is None:
        return 0
    if template.types:
        return max(_amount(each, resource) for each in template.types.values())
    # The cards are what is paid for, however many times each is shown.
    return template.gpus if resource == r.GPU else template.allocatable.get(resource, 0)
