"""Keeps pods on the nodes that were bought for them.

A tight packing cannot be found again by filling its nodes greedily: some pods would be left over,
and bought for a second time. So each node's filling is remembered until the node is in use.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.model.memory import Promise
from stepwell.core.provisioning.progress import Progress
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState
from stepwell.core.state.machines import Stage

_Filling = tuple[str, frozenset[tuple[str, int]]]  # a zone, and the pods by shape key


class _Place(NamedTuple):
    """Room that was promised to so many pods of one shape."""

    info: NodeInfo
    pods: int
    has_strayed: bool = False  # from the zone that it was promised in


def honour(fleet: Fleet, ledger: Ledger, demands: Mapping[str, Demand]) -> None:
    """Plan pods on held nodes, then on every other promised node."""
    _seat_successors(ledger, demands)
    places = _Places(demands)
    unheld: dict[str, list[NodeInfo]] = defaultdict(list)
    holds: dict[str, Counter[_Filling]] = defaultdict(Counter)
    for info in ledger.infos:
        if not info.state or not ledger.is_open(info):
            continue
        if info.node and (pods := _held_for(info)):
            places.add(info, Counter(pods) - Counter(pod.shape.key for pod in info.node.pods))
            info.hold = True
            holds[info.group_name][info.zone, frozenset(pods.items())] += 1
        elif _awaits_pods(info, fleet.now) and not info.needed:  # a booked node only looks vacant
            unheld[info.group_name].append(info)
    for name, state in fleet.groups.items():
        if state.memory.promises:
            _hand_out(places, unheld[name], _outstanding(state.memory.promises, holds[name]))
    places.fill(ledger, Progress(fleet, ledger.infos))


def _seat_successors(ledger: Ledger, demands: Mapping[str, Demand]) -> None:
    """A node that a trade holds takes the pods that it is kept for, and no others."""
    for info in ledger.infos:
        if info.node and (filling := info.node.marks.kept_for) is not None:
            for key, places in info.vacant_places(filling).items():
                if (demand := demands.get(key)) and ledger.is_open(info) and not demand.obstacle:
                    waiting = sum(not pod.node for pod in demand.pods) - ledger.placed[key]
                    ledger.fill_node(demand.shape, info, min(places, waiting))
            ledger.close(info)


class _Places:
    def __init__(self, demands: Mapping[str, Demand]) -> None:
        self._demands = demands
        self._by_shape: dict[str, list[_Place]] = defaultdict(list)
        self._unclaimed = Counter({key: demand.unplaced() for key, demand in demands.items()})

    def add(self, info: NodeInfo, pods: Mapping[str, int], has_strayed: bool = False) -> None:
        for key, n in pods.items():
            self._by_shape[key].append(_Place(info, n, has_strayed))
            self._unclaimed[key] -= n

    def are_all_waiting(self, pods: Mapping[str, int]) -> bool:
        return bool(pods) and all(self._unclaimed[key] >= n for key, n in pods.items())

    def fill(self, ledger: Ledger, progress: Progress) -> None:
        """Affinity and spread held once already, in an order that is not kept.

        They are only checked again if a pod or a node is not where it was promised.
        """
        doubtful = []
        for key, places in self._by_shape.items():
            if not (demand := self._demands.get(key)) or demand.obstacle:
                continue
            demand.has_unseen_pods = self._unclaimed[key] < 0 and not progress.is_calm(key)
            is_intact = self._unclaimed[key] >= 0 or demand.has_unseen_pods
            for place in places:
                if demand.shape.rules and (place.has_strayed or not is_intact):
                    doubtful.append((demand, place))
                else:
                    _plan(ledger, demand, place, in_any_order=True)
        while sum(_plan(ledger, *each, in_any_order=False) for each in doubtful):
            doubtful = [(d, place) for d, place in doubtful if _vacancies(d, place)]
        for info in {p.info for places in self._by_shape.values() for p in places if p.has_strayed}:
            info.promised = dict(info.honoured)


def _vacancies(demand: Demand, place: _Place) -> int:
    return min(demand.unplaced(), place.pods - place.info.honoured.get(demand.shape.key, 0))


def _plan(ledger: Ledger, demand: Demand, place: _Place, *, in_any_order: bool) -> int:
    shape, info = demand.shape, place.info
    placed = ledger.fill_node(shape, info, _vacancies(demand, place), in_any_order=in_any_order)
    if placed:
        info.honoured[shape.key] = info.honoured.get(shape.key, 0) + placed
    return placed


def _held_for(info: NodeInfo) -> Mapping[str, int]:
    return info.node.marks.hold.pods if info.node and info.node.marks.hold else {}


def _outstanding(promises: Sequence[Promise], holds: Counter[_Filling]) -> list[Promise]:
    """One entry for each promised node that no hold stands for. Those for a zone come first."""
    zones = sorted({zone for zone, _ in holds})
    outstanding = []
    for promise in sorted(promises, key=lambda promise: not promise.zone):
        pods, nodes = frozenset(promise.pods.items()), promise.nodes
        for zone in [promise.zone] if promise.zone else zones:
            taken = min(nodes, holds[zone, pods])
            holds[zone, pods] -= taken
            nodes -= taken
        outstanding += [promise] * nodes
    return outstanding


def _awaits_pods(info: NodeInfo, now: float) -> bool:
    node = info.node
    if info.origin is Origin.UPCOMING or node is None:
        return True
    return not node.workloads and not node.marks.drain and node.is_fresh(now)


def _hand_out(places: _Places, infos: list[NodeInfo], promises: list[Promise]) -> None:
    """The nodes that are furthest along get the promises whose pods are all still waiting."""
    vacant: dict[str, list[NodeInfo]] = {}  # by zone, the furthest along last
    for info in reversed(infos):
        vacant.setdefault(info.zone, []).append(info)

    def give(promise: Promise, *, anywhere: bool = False) -> bool:
        """Returns whether a node was left for it."""
        zones = [promise.zone] if promise.zone and not anywhere else vacant
        queues = [vacant[zone] for zone in zones if vacant.get(zone)]
        if queues:
            info = min(queues, key=lambda queue: queue[-1].index).pop()
            info.promised, info.hold, info.gang = promise.pods, promise.hold, promise.gang
            places.add(info, promise.pods, has_strayed=promise.zone not in ("", info.zone))
        return bool(queues)

    put_off, strays = [], []
    for promise in promises:
        if not (places.are_all_waiting(promise.pods) and give(promise)):
            put_off.append(promise)
    for promise in put_off:
        if not give(promise):
            strays.append(promise)
    for promise in strays:
        give(promise, anywhere=True)


def remember(state: GroupState, infos: list[NodeInfo], now: float) -> None:
    """Store the promises that stand for these nodes of the group."""
    if state.view.observation is None:
        return  # nothing is known that could replace them
    counts = Counter(
        (info.zone, tuple(sorted(pods.items())), info.hold, info.gang)
        for info in infos
        if (pods := _pods_to_promise(info, now)) is not None
    )
    promises = tuple(
        Promise(zone, nodes, dict(pods), hold, gang)
        for (zone, pods, hold, gang), nodes in sorted(counts.items())
    )
    if promises != state.memory.promises:
        state.memory = replace(state.memory, promises=promises)


def _pods_to_promise(info: NodeInfo, now: float) -> Mapping[str, int] | None:
    """None for a node that is in use, or on its way out."""
    if info.status and info.status.stage is Stage.UNWANTED:
        return None
    if pods := _held_for(info):
        return pods
    if info.origin is not Origin.EXISTING or (info.assigned and _awaits_pods(info, now)):
        return info.filling()
    return None
