"""The operator in a replay, where months must pass in minutes. It makes no pass that can wait."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace

from stepwell.controller.context import Pace
from stepwell.core.model.snapshot import Options
from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import Json
from stepwell.simulator.clock import Alarm
from stepwell.simulator.process import REACTION, Process
from stepwell.simulator.world import World
from stepwell_providers.values import Notice

# The cloud says when it has changed, so nothing is polled.
_NEVER = Pace(**{field.name: math.inf for field in fields(Pace)})
_SHORTEST_PERIOD, _LONGEST_PERIOD = 30, 300
_CLOUD_CALL = 1  # seconds that each takes


def _consolidation_period(world: World) -> float:
    """Savings are looked for twice in the shortest `after`, so a wait may begin that much late."""
    waits = [each.group.scale_down.after / 2 for each in world.groups.values()]
    return max(_SHORTEST_PERIOD, min([_LONGEST_PERIOD, *waits]))


class FastForwardProcess(Process):
    def __init__(self, world: World, options: Options) -> None:
        self._writing = False
        self._glance = Alarm(world.clock, self._step_if_urgent)
        self._period = _consolidation_period(world)
        super().__init__(world, replace(_NEVER, consolidation=self._period), options, _CLOUD_CALL)
        world.cloud.on_change = self._look_again
        world.cloud.on_notice = self._heed

    def wake(self) -> None:
        self._glance.set(self.world.clock.now + REACTION)

    def _step_if_urgent(self) -> None:
        """A change can wait for the next consolidation, unless pods wait or nodes drain or hold."""
        workloads = self.world.workloads
        marks = (host.node.marks for host in workloads.hosts.values() if host.alive)
        urgent = workloads.pending or any(each.drain or each.hold for each in marks)
        now = self.world.clock.now
        consolidate_at = min(self.reconciler.cadence.next_consolidation(), now + self._period)
        self.alarm.set(now if urgent else consolidate_at)

    def watch(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if not self._writing:  # the reply to a write says the same
            super().watch(kind, old, new)

    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Json | Sequence[Json],
        *,
        namespace: str = "",
        subresource: str = "",
    ) -> Json:
        self._writing = True
        try:
            return super().patch(kind, name, patch, namespace=namespace, subresource=subresource)
        finally:
            self._writing = False

    def _look_again(self) -> None:
        self.reconciler.clouds.refresh()
        super().wake()

    def _heed(self, notice: Notice) -> None:
        self.reconciler.notices.deliver([notice])
        super().wake()
