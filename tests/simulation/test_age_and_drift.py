"""Old and drifted nodes are replaced by buying first, outside blackouts."""

from itertools import groupby

import pytest

from stepwell.manifests.kinds import Kind
from stepwell.simulator.clock import EPOCH
from tests.simulation.objects import ZONES, job, node_group, workload, zone_spread
from tests.simulation.stage import (
    ON_DEMAND,
    SPOT,
    condition,
    events,
    group,
    kept,
    kill_after,
    launches,
    live,
    running,
    scale,
    sell_out,
    start,
    status,
    when,
    zones,
)

REPLACE = {"drifted": "Replace"}
OPTED_OUT = {"stepwell.dev/do-not-disrupt": "true"}
FIRST_HOUR = [{"cron": "0 0 * * *", "duration": "1h"}]


def main(**spec):
    return node_group("main", **{"priority": 2, "replace": REPLACE, **spec})


def drifting(*objects, replicas=3, **workload_spec):
    run, web = start(*objects), workload("web", 3000, **workload_spec)
    scale(run, web, replicas, then_wait=60)
    run.change_template(group(run, "main"))
    return run, web


def terminated(run):
    return [run.machine(name) for name, _ in events(run, "Terminated")]


def test_drifted_nodes_are_counted_and_labelled_and_by_default_left():
    run, _ = drifting(main(replace={}))
    run.wait(3600)
    assert (status(run, "main")["nodes"]["drifted"], launches(run)) == (3, {"main": 3})
    assert "stepwell.dev/drifted" in run.world.workloads.hosts["main-1"].node.labels


def test_a_new_template_rolls_zone_by_zone_and_moves_each_pod_once():
    spec = main(zones=ZONES, maxNodes=20, scaleDown={"maxUnavailable": 2})
    run, web = drifting(spec, replicas=9, warm_up=20, **zone_spread("web"))
    run.wait(1800)
    assert status(run, "main")["nodes"]["drifted"] == 0
    assert (launches(run), web.evictions) == ({"main": 18}, 9)
    assert zones(run, "main") == dict.fromkeys(ZONES, 3)
    assert len(list(groupby(machine.listing.zone for machine in terminated(run)))) == 3


def test_the_oldest_goes_first_whatever_its_name():
    run, web = start(main(maxNodes=20)), workload("web", 3000)
    for replicas in range(1, 12):
        scale(run, web, replicas, then_wait=40)
    run.change_template(group(run, "main"))
    run.wait(3600)
    begun = [name for name, _ in events(run, "Replacing")]
    assert begun == [f"main-{n}" for n in range(1, 12)]


def test_a_replacement_is_packed_afresh():
    large = node_group("main", "m5.4xlarge", replace=REPLACE, scaleDown={"policy": "Empty"})
    run, web = start(large, node_group("small")), workload("web", 3000)
    scale(run, web, 5, then_wait=60)
    scale(run, web, 1, then_wait=5)
    assert live(run) == ["main-1"]
    run.change_template(group(run, "main"))
    run.wait(300)
    assert (live(run), running(web)) == (["small-1"], 1)


@pytest.mark.parametrize("spec", [{"minNodes": 2}, {"scaleDown": {"policy": "Never"}}])
def test_a_group_that_may_not_shrink_has_as_many_ready_nodes_throughout(spec):
    run, web = drifting(main(**spec), replicas=2)
    scale(run, web, 0, then_wait=0)
    for _ in range(600):
        run.wait(1)
        assert sum(h.alive and h.node.ready for h in run.world.workloads.hosts.values()) >= 2
    assert live(run) == ["main-3", "main-4"]


def test_a_spare_is_replaced_by_buying_first_and_only_once():
    run, _ = drifting(main(scaleUp={"headroomNodes": 1}), replicas=0)
    run.wait(600)
    assert (live(run), launches(run)) == (["main-2"], {"main": 2})
    assert when(run, "node joins", "main-2") < when(run, "terminate", "main-1")


def test_a_group_at_its_maximum_keeps_its_nodes_buys_nothing_and_says_why():
    run, web = drifting(main(maxNodes=3))
    run.come_to_rest()
    assert (launches(run), web.evictions) == ({"main": 3}, 0)
    assert "none can be bought (main: at its maximum of 3)" in kept(run, "main-1")
    assert status(run, "main")["state"] == "ReplacementBlocked"


def test_nodes_that_cannot_be_replaced_delay_no_other_however_many_they_are():
    run = start(main(maxNodes=20, node={"labels": {"era": "old"}}))
    pets = workload("pet", 3000, annotations=OPTED_OUT)
    choosy = workload("choosy", 3000, nodeSelector={"era": "old"})
    scale(run, pets, 1, then_wait=60)
    scale(run, choosy, 8, then_wait=60)
    scale(run, workload("web", 3000), 1, then_wait=60)
    run.world.api.patch(Kind.NODE_GROUP, "main", {"spec": {"node": {"labels": {"era": "new"}}}})
    run.change_template(group(run, "main"))
    run.wait(200)
    assert [machine.name for machine in terminated(run)] == ["main-10"]
    assert launches(run) == {"main": 11}


def test_a_template_that_never_joins_costs_one_node_until_it_is_mended():
    spec = main(zones=ZONES, scaleDown={"maxUnavailable": "100%"})
    run, web = drifting(spec, node_group("fallback", priority=1))
    run.change_template(group(run, "main"), is_broken=True)
    run.wait(3600)
    run.process.kill()
    run.wait(24 * 3600)
    assert (launches(run), web.evictions) == ({"main": 4, "fallback": 0}, 0)
    assert condition(run, "main", "ReplacementBlocked")["reason"] == "TemplateDoesNotJoin"
    run.change_template(group(run, "main"))
    run.wait(900)
    assert (status(run, "main")["nodes"]["drifted"], web.evictions) == (0, 3)


def test_machines_that_are_born_drifted_are_not_replaced_for_ever():
    run, web = drifting(main(), replicas=1)
    group(run, "main").versions["main-2"] = 1  # as one from a warm pool would be
    run.wait(3600)
    assert (live(run), web.evictions) == (["main-2"], 1)


def test_drift_stands_aside_while_the_cloud_rolls_the_group():
    run, _ = drifting(main())
    group(run, "main").updating = True
    run.wait(3600)
    assert launches(run) == {"main": 3}
    assert kept(run, "main-1") == "it is of an older template, and its group is being updated"


def test_nodes_born_together_expire_apart_and_by_their_age():
    spec = main(replace={"maxAge": "100h"}, scaleDown={"maxUnavailable": "100%"})
    run = start(spec)
    scale(run, workload("web", 3000), 5, then_wait=101 * 3600)
    hours = sorted((machine.ended_at - EPOCH) / 3600 for machine in terminated(run))
    assert len(hours) == 5
    assert 90 < hours[0] < hours[-1] - 2 < hours[-1] < 100.1


def test_an_expired_node_waits_for_its_job_and_takes_no_new_pod_meanwhile():
    run, train = start(main(replace={"maxAge": "10m"}, minNodes=1)), job("train", 1000)
    scale(run, train, 1, then_wait=900)
    assert [taint.effect for taint in run.world.workloads.hosts["main-1"].node.taints] == [
        "PreferNoSchedule"
    ]
    scale(run, train, 0, then_wait=100)
    assert live(run) == ["main-2"]


def test_a_blackout_holds_back_age_and_drift_until_its_end_and_says_when_that_is():
    spec = main(replace={"maxAge": "50m", **REPLACE}, scaleDown={"blackouts": FIRST_HOUR})
    run, web = drifting(spec, replicas=1)
    run.wait(3500)
    assert launches(run) == {"main": 1}
    assert kept(run, "main-1").endswith("in a blackout until Mon 2024-01-01 01:00 UTC")
    assert "until Mon 2024-01-01 01:00 UTC" in condition(run, "main", "Blackout")["message"]
    run.wait(200)
    assert (live(run), web.evictions) == (["main-2"], 1)
    assert condition(run, "main", "Blackout") == {}


def test_in_a_blackout_empty_nodes_go_and_sick_ones_are_repaired_but_nothing_moves_to_save():
    spec = main(replace={"unhealthyAfter": "1m"}, scaleDown={"blackouts": FIRST_HOUR})
    run, filler, web = start(spec), workload("filler", 3000), workload("web", 300)
    scale(run, filler, 4, then_wait=60)
    scale(run, web, 3, then_wait=5)
    scale(run, filler, 0, then_wait=1800)
    assert (len(live(run)), web.evictions) == (3, 0)
    run.report_problem(sick := live(run)[0])
    run.wait(200)
    assert sick not in live(run)
    run.wait(3600)
    assert len(live(run)) == 1


@pytest.mark.parametrize(("is_touched", "evictions"), [(False, 0), (True, 1)])
def test_a_drain_under_way_finishes_in_a_blackout_and_one_that_waits_does_not_begin(
    is_touched, evictions
):
    run, web = start(SPOT, ON_DEMAND), workload("web", 3000)
    sell_out(run, "spot")
    scale(run, web, 1, then_wait=50)
    sell_out(run, "spot", zones=())
    while not events(run, "Draining" if is_touched else "Replacing"):
        run.wait(1)
    run.world.api.patch(
        Kind.NODE_GROUP, "on-demand", {"spec": {"scaleDown": {"blackouts": FIRST_HOUR}}}
    )
    run.wait(1800)
    assert web.evictions == evictions


@pytest.mark.parametrize("slip", [{"cron": "0 25 * * *"}, {"timeZone": "Europe/Pariss"}])
def test_a_blackout_that_cannot_be_read_forbids(slip):
    run, web = drifting(main())
    blackouts = [{"cron": "0 12 * * *", "duration": "1h"} | slip]
    run.world.api.patch(Kind.NODE_GROUP, "main", {"spec": {"scaleDown": {"blackouts": blackouts}}})
    run.wait(3600)
    assert web.evictions == 0
    assert "spec.scaleDown.blackouts[0]" in condition(run, "main", "Ready")["message"]


def test_a_kill_after_any_write_of_a_replacement_buys_and_evicts_the_same():
    for writes in range(1, 100):
        run, web = drifting(main(minNodes=2), replicas=2)
        fatal = kill_after(run, writes)
        run.wait(900)
        assert (live(run), web.evictions) == (["main-3", "main-4"], 2), fatal
        assert when(run, "node joins", "main-3") < when(run, "terminate", "main-1")
        if not fatal:
            return
    pytest.fail("it never ran out of writes")
