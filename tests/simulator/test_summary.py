import pytest

from stepwell.simulator.report import plot
from stepwell.simulator.summary import Comparison, notes, rows, to_json
from stepwell.simulator.values import Conditions
from tests.simulator.inputs import outcome, ran

HOUR = [(0, 1), (3600, 0)]
BASELINE = outcome(ran("on-demand", 10, [(0, 4), (3600, 0)]))


def test_waits_are_ranked_over_the_pods_that_ran():
    run = outcome(waits=[*range(100, 0, -1), None], unfit=["huge"])
    result = to_json(Comparison(Conditions(), run, run))
    assert result["wait"] == {"median": 50, "p95": 95, "worst": 100}
    assert [result[key] for key in ("pods", "finished", "starved", "unfit")] == [102, 100, 1, 1]


def test_shares_are_of_what_was_paid_for():
    run = outcome(ran("spot", 4, [(0, 3), (3600, 0)], spot=True), ran("on-demand", 10, HOUR))
    result = to_json(Comparison(Conditions(), run, BASELINE))
    assert (result["cost"], result["saving"], result["spotShare"]) == (22, 0.45, 0.75)
    assert result["utilisation"] == {"cpu": 0.25, "memory": None, "gpu": None}


@pytest.mark.parametrize(
    ("run", "note"),
    [
        (outcome(ran("odd", None, HOUR)), "the cost leaves out odd"),
        (outcome(ran("spot", 1, HOUR), waits=[None]), "no saving is given"),
    ],
    ids=["a price is unknown", "it did less work"],
)
def test_no_saving_is_claimed_from_unlike_bills(run, note):
    comparison = Comparison(Conditions(), run, BASELINE)
    assert to_json(comparison)["saving"] is None
    assert note in " ".join(notes(comparison))


def spot_run(machines, **prices):
    return outcome(ran("spot", 4, [(0, machines), (3600, 0)], spot=True, **prices))


@pytest.mark.parametrize(
    ("machines", "parts"), [(3, [30, 0.7, 0.45, 0.25]), (5, [50, 0.5, 0.75, -0.25])]
)
def test_the_saving_splits_into_spots_discount_and_the_machines_bought(machines, parts):
    result = to_json(Comparison(Conditions(), spot_run(machines, on_demand=10), BASELINE))
    keys = ("costAtOnDemandPrices", "saving", "savingFromSpot", "savingFromPacking")
    assert [result[key] for key in keys] == parts


def test_the_saving_is_not_split_without_an_on_demand_price():
    result = to_json(Comparison(Conditions(), spot_run(3), BASELINE))
    keys = ("costAtOnDemandPrices", "saving", "savingFromSpot", "savingFromPacking")
    assert [result[key] for key in keys] == [None, 0.7, None, None]


@pytest.mark.parametrize("assumed", [True, False])
def test_a_spot_price_that_is_only_assumed_is_called_so(assumed):
    comparison = Comparison(Conditions(), spot_run(3, on_demand=10, assumed=assumed), BASELINE)
    assert to_json(comparison)["spotPriceAssumed"] is assumed
    assert (("Saving from spot prices (assumed)", "45.0%", "-") in rows(comparison)) is assumed
    assert ("an assumed price for spot" in " ".join(notes(comparison))) is assumed


def test_a_chart_keeps_the_area_of_what_is_briefer_than_a_column():
    columns = plot.means([(5, 4), (7.5, 0), (15, 2), (30, 0)], duration=10 * plot.COLUMNS)
    assert columns[:4] == pytest.approx([1, 1, 2, 0])
    assert sum(columns) == pytest.approx(4)
