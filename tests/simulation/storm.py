"""What users, the cloud and bad luck do to a cluster, at random."""

from functools import partial

from stepwell.manifests.kinds import Kind
from stepwell_providers.contract import RetryLater, TellUser, Throttled
from tests.simulation.faulty import Faults
from tests.simulation.objects import DRAIN_TIMEOUT, PROVISION_TIMEOUT
from tests.simulation.run import Run
from tests.simulation.scenario import Scenario

LENGTH = 600


class Storm:
    def __init__(self, seed):
        self.scenario = Scenario(seed)
        self.world, self.dice = self.scenario.world, self.scenario.dice
        self.run = Run(self.world, seed, self.scenario.may_surge)
        self.groups = list(self.world.cloud.groups.values())
        self.mends = []

    def play(self):
        dice, run = self.dice, self.run
        run.faults = Faults(
            api_error=dice.choice([0, 0, 0.02, 0.15]),
            cloud_error=dice.choice([0, 0, 0.05, 0.25]),
            crash=dice.choice([0, 0, 0.005, 0.03]),
            watch_lag=dice.choice([0, 0.5, 5]),
            call_time=dice.choice([0, 0.3, 1.5]),
            stale_read=dice.choice([0, 0.1, 0.4]) * self.scenario.is_production,
        )
        if self.scenario.is_production and dice.random() < 0.3:
            run.register_as(dice.choice([self._without_a_zone, self._with_none_at_first]))
        run.note(run.faults, self.world.delays)
        for workload in self.scenario.workloads:
            start = dice.choice([5, 5, 5, 100])
            self._at(start, partial(self._scale, workload, dice.randint(2, 8)))
            self._at(
                start + dice.uniform(20, 400), partial(self._scale, workload, dice.randint(0, 4))
            )
        mishaps = [self._rescale] * 4 + [self._sicken] * 3 + [self._interrupt] * 2
        mishaps += [self._restart, self._pause, self._roll, self._cordon, self._partition]
        mishaps += [self._clear_slots, self._resize_by_hand, self._edit]
        mishaps += [self._change_template, self._report_problems] * 2
        if self.scenario.is_production:
            mishaps += [self._kill_kubelet, self._bind_volume, self._slow_down] * 2
        for _ in range(dice.randint(2, 10)):
            self._at(dice.uniform(0, LENGTH), dice.choice(mishaps))
        ladder = sorted(self.groups, key=lambda g: -self.world.groups[g.name].group.priority)
        for group in ladder[: dice.choice([0, 1, 1, 2])]:
            self._sicken(group)
        run.wait(LENGTH)
        run.note("calm")
        run.calm()
        self._stop_expiry()
        self._mend_all()
        run.reach_the_bottom()
        run.note("all is well")
        for group in self.groups:
            self._heal(group)
        run.come_to_rest()
        run.stay_at_rest()

    def _at(self, delay, action):
        self.world.clock.after(delay, action)

    def _for_a_while(self, mend):
        def once():
            if mend in self.mends:
                self.mends.remove(mend)
                mend()

        self.mends.append(mend)
        self._at(self.dice.uniform(20, 300), once)

    def _mend_all(self):
        while self.mends:
            self.mends.pop()()

    def _scale(self, workload, replicas):
        self.run.note("scale", workload.name, replicas)
        self.dice.shuffle(workload.pods)  # so that it leaves nodes half used
        self.run.scale(workload, replicas)

    def _rescale(self):
        self._scale(self.dice.choice(self.scenario.workloads), self.dice.choice([0, 1, 2, 4, 8]))

    def _sicken(self, group=None):
        dice, run, group = self.dice, self.run, group or self.dice.choice(self.groups)
        zones = group.description.zones
        outages = [RetryLater("timed out"), Throttled("slow down"), TellUser("Forbidden", "denied")]
        illnesses = ["sold out"] * 4 + [
            "one zone",
            "dead",
            "one zone dead",
            "one zone dead",
            "outage",
        ]
        # A launch that answers with machines is never silent.
        illness = dice.choice(illnesses + (["outage"] if group.synchronous else ["silent"] * 3))
        if illness in ("sold out", "one zone"):
            group.sold_out = frozenset(zones if illness == "sold out" else [dice.choice(zones)])
        elif illness in ("dead", "one zone dead"):
            group.dead_zones = frozenset(zones if illness == "dead" else [dice.choice(zones)])
        elif illness == "outage":
            illness = run.faults.outages[group.description.id] = dice.choice(outages)
        else:
            group.silent = True
        run.note("sick", group.name, illness)
        run.sick_at[group] = float("inf")
        run.ever_ill[group] |= group.sold_out | group.dead_zones or set(zones)
        if dice.random() < 0.6:
            self._at(dice.uniform(20, 300), partial(self._heal, group))

    def _heal(self, group):
        if self.run.is_sick(group):
            self.run.note("healed", group.name)
            self.run.faults.outages.pop(group.description.id, None)
            group.sold_out, group.dead_zones, group.silent = frozenset(), frozenset(), False
            self.run.sick_at[group] = self.world.clock.now
            if group.has_broken_template:
                self.run.change_template(group)

    def _change_template(self):
        group = self.dice.choice(self.groups)
        self.run.change_template(group, is_broken=self.dice.random() < 0.25)

    def _stop_expiry(self):
        """Or the cluster would never come to rest."""
        self.run.mended_at = self.world.clock.now
        for group in self.groups:
            self.world.api.patch(
                Kind.NODE_GROUP, group.name, {"spec": {"replace": {"maxAge": None}}}
            )

    def _report_problems(self):
        """Of one node, or falsely of all."""
        if names := [machine.name for machine in self._ready_machines()]:
            names = names if self.dice.random() < 0.3 else [self.dice.choice(names)]
            self.run.note("problems", names)
            for name in names:
                self.run.report_problem(name)
                if len(names) > 1 or self.dice.random() < 0.3:
                    self._for_a_while(partial(self.run.report_problem, name, present=False))

    def _machines(self):
        return [machine for group in self.groups for machine in group.live]

    def _hurt_nodes(self, *what):
        self.run.note(*what)
        self.run.nodes_hurt_at = self.world.clock.now

    def _interrupt(self):
        if machines := self._machines():
            machine, notice = self.dice.choice(machines), self.dice.choice([0, 30, 120, None])
            self._hurt_nodes("interrupt", machine.name, notice)
            self.run.meddled_with.add(machine.group)
            if notice is None:
                self.run.recommend_rebalance(machine)
            else:
                self.world.cloud.interrupt(machine, notice)
            if notice == 0 and self.run.faults.watch_lag:
                # Its pods may be seen waiting before its node is seen to have gone.
                sick_at = self.run.sick_at
                sick_at[machine.group] = max(sick_at[machine.group], self.world.clock.now)

    def _without_a_zone(self, machine):
        return f"simulated:////{machine.name}"

    def _with_none_at_first(self, machine):
        """The cloud's controller fills it in, and is sometimes late."""

        def fill_in():
            if machine.name in self.world.workloads.hosts:
                patch = {"spec": {"providerID": machine.listing.provider_id}}
                self.world.api.patch(Kind.NODE, machine.name, patch)

        delay = self.dice.choice([1, 1, 1, 10, PROVISION_TIMEOUT + 30])
        self._at(delay, fill_in)
        sick_at = self.run.sick_at  # until then, its node is one more than Stepwell can explain
        sick_at[machine.group] = max(
            sick_at[machine.group], self.world.clock.now + (delay > 1) * delay
        )
        return ""

    def _ready_machines(self):
        hosts = self.world.workloads.hosts
        return [m for m in self._machines() if m.name in hosts and hosts[m.name].node.ready]

    def _kill_kubelet(self):
        if machines := self._ready_machines():
            machine = self.dice.choice(machines)
            self._hurt_nodes("kubelet dies", machine.name)
            self.run.kill_kubelet(machine)

    def _slow_down(self):
        """For a while, a workload's new pods take longer to be Ready than a drain waits."""
        workload = self.dice.choice(self.scenario.workloads)
        usual = workload.warm_up
        if usual < DRAIN_TIMEOUT:
            self.run.note("new pods are slow", workload.name)
            workload.warm_up = 4 * DRAIN_TIMEOUT
            self._for_a_while(partial(setattr, workload, "warm_up", usual))

    def _bind_volume(self):
        disks = {disk["metadata"]["name"] for disk in self.world.api.objects[Kind.VOLUME].values()}
        if names := [m.name for m in self._ready_machines() if f"disk-{m.name}" not in disks]:
            name = self.dice.choice(names)
            self.run.note("a local volume is bound", name)
            self.run.bind_volume(name)
            if self.dice.random() < 0.3:
                self._for_a_while(partial(self.run.release_volume, name))

    def _restart(self):
        self.run.process.kill()

    def _brake(self, *keys, on, off):
        if keys[0] not in self.run.brakes:
            self.run.note("brake", keys[-1][0], keys[0][1] and keys[0][1].name)
            self.run.brakes |= dict.fromkeys(keys, self.world.clock.now)
            on()

            def release():
                self.run.note("brake off", keys[0][0])
                for key in keys:
                    del self.run.brakes[key]
                off()

            self._for_a_while(release)

    def _pause(self):
        group, value = self.dice.choice(self.groups), self.dice.choice(["all", "scale-down"])

        def annotate(value):
            patch = {"metadata": {"annotations": {"stepwell.dev/paused": value}}}
            self.world.api.patch(Kind.NODE_GROUP, group.name, patch)

        keys = [("paused", group), (f"paused {value}", group)]
        self._brake(*keys, on=partial(annotate, value), off=partial(annotate, None))

    def _roll(self):
        """Its owner asks for one more machine meanwhile, as a surge."""
        updating = partial(setattr, group := self.dice.choice(self.groups), "updating")
        self._brake(("updating", group), on=partial(updating, True), off=partial(updating, False))
        self._at(self.dice.uniform(0, 60), partial(self._resize_by_hand, group))

    def _cordon(self):
        if hosts := list(self.world.workloads.hosts):
            name = self.dice.choice(hosts)
            self._hurt_nodes("cordon", name)
            if not self.world.workloads.hosts[name].node.cordoned:
                self.run.cordoned.add(name)
            self.world.api.patch(Kind.NODE, name, {"spec": {"unschedulable": True}})

    def _clear_slots(self):
        """A kubelet that restarts forgets the resources that others published."""
        self._hurt_nodes("kubelets restart")
        for name, host in list(self.world.workloads.hosts.items()):
            cleared = {key: "0" for key in host.node.allocatable if key.startswith("stepwell.dev/")}
            self.world.api.patch(Kind.NODE, name, {"status": {"allocatable": cleared}})

    def _resize_by_hand(self, group=None):
        group = group or self.dice.choice(self.groups)
        if group.size < group.maximum and not self.world.api.objects[Kind.NODE_BUDGET]:
            self.run.note("resized by hand", group.name)
            self.run.meddled_with.add(group)
            self.run.sick_at[group] = max(self.run.sick_at[group], self.world.clock.now)
            self.world.cloud.resize(group, group.size + 1)

    def _edit(self):
        def set_unschedulable(value):
            self._hurt_nodes("unschedulable", group.name, value)
            self.run.sick_at[group] = max(self.run.sick_at[group], self.world.clock.now)
            self.world.api.patch(Kind.NODE_GROUP, group.name, {"spec": {"unschedulable": value}})

        group = self.dice.choice(self.groups)
        set_unschedulable(True)
        self._for_a_while(partial(set_unschedulable, None))

    def _partition(self):
        """Every node in use turns unready together."""
        now = self.world.clock.now
        cut_off = [m for m in self._ready_machines() if now > m.launched_at + 200]

        def set_ready(ready):
            self._hurt_nodes("ready" if ready else "unready", [m.name for m in cut_off])
            self.run.unready |= set(cut_off)
            self.run.mended_at = self.world.clock.now if ready else self.run.mended_at
            for machine in cut_off:
                self.world.kubelets.set_ready(machine, ready)

        if len(cut_off) >= 2:
            on, off = partial(set_ready, False), partial(set_ready, True)
            self._brake(("unready", None), on=on, off=off)
