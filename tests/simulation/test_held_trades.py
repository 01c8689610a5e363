"""Stories of a repacking so tight that the scheduler would spoil it, if its nodes were not held."""

from itertools import count

from stepwell.kube.errors import Refused
from stepwell.manifests.kinds import Kind
from tests.simulation.facts import HOLD, taint
from tests.simulation.objects import node_group, workload
from tests.simulation.stage import intercept, kill_after, launches, running, scale, sizes, start

# In millicores. They fill three machines almost to the brim.
OLD_NODES = [(2000, 900), (1700, 1200), (1500, 1400), (1500, 1350)]


def four_for_three(**scale_up):
    """A moment before the four nodes may be given back."""
    size = {"allocatable": {"cpu": "4"}}
    main = node_group(
        "main", hourlyPrice=1, node=size, scaleUp=scale_up, scaleDown={"policy": "Never"}
    )
    run, apps = start(main), []
    for n, cpus in enumerate(OLD_NODES):
        for cpu in cpus:
            apps.append(workload(f"app-{n}-{cpu}", cpu, warm_up=5))
            run.scale(apps[-1], 1)
        run.wait(60)
    assert sizes(run) == {"main": 4}
    run.world.api.patch(Kind.NODE_GROUP, "main", {"spec": {"scaleDown": {"policy": None}}})
    return run, apps


def held(run):
    return [name for name, host in run.world.workloads.hosts.items() if taint(host, HOLD)]


def wait_until_held(run):
    for _ in range(3000):
        if held(run):
            return
        run.wait(1)
    raise AssertionError("no node is held")


def test_each_pod_moves_once_to_the_node_that_was_planned_for_it():
    run, apps = four_for_three()
    wait_until_held(run)
    run.come_to_rest()
    assert (sizes(run), launches(run)) == ({"main": 3}, {"main": 7})
    assert [(app.evictions, running(app)) for app in apps] == [(1, 1)] * 8
    assert max(app.downtime for app in apps) < 10


def test_the_holds_last_until_the_last_successor_is_bound():
    run, _ = four_for_three()
    wait_until_held(run)
    run.come_to_rest()
    steps = [what[0] for _, what in run.story if what[0] in ("bound", "terminate")]
    assert steps[-1] == "terminate"


def test_a_group_that_allows_no_hold_is_left_as_it_is():
    run, apps = four_for_three(hold="Never")
    run.wait(3000)
    assert (launches(run), sum(app.evictions for app in apps)) == ({"main": 4}, 0)


def test_a_restart_while_the_pods_move_changes_nothing():
    for fatal in count(1, 3):
        run, apps = four_for_three()
        wait_until_held(run)
        killed = kill_after(run, fatal)
        run.wait(900)
        outcome = sizes(run), launches(run), sum(app.evictions for app in apps), held(run)
        assert outcome == ({"main": 3}, {"main": 7}, 8, []), f"killed after write {fatal}"
        if not killed:
            break
    assert fatal > 30


def test_a_pod_that_arrives_meanwhile_gets_a_node_of_its_own():
    run, apps = four_for_three()
    wait_until_held(run)
    scale(run, late := workload("late", 3000), 1, then_wait=45)
    assert running(late) == 1
    run.come_to_rest()
    assert (sizes(run), sum(app.evictions for app in apps)) == ({"main": 4}, 8)


def test_a_refused_toleration_ends_the_holds_and_no_other_trade_counts_on_one():
    def refuse_pods(kind, *_):
        if kind is Kind.POD:
            raise Refused("admission webhook denied the request")

    run, apps = four_for_three()
    intercept(run, "patch", refuse_pods)
    wait_until_held(run)
    run.wait(10)
    assert (held(run), [running(app) for app in apps]) == ([], [1] * 8)
    assert sum(app.evictions for app in apps) == 2
    for _ in range(100):
        run.wait(60)
        assert not held(run)
    run.come_to_rest()
