"""Objects in, and what a pass needs out: a snapshot and a memory."""

import gc
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from stepwell.core.model.memory import Backoff, GroupMemory, Memory
from stepwell.core.model.nodes import nodes_by_group
from stepwell.core.model.pods import Pod
from stepwell.core.model.snapshot import CloudView, Options, Snapshot, with_nodes
from stepwell.core.model.text import some
from stepwell.manifests.groups import may_surge
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell.manifests.membership import with_groups
from stepwell.manifests.provenance import FILES
from stepwell.offline.errors import BadInput
from stepwell.offline.files import THE_CLUSTER, Manifest
from stepwell.offline.groups import Described, describe_group
from stepwell.offline.objects import relevant
from stepwell.offline.workloads import Workloads
from stepwell_providers.spelling import suggestion
from stepwell_providers.values import FailureCause

_FROM_FILES = Options(assume_daemons=True, slices=False).as_preview()


class Loaded(NamedTuple):
    snapshot: Snapshot
    memory: Memory
    notes: list[str]  # what was left out


def load(manifests: Iterable[Manifest], now: float) -> Loaded:
    """Each group's cloud is taken to hold exactly the Nodes whose labels name it."""
    inventory, workloads = Inventory(FILES), Workloads()
    ladder: list[Manifest] = []
    with _no_collection():
        for kind, manifest in relevant(manifests):
            with manifest.blamed():
                if kind is Kind.NODE_GROUP:
                    ladder.append(manifest)
                if kind is None:
                    workloads.add(manifest)
                else:
                    inventory.put(kind, manifest.body)
                if (manifest.api_group, manifest.kind) == ("apps", Kind.DEPLOYMENT.kind):
                    inventory.put(Kind.DEPLOYMENT, manifest.body)
                if kind is Kind.POD:
                    workloads.add_pod(manifest)
        _add_replicas(inventory, workloads)
        snapshot = inventory.snapshot()
    nodes = with_groups(
        snapshot.nodes, [each.spec for each in inventory.groups().values() if each.spec]
    )
    pending = _made_now(snapshot.pending, now)
    options = replace(_FROM_FILES, surge=may_surge(inventory.groups().values()))
    snapshot = replace(snapshot, groups=(), nodes=nodes, pending=pending, options=options)
    members = nodes_by_group(nodes)
    groups, notes = [], [*workloads.skipped, *_what_is_missing(snapshot)]
    for manifest in ladder:
        try:
            groups.append(describe_group(manifest.body, members[manifest.name]))
        except BadInput as error:
            if manifest.source != THE_CLUSTER:
                raise manifest.error(error) from None
            notes.append(f"left out {manifest.error(error)}")
    return Loaded(*with_described(snapshot, Memory(), groups), notes)


def _what_is_missing(snapshot: Snapshot) -> Iterator[str]:
    is_claimed = (pod.shape.device_claims for node in snapshot.nodes for pod in node.pods)
    if snapshot.dra and not snapshot.dra.slices and any(is_claimed):
        yield "running pods claim devices, and the input has no ResourceSlice; add them"
    named = {pod.shape.gang for pod in snapshot.pending if pod.shape.gang}
    if absent := sorted(named - snapshot.gangs.keys()):
        yield f"the input has no PodGroup {some(absent)}, so those pods are planned singly"


def with_described(
    snapshot: Snapshot, memory: Memory, groups: Sequence[Described]
) -> tuple[Snapshot, Memory]:
    """Add these groups, each with the nodes that carry its label."""
    clouds = {each.group.name: CloudView(each.description) for each in groups}
    clouds = {**snapshot.clouds, **with_nodes(Snapshot(clouds=clouds), snapshot.nodes).clouds}
    ladder = sorted([*snapshot.groups, *(each.group for each in groups)], key=lambda g: g.name)
    memories = {**memory.groups, **{each.group.name: each.memory for each in groups}}
    return replace(snapshot, groups=tuple(ladder), clouds=clouds), replace(memory, groups=memories)


def _add_replicas(inventory: Inventory, workloads: Workloads) -> None:
    for manifest, name, template, pods, claims in workloads.missing():
        with manifest.blamed():
            inventory.add_replicas(manifest.namespace, name, template, pods, claims)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Loading makes no cycles, and the collector would scan a large dump again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _made_now(pods: Sequence[Pod], now: float) -> tuple[Pod, ...]:
    """A pod that does not exist yet has not waited through a dump's past shortages."""
    # One value may stand for many replicas, and must stay one value.
    unborn = {id(pod): pod for pod in pods if not pod.created}
    born = {key: replace(pod, created=now) for key, pod in unborn.items()}
    return tuple(born.get(id(pod), pod) for pod in pods)


def sold_out(snapshot: Snapshot, memory: Memory, places: Iterable[str], now: float) -> Memory:
    """The memory with a shortage that never ends in each GROUP or GROUP/ZONE."""
    groups = dict(memory.groups)
    for place in places:
        name, slash, zone = place.partition("/")
        cloud = snapshot.clouds.get(name)
        if cloud is None:
            hint = _hint(name, list(snapshot.clouds), "groups")
            raise BadInput(f"--unavailable {place}: there is no NodeGroup {name!r}{hint}")
        if slash and cloud.description and zone not in cloud.description.zones:
            hint = _hint(zone, cloud.description.zones, "zones")
            raise BadInput(f"--unavailable {place}: {name} is not in the zone {zone!r}{hint}")
        known = groups.get(name, GroupMemory())
        others = (backoff for backoff in known.backoffs if backoff.zone != zone)
        shortage = Backoff(zone, FailureCause.SOLD_OUT, "given as --unavailable", now, math.inf)
        groups[name] = replace(known, backoffs=(*others, shortage))
    return replace(memory, groups=groups)


def _hint(word: str, known: Sequence[str], plural: str) -> str:
    listed = f"; the {plural} are {', '.join(known)}" if known else ""
    return suggestion(word, known) or listed
