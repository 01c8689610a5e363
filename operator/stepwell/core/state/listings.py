"""Checks a cloud group's listing against what is known, since a read may be older than the last.

A machine that a listing leaves out is put back while there is evidence of it, and one that was
seen leaving stays gone. If the group's size has gone backwards too, the read is *behind*: nothing
is bought or given back on its word. Doubt has an end, because others change the group as well.
"""

import dataclasses
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.model.disruption import Phase
from stepwell.core.model.memory import GroupMemory
from stepwell.core.model.node_settings import capacity_type_of
from stepwell.core.model.nodes import Node
from stepwell.core.model.provider_ids import zone_in, zone_of
from stepwell.core.model.snapshot import CloudFault, FaultKind
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.orders import LISTING_LAG
from stepwell_providers.values import Machine, MachineState, Observation

# A Ready node outweighs the listing for this long. Kubernetes notices a dead one in under a minute.
_READY_NODE_TRUSTED = 300
_BEHIND = "the cloud's listing is older than one that it gave before"


def cross_check(
    state: GroupState, nodes: Sequence[Node], is_precious: Callable[[Node], bool], now: float
) -> None:
    """Mend the group's view and memory. `nodes` are those that carry its label."""
    view, memory, read = state.view, state.memory, state.view.observation
    if read is None or view.inferred or not any([nodes, read.machines, memory.size, memory.gone]):
        return
    # Only a doubt that further reads have failed to dispel may run out.
    doubted_since = now if view.read_fault or memory.doubted_since is None else memory.doubted_since
    mended = _mend(state, read, nodes, is_precious, doubted_since, now)
    if mended.seen is not read:
        behind = CloudFault(FaultKind.BEHIND, doubted_since, message=_BEHIND)
        fault = view.read_fault or (behind if mended.is_behind else None)
        state.view = replace(view, observation=mended.seen, read_fault=fault)
    gone = _gone(memory, mended.seen, mended.unlisted, now)
    since = doubted_since if mended.is_in_doubt and not view.read_fault else None
    if (gone, since) != (memory.gone, memory.doubted_since):
        state.memory = replace(memory, gone=gone, doubted_since=since)


class _Mended(NamedTuple):
    seen: Observation  # the read itself, if nothing speaks against it
    unlisted: list[Node]  # the group's nodes whose machines the read leaves out
    is_behind: bool
    is_in_doubt: bool


def _mend(
    state: GroupState,
    read: Observation,
    nodes: Sequence[Node],
    is_precious: Callable[[Node], bool],
    doubted_since: float,
    now: float,
) -> _Mended:
    memory = state.memory
    listed = {machine.name for machine in read.machines}
    unlisted = [node for node in nodes if node.provider_id and node.machine_name not in listed]
    seen = _without_the_returned(read, memory, now)
    has_returned = seen is not read

    missing: dict[str, Machine] = {}
    promised = 0
    if now < doubted_since + LISTING_LAG:
        missing |= {m.name: m for m in _still_booting(state, read, listed, unlisted, now)}
        promised = _still_promised(memory, seen, nodes)
    if now < doubted_since + _READY_NODE_TRUSTED:
        missing |= _alive(unlisted, memory)

    true_size = _size_if_behind(read, memory, seen.live + len(missing) + promised, has_returned)
    if true_size is not None:
        seen = dataclasses.replace(seen, desired=true_size)
    vacancies = max(0, min(seen.desired, memory.size) - seen.live)
    restored = list(missing.values())[:vacancies]
    is_in_doubt = seen is not read or bool(restored)
    # A stopped VM is listed as one yet to be made, and withdrawing that would delete its disks.
    stopped = [node for node in unlisted if node.machine_name not in missing and is_precious(node)]
    restored += map(_machine_of, stopped[: vacancies - len(restored)])
    if restored:
        seen = dataclasses.replace(seen, machines=(*seen.machines, *restored))
    return _Mended(seen, unlisted, true_size is not None, is_in_doubt)


def _size_if_behind(
    read: Observation, memory: GroupMemory, vouched_for: int, has_returned: bool
) -> int | None:
    """The size to believe in place of the read's, if the read's has gone backwards."""
    expected = min(memory.size, vouched_for)
    if read.size < expected:
        return memory.size if has_returned else expected
    if has_returned and read.size > memory.size:
        return memory.size
    return None


def deadlines(memory: GroupMemory) -> Iterator[float]:
    yield from (since + LISTING_LAG for since in memory.gone.values())
    if memory.doubted_since is not None:
        yield from (memory.doubted_since + wait for wait in (LISTING_LAG, _READY_NODE_TRUSTED))


def _without_the_returned(read: Observation, memory: GroupMemory, now: float) -> Observation:
    def has_returned(machine: Machine) -> bool:
        left_at = memory.gone.get(machine.name)
        if left_at is None or machine.state is MachineState.LEAVING:
            return False
        is_recreated = (machine.launched_at or 0) > left_at
        return now < left_at + LISTING_LAG and not is_recreated

    if not memory.gone or not any(map(has_returned, read.machines)):
        return read
    machines = tuple(
        dataclasses.replace(m, state=MachineState.LEAVING) if has_returned(m) else m
        for m in read.machines
    )
    return dataclasses.replace(read, machines=machines)


def _still_booting(
    state: GroupState, read: Observation, listed: Container[str], nodes: Sequence[Node], now: float
) -> Iterator[Machine]:
    """The machines that Stepwell ordered and has seen, unless a new failure explains their loss."""
    memory, timeout = state.memory, state.group.scale_up.provision_timeout
    terminated = {node.machine_name for node in nodes if _may_be_terminated(node)}
    for provider_id, boot in memory.booting.items():
        machine = Machine(provider_id, zone_in(provider_id))
        is_wanted = boot.ordered and not boot.surplus and now < boot.since + timeout
        if is_wanted and machine.name not in listed and machine.name not in terminated:
            news = max(boot.since, memory.last_failure_at)
            if all(failure.at <= news for failure in read.failures):
                yield machine


def _still_promised(memory: GroupMemory, seen: Observation, nodes: Sequence[Node]) -> int:
    """The machines that the cloud has accepted an order for, and has yet to make."""
    unfilled = memory.unfilled
    if not unfilled or not unfilled.ordered or unfilled.given_up_at is not None:
        return 0
    joined = {node.machine_name for node in nodes}
    arrivals = sum(
        m.state is not MachineState.LEAVING and m.name not in joined
        for m in seen.machines
        if m.provider_id not in memory.booting
    )
    return max(0, unfilled.machines - arrivals)


def _alive(unlisted: Sequence[Node], memory: GroupMemory) -> dict[str, Machine]:
    """By name: the machines that a Ready node proves to exist."""
    return {
        node.machine_name: _machine_of(node)
        for node in unlisted
        if node.ready and not (node.machine_name in memory.gone or _may_be_terminated(node))
    }


def _may_be_terminated(node: Node) -> bool:
    drain = node.marks.drain
    if drain is None or drain.phase is not Phase.EVICTING:
        return node.deleting
    return node.is_vacated or drain.reason.traits.unstoppable


def _machine_of(node: Node) -> Machine:
    return Machine(node.provider_id, zone_of(node), capacity_type=capacity_type_of(node.labels))


def _gone(
    memory: GroupMemory, seen: Observation, unlisted: Sequence[Node], now: float
) -> dict[str, float]:
    """When each machine left. It is kept while its listing or Node lingers, or a read may lag."""
    lingering = [m.name for m in seen.machines if m.state is MachineState.LEAVING]
    lingering += (node.machine_name for node in unlisted)
    lingering += (Machine(provider_id, "").name for provider_id in memory.booting)
    lingering += (name for name, since in memory.gone.items() if now < since + LISTING_LAG)
    if not lingering:
        return {}
    live = {m.name for m in seen.machines if m.state is not MachineState.LEAVING}
    return {name: memory.gone.get(name, now) for name in lingering if name not in live}
