"""Sets up a story by hand, under the same checks as a storm."""

from collections import Counter
from dataclasses import replace
from itertools import count

from stepwell.kube.errors import Refused
from stepwell.manifests.kinds import Kind
from stepwell.simulator.cluster import Delays
from stepwell.simulator.values import Conditions
from stepwell_providers.contract import RetryLater
from tests.simulation.objects import node_group
from tests.simulation.run import Run
from tests.simulation.troubled import TroubledWorld

CONDITIONS = Conditions(boot_delay=30, interruptions_per_day=0)
SPOT = node_group("spot", priority=2, capacityType="Spot", hourlyPrice=0.1)
ON_DEMAND = node_group("on-demand", priority=1, hourlyPrice=1)


def start(*objects, may_surge=False, **delays):
    return Run(TroubledWorld(objects, CONDITIONS, Delays(**delays)), may_surge=may_surge)


def scale(run, job, replicas, then_wait):
    run.scale(job, replicas)
    run.wait(then_wait)


def group(run, name):
    return run.world.cloud.groups[name]


def cut_off(run, name):
    run.faults.outages[group(run, name).description.id] = RetryLater("timed out")
    run.sick_at[group(run, name)] = float("inf")


def intercept(run, method, before):
    """Calls `before` ahead of each such write of Stepwell's."""
    original = getattr(run.checks, method)
    setattr(run.checks, method, lambda *args: (before(*args), original(*args))[1])


def kill_after(run, writes):
    """Kills the operator after so many more writes. Returns a list that then holds that write."""
    wrote, serial, fatal = run.checks.wrote, count(1), []

    def write_and_die(*what):
        wrote(*what)
        if next(serial) == writes:
            fatal.append(what)
            run.process.kill()

    run.checks.wrote = write_and_die
    return fatal


def sell_out(run, name, zones=None):
    group(run, name).sold_out = frozenset(
        group(run, name).description.zones if zones is None else zones
    )
    run.sick_at[group(run, name)] = float("inf")


def sizes(run):
    return {name: each.size for name, each in run.world.cloud.groups.items()}


def launches(run):
    return {name: len(each.history) for name, each in run.world.cloud.groups.items()}


def kill_zones(run, name, zones):
    group(run, name).dead_zones = frozenset(zones)
    run.sick_at[group(run, name)] = float("inf")


def cannot_aim(run, name):
    """As with a warm pool: the group is raised by its desired size, and the cloud picks zones."""
    group(run, name).description = replace(group(run, name).description, aims_at_zones=False)


def running(job):
    return sum(bool(pod.running_since) for pod in job.pods)


def zones(run, name):
    return Counter(machine.listing.zone for machine in group(run, name).live)


def events(run, reason):
    """Each as the name of its object and its message."""
    return [what[1:3] for _, what in run.story if what[0] == "event" and what[3] == reason]


def kept(run, node):
    """What `stepwell why` would say of it."""
    _, plan, _ = run.process.reconciler._decide(run.world.clock.now, consolidate=True)
    return next(each.reason for each in plan.kept if each.node == node)


def refuse(run, kind, name):
    """Returns the times of the refusals, as they come."""
    times = []

    def admit(*target):
        if target[:2] == (kind, name):
            times.append(run.world.clock.now)
            raise Refused("admission webhook denied the request")

    intercept(run, "patch", admit)
    return times


def live(run):
    return [machine.name for each in run.world.cloud.groups.values() for machine in each.live]


def when(run, *happening):
    return next(at for at, what in run.story if what[: len(happening)] == happening)


def status(run, name):
    return run.world.api.get(Kind.NODE_GROUP, name)["status"]


def condition(run, name, kind):
    return next((each for each in status(run, name)["conditions"] if each["type"] == kind), {})
