"""Unhealthy nodes are replaced, and a false signal destroys nothing."""

import pytest

from stepwell.manifests.kinds import Kind
from tests.simulation.objects import UNHEALTHY_AFTER, disruption_budget, job, node_group, workload
from tests.simulation.stage import (
    condition,
    events,
    group,
    kept,
    launches,
    live,
    running,
    scale,
    sell_out,
    start,
    when,
)

OPT_OUT = {"stepwell.dev/do-not-disrupt": "true"}
REPAIRED = 200  # the wait, a boot and a drain


def main(**spec):
    replace = {"unhealthyAfter": f"{UNHEALTHY_AFTER}s"}
    return node_group("main", **{"priority": 2, "replace": replace, **spec})


def cut_off(run, *names):
    """Its pods tolerate that, so Kubernetes deletes none."""
    for name in names:
        run.unready.add(machine := run.machine(name))
        run.world.kubelets.set_ready(machine, False)


def test_a_dead_node_at_the_minimum_is_replaced_and_its_replacement_comes_first():
    run = start(main(minNodes=2))
    run.wait(60)
    run.kill_kubelet(run.machine("main-2"))
    run.wait(UNHEALTHY_AFTER - 5)
    assert launches(run) == {"main": 2}
    assert "due for repair in" in kept(run, "main-2")
    run.wait(REPAIRED)
    assert live(run) == ["main-1", "main-3"]
    assert when(run, "node joins", "main-3") < when(run, "terminate", "main-2")
    assert events(run, "Terminated")[0][1].endswith("Unhealthy")


def test_at_the_maximum_a_dead_node_goes_before_its_replacement_comes():
    run, web = start(main(minNodes=2, maxNodes=2)), workload("web", 3000)
    scale(run, web, 2, then_wait=60)
    cut_off(run, "main-2")
    run.wait(REPAIRED)
    assert (live(run), running(web)) == (["main-1", "main-3"], 2)
    assert when(run, "terminate", "main-2") < when(run, "node joins", "main-3")


def test_a_stateful_pod_that_is_stuck_on_a_dead_node_has_a_node_waiting_for_it():
    run = start(main(scaleDown={"after": "10m"}))
    db = workload("db", 3000, kind="StatefulSet")
    scale(run, db, 1, then_wait=60)
    run.kill_kubelet(run.machine("main-1"))
    run.wait(REPAIRED)
    assert (live(run), running(db)) == (["main-2"], 1)
    assert when(run, "node joins", "main-2") < when(run, "terminate", "main-1")


def test_no_job_opt_out_bare_pod_or_budget_keeps_a_dead_node():
    run = start(main(), disruption_budget("web", maxUnavailable=0))
    opted_out = workload("pet", 500, annotations=OPT_OUT)
    apps = [job("train", 500), opted_out, workload("web", 500)]
    for app in (*apps, workload("bare", 500, kind="")):
        scale(run, app, 1, then_wait=0)
    run.wait(60)
    cut_off(run, "main-1")
    run.wait(REPAIRED)
    assert (live(run), list(map(running, apps))) == (["main-2"], [1, 1, 1])


@pytest.mark.parametrize("said", ["do-not-disrupt", "default/data-main-1"])
def test_a_dead_node_stays_for_its_own_opt_out_or_a_local_volume_and_says_so(said):
    run = start(main(minNodes=1))
    run.wait(60)
    if said == "do-not-disrupt":
        patch = {"metadata": {"annotations": {"stepwell.dev/do-not-disrupt": "true"}}}
        run.world.api.patch(Kind.NODE, "main-1", patch)
    else:
        run.bind_volume("main-1")
    run.kill_kubelet(run.machine("main-1"))
    run.wait(3600)
    assert launches(run) == {"main": 1}
    assert said in condition(run, "main", "ReplacementBlocked")["message"]


def test_a_node_that_recovers_before_its_replacement_is_ready_is_left_alone():
    run, web = start(main()), workload("web", 3000)
    scale(run, web, 1, then_wait=60)
    cut_off(run, "main-1")
    run.wait(UNHEALTHY_AFTER + 10)
    run.world.kubelets.set_ready(run.machine("main-1"), True)
    run.wait(600)
    assert (live(run), launches(run), web.evictions) == (["main-1"], {"main": 2}, 0)


def test_a_sick_nodes_pods_move_down_the_ladder_when_its_own_group_is_sold_out():
    run, web = start(main(), node_group("fallback", priority=1)), workload("web", 1000)
    scale(run, web, 3, then_wait=60)
    sell_out(run, "main")
    run.report_problem("main-1")
    run.wait(REPAIRED)
    assert (live(run), running(web), web.evictions) == (["fallback-1"], 3, 3)


def test_a_job_finishes_on_a_sick_node_that_still_runs_it():
    run, train = start(main()), job("train", 1000)
    scale(run, train, 1, then_wait=60)
    run.report_problem("main-1")
    run.wait(3600)
    assert (launches(run), train.evictions) == ({"main": 1}, 0)
    assert kept(run, "main-1").startswith(
        "it is unhealthy (KernelDeadlock=True), but default/train"
    )
    scale(run, train, 0, then_wait=30)
    assert live(run) == []


def test_a_dead_node_stays_while_nothing_can_be_bought_for_its_pods():
    run, web = start(main()), workload("web", 3000)
    scale(run, web, 1, then_wait=60)
    sell_out(run, "main")
    cut_off(run, "main-1")
    run.wait(1000)
    assert live(run) == ["main-1"]
    assert "(main: sold out" in kept(run, "main-1")
    sell_out(run, "main", zones=())
    run.wait(1800)
    assert (live(run), running(web)) == (["main-2"], 1)


@pytest.mark.parametrize(
    ("nodes", "sick", "repaired"), [(10, 2, 2), (9, 2, 0), (2, 1, 1), (4, 4, 0)]
)
def test_repair_stops_while_two_nodes_and_over_a_fifth_are_unhealthy(nodes, sick, repaired):
    run = start(main(maxNodes=20))
    scale(run, workload("web", 3000), nodes, then_wait=60)
    for name in live(run)[:sick]:
        run.report_problem(name)
    run.wait(1000)
    assert launches(run) == {"main": nodes + repaired}
    assert len(group(run, "main").live) == nodes
    reason = condition(run, "main", "ReplacementBlocked").get("reason")
    assert reason == (None if repaired else "ManyNodesUnhealthy")


def test_never_turns_repair_off():
    run = start(main(minNodes=1, replace={"unhealthyAfter": "Never"}))
    run.wait(60)
    run.kill_kubelet(run.machine("main-1"))
    run.wait(7200)
    assert launches(run) == {"main": 1}


@pytest.mark.parametrize(("unhealthy_after", "left"), [("20m", 2), ("Never", 1)])
def test_no_pod_is_moved_onto_a_sick_node_to_save_money(unhealthy_after, left):
    run = start(main(replace={"unhealthyAfter": unhealthy_after}))
    filler, pet = workload("filler", 3000), workload("pet", 500, annotations=OPT_OUT)
    scale(run, pet, 1, then_wait=0)
    scale(run, filler, 1, then_wait=60)
    scale(run, workload("web", 1000), 1, then_wait=60)
    run.report_problem("main-1")
    scale(run, filler, 0, then_wait=600)
    assert len(live(run)) == left


def test_evicted_pods_pass_a_sick_node_by_though_it_is_the_emptiest():
    run, filler = start(main(replace={"unhealthyAfter": "20m"})), workload("filler", 2100)
    scale(run, filler, 2, then_wait=60)
    scale(run, pet := workload("pet", 100, annotations=OPT_OUT), 1, then_wait=5)
    scale(run, other := workload("other-pet", 500, annotations=OPT_OUT), 1, then_wait=5)
    scale(run, web := workload("web", 1900), 1, then_wait=60)
    run.report_problem(pet.pods[0].host.node.name)
    scale(run, filler, 0, then_wait=600)
    assert web.pods[0].host is other.pods[0].host
