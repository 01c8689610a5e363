"""What a fleet costs: node by node, in all, and namespace by namespace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from stepwell.core.assessment.values import Bill, NamespaceCost, NodeCost
from stepwell.core.model.node_settings import capacity_type_of
from stepwell.core.model.nodes import Node
from stepwell.core.reporting.idle import HOURS_A_MONTH, idle_share, room_for_workloads, share_taken
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell_providers.values import CapacityType


def node_costs(fleet: Fleet) -> list[NodeCost]:
    """Down the ladder, and the fullest of each group first."""
    order = list(fleet.groups)
    costs = (
        NodeCost(state.name, price, idle_share(node), is_spot(node, state), len(node.workloads))
        for state, node, price in _priced(fleet)
    )
    return sorted(costs, key=lambda each: (order.index(each.group), each.idle_share))


def bill_of(costs: Iterable[NodeCost]) -> Bill:
    prices = [each.hourly_cost for each in costs]
    return Bill(len(prices), round(sum(prices), 6))


def pods_on_spot(costs: Iterable[NodeCost]) -> int:
    return sum(each.pods for each in costs if each.is_spot)


def by_namespace(fleet: Fleet) -> list[NamespaceCost]:
    """The part of a node that is not idle is shared among its pods, by how much each takes."""
    hourly: dict[str, float] = defaultdict(float)
    for _, node, price in _priced(fleet):
        room = room_for_workloads(node)
        shares = [share_taken(pod.shape.requests, room) for pod in node.workloads]
        rate = price * (1 - idle_share(node)) / (sum(shares) or 1)
        for pod, share in zip(node.workloads, shares, strict=True):
            hourly[pod.shape.namespace] += rate * share
    costs = (NamespaceCost(name, monthly(cost)) for name, cost in hourly.items())
    return sorted(costs, key=lambda each: (-each.monthly_cost, each.name))


def monthly(hourly: float) -> float:
    return round(hourly * HOURS_A_MONTH, 2) + 0.0  # never a negative zero


def _priced(fleet: Fleet) -> Iterator[tuple[GroupState, Node, float]]:
    for state, status in fleet.managed.values():
        if status.node and status.price is not None:
            yield state, status.node, status.price


def is_spot(node: Node, state: GroupState) -> bool:
    """A spot group may have on-demand machines, so the node's own label comes first."""
    description = state.memory.description
    declared = description.capacity_type if description else None
    return (capacity_type_of(node.labels) or declared) is CapacityType.SPOT
