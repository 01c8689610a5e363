import os
import pickle
import subprocess
import sys
from collections import Counter
from itertools import islice
from random import Random
from statistics import median

import msgspec
import pytest

from stepwell.core.model.resources import GPU
from stepwell.manifests.kinds import Kind
from stepwell.offline.errors import BadInput
from stepwell.simulator.clock import EPOCH
from stepwell.simulator.replay import replay
from stepwell.simulator.spot_market import SpotMarket
from stepwell.simulator.values import Conditions, Fate, PodKind, SpreadOver, TracePod
from tests.simulation.objects import GIB, ZONES, daemon_set, disruption_budget, node_group, of_kind

HOUR = 3600
FAIR = Conditions(shortages_per_day=0, interruptions_per_day=0)
STORMY = Conditions(seed=3, shortages_per_day=12, shortage_length=HOUR, interruptions_per_day=6)
SPOT = node_group("spot", priority=2, capacityType="Spot", hourlyPrice=0.1)
ON_DEMAND = node_group("on-demand", priority=1, hourlyPrice=1)


def pod(name="job", cpu=3000, created=0, duration=HOUR, **fields):
    requests = {"cpu": cpu, "memory": GIB, **fields.pop("requests", {})}
    return TracePod(name, created, duration, requests, **fields)


def busy_day():
    dice = Random(1)
    return [
        pod(f"job-{n}", dice.choice([700, 1500, 3000]), n * 1500, dice.uniform(600, 4 * HOUR))
        for n in range(30)
    ]


def test_a_pod_pays_for_its_boot_its_run_and_the_wait_to_scale_down():
    outcome = replay([ON_DEMAND], [pod()], FAIR)
    [job], [group] = outcome.pods, outcome.groups
    assert job.fate is Fate.FINISHED
    assert 48 < job.wait < 80
    assert [count for _, count in group.machines] == [1, 0]
    assert HOUR + 48 + 60 + 15 < outcome.cost * HOUR < HOUR + 72 + 180 + 30
    assert outcome.requested["cpu"] == pytest.approx(3000 * HOUR)
    assert outcome.spot_node_hours == 0


def test_a_pod_that_no_group_can_hold_is_counted_apart_and_buys_nothing():
    pods = [pod(cpu=9000), pod(requests={GPU: 1})]
    outcome = replay([ON_DEMAND], pods, FAIR)
    assert [(each.fate, each.wait) for each in outcome.pods] == [(Fate.UNFIT, None)] * 2
    assert outcome.cost == 0


def test_daemon_sets_take_room():
    pods = [pod(cpu=1900), pod(cpu=1900), pod(cpu=3800)]
    outcome = replay([ON_DEMAND, daemon_set("logs", 500)], pods, FAIR)
    assert outcome.groups[0].launches == 2
    assert [each.fate for each in outcome.pods] == [Fate.FINISHED, Fate.FINISHED, Fate.UNFIT]


def test_pods_queue_under_a_maximum():
    pods = [pod("second", created=1), pod("first")]
    second, first = replay([node_group("one", maxNodes=1)], pods, FAIR).pods
    assert first.wait < 80
    assert second.wait == pytest.approx(first.wait + HOUR - 1, abs=1)


def test_a_pod_that_a_budget_keeps_waiting_is_starved():
    budget = of_kind(Kind.NODE_BUDGET, "cap", {"maxHourlyCost": 0.5})
    outcome = replay([ON_DEMAND, budget], [pod()], FAIR)
    assert (outcome.pods[0].fate, outcome.cost) == (Fate.STARVED, 0)


def test_work_survives_shortages_and_interruptions():
    pods = busy_day()
    outcome = replay([SPOT, ON_DEMAND], pods, STORMY)
    assert {each.fate for each in outcome.pods} == {Fate.FINISHED}
    assert outcome.interruptions and outcome.evictions
    assert 0 < outcome.spot_node_hours < outcome.node_hours
    asked = sum(each.requests["cpu"] * each.duration for each in pods)
    assert outcome.requested["cpu"] == pytest.approx(asked)
    assert [group.machines[-1][1] for group in outcome.groups] == [0, 0]


def test_a_disruption_budget_that_allows_nothing_prevents_every_eviction():
    pods, budget = busy_day(), disruption_budget("all", selector={}, maxUnavailable=0)
    assert replay([ON_DEMAND], pods, FAIR).evictions > 0
    assert replay([ON_DEMAND, budget], pods, FAIR).evictions == 0


def scattered(**fields):
    """Two nodes that are each left with one small pod after an hour."""
    return [
        pod(f"{name}-{start}", cpu, start, hours * HOUR, **(fields if name == "small" else {}))
        for start in (0, 600)
        for name, cpu, hours in (("large", 2900, 1), ("small", 900, 5))
    ]


@pytest.mark.parametrize("workload", ["", "batch"])
def test_a_job_finishes_where_it_is_and_a_service_is_moved(workload):
    jobs, services = (
        replay([ON_DEMAND], scattered(workload=workload, kind=kind), FAIR)
        for kind in (PodKind.JOB, PodKind.SERVICE)
    )
    assert (jobs.evictions, services.evictions) == (0, 1)
    assert jobs.node_hours > services.node_hours + 3


@pytest.mark.parametrize(("workload", "at_once"), [("web", 2), ("", 8)])
def test_a_service_is_moved_a_quarter_at_a_time(workload, at_once):
    large = node_group("large", "m5.4xlarge", hourlyPrice=4)
    pods = [pod(f"web-{n}", 400, duration=3 * HOUR, workload=workload) for n in range(8)]

    times = replay([large, ON_DEMAND], [*pods, pod(cpu=12000)], FAIR).eviction_times

    assert list(Counter(times).values()) == [at_once] * (8 // at_once)
    assert HOUR < times[0] <= times[-1] < 1.5 * HOUR


def test_a_disruption_budget_selects_a_workload_by_its_name():
    ladder = [ON_DEMAND, disruption_budget("web", maxUnavailable=0)]
    evictions = [replay(ladder, scattered(workload=w), FAIR).evictions for w in ("web", "api")]
    assert evictions == [0, 1]


@pytest.mark.parametrize("name", ["a/b, c=d", "日本語 🚀", 'two\n"lines"', "x" * 5000], ids=len)
def test_any_text_names_a_workload(name):
    def run(workload):
        return replay([ON_DEMAND], scattered(workload=workload, spread=SpreadOver.ZONE), FAIR)

    assert run(name) == run("web")


def test_a_zone_spread_buys_evenly_across_the_zones_that_have_nodes():
    ladder = [node_group(z, zones=[z], priority=3 - n, minNodes=1) for n, z in enumerate(ZONES)]

    def launches(spread):
        pods = [pod(workload="web", spread=spread)] * 6
        return [group.launches for group in replay(ladder, pods, FAIR).groups]

    assert (launches(None), launches(SpreadOver.ZONE)) == ([4, 1, 1], [2, 2, 2])


def test_deletion_costs_make_a_deployment_shrink_from_the_lower_tier():
    ladder = [node_group("top", priority=2, maxNodes=1), ON_DEMAND]
    pods = [pod(cpu=1900, duration=hours * HOUR, workload="web") for hours in (1, 3)]
    pods.append(pod(cpu=1900, created=600, duration=3 * HOUR, workload="web"))

    plain = replay(ladder, pods, FAIR)
    ranked = replay(ladder, pods, msgspec.structs.replace(FAIR, pod_deletion_cost=True))

    assert (plain.evictions, ranked.evictions) == (1, 0)
    assert ranked.cost < plain.cost


def test_replicas_do_all_their_work_through_shortages_and_interruptions():
    pods = [msgspec.structs.replace(each, workload="web") for each in busy_day()]
    outcome = replay([SPOT, ON_DEMAND], pods, STORMY)
    assert {each.fate for each in outcome.pods} == {Fate.FINISHED}
    assert outcome.interruptions
    asked = sum(each.requests["cpu"] * each.duration for each in pods)
    assert outcome.requested["cpu"] == pytest.approx(asked)


def test_two_ladders_meet_the_same_shortages():
    pods = [pod(duration=12 * HOUR)]
    other = node_group("other", priority=3, capacityType="Spot")
    first, second = (
        next(g for g in replay(ladder, pods, STORMY).groups if g.name == "spot").shortages[:2]
        for ladder in ([SPOT, ON_DEMAND], [other, SPOT])
    )
    assert len(first) == 2
    assert first == second


def zoned(zones):
    return node_group("spot", priority=2, capacityType="Spot", zones=zones, maxNodes=100)


def test_each_zone_has_its_own_shortages_whatever_the_groups_other_zones():
    def starts(zones, zone):
        [group] = replay([zoned(zones)], [pod(duration=12 * HOUR)], STORMY).groups
        return [each.start for each in group.shortages if each.zone == zone][:2]

    first, second = starts(ZONES, ZONES[0]), starts(ZONES, ZONES[1])
    assert len({*first, *second}) == 4
    assert starts(ZONES[1:2], ZONES[1]) == second


def test_a_group_sells_from_its_other_zones_while_one_is_short():
    conditions = Conditions(seed=1, shortage_length=6 * HOUR, interruptions_per_day=0)
    first = min(replay([zoned(ZONES)], [pod(duration=48 * HOUR)], conditions).groups[0].shortages)
    pods = [pod(created=first.start + 1, duration=60)]

    def launches(zones):
        return [g.launches for g in replay([zoned(zones), ON_DEMAND], pods, conditions).groups]

    assert (launches([first.zone]), launches(ZONES)) == ([0, 1], [1, 0])


def test_by_default_a_zone_is_in_stock_96_percent_of_the_time():
    shortages = list(islice(SpotMarket(Conditions()).shortages("spot", ZONES[0]), 5000))
    lengths = [end - start for start, end in shortages]
    assert sum(lengths) / (shortages[-1][1] - EPOCH) == pytest.approx(0.04, abs=0.003)
    assert median(lengths) / 60 == pytest.approx(21, abs=1.5)


def test_a_seed_gives_the_same_bytes_whatever_the_hash_seed():
    script = (
        "import msgspec, pickle, sys; from stepwell.simulator.replay import replay;"
        "sys.stdout.buffer.write(msgspec.json.encode(replay(*pickle.load(sys.stdin.buffer))))"
    )
    given = [SPOT, ON_DEMAND], busy_day(), STORMY
    for hash_seed in "12":
        printed = subprocess.check_output(
            [sys.executable, "-c", script],
            input=pickle.dumps(given),
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        assert printed == msgspec.json.encode(replay(*given))


def test_a_bad_group_is_named():
    with pytest.raises(BadInput, match=r"NodeGroup odd: .*instanceTypes"):
        replay([node_group("odd", "m5.imaginary")], [pod()], FAIR)


def test_an_empty_trace_costs_nothing():
    outcome = replay([ON_DEMAND], [], FAIR)
    assert (outcome.pods, outcome.cost) == ((), 0)
