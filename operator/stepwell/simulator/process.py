"""One operator process: the real reconciler and inventory, with events for its threads."""

from collections.abc import Callable, Sequence

from stepwell.controller.context import Pace
from stepwell.controller.metrics import Metrics
from stepwell.controller.reconciler import Reconciler
from stepwell.core.model.snapshot import Options
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import Json
from stepwell.simulator.clock import Alarm
from stepwell.simulator.world import World
from stepwell_providers.contract import GroupSpec, NoticeQueue, Provider

# The least time between two steps.
REACTION = 0.05


class Process:
    """It is the reconciler's `Kube` and `Workers`. No call to it fails, and no watch lags."""

    def __init__(self, world: World, pace: Pace, options: Options, job_time: float) -> None:
        self.world = world
        self.inventory = Inventory()
        self._job_time = job_time
        self.alarm = Alarm(world.clock, self.step)
        self.reconciler = Reconciler(
            self.inventory,
            self,
            self,
            _OneCloud(self.provider),
            clock=lambda: world.clock.now,
            wake=self.wake,
            metrics=Metrics(),
            options=options,
            pace=pace,
        )
        for kind, objects in world.api.objects.items():
            for obj in objects.values():
                self.inventory.put(kind, obj)
        world.api.watchers.append(self.watch)
        self.wake()

    def wake(self) -> None:
        self.alarm.set(self.world.clock.now + REACTION)

    def step(self) -> None:
        due = self.reconciler.step()
        if due > self.world.clock.now + REACTION:
            self.alarm.set(due)
        else:
            self.wake()

    def watch(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if new:
            matters = self.inventory.put(kind, new)
        else:
            matters = old is not None and self.inventory.delete(kind, old)
        if matters:
            self.reconciler.changed()

    def provider(self) -> Provider:
        return self.world.cloud

    def spawn(self, job: Callable[[], None]) -> None:
        self.world.clock.after(self._job_time, job)

    def run_all(self, jobs: Sequence[Callable[[], None]]) -> None:
        for job in jobs:
            job()

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json:
        return self.world.api.get(kind, name, namespace)

    def list(self, kind: Kind, field_selector: str = "") -> Sequence[Json]:
        node = field_selector.removeprefix("spec.nodeName=")
        objects = self.world.api.objects[kind].values()
        return [obj for obj in objects if not node or obj["spec"].get("nodeName") == node]

    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Json | Sequence[Json],
        *,
        namespace: str = "",
        subresource: str = "",
    ) -> Json:
        return self.world.api.patch(kind, name, patch, namespace=namespace, subresource=subresource)

    def evict(self, namespace: str, name: str, uid: str) -> None:
        self.world.workloads.evict(namespace, name, uid)

    def create_event(self, event: Json) -> None:
        """Nobody reads them here."""

    def synchronise(self, kind: Kind) -> bool:
        return False


class _OneCloud:
    def __init__(self, provider: Callable[[], Provider]) -> None:
        self._provider = provider

    def get(self, spec: GroupSpec) -> Provider:
        return self._provider()

    def notice_queue(self, name_or_url: str, region: str) -> NoticeQueue:
        raise LookupError("the simulated cloud hands over its notices, and has no queue")
