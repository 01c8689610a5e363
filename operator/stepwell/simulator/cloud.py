"""A cloud that keeps the provider contract, in virtual time."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from stepwell.simulator.clock import Alarm, VirtualClock
from stepwell.simulator.kubelets import Kubelets
from stepwell.simulator.machines import SimGroup, SimMachine
from stepwell.simulator.spot_market import SpotMarket
from stepwell_providers.contract import GroupSpec
from stepwell_providers.values import (
    CapacityType,
    Description,
    Failure,
    FailureCause,
    Machine,
    Notice,
    NoticeKind,
    Observation,
    Order,
    Receipt,
)

# A group that lacks machines tries for them this soon, and again this often.
_FIRST_TRY, NEXT_TRY = 5, 60
_SPOT_NOTICE = 120  # seconds from a spot machine's warning to its end


class SimCloud:
    def __init__(self, clock: VirtualClock, kubelets: Kubelets, spot_market: SpotMarket) -> None:
        self._clock, self._kubelets, self._spot_market = clock, kubelets, spot_market
        self._by_id: dict[str, SimGroup] = {}
        self._tries: dict[SimGroup, Alarm] = {}
        self.groups: dict[str, SimGroup] = {}  # by NodeGroup
        self.on_change: Callable[[], None] = lambda: None  # for changes that no call asked for
        self.on_notice: Callable[[Notice], None] = lambda notice: None

    def add(self, group: SimGroup) -> None:
        self.groups[group.name] = group = self._by_id.setdefault(group.description.id, group)
        self._tries[group] = Alarm(self._clock, partial(self._fill, group))
        self.resize(group, max(group.desired, group.minimum))

    def resize(self, group: SimGroup, desired: int) -> None:
        group.desired = desired
        if desired > len(group.live):
            self._tries[group].set(self._clock.now + _FIRST_TRY)

    def interrupt(self, machine: SimMachine, notice: float) -> None:
        """Its group replaces it, unless it is terminated first."""
        if machine.ended_at is not None or machine.interrupted:
            return
        now, machine.interrupted = self._clock.now, True
        self._kubelets.warn(machine)
        self._clock.after(notice, partial(self._reclaim, machine))
        if notice:
            self.on_notice(Notice(machine.name, NoticeKind.INTERRUPTION, now, now + notice))

    # The provider contract.

    def describe(self, spec: GroupSpec) -> Description:
        return self.groups[spec.name].description

    def prepare(self, spec: GroupSpec) -> None:
        """This cloud picks no victim, and all its groups exist."""

    def release(self, spec: GroupSpec, *, delete: bool = False) -> None:
        """There is no setting to undo."""

    def observe(self, groups: Sequence[str]) -> Mapping[str, Observation]:
        return {name: self._observation(self._by_id[name]) for name in groups}

    def launch(self, group: str, order: Order) -> Receipt:
        found = self._by_id[group]
        if found.size >= order.target:
            return Receipt(order.count)
        if not found.synchronous:
            self.resize(found, min(order.target, found.maximum))
            return Receipt(max(0, found.desired - order.base))
        if order.token not in found.receipts:
            found.receipts[order.token] = self._launch_now(found, order)
        return found.receipts[order.token]

    def withdraw(self, group: str, keep: Sequence[str] = (), *, only_failed: bool = False) -> None:
        """This cloud's reads never lag, and it tells no failed machine from one that is coming."""
        found = self._by_id[group]
        self.resize(found, min(found.desired, max(len(found.live), found.minimum)))

    def terminate(self, group: str, provider_ids: Sequence[str]) -> None:
        found = self._by_id[group]
        for machine in [m for m in found.live if m.listing.provider_id in provider_ids]:
            self._end(machine)
            self.resize(found, max(found.desired - 1, found.minimum))

    def _launch_now(self, group: SimGroup, order: Order) -> Receipt:
        accepted, failures = 0, {}
        zones, room = list(Counter(order.zones).elements()), max(0, group.maximum - group.size)
        for wanted in zones[:room]:
            if zone := _stocked_zone(group, wanted):
                group.desired += 1
                accepted += 1
                self._start(group, zone)
            else:
                blamed = wanted if _stocked_zone(group) else ""
                failures[blamed] = self._shortage(blamed)
        return Receipt(accepted, tuple(failures.values()))

    def _fill(self, group: SimGroup) -> None:
        while len(group.live) < group.desired:
            zone = _stocked_zone(group)
            if not zone:
                group.failures = (*group.failures[-2:], self._shortage(""))
                self._tries[group].set(self._clock.now + NEXT_TRY)
                break
            self._start(group, zone)
        self.on_change()

    def _shortage(self, zone: str) -> Failure:
        return Failure(FailureCause.SOLD_OUT, "there is no capacity", self._clock.now, zone)

    def _start(self, group: SimGroup, zone: str) -> None:
        now, name = self._clock.now, f"{group.name}-{len(group.history) + 1}"
        taken = {machine.seat for machine in group.live}
        seat = next(seat for seat in itertools.count() if seat not in taken)
        listing = Machine(f"simulated:///{zone}/{name}", zone, launched_at=now)
        machine = SimMachine(name, group, listing, seat, now)
        group.live.append(machine)
        group.history.append(machine)
        self._boot(machine)
        if group.description.capacity_type is CapacityType.SPOT:
            warned_at = self._spot_market.interruption(group.name, seat, now)
            self._clock.at(warned_at, partial(self.interrupt, machine, _SPOT_NOTICE))

    def _boot(self, machine: SimMachine) -> None:
        self._kubelets.boot(machine, self._spot_market.boot_time(machine.name))

    def _reclaim(self, machine: SimMachine) -> None:
        if machine.ended_at is None:
            self._end(machine)
            self.resize(machine.group, machine.group.desired)
            self.on_change()

    def _end(self, machine: SimMachine) -> None:
        group, machine.ended_at = machine.group, self._clock.now
        group.live.remove(machine)
        self._kubelets.stop(machine)

    def _observation(self, group: SimGroup) -> Observation:
        listings = tuple(machine.listing for machine in group.live)
        failures = group.failures if group.desired > len(group.live) else ()
        return Observation(group.desired, group.minimum, group.maximum, listings, failures)


def _stocked_zone(group: SimGroup, wanted: str = "") -> str:
    """The zone wanted or, if none is, the group's emptiest. Empty if none of those has stock."""
    zones = [
        z for z in ([wanted] if wanted else group.description.zones) if z not in group.sold_out
    ]
    return min(zones, key=lambda z: sum(m.listing.zone == z for m in group.live), default="")
