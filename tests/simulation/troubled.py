"""The simulator's world, with a cloud that can fail in ways that no replay asks of it."""

from dataclasses import dataclass, field, fields, replace
from functools import partial

from stepwell.simulator.cloud import NEXT_TRY, SimCloud
from stepwell.simulator.machines import SimGroup
from stepwell.simulator.world import World
from stepwell_providers.values import MachineState


@dataclass(slots=True, eq=False)
class TroubledGroup(SimGroup):
    silent: bool = False  # a raised size brings neither a machine nor a failure
    dead_zones: frozenset = frozenset()  # where its new machines never join
    updating: bool = False
    leaving: list = field(default_factory=list)
    version: int = 1  # of its template
    has_broken_template: bool = False  # so that its new machines never join
    versions: dict = field(default_factory=dict)  # by machine name: the one that it was made from

    def has_drifted(self, name):
        return self.versions.get(name, self.version) != self.version


class TroubledCloud(SimCloud):
    shutdown_time = 0  # for which an ended machine is still listed

    def add(self, group):
        super().add(TroubledGroup(*(getattr(group, each.name) for each in fields(group))))

    def _fill(self, group):
        if group.silent and len(group.live) < group.desired:
            self._tries[group].set(self._clock.now + NEXT_TRY)
            self.on_change()
        else:
            super()._fill(group)

    def _boot(self, machine):
        group = machine.group
        group.versions.setdefault(machine.name, group.version)
        if machine.listing.zone not in group.dead_zones and not group.has_broken_template:
            super()._boot(machine)

    def _end(self, machine):
        super()._end(machine)
        if self.shutdown_time:
            leaving, listing = (
                machine.group.leaving,
                replace(machine.listing, state=MachineState.LEAVING),
            )
            leaving.append(listing)
            self._clock.after(self.shutdown_time, partial(leaving.remove, listing))

    def _observation(self, group):
        seen = super()._observation(group)
        live = (replace(each, drifted=group.has_drifted(each.name)) for each in seen.machines)
        machines = (*live, *group.leaving)
        return replace(
            seen, machines=machines, updating=group.updating, template=str(group.version)
        )


class TroubledWorld(World):
    cloud_type = TroubledCloud
