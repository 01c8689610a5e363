"""Counts the machines that the cloud takes or warns about against their group and zone, once each.

`model/risk.py` says what the count means.
"""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from stepwell.core.model.memory import GroupMemory, Interruptions
from stepwell.core.model.node_settings import capacity_type_of
from stepwell.core.model.nodes import Node
from stepwell.core.model.provider_ids import zone_of
from stepwell.core.model.risk import has_a_pool_in_each_zone, weight_at
from stepwell.core.model.snapshot import NOTICE_LIFETIME
from stepwell.core.state import orders
from stepwell.core.state.group_state import GroupState
from stepwell_providers.values import CapacityType, Machine, Observation

# A smaller pool counts as this large, so that one interruption alone never has it avoided.
_SMALLEST_POOL = 3
# A machine that is lost this young is weighed against the others that are, as the pool's old
# machines say nothing of what a purchase would get now.
_YOUNG = 30 * 60
_NEGLIGIBLE = 0.001


def follow(
    state: GroupState,
    before: GroupMemory,
    warned: Collection[str],
    nodes: Sequence[Node],
    now: float,
) -> None:
    """`before` is the memory that this pass began with, and `nodes` carry the group's label."""
    seen = state.view.observation
    if seen is None:
        return
    if state.memory.interrupted:
        state.memory = _without_the_recreated(state.memory, seen)
    lost = {machine.name: machine for machine in _vanished(state, seen, before, nodes)}
    if warned:
        lost |= {machine.name: machine for machine in seen.machines if machine.name in warned}
    if news := [machine for name, machine in lost.items() if name not in state.memory.interrupted]:
        machines = {machine.name: machine for machine in _known_machines(state, before)} | lost
        state.memory = _with_counted(state.memory, news, list(machines.values()), now)
    # Forgetting waits for another change, so that it never costs a write of its own.
    if (state.memory.interruptions or state.memory.interrupted) and state.memory != before:
        state.memory = _without_the_faded(state.memory, seen, now)


def _without_the_recreated(memory: GroupMemory, seen: Observation) -> GroupMemory:
    """A VM that is recreated under its old name is another machine, which may count in its turn."""
    launched = {machine.name: machine.launched_at or 0 for machine in seen.machines}
    kept = {
        name: counted_at
        for name, counted_at in memory.interrupted.items()
        if launched.get(name, 0) <= counted_at + orders.CLOCK_SKEW
    }
    return memory if len(kept) == len(memory.interrupted) else replace(memory, interrupted=kept)


def _known_machines(state: GroupState, before: GroupMemory) -> Iterator[Machine]:
    """One that is new in this read may be the cloud's replacement for one that it took."""
    for status in state.live_machines:
        if status.node or status.machine.provider_id in before.booting:
            yield status.machine


def _with_counted(
    memory: GroupMemory, news: list[Machine], machines: list[Machine], now: float
) -> GroupMemory:
    records = {record.zone: record for record in memory.interruptions}
    zones = {machine.zone for machine in news} if has_a_pool_in_each_zone(memory) else ()
    for zone in {"", *zones}:
        pool = [machine for machine in machines if zone in ("", machine.zone)]
        young = {machine.name for machine in pool if now < (machine.launched_at or 0) + _YOUNG}
        weight = weight_at(records[zone], now) if zone in records else 0
        for machine in news:
            if zone in ("", machine.zone):
                weight += 1 / max(_SMALLEST_POOL, len(young if machine.name in young else pool))
        records[zone] = Interruptions(zone, round(weight, 6), now)
    return replace(
        memory,
        interruptions=tuple(records[zone] for zone in sorted(records)),
        interrupted={**memory.interrupted, **{machine.name: now for machine in news}},
    )


def _without_the_faded(memory: GroupMemory, seen: Observation, now: float) -> GroupMemory:
    """A name is kept for as long as a listing or a notice could have its machine counted again."""
    listed = {machine.name for machine in seen.machines} | memory.gone.keys()
    return replace(
        memory,
        interruptions=tuple(r for r in memory.interruptions if weight_at(r, now) >= _NEGLIGIBLE),
        interrupted={
            name: counted_at
            for name, counted_at in memory.interrupted.items()
            if name in listed or now < counted_at + NOTICE_LIFETIME
        },
    )


def _vanished(
    state: GroupState, seen: Observation, before: GroupMemory, nodes: Sequence[Node]
) -> Iterator[Machine]:
    """The spot machines that have just gone from under a Node that was in service."""
    departed = state.memory.gone.keys() - before.gone.keys()
    if not departed or not before.description or not _still_wants_them_all(state, seen, before):
        return
    for node in nodes:
        if node.machine_name in departed and not (node.marks.is_draining or node.cordoned):
            capacity_type = capacity_type_of(node.labels) or before.description.capacity_type
            if capacity_type is CapacityType.SPOT:
                yield Machine(node.provider_id, zone_of(node), launched_at=node.created)


def _still_wants_them_all(state: GroupState, seen: Observation, before: GroupMemory) -> bool:
    """Whether the group is neither being rolled nor scaled in, by Stepwell or anyone else."""
    size = max(before.size, orders.promised_size(before.request))
    return state.fresh and not seen.updating and seen.desired >= size
