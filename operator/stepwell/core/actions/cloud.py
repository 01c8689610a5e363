"""Chooses each group's one change in the cloud, and records a purchase as an intent."""

from collections import Counter
from collections.abc import Container
from uuid import NAMESPACE_URL, uuid5

from msgspec.structs import replace

from stepwell.core.model.memory import OpenOrder
from stepwell.core.model.plan import CloudChange, Launch, Retire, Terminate, Termination, Withdraw
from stepwell.core.model.provider_ids import NodeIndex
from stepwell.core.provisioning import promises
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin, by_group
from stepwell.core.state import orders
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import MachineStatus, Stage
from stepwell_providers.values import Observation, Order


def change_clouds(
    fleet: Fleet, ledger: Ledger, fallbacks: Container[str]
) -> dict[str, CloudChange]:
    """By group. Each group's memory is left with its order and its promises, to be stored first."""
    bought = by_group(ledger.planned_nodes())
    paid_for = by_group(info for info in ledger.infos if info.origin is not Origin.PLANNED)
    changes: dict[str, CloudChange] = {}
    for name, state in fleet.groups.items():
        if bought[name] and fleet.can_order(state):
            order = _place_order(state, bought[name], fleet.now)
            changes[name] = Launch(order, fallback=name in fallbacks)
            promises.remember(state, paid_for[name] + bought[name], fleet.now)
        elif state.group.deleting or not state.is_dormant:
            if change := _other_change(state, fleet):
                changes[name] = change
            promises.remember(state, paid_for[name], fleet.now)
    return changes


def _place_order(state: GroupState, infos: list[NodeInfo], now: float) -> Order:
    description = state.memory.description
    assert description
    zones = Counter(info.zone if state.can_aim else "" for info in infos)
    token = uuid5(NAMESPACE_URL, f"{description.id}/{state.size}/{len(infos)}/{now!r}")
    order = Order(str(token), state.size, dict(sorted(zones.items())))
    unfilled = state.memory.unfilled
    # A gap that was given up on, but that the cloud's minimum keeps open, gets a fresh start.
    still_awaited = unfilled if unfilled and unfilled.is_awaited else None
    state.memory = replace(state.memory, request=OpenOrder(order, now), unfilled=still_awaited)
    return order


def _other_change(state: GroupState, fleet: Fleet) -> CloudChange | None:
    """What the group does when it has nothing new to buy."""
    seen, opened, read_fault = state.view.observation, state.memory.request, state.view.read_fault
    if state.group.deleting and read_fault and read_fault.is_absence:
        return Retire() if state.writable and not state.view.busy else None
    if seen is None or not state.accepts_a_change:
        return None
    if opened:
        return Launch(opened.order, repeat=True) if opened.accepted is None else None
    return _shrinking(state, seen, fleet)


def _shrinking(state: GroupState, seen: Observation, fleet: Fleet) -> CloudChange | None:
    if orders.awaits_withdrawal(seen, state.memory, fleet.now):
        return _withdrawal(state)  # first, because a fallback waits for it
    if terminations := _terminations(state, fleet.nodes):
        return Terminate(terminations)
    awaits_needless_machines = state.group.deleting and state.awaited and not seen.updating
    if orders.withdrawable(seen, state.memory) or awaits_needless_machines:
        return _withdrawal(state)
    if state.group.deleting and all(map(_has_gone, state.machines)):
        return Retire()
    return None


def _terminations(state: GroupState, nodes: NodeIndex) -> tuple[Termination, ...]:
    """A machine with no node stays while some unpaired Node could be its own."""
    return tuple(
        Termination(
            status.machine,
            reason,
            status.node,
            verify=not reason.traits.unstoppable,
            is_dead=status.is_dead,
        )
        for status in state.machines
        if (reason := status.terminate_for)
        if status.node or not nodes.strangers(status.machine)
    )


def _has_gone(status: MachineStatus) -> bool:
    # A machine on standby counts as leaving, yet may run pods.
    return status.stage is Stage.LEAVING and not (status.node and status.node.workloads)


def _withdrawal(state: GroupState) -> Withdraw:
    unfilled = state.memory.unfilled
    only_failed = bool(unfilled and unfilled.in_part) and not state.group.deleting
    return Withdraw(tuple(status.machine for status in state.live_machines), only_failed)
