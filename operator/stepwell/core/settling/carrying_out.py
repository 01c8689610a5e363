"""What the cluster looks like once a plan's machines have come and its drains have finished."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.disruption.reschedule import reschedule_as_the_scheduler_would
from stepwell.core.model.disruption import Drain
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import FRESH, Marks, Node, nodes_by_group
from stepwell.core.model.plan import Plan
from stepwell.core.model.pods import Pod
from stepwell.core.model.selectors import HOSTNAME, ZONE
from stepwell.core.model.snapshot import Snapshot, with_nodes
from stepwell.core.scheduling.builder import NodeInfoBuilder
from stepwell.core.scheduling.demand import classes
from stepwell.core.scheduling.node_info import NodeInfo
from stepwell.core.scheduling.opening import open_for_demand
from stepwell.core.state.fleet import Fleet


class Outcome(NamedTuple):
    snapshot: Snapshot
    evictions: int


def carry_out(
    snapshot: Snapshot, memory: Memory, plan: Plan, decided: Memory, now: float
) -> Outcome | None:
    """None if nothing comes of the plan."""
    marks = {change.node.name: change.marks for change in plan.node_changes}
    if not (plan.purchases or plan.planned or any(each.drain for each in marks.values())):
        return None
    bought = list(_bought(snapshot, plan, decided, now))
    grown = with_nodes(snapshot, [*snapshot.nodes, *(node for node, _ in bought)])
    moves = _Moves(grown, memory, marks, {node.name: pods for node, pods in bought}, now)
    moves.seat_pending_pods()
    moves.drain_nodes()
    return moves.outcome()


def _bought(
    snapshot: Snapshot, plan: Plan, decided: Memory, now: float
) -> Iterator[tuple[Node, Mapping[str, int]]]:
    """Each new node, with the pods that were promised to it."""
    taken, members = {node.name for node in snapshot.nodes}, nodes_by_group(snapshot.nodes)
    for group in (purchase.group for purchase in plan.purchases):
        template, memory = plan.groups[group].template, decided.groups[group]
        assert template and memory.description
        names = (name for n in count(1) if (name := f"{group}-new-{n}") not in taken)
        zones = [node.labels.get(ZONE) for node in members[group]]
        for promise in (each for each in memory.promises for _ in range(each.nodes)):
            name, zone = next(names), promise.zone or min(memory.description.zones, key=zones.count)
            zones.append(zone)
            labels = {**template.labels, **memory.description.labels_in(zone), HOSTNAME: name}
            node = Node(
                name, name, f"settled:///{name}", template.allocatable, labels, template.taints
            )
            yield replace(node, created=now, ready_changed=now - FRESH), promise.pods


class _Moves:
    """A drain whose pods the scheduler would strand is undone, as the operator would undo it."""

    def __init__(
        self,
        snapshot: Snapshot,
        memory: Memory,
        marks: Mapping[str, Marks],
        promised: Mapping[str, Mapping[str, int]],
        now: float,
    ) -> None:
        self._snapshot = snapshot
        fleet = Fleet(snapshot, memory, now)
        self._ledger, self._waiting = open_for_demand(snapshot, NodeInfoBuilder(snapshot, fleet))
        infos = {info.name: info for info in self._ledger.infos}
        self._new = {infos[name]: pods for name, pods in promised.items()}
        self._drains = {infos[name]: each.drain for name, each in marks.items() if each.drain}
        self._shunned = {infos[name] for name, each in marks.items() if each.repels_softly}
        self._closed: set[NodeInfo] = set(self._drains)
        self._gone: set[NodeInfo] = set()
        self._evicted: list[Pod] = []

    def seat_pending_pods(self) -> None:
        demands = {demand.shape.key: demand for demand in classes(self._waiting, self._ledger)}
        for info, pods in self._new.items():
            for key, places in pods.items():
                self._ledger.fill_node(demands[key].shape, info, places, in_any_order=True)
        for demand in (each for each in demands.values() if not each.obstacle):
            self._ledger.fill(demand.shape, demand.unplaced(), self._is_open)

    def drain_nodes(self) -> None:
        trades: dict[str, list[NodeInfo]] = defaultdict(list)
        for info, drain in self._drains.items():
            trades[drain.trade.id if drain.trade else info.name].append(info)
        unclaimed = [info for info, pods in self._new.items() if not pods]
        moves = [(old, _claim(self._drains[old[0]], unclaimed)) for old in trades.values()]
        self._closed.update(info for _, new in moves for info in new)
        for old, new in moves:
            self._move(old, new)

    def _move(self, old: list[NodeInfo], new: Mapping[NodeInfo, Mapping[str, int]]) -> None:
        held = {info: pods for info, pods in new.items() if pods}
        self._closed -= new.keys() - held.keys()
        choices = (lambda info: info not in self._shunned and self._is_open(info), self._is_open)
        if reschedule_as_the_scheduler_would(self._ledger, old, choices, held):
            self._closed.update(new)
            self._gone.update(new)
            return
        self._closed -= new.keys()
        self._gone.update(old)
        self._evicted += (pod for info in old if info.node for pod in info.node.workloads)

    def _is_open(self, info: NodeInfo) -> bool:
        return info not in self._closed

    def outcome(self) -> Outcome | None:
        homeless: dict[str, list[Pod]] = defaultdict(list)
        for pod in (*self._waiting, *self._evicted):
            homeless[pod.shape.key].append(pod)
        staying = [info for info in self._ledger.infos if info not in self._gone]
        nodes = sorted((_with_its_pods(info, homeless) for info in staying), key=lambda n: n.name)
        pending = tuple(pod for pods in homeless.values() for pod in pods)
        is_same_fleet = self._gone == self._new.keys()  # whatever was bought was given up again
        if is_same_fleet and len(pending) == len(self._waiting):
            return None
        settled = replace(with_nodes(self._snapshot, nodes), pending=pending)
        return Outcome(settled, len(self._evicted))


def _claim(drain: Drain, unclaimed: list[NodeInfo]) -> dict[NodeInfo, Mapping[str, int]]:
    """The nodes that were bought for the drain's trade, each with the pods that it is held for."""
    claimed = {}
    for coming in drain.trade.coming if drain.trade else ():
        alike = (
            i for i in unclaimed if i.group_name == coming.group and coming.zone in ("", i.zone)
        )
        if info := next(alike, None):
            unclaimed.remove(info)
            claimed[info] = coming.pods
    return claimed


def _with_its_pods(info: NodeInfo, homeless: dict[str, list[Pod]]) -> Node:
    """Takes them out of `homeless`. A pod that was pending is taken to turn Ready."""
    node = info.node
    assert node
    if not info.planned_pods:
        return node
    arrivals = [homeless[key].pop() for key, pods in info.planned_pods.items() for _ in range(pods)]
    bound = (replace(pod, node=node.name, ready=pod.ready or not pod.node) for pod in arrivals)
    return replace(node, pods=(*node.pods, *bound))
