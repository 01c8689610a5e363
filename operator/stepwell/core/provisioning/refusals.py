"""Stops buying for pods that stay pending beside a node that should take them.

Either the scheduler knows a rule that the model does not, or the group's nodes are not what its
template says. More of the same nodes would stay just as empty.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from stepwell.core.model.causes import obstacles
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.memory import Refusal
from stepwell.core.model.nodes import Overrides
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.model.resources import total
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.builder import NodeInfoBuilder
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState

# Far above the scheduler's longest back-off, which is 10 s.
CONFIRMED_AFTER = 60
# A node unlike its template may be one bad machine, so its group is tried again far sooner.
RETRY_AFTER, RETRY_MISMATCH_AFTER = 6 * 3600, 1800


_NO_GROUP = ""

Found = tuple[str, Refusal]  # with the group whose status stores it


def apply(
    fleet: Fleet,
    builder: NodeInfoBuilder,
    ledger: Ledger,
    waiting: Iterable[Demand],
    unstored: tuple[Refusal, ...],
) -> tuple[Refusal, ...]:
    """Set the demands' obstacles and the groups' refusals. Returns those that no group stores."""
    demands = {demand.shape.key: demand for demand in waiting}
    if not demands and not any(state.memory.refusals for state in fleet.groups.values()):
        return ()
    settled = {info.name: info for info in ledger.infos if _is_settled(info)}
    by_group: dict[str, list[Refusal]] = defaultdict(list)

    def impose(found: list[Found]) -> None:
        for name, refusal in found:
            _impose(refusal, demands[refusal.shape], name)
            by_group[name].append(refusal)

    impose(_standing(fleet, ledger, demands, settled, unstored))
    impose(_new(fleet, builder, ledger, demands, settled, unstored))
    for name, state in fleet.groups.items():
        if by_group[name] or state.memory.refusals:
            state.memory = replace(state.memory, refusals=tuple(by_group[name]))
    return tuple(by_group[_NO_GROUP])


def _standing(
    fleet: Fleet,
    ledger: Ledger,
    demands: Mapping[str, Demand],
    settled: Mapping[str, NodeInfo],
    unstored: tuple[Refusal, ...],
) -> list[Found]:
    """The confirmed refusals of earlier passes that still hold."""
    known = [(_NO_GROUP, refusal) for refusal in unstored if refusal.confirmed]
    for name, state in fleet.groups.items():
        current = state.group.generation
        known += [(name, each) for each in state.memory.refusals if each.generation == current]
    standing = []
    for name, refusal in known:
        demand = demands.get(refusal.shape)
        if demand and _stands(refusal, demand, settled.get(refusal.node), ledger, fleet.now):
            fleet.timers.requeue_at(_expiry(refusal))
            standing.append((name, refusal))
    return standing


def _new(
    fleet: Fleet,
    builder: NodeInfoBuilder,
    ledger: Ledger,
    demands: Mapping[str, Demand],
    settled: Mapping[str, NodeInfo],
    unstored: tuple[Refusal, ...],
) -> list[Found]:
    """The refusals that this pass finds, for the demands that have no obstacle yet."""
    suspected = {refusal.shape: refusal for refusal in unstored}
    vacant = [info for info in settled.values() if _is_as_delivered(info)]
    among = np.array([info.name in settled for info in ledger.infos], np.bool_)
    found = []
    for key, demand in demands.items():
        witness = next((pod for pod in demand.pods if not pod.node), None)
        if witness and not demand.obstacle:
            found += _mismatches(builder, demand, witness, vacant, settled.values(), fleet.now)
            # A gang's pods rightly stay pending beside nodes with room, until its last has come.
            roomy = ledger.candidates(demand.shape, _is_settled, among=among)
            if not demand.shape.gang and (info := next(roomy, None)):
                found += _suspect(fleet, info, witness, suspected.get(key))
    return found


def _is_settled(info: NodeInfo) -> bool:
    marks = info.node.marks if info.node else None
    open_to_all = marks is not None and not marks.has_hold_taint and not marks.drain
    return info.origin is Origin.EXISTING and info.usable and open_to_all


def _is_as_delivered(info: NodeInfo) -> bool:
    node = info.node
    untouched = node is not None and not node.cordoned and node.overrides == Overrides()
    return bool(info.state) and info.is_empty and untouched


def _expiry(refusal: Refusal) -> float:
    return refusal.since + (RETRY_MISMATCH_AFTER if refusal.mismatch else RETRY_AFTER)


def _unfit(shape: Shape, info: NodeInfo) -> Obstacle | None:
    """Why the node could not take the pod even if it ran nothing but its DaemonSets."""
    daemons = [pod.shape for pod in info.bound_pods if pod.daemon]
    used = total(each.requests for each in (*daemons, *info.daemons))
    return filters.vacant_obstacle(shape, info, used)


def _stands(
    refusal: Refusal, demand: Demand, info: NodeInfo | None, ledger: Ledger, now: float
) -> bool:
    if now >= _expiry(refusal) or all(pod.uid != refusal.pod for pod in demand.pods):
        return False
    if info is None:
        return True  # the node was given back unused
    if refusal.mismatch:
        return bool(_unfit(demand.shape, info))
    return bool(ledger.capacity(demand.shape, info)) and not ledger.obstacle(demand.shape, info)


def _impose(refusal: Refusal, demand: Demand, group: str) -> None:
    if refusal.mismatch:
        demand.group_obstacles[group] = obstacles.UnlikeTemplate(refusal.node, refusal.mismatch)
    elif refusal.confirmed:
        said = next(pod.scheduler_message for pod in demand.pods if pod.uid == refusal.pod)
        demand.obstacle = obstacles.RefusedByScheduler(refusal.node, said)


def _mismatches(
    builder: NodeInfoBuilder,
    demand: Demand,
    witness: Pod,
    vacant: list[NodeInfo],
    settled: Collection[NodeInfo],
    now: float,
) -> list[Found]:
    """The groups whose new nodes cannot take the pod, though their template could."""
    shape = demand.shape
    unlike: dict[GroupState, list[NodeInfo]] = defaultdict(list)
    for info in vacant:
        assert info.state
        is_news = _came_after(info, witness) and info.group_name not in demand.group_obstacles
        expected = builder.from_template(info.state, info.zone)
        if is_news and _unfit(shape, info) and not _unfit(shape, expected):
            unlike[info.state].append(info)
    found = []
    for state, bad in unlike.items():
        good = [info for info in settled if info.state is state and not _unfit(shape, info)]
        # One odd machine among sound ones is not held against the group.
        if not any(len(bad) == 1 or _came_after(info, witness) for info in good):
            why, generation = str(_unfit(shape, bad[0])), state.group.generation
            refusal = Refusal(shape.key, witness.uid, bad[0].name, now, True, why, generation)
            found.append((state.name, refusal))
    return found


def _came_after(info: NodeInfo, pod: Pod) -> bool:
    return info.node is not None and info.node.created >= pod.created


def _suspect(fleet: Fleet, info: NodeInfo, witness: Pod, earlier: Refusal | None) -> list[Found]:
    """A pod that could be bound now, and is not. If that lasts, the scheduler refuses the node."""
    same = earlier is not None and (earlier.pod, earlier.node) == (witness.uid, info.name)
    since = earlier.since if earlier and same else fleet.now
    fleet.timers.requeue_at(since + CONFIRMED_AFTER)
    confirmed = fleet.now >= since + CONFIRMED_AFTER
    generation = info.state.group.generation if info.state else 0
    refusal = Refusal(witness.shape.key, witness.uid, info.name, since, confirmed, "", generation)
    return [(info.group_name if confirmed else _NO_GROUP, refusal)]
