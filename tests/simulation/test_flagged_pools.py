"""Stories of a spot group whose machines the cloud keeps warning about, or taking."""

from functools import partial

import pytest

from stepwell.manifests.kinds import Kind
from tests.simulation.objects import ZONES, node_group, workload, zone_spread
from tests.simulation.stage import (
    ON_DEMAND,
    SPOT,
    events,
    group,
    launches,
    running,
    scale,
    sizes,
    start,
    zones,
)

HOUR = 3600
LIFETIME = 300


def strike(run, way, machine):
    if machine.ended_at is not None:
        return
    if way == "rebalance":
        run.recommend_rebalance(machine)
    else:
        run.world.cloud.interrupt(machine, notice=120 if way == "interruption" else 0)


def doom(run, way, where=ZONES):
    """Strike each new spot machine in these zones. Clearing the list that it returns ends that."""
    cloud, boot, doomed = run.world.cloud, run.world.cloud._boot, list(where)

    def boot_and_strike(machine):
        boot(machine)
        if machine.group.name == "spot" and machine.listing.zone in doomed:
            run.world.clock.after(LIFETIME, partial(strike, run, way, machine))

    cloud._boot = boot_and_strike
    return doomed


def evictions(run):
    return sum(what[0] == "evict" for _, what in run.story)


def records(run):
    return run.world.api.get(Kind.NODE_GROUP, "spot")["status"]["memory"].get("interruptions", [])


@pytest.mark.parametrize("way", ["rebalance", "interruption"])
def test_pods_leave_a_pool_whose_every_machine_is_warned_about(way):
    run, web = start(SPOT, ON_DEMAND), workload("web", 3000)
    doom(run, way)
    scale(run, web, 3, then_wait=2 * HOUR)
    assert evictions(run) <= 12
    assert (running(web), sizes(run)) == (3, {"spot": 0, "on-demand": 3})
    assert "spot: avoided for" in events(run, "FellBack")[0][1]


def test_pods_move_back_once_the_flag_has_faded_and_then_all_is_at_rest():
    run, web = start(SPOT, ON_DEMAND), workload("web", 3000)
    doomed = doom(run, "interruption")
    scale(run, web, 3, then_wait=HOUR / 4)
    doomed.clear()
    run.wait(HOUR * 3 / 4)
    assert sizes(run) == {"spot": 0, "on-demand": 3}
    run.come_to_rest()
    assert sizes(run) == {"spot": 3, "on-demand": 0}
    run.stay_at_rest()


def test_a_record_fades_to_nothing_without_a_write():
    run, web = start(SPOT), workload("web", 3000)
    scale(run, web, 3, then_wait=100)
    strike(run, "interruption", group(run, "spot").live[0])
    run.wait(400)
    run.checks.writes.clear()
    run.wait(5 * HOUR)
    assert (len(records(run)), run.checks.writes) == (1, [])
    scale(run, web, 4, then_wait=100)
    assert records(run) == []


def test_pods_with_nowhere_else_to_go_still_get_an_avoided_pool():
    run, web = start(SPOT), workload("web", 3000)
    doom(run, "interruption")
    scale(run, web, 3, then_wait=3 * LIFETIME + 200)
    assert (running(web), launches(run)) == (3, {"spot": 12})


def test_rebalance_warnings_do_not_move_pods_round_an_avoided_pool():
    run, web = start(SPOT), workload("web", 3000)
    doom(run, "rebalance")
    scale(run, web, 3, then_wait=HOUR)
    assert running(web) == 3
    assert evictions(run) <= 1


def test_a_bad_zone_sends_its_pods_to_the_other_zones_and_not_down_the_ladder():
    spot = node_group("spot", priority=2, capacityType="Spot", hourlyPrice=0.1, zones=ZONES)
    run, web = start(spot, ON_DEMAND), workload("web", 3000)
    doom(run, "interruption", where=ZONES[:1])
    scale(run, web, 6, then_wait=HOUR)
    assert (evictions(run), launches(run)) == (2, {"spot": 8, "on-demand": 0})
    assert ZONES[0] not in zones(run, "spot")


def test_a_spread_takes_the_lower_tier_only_in_the_avoided_zone():
    spot = node_group("spot", priority=2, capacityType="Spot", hourlyPrice=0.1, zones=ZONES)
    run = start(spot, node_group("on-demand", priority=1, hourlyPrice=1, zones=ZONES))
    spread = zone_spread("web")
    spread["topologySpreadConstraints"][0]["minDomains"] = 3
    web = workload("web", 3000, **spread)
    doom(run, "interruption", where=ZONES[:1])
    scale(run, web, 3, then_wait=HOUR / 2)
    assert (running(web), zones(run, "on-demand")) == (3, {ZONES[0]: 1})


@pytest.mark.parametrize("way", ["rebalance", "interruption", "unwarned"])
def test_a_machine_counts_once_whatever_follows(way):
    run, web = start(SPOT, node_removal=60), workload("web", 3000)
    scale(run, web, 3, then_wait=200)
    machine = group(run, "spot").live[0]
    strike(run, way, machine)
    run.wait(25)
    counted = records(run)
    run.process.kill()
    strike(run, "rebalance", machine)
    strike(run, "interruption", machine)
    run.wait(600)
    assert [round(record["weight"], 1) for record in counted] == [0.3]
    assert records(run) == counted


def test_a_warning_counts_though_the_operator_dies_as_it_reads_the_queue():
    run, web = start(SPOT), workload("web", 3000)
    scale(run, web, 1, then_wait=100)
    strike(run, "interruption", group(run, "spot").live[0])
    run.process.kill()
    run.wait(90)
    assert len(records(run)) == 1


def test_unwarned_losses_send_the_next_purchase_down_the_ladder():
    run, web = start(SPOT, ON_DEMAND, node_removal=60), workload("web", 3000)
    doom(run, "unwarned")
    scale(run, web, 3, then_wait=LIFETIME + 100)
    scale(run, web, 4, then_wait=100)
    assert sizes(run) == {"spot": 3, "on-demand": 1}


def test_machines_that_stepwell_gives_back_do_not_count():
    run, web = start(SPOT, node_removal=60), workload("web", 3000)
    scale(run, web, 3, then_wait=200)
    scale(run, web, 0, then_wait=400)
    assert (sizes(run), records(run)) == ({"spot": 0}, [])
