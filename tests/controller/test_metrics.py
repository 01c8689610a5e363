from stepwell.controller.metrics import Metrics
from stepwell.core.model.plan import GroupReport, Holding, HoldLoss, LostHold, Plan


def test_only_a_pass_in_which_the_solver_failed_is_counted_as_one():
    metrics = Metrics()
    for plan in (Plan(), Plan(solver_failure="HiGHS ended with kSolveError"), Plan()):
        metrics.passed(plan, pending=(), now=0, seconds=0)
    assert metrics.registry.get_sample_value("stepwell_solver_failures_total") == 1


def test_lost_holds_are_counted_by_group_and_cause():
    metrics, lost = Metrics(), [LostHold("spot", HoldLoss.DEADLINE)] * 2
    metrics.passed(Plan(holding=Holding(lost=lost)), pending=(), now=0, seconds=0)
    labels = {"group": "spot", "cause": "deadline"}
    assert metrics.registry.get_sample_value("stepwell_holds_lost_total", labels) == 2


def test_money_is_counted_between_passes_and_only_where_the_price_is_known():
    now = 0
    metrics = Metrics(clock=lambda: now)

    def costs(**hourly):
        groups = {g: GroupReport(0, 0, 0, 0, 0, 9, cost, None, ()) for g, cost in hourly.items()}
        metrics.passed(Plan(groups=groups), pending=(), now=now, seconds=0)

    def spent(group):
        return metrics.registry.get_sample_value("stepwell_spent_usd_total", {"group": group})

    costs(spot=2, odd=None)
    now = 1800
    assert (spent("spot"), spent("odd")) == (1, None)
    costs(spot=6)
    now = 5400
    assert spent("spot") == 7
