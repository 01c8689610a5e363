"""Stories of several nodes that are traded for others, as a whole or not at all."""

from itertools import count

import pytest

from stepwell.manifests.kinds import Kind
from tests.simulation.objects import ZONES, disruption_budget, node_group, workload, zone_spread
from tests.simulation.stage import kill_after, launches, running, scale, sizes, start


def bill(run):
    prices = {name: each.template.price.hourly for name, each in run.world.groups.items()}
    return sum(prices[name] * size for name, size in sizes(run).items())


def evictions(run):
    return sum(what[0] == "evict" for _, what in run.story)


def in_trade(run):
    return [name for name, host in run.world.workloads.hosts.items() if host.node.marks.drain]


@pytest.mark.parametrize("small", [100, 300, 500, 700])
@pytest.mark.parametrize("large", [1200, 1500, 1900])
def test_six_nodes_of_spread_pods_end_with_a_saving_or_with_no_eviction(large, small):
    spot = node_group("spot", capacityType="Spot", hourlyPrice=0.07, zones=ZONES, minNodes=6)
    run = start(spot, disruption_budget("web", maxUnavailable=1))
    run.wait(100)
    web = workload("web", large, warm_up=10, **zone_spread("web"))
    others = [workload(f"small-{n}", small) for n in range(10)]
    scale(run, web, 9, then_wait=5)
    for each in others:
        run.scale(each, 1)
    run.wait(200)
    before = bill(run)
    run.world.api.patch(Kind.NODE_GROUP, "spot", {"spec": {"minNodes": 0}})
    run.wait(3600)
    run.come_to_rest()
    assert bill(run) < before or evictions(run) == 0
    assert evictions(run) <= 19
    assert [running(each) for each in (web, *others)] == [9] + [1] * 10


def test_nodes_that_are_repacked_together_keep_their_spread_pods_in_their_zone():
    small = node_group("small", hourlyPrice=1, zones=ZONES[:1])
    large = node_group("large", "m5.2xlarge", hourlyPrice=1.5, zones=ZONES[1:2], unschedulable=True)
    loose = zone_spread("web")
    loose["topologySpreadConstraints"][0]["maxSkew"] = 9
    run, web = start(small, large), workload("web", 3000, **loose)
    scale(run, web, 4, then_wait=100)
    run.world.api.patch(Kind.NODE_GROUP, "large", {"spec": {"unschedulable": None}})
    run.wait(3000)
    assert launches(run) == {"small": 4, "large": 0}


def three_for_one():
    """Three small nodes with a pod each, a moment before a larger machine comes on sale."""
    large = node_group("large", "m5.2xlarge", hourlyPrice=0.38, unschedulable=True)
    run, web = start(node_group("small", hourlyPrice=0.19), large), workload("web", 2500)
    scale(run, web, 3, then_wait=100)
    run.world.api.patch(Kind.NODE_GROUP, "large", {"spec": {"unschedulable": None}})
    return run, web


def test_a_restart_after_any_one_write_leaves_a_merge_as_it_was():
    for fatal in count(1):
        run, web = three_for_one()
        killed = kill_after(run, fatal)
        run.wait(900)
        assert (launches(run), sizes(run), web.evictions) == (
            {"small": 3, "large": 1},
            {"small": 0, "large": 1},
            3,
        ), f"killed after write {fatal}"
        if not killed:
            break
    assert fatal > 20


@pytest.mark.parametrize("restarts", [False, True])
def test_a_merge_that_loses_one_node_before_it_evicts_is_called_off_whole(restarts):
    run, web = three_for_one()
    while not in_trade(run):
        run.wait(1)
    opt_out = {"metadata": {"annotations": {"stepwell.dev/do-not-disrupt": "true"}}}
    if restarts:
        run.process.kill()
    run.world.api.patch(Kind.NODE, in_trade(run)[-1], opt_out)
    run.come_to_rest()
    assert (sizes(run), web.evictions) == ({"small": 3, "large": 0}, 0)


def test_a_merge_that_no_longer_pays_is_called_off_and_not_begun_again():
    run, web = three_for_one()
    while not in_trade(run):
        run.wait(1)
    run.world.api.patch(Kind.NODE_GROUP, "large", {"spec": {"hourlyPrice": 0.6}})
    run.come_to_rest()
    assert (launches(run)["large"], sizes(run), web.evictions) == (1, {"small": 3, "large": 0}, 0)
