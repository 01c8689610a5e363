"""An operator process whose calls take time and fail, whose watches lag, and which may die."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from stepwell.controller.context import Pace
from stepwell.core.model.snapshot import Options
from stepwell.kube.errors import ApiError, Conflict
from stepwell.manifests.kinds import Kind
from stepwell.simulator.process import Process
from stepwell_providers.contract import CloudError, RetryLater, Throttled

PACE = Pace(
    observe=20,
    observe_booting=10,
    observe_unfilled=3,
    cluster_autoscaler=3600,
    consolidation=10,
    refresh=3600,
)
# Calls that wait inside calls that wait: beyond this many, a call takes no time.
DEEPEST = 2


@dataclass
class Faults:
    """Odds for each call, and the most seconds that things take."""

    api_error: float = 0
    cloud_error: float = 0
    crash: float = 0
    stale_read: float = 0
    watch_lag: float = 0
    call_time: float = 0
    outages: dict = field(default_factory=dict)  # the error that a cloud group's calls raise


class Killed(BaseException):
    pass


class FaultyProcess(Process):
    def __init__(self, run):
        self.run, self.dice = run, run.dice
        self.alive, self.stepping, self.depth = True, False, 0
        self.streams = defaultdict(float)
        options = Options(pod_deletion_cost=run.ranks_pods, surge=run.may_surge)
        super().__init__(run.world, PACE, options, job_time=0.01)

    def kill(self):
        if self.alive:
            self.alive = False
            self.world.api.watchers.remove(self.watch)
            self.run.restart()

    def step(self):
        if self.stepping:  # its thread is in a call
            self.world.clock.after(0.2, self.wake)
        elif self.alive:
            self.stepping = True
            try:
                super().step()
            except ApiError:
                self.world.clock.after(0.5, self.wake)
            except Killed:
                pass
            self.stepping = False
            self.run.checks.after_step()

    def spawn(self, job):
        def run():
            with suppress(Killed):
                if self.alive:
                    job()

        super().spawn(run)

    def run_all(self, jobs):
        super().run_all(self.dice.sample(jobs, len(jobs)))

    def watch(self, kind, old, new):
        """Each watch keeps its order. Pods have two, and a binding is a deletion to the first."""
        was, now = (
            bool(obj and kind is Kind.POD and obj["spec"].get("nodeName")) for obj in (old, new)
        )
        if old and now and not was:
            self._later((kind, False), partial(self._leave_pending, old["metadata"]["uid"]))
        self._later((kind, was or now), partial(super().watch, kind, old, new))

    def _later(self, stream, deliver):
        clock, lag = self.world.clock, self.run.faults.watch_lag * self.dice.random() ** 3
        self.streams[stream] = max(self.streams[stream], clock.now + lag)
        clock.at(self.streams[stream], deliver)

    def _leave_pending(self, uid):
        if self.inventory.delete_pending(uid):
            self.reconciler.changed()

    def get(self, *args):
        return self._api_call(partial(super().get, *args))

    def list(self, *args):
        return self._api_call(partial(super().list, *args))

    def patch(self, kind, name, patch, **where):
        send = partial(super().patch, kind, name, patch, **where)
        return self._api_call(partial(self.run.checks.patch, kind, name, where, send), write=True)

    def evict(self, namespace, name, uid):
        send = partial(super().evict, namespace, name, uid)
        self._api_call(partial(self.run.checks.evict, name, send), write=True)

    def create_event(self, event):
        name = event["involvedObject"]["name"]
        self.run.checks.wrote("event", name, event["message"], event["reason"])

    def synchronise(self, kind):
        def check():
            stored = self.world.api.objects[kind].values()
            live = {o["metadata"]["uid"]: o for o in stored if "nodeName" not in o["spec"]}
            if kind is Kind.NODE:
                self.run.checks.listed_nodes = set(self.world.workloads.hosts)
            held = self.inventory.uids(kind, bound=False)
            for uid in sorted(held - live.keys()):
                if kind is Kind.POD:
                    self._leave_pending(uid)
                elif self.inventory.discard(kind, [uid]):
                    self.reconciler.changed()
            lacking = [obj for uid, obj in live.items() if kind is Kind.NODE and uid not in held]
            for node in lacking:
                Process.watch(self, kind, None, node)
            return bool(held - live.keys() or lacking)

        return self._api_call(check)

    def provider(self):
        return FaultyCloud(self)

    def _api_call(self, effect, write=False):
        errors = [ApiError("the API server did not answer"), *[Conflict("modified")] * write]
        return self.call(effect, self.run.faults.api_error, errors, seconds=0.1, write=write)

    def call(self, effect, odds, errors, *, seconds, write):
        """The first of the errors leaves it open whether the call took effect."""
        self._wait(seconds, write)
        if self.dice.random() >= odds:
            result = effect()
            self._wait(seconds, write)
            return result
        error = self.dice.choice(errors)
        if write and error is errors[0] and self.dice.random() < 0.6:
            with suppress(ApiError):
                effect()
        self.run.note("fault", repr(error))
        raise error

    def _wait(self, seconds, may_crash):
        faults, clock = self.run.faults, self.world.clock
        # A cloud call on another thread would not hold up a pass.
        if faults.call_time and self.depth < DEEPEST and not (self.stepping and seconds >= 1):
            self.depth += 1
            clock.run_until(clock.now + seconds * faults.call_time * self.dice.random())
            self.depth -= 1
        if may_crash and self.dice.random() < faults.crash:
            self.kill()
        if not self.alive:
            raise Killed


class FaultyCloud:
    def __init__(self, process):
        self.process, self.run, self.cloud = process, process.run, process.world.cloud

    def describe(self, spec):
        group = self.cloud.describe(spec).id
        return self._call(group, partial(self.cloud.describe, spec))

    def prepare(self, spec):
        pass

    def release(self, spec, delete=False):
        pass

    def observe(self, groups):
        return self.run.checks.observe(partial(self._observe, groups))

    def _observe(self, groups):
        outages = self.run.faults.outages
        try:
            seen = self._call(None, lambda: {g: self.run.reads.read(g) for g in groups})
        except CloudError as error:
            seen = dict.fromkeys(groups, error)
        return {group: outages.get(group) or seen[group] for group in groups}

    def launch(self, group, order):
        launch = partial(self.run.checks.launch, group, order)
        if self.process.dice.random() < self.run.faults.cloud_error / 3:
            with self.run.checks.changing(group, self.process):
                self.run.checks.sent(group, order)
                self.run.world.clock.after(self.process.dice.uniform(1, 8), launch)
                self.run.note("fault", "a launch times out, and lands late")
                raise RetryLater("timed out")

        def send():
            self.run.checks.sent(group, order)
            self.run.checks.sets_size(group, order, self.run.reads.read(group))
            return launch()

        return self._change(group, send)

    def withdraw(self, group, keep, only_failed):
        self._change(group, partial(self.run.checks.withdraw, group))

    def terminate(self, group, provider_ids):
        self._change(group, partial(self.run.checks.terminate, group, provider_ids))

    def _change(self, group, effect):
        self.run.reads.note(group)
        with self.run.checks.changing(group, self.process):
            return self._call(group, effect, write=True)

    def _call(self, group, effect, write=False):
        if error := self.run.faults.outages.get(group):
            raise type(error)(*[error.reason] if hasattr(error, "reason") else [], str(error))
        errors = [RetryLater("timed out"), Throttled("rate exceeded")]
        return self.process.call(
            effect, self.run.faults.cloud_error, errors, seconds=1, write=write
        )
