import multiprocessing

import pytest

from stepwell.manifests.kinds import Kind
from stepwell.simulator.baseline import without_spot
from stepwell.simulator.parallel import replay_all
from stepwell.simulator.values import Conditions, TracePod
from tests.simulator.inputs import group

SPOT = (Kind.NODE_GROUP, group("spot", "Spot"))
ON_DEMAND = (Kind.NODE_GROUP, group("on-demand", "OnDemand"))


@pytest.mark.parametrize(
    ("ladders", "other_processes", "bought"),
    [
        ([[ON_DEMAND], without_spot([ON_DEMAND])], 0, ["on-demand", "on-demand"]),
        ([[SPOT, ON_DEMAND], [ON_DEMAND], [ON_DEMAND, SPOT]], 1, ["spot", "on-demand", "spot"]),
        ([[SPOT], [ON_DEMAND], [ON_DEMAND]], 1, ["spot", "on-demand", "on-demand"]),
    ],
    ids=["no spot", "compared with itself in another order", "compared with the baseline"],
)
def test_a_ladder_is_replayed_once(ladders, other_processes, bought):
    before, started = set(multiprocessing.active_children()), set()

    def look(done):
        started.update(set(multiprocessing.active_children()) - before)

    pods = [TracePod("pod", 0, 60, {"cpu": 100})]
    outcomes = replay_all(ladders, pods, Conditions(shortages_per_day=0), look)

    assert len(started) == other_processes
    assert [g.name for outcome in outcomes for g in outcome.groups if g.launches] == bought
