"""One simulation: a storm of faults, then calm with some groups still sick, then all well."""

from collections import defaultdict
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from random import Random

import structlog

from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import rfc3339
from stepwell.simulator.clock import EPOCH
from stepwell_providers.values import Notice, NoticeKind
from tests.simulation import endings
from tests.simulation.checks import Checks
from tests.simulation.deployments import Deployments, is_deployment
from tests.simulation.facts import LAG, Violation, require, tenants
from tests.simulation.faulty import Faults, FaultyProcess
from tests.simulation.lagging import LaggingReads
from tests.simulation.objects import AFTER, PROVISION_TIMEOUT, local_volume

# Longer than any of the scenarios' timers, back-offs aside.
STILL = 330
# A small saving waits for up to 36 times `after`, and nothing is written meanwhile. That is
# also long enough for an idle operator's routine review.
AT_REST = 36 * AFTER + STILL
LONGEST_CALM = 5 * 3600
REDELIVERY = 5
# How long a pod tolerates an unreachable node: 300 s, shortened as the other timers are.
POD_EVICTION = 45


class Run:
    def __init__(self, world, seed=0, may_surge=False):
        self.world, self.dice = world, Random(f"{seed}/faults")
        self.faults = Faults()
        self.ranks_pods = self.dice.random() < 0.1
        self.may_surge = may_surge
        self.deployments = Deployments(world)
        self.story, self.queue = [], []
        # What has been done to the cluster, which the checks allow for.
        self.brakes, self.cordoned, self.unready, self.joined = {}, set(), set(), set()
        self.at_risk, self.meddled_with = set(), set()
        self.sick_at = defaultdict(float)
        self.nodes_hurt_at = self._troubled_at = 0
        self.ever_ill = defaultdict(set)  # by group: its zones
        self.volumes = {}  # by node: when a local volume was bound there
        self.faulty = set()  # the nodes that a monitoring agent complains of
        self.scaled_at = defaultdict(float)
        self.mended_at = 0  # when some reason to replace a node last went away
        self.reads = LaggingReads(self)
        self.checks = Checks(self)
        self.process = FaultyProcess(self)
        world.cloud.on_notice = self.notify
        world.api.watchers.append(self._follow)

    @property
    def troubled_at(self):
        """When the operator was last kept from writing."""
        return self.world.clock.now if self.faults.api_error else self._troubled_at

    def note(self, *what):
        self.story.append((self.world.clock.now - EPOCH, what))

    def _follow(self, kind, old, new):
        name = (new or old)["metadata"]["name"]
        if kind is Kind.NODE and not (old and new):
            self.joined.add(name)
            self.note("node joins" if new else "node is deleted", name)
        elif kind is Kind.POD and old and new and "nodeName" in new["spec"].keys() - old["spec"]:
            self.note("bound", name, new["spec"]["nodeName"])

    def machine(self, name):
        groups = self.world.cloud.groups.values()
        return next(
            machine for group in groups for machine in group.history if machine.name == name
        )

    def is_sick(self, group):
        broken = group.description.id in self.faults.outages
        return bool(
            group.sold_out
            or group.silent
            or group.dead_zones
            or group.has_broken_template
            or broken
        )

    def can_change(self, group):
        """Whether nothing keeps the operator from a change to the cloud group."""
        failing = self.faults.cloud_error or group.description.id in self.faults.outages
        settled = self.process.alive and self.world.clock.now >= self.troubled_at + LAG
        braked = ("paused all", group) in self.brakes or ("updating", group) in self.brakes
        return settled and not failing and not braked

    def restart(self):
        def start():
            self.note("the operator starts")
            self._troubled_at = self.world.clock.now
            self.process = FaultyProcess(self)

        self.note("the operator is killed")
        self.world.clock.after(self.dice.uniform(0.5, 20), start)

    def notify(self, notice):
        """The queue offers a message again and again, until the operator is done with it."""
        if notice not in self.queue:
            self.queue.append(notice)
        if self.process.alive and notice in self.process.reconciler.notices.deliver([notice]):
            self.queue.remove(notice)
        else:
            self.world.clock.after(REDELIVERY, partial(self.notify, notice))

    def recommend_rebalance(self, machine):
        self.at_risk.add(machine.name)
        self.notify(Notice(machine.name, NoticeKind.REBALANCE, self.world.clock.now))

    def scale(self, workload, replicas):
        self.checks.harm.scaling(workload)
        self.scaled_at[workload] = self.world.clock.now
        if is_deployment(workload):
            self.deployments.scale(workload, replicas)
        self.world.workloads.scale(workload, replicas)

    def report_problem(self, name, present=True):
        """As node-problem-detector does. The node stays Ready."""
        if name not in self.world.workloads.hosts or (name in self.faulty) == present:
            return
        (self.faulty.add if present else self.faulty.discard)(name)
        now, api = self.world.clock.now, self.world.api
        self.mended_at = self.mended_at if present else now
        conditions = api.get(Kind.NODE, name)["status"]["conditions"]
        others = [each for each in conditions if each["type"] != "KernelDeadlock"]
        ours = {
            "type": "KernelDeadlock",
            "status": str(present),
            "lastTransitionTime": rfc3339(now),
        }
        api.patch(Kind.NODE, name, {"status": {"conditions": [*others, ours]}})

    def change_template(self, group, *, is_broken=False):
        self.note("a new template", group.name, is_broken)
        group.version, group.has_broken_template = group.version + 1, is_broken
        if is_broken:
            self.sick_at[group] = float("inf")
            self.ever_ill[group] |= set(group.description.zones)
        elif not self.is_sick(group):
            self.sick_at[group] = min(self.sick_at[group], self.world.clock.now)

    def kill_kubelet(self, machine):
        """Its machine runs on. Kubernetes soon deletes its pods, which never finish going."""

        def delete_pods():
            for pod in tenants(host):
                if not pod.terminating:
                    self.nodes_hurt_at = self.world.clock.now
                    self.world.workloads.delete(pod)

        host = self.world.workloads.hosts[machine.name]
        self.nodes_hurt_at = self.world.clock.now
        self.unready.add(machine)
        self.world.workloads.lose(host)
        self.world.kubelets.set_ready(machine, False)
        self.world.clock.after(POD_EVICTION, delete_pods)

    def bind_volume(self, node):
        self.volumes[node] = self.world.clock.now
        self.world.api.create(*local_volume(node))

    def release_volume(self, node):
        del self.volumes[node]
        self.world.api.patch(Kind.VOLUME, f"disk-{node}", {"status": {"phase": "Released"}})

    def register_as(self, provider_id):
        """Kubelets register with the provider ID that this makes of their machine's own."""

        def create(kind, body):
            if kind is Kind.NODE:
                odd = provider_id(self.machine(body["metadata"]["name"]))
                body = body | {"spec": body["spec"] | {"providerID": odd}}
            return original(kind, body)

        original, self.world.api.create = self.world.api.create, create

    def wait(self, seconds):
        with self._logging():
            self.world.clock.run_until(self.world.clock.now + seconds)

    def calm(self):
        self._troubled_at = self.world.clock.now
        self.faults = Faults(outages=self.faults.outages)

    def reach_the_bottom(self):
        """Each sick group may use up a timeout, in each of its zones, and then some more."""
        groups = self.world.cloud.groups.values()
        patience = 2 * PROVISION_TIMEOUT * (1 + sum(len(g.description.zones) for g in groups))
        deadline = max(self.world.clock.now, self._backed_off_until()) + patience
        while found := endings.servable(self):
            message = f"{found[0].name} waits, though {found[1].name} could take it"
            require(self.world.clock.now < deadline, 5, message)
            self.wait(20)

    def come_to_rest(self):
        clock = self.world.clock
        deadline, began = clock.now + LONGEST_CALM, clock.now
        while clock.now < (
            end := max(self.checks.wrote_at, self._backed_off_until(), began) + AT_REST
        ):
            require(clock.now < deadline, 14, "steady input still causes writes")
            self.wait(end - clock.now)
        endings.check_at_rest(self)
        self.checks.upkeep.at_rest()

    def stay_at_rest(self):
        """Through a restart."""
        self.process.kill()
        # A new process tells waiting pods why once more.
        reports = ("status", Kind.NODE_BUDGET.kind, "event")
        self.checks.writes.clear()
        self.wait(STILL)
        writes = [what[:2] for what in self.checks.writes if what[0] not in reports]
        require(not writes, 17, f"a restart at rest writes {writes[:3]}")

    def _backed_off_until(self):
        groups = self.world.api.objects[Kind.NODE_GROUP].values()
        backoffs = (b for g in groups for b in g["status"].get("memory", {}).get("backoffs", ()))
        # A node whose drain was given up is left alone for a while, too.
        spared = (host.node.marks.spared_until or 0 for host in self.world.workloads.hosts.values())
        # Nor do pods move back to a pool while it is flagged. Its time is cut to the second.
        flagged = (pool for g in groups for pool in g["status"].get("flagged", ()))
        flags = (datetime.fromisoformat(pool["until"]).timestamp() + 1 for pool in flagged)
        return max([0, *spared, *flags, *(backoff["until"] for backoff in backoffs)])

    @contextmanager
    def _logging(self):
        def keep(logger, level, entry):
            if error := entry.get("exc_info"):
                raise Violation(7, f"the operator hid {error!r}") from error
            self.note("log", entry)
            raise structlog.DropEvent

        before = structlog.get_config()
        structlog.configure(processors=[keep])
        try:
            yield
        finally:
            structlog.configure(**before)
