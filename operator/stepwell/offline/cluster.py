"""Objects in, and what a pass needs out: a snapshot and a memory."""

import gc
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from stepwell.core.model.memory import Backoff, GroupMemory, Memory
from stepwell.core.model.nodes import GROUP_LABEL, Node
from stepwell.core.model.pods import Pod
from stepwell.core.model.provider_ids import machine_of
from stepwell.core.model.snapshot import CloudView, Options, Snapshot
from stepwell.manifests.errors import BadObject
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell.manifests.provenance import FILES
from stepwell.offline.errors import BadInput
from stepwell.offline.files import Manifest
from stepwell.offline.groups import Described, describe_group
from stepwell.offline.objects import relevant
from stepwell.offline.workloads import Workloads
from stepwell_providers.spelling import suggestion
from stepwell_providers.values import FailureCause, Machine, Observation

_FROM_FILES = Options(assume_daemons=True, slices=False).as_preview()


def load(manifests: Iterable[Manifest], now: float) -> tuple[Snapshot, Memory]:
    """Each group's cloud is taken to hold exactly the Nodes that carry its label."""
    inventory, workloads = Inventory(FILES), Workloads()
    groups: dict[str, Described] = {}
    with _no_collection():
        for kind, manifest in relevant(manifests):
            with _blaming(manifest):
                if kind is Kind.NODE_GROUP:
                    groups[manifest.name] = describe_group(manifest.body)
                if kind is None:
                    workloads.add(manifest)
                else:
                    inventory.put(kind, manifest.body)
                if manifest.kind == Kind.DEPLOYMENT.kind:
                    inventory.put(Kind.DEPLOYMENT, manifest.body)
                if kind is Kind.POD:
                    workloads.add_pod(manifest)
        _add_replicas(inventory, workloads)
        snapshot = inventory.snapshot()
    clouds, pending = _clouds(groups, snapshot.nodes), _made_now(snapshot.pending, now)
    return (
        replace(snapshot, pending=pending, clouds=clouds, options=_FROM_FILES),
        Memory(groups={name: each.memory for name, each in groups.items()}),
    )


def _add_replicas(inventory: Inventory, workloads: Workloads) -> None:
    for manifest, name, template, pods, claims in workloads.missing():
        with _blaming(manifest):
            inventory.add_replicas(manifest.namespace, name, template, pods, claims)


@contextmanager
def _blaming(manifest: Manifest) -> Iterator[None]:
    try:
        yield
    except (BadInput, BadObject) as error:
        raise manifest.error(error) from None
    except RecursionError:
        raise manifest.error("nested too deeply") from None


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
    unborn = {id(pod): pod for pod in pods if not pod.created}
    born = {key: replace(pod, created=now) for key, pod in unborn.items()}
    return tuple(born.get(id(pod), pod) for pod in pods)


def _clouds(groups: Mapping[str, Described], nodes: Sequence[Node]) -> dict[str, CloudView]:
    machines: dict[str | None, list[Machine]] = defaultdict(list)
    for node in nodes:
        machines[node.labels.get(GROUP_LABEL)].append(machine_of(node))
    return {
        name: CloudView(
            each.description,
            Observation(len(machines[name]), 0, each.group.max_nodes, tuple(machines[name])),
            inferred=True,
        )
        for name, each in groups.items()
    }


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
