"""Follows the zones of a group that cannot be aimed: which the cloud skips, and which are dead."""

from collections import Counter
from collections.abc import Iterator, Sequence

from stepwell.core.state.boots import owed_zones
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage
from stepwell_providers.values import Failure, FailureCause

# One machine that fails to join says little about its zone.
_FAILURES_OF_A_DEAD_ZONE = 2


def is_left_to_the_cloud(state: GroupState) -> bool:
    return len(state.zones) > 1 and not state.can_aim


def passed_over(
    state: GroupState, arrivals: Sequence[MachineStatus], now: float
) -> Iterator[Failure]:
    """The zones that were hoped for and were the emptiest, and that the cloud skipped."""
    if state.awaited or not arrivals:
        return
    machines = _machines_by_zone(state)
    fullest = max(machines[status.machine.zone] for status in arrivals)
    for zone in owed_zones(state):
        if zone and fullest >= machines[zone] + 2:
            yield Failure(
                FailureCause.UNKNOWN, "the cloud chose fuller zones for its machines", now, zone
            )


def write_off_dead_zones(state: GroupState) -> None:
    """A zone whose machines never join stays the emptiest, so it would get every retry.

    Its machines are given no pods, and are left to fill it, so that the next ones land elsewhere.
    """
    failed = {
        b.zone: b.failures for b in state.memory.backoffs if b.cause is FailureCause.NEVER_JOINED
    }
    sound = [zone for zone in state.zones if zone not in failed]
    if not (failed and sound):
        return
    machines = _machines_by_zone(state)
    for status in state.machines:
        zone = status.machine.zone
        # If it is getting more than its share, the others have nothing to give.
        is_balanced = machines[zone] <= min(machines[each] for each in sound) + 1
        is_dead = failed.get(zone, 0) >= _FAILURES_OF_A_DEAD_ZONE
        is_unborn = status.stage is Stage.BOOTING and status.node is None
        status.written_off = is_dead and is_balanced and is_unborn


def _machines_by_zone(state: GroupState) -> Counter[str]:
    return Counter(status.machine.zone for status in state.live_machines)
