"""Each thing that keeps nodes: how it is found, how it is lifted, and what the user would set."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from stepwell.core.disruption.limits import Limits
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.groups import Group, ScaleDown
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import GROUP_LABEL, Node
from stepwell.core.model.pods import Pod
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.group_state import GroupState

Lift = Callable[[Snapshot], Snapshot]


class Obstruction(NamedTuple):
    cause: str
    blockers: tuple[type[Blocker], ...]
    what: str
    fix: str
    lift: Lift | None  # None where nobody can tell how the pods would move
    # For what keeps no node by itself, and only limits where pods may go: the pods that show it.
    shown_by: Callable[[Node], Iterable[Pod]] = lambda node: ()


class Found(NamedTuple):
    nodes: set[str]
    workloads: set[str]


def _each_group(change: Callable[[Group], Group]) -> Lift:
    return lambda snapshot: replace(snapshot, groups=tuple(map(change, snapshot.groups)))


def _scale_down(**settings: Any) -> Lift:
    return _each_group(
        lambda group: replace(group, scale_down=replace(group.scale_down, **settings))
    )


def _each_pod(node_fields: dict[str, Any] | None = None, **fields: Any) -> Lift:
    def changed(node: Node) -> Node:
        pods = tuple(replace(pod, **fields) for pod in node.pods)
        lifted = replace(node, pods=pods, **node_fields or {})
        return node if lifted == node else lifted

    return lambda snapshot: replace(snapshot, nodes=tuple(map(changed, snapshot.nodes)))


def _all_ready(snapshot: Snapshot) -> Snapshot:
    lasting = tuple(each for each in snapshot.disruption_budgets if not each.allows_when_whole)
    return replace(_each_pod(ready=True)(snapshot), disruption_budgets=lasting)


def _kept_apart(node: Node) -> Iterator[Pod]:
    return (p for p in node.workloads if p.shape.anti_affinity or p.shape.own_host_spreads)


def _free_to_share(snapshot: Snapshot) -> Snapshot:
    shapes = {pod.shape.key: pod.shape for node in snapshot.nodes for pod in _kept_apart(node)}
    freed = {
        key: replace(
            shape,
            anti_affinity=(),
            spread=tuple(s for s in shape.spread if s not in shape.own_host_spreads),
        )
        for key, shape in shapes.items()
    }

    def changed(node: Node) -> Node:
        pods = (replace(pod, shape=freed.get(pod.shape.key, pod.shape)) for pod in node.pods)
        return replace(node, pods=tuple(pods))

    return replace(snapshot, nodes=tuple(map(changed, snapshot.nodes)))


def _uncordoned(snapshot: Snapshot) -> Snapshot:
    """A node that is left out of the assessment has no group, and stays as it is."""
    nodes = (replace(n, cordoned=False) if GROUP_LABEL in n.labels else n for n in snapshot.nodes)
    return replace(snapshot, nodes=tuple(nodes))


def _without_floors(group: Group) -> Group:
    scale_up = replace(group.scale_up, headroom_nodes=0)
    return replace(group, min_nodes=0, schedules=(), scale_up=scale_up)


def _free_to_shrink(group: Group) -> Group:
    settings = group.scale_down
    pace = (
        settings.max_unavailable if settings.max_unavailable.amount else ScaleDown().max_unavailable
    )
    settings = replace(settings, policy="Underutilized", max_unavailable=pace)
    return replace(group, scale_down=settings, paused="")


OBSTRUCTIONS = (
    Obstruction(
        "LocalData",
        (blockers.PodKeepsData,),
        "Pods with an emptyDir on disk, or a hostPath",
        "Set scaleDown.localData: Evict, or annotate the pods "
        'cluster-autoscaler.kubernetes.io/safe-to-evict: "true"',
        _scale_down(local_data="Evict"),
    ),
    Obstruction(
        "OptOut",
        (
            blockers.NodeOptedOut,
            blockers.PodOptedOut,
            blockers.PodOptedOutForNow,
            blockers.PodOptedOutUntilDone,
        ),
        "Pods or nodes that have opted out",
        "Remove the annotation do-not-disrupt, safe-to-evict or scale-down-disabled",
        _each_pod(
            {"do_not_disrupt": False},
            do_not_disrupt=False,
            do_not_disrupt_until=0,
            evict_on_completion=False,
        ),
    ),
    Obstruction(
        "Jobs",
        (blockers.PodRunsToCompletion,),
        "Jobs that are running now",
        "Let them finish, or set scaleDown.jobs: Evict if they can start again",
        _scale_down(jobs="Evict"),
    ),
    Obstruction(
        "DisruptionBudget",
        (blockers.NoDisruptionAllowed, blockers.TwoDisruptionBudgets),
        "PodDisruptionBudgets that allow nothing, or overlap",
        "Give each pod one budget, with maxUnavailable: 1 or a minAvailable under its replicas",
        lambda snapshot: replace(snapshot, disruption_budgets=()),
    ),
    Obstruction(
        "NoController",
        (blockers.PodHasNoController,),
        "Pods that no controller would recreate",
        "Run them from a Deployment, or annotate them "
        'cluster-autoscaler.kubernetes.io/safe-to-evict: "true"',
        _each_pod(controlled=True),
    ),
    Obstruction(
        "UnreadyReplicas",
        (blockers.LastReadyReplica, blockers.AllowanceInUse, blockers.SurgeNeedsWholeWorkload),
        "Workloads whose other replicas are not Ready",
        "Mend those replicas",
        _all_ready,
    ),
    Obstruction(
        "Surge",
        (blockers.CannotSurge,),
        "Pods that ask to surge, and cannot",
        "Set the Helm value surge.enabled, or remove the annotation stepwell.dev/surge",
        _each_pod(surge=None),
    ),
    Obstruction(
        "LocalVolume",
        (blockers.HoldsLocalVolume,),
        "PersistentVolumes on a node's own disk",
        "Delete the claims that no pod uses. A pod that uses one cannot move",
        _scale_down(local_volumes="Delete"),
    ),
    Obstruction(
        "Minimum",
        (blockers.AtMinimum,),
        "Groups at their minimum or headroom",
        "Lower minNodes, scaleUp.headroomNodes or a schedule",
        _each_group(_without_floors),
    ),
    Obstruction(
        "Policy",
        (blockers.PolicyNever,),
        "Groups that are paused, or may not drain busy nodes",
        "Remove stepwell.dev/paused, and set scaleDown.policy: Underutilized",
        _each_group(_free_to_shrink),
    ),
    Obstruction(
        "AntiAffinity",
        (),
        "Pods that must be kept apart",
        "Make the rule a preference, if the pods can share a node",
        _free_to_share,
        _kept_apart,
    ),
    Obstruction(
        "Cordoned",
        (),
        "Cordoned nodes, which take no more pods",
        "Uncordon or drain them",
        _uncordoned,
        lambda node: node.workloads if node.cordoned else (),
    ),
    Obstruction(
        "CannotJudge",
        (blockers.PodInGang, blockers.PodUnjudgeable),
        "Running gangs, and pods with a claim or a volume that Stepwell cannot follow",
        "Gangs, and device claims that are shared or do more than count, always stay. For the "
        "rest, if the input is a dump, add its pv, pvc, sc, deviceclasses, resourceslices, "
        "resourceclaims and resourceclaimtemplates",
        None,
    ),
)
_BY_BLOCKER = {kind: each for each in OBSTRUCTIONS for kind in each.blockers}


def find_obstructions(snapshot: Snapshot, memory: Memory, now: float) -> dict[Obstruction, Found]:
    """A pod shows only the first thing that keeps it, so each is lifted to see what is behind."""
    found: dict[Obstruction, Found] = {}
    while True:
        showing = _showing(snapshot, Fleet(snapshot, memory, now))
        new = {each: where for each, where in showing.items() if each not in found}
        if not new:
            return found
        found |= new
        for lift in filter(None, (each.lift for each in new)):
            snapshot = lift(snapshot)


def _showing(snapshot: Snapshot, fleet: Fleet) -> dict[Obstruction, Found]:
    limits = Limits(snapshot, fleet)
    found: dict[Obstruction, Found] = defaultdict(lambda: Found(set(), set()))
    for name, (state, status) in fleet.managed.items():
        assert status.node
        for blocker in (*limits.all_that_keeps(status.node), *_of_its_group(state)):
            if obstruction := _BY_BLOCKER.get(type(blocker)):
                found[obstruction].nodes.add(name)
                if isinstance(pod := getattr(blocker, "pod", None), Pod):
                    found[obstruction].workloads.add(pod.workload)
        for obstruction in OBSTRUCTIONS:
            if workloads := {each.workload for each in obstruction.shown_by(status.node)}:
                found[obstruction].nodes.add(name)
                found[obstruction].workloads.update(workloads)
    return found


def _of_its_group(state: GroupState) -> Iterator[Blocker]:
    if state.headroom or 0 < len(state.machines) <= state.minimum:
        yield blockers.AtMinimum(state.minimum)
    if _free_to_shrink(state.group) != state.group:
        yield blockers.PolicyNever()
