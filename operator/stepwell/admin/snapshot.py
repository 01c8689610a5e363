"""One read of the cluster, for commands that reason as the operator does.

What the operator last saw of each cloud group is rebuilt from the NodeGroup's status and from its
Nodes. With no status, as under a dry run, the spec and the Nodes describe the group. The cloud is
asked only if they cannot.
"""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from stepwell.admin.unread import ask_the_cloud, with_members
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import GroupMemory, Memory
from stepwell.core.model.nodes import Node, nodes_by_group
from stepwell.core.model.provider_ids import NodeIndex, machine_of, zone_in
from stepwell.core.model.snapshot import (
    CloudFault,
    CloudView,
    ClusterAutoscaler,
    FaultKind,
    Options,
    Snapshot,
)
from stepwell.kube.client import Client
from stepwell.kube.errors import NotFound, Refused
from stepwell.manifests.groups import GroupObject, may_surge, stand_in
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import OPTIONAL, WATCHED, Kind
from stepwell.manifests.membership import completed, with_groups
from stepwell.manifests.status import read_memory
from stepwell.manifests.wire import Condition, Wire, decode, epoch
from stepwell_providers.contract import GroupSpec, Hooks, TellUser
from stepwell_providers.registry import Providers, describe_offline
from stepwell_providers.values import Description, Machine, Observation

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Reading(NamedTuple):
    snapshot: Snapshot
    memory: Memory


class _Counts(Wire):
    upcoming: int = 0
    minimum: int = 0
    maximum: int = sys.maxsize


class _Status(Wire):
    nodes: _Counts | None = None
    conditions: tuple[Condition, ...] = ()


def objects(api: Client) -> Iterator[tuple[Kind, Raw]]:
    """Everything that a pass looks at.

    Pods come first and NodeGroups last. A status then already covers the pods that were read, so
    a race with the operator does not show a purchase twice.
    """
    for kind in sorted(WATCHED, key=lambda kind: (kind is not Kind.POD, kind is Kind.NODE_GROUP)):
        try:
            for page in api.pages(kind, _UNFINISHED if kind is Kind.POD else ""):
                yield from ((kind, item) for item in page.items or ())
        except NotFound:  # `idle` and `assess` also run before Stepwell's own CRDs are installed
            if kind not in (*OPTIONAL, Kind.NODE_GROUP, Kind.NODE_BUDGET):
                raise
        except Refused:  # a role for people seldom names a CRD that may not exist
            if kind not in (*OPTIONAL, Kind.POD_TEMPLATE):
                raise


def read_cluster(api: Client, also: Callable[[Kind, Raw], None] = lambda *_: None) -> Reading:
    """`also` sees each object, for fields that the inventory does not keep."""
    inventory = Inventory()
    for kind, item in objects(api):
        inventory.put(kind, item)
        also(kind, item)
    groups = inventory.groups()
    for kind, item in deployments(api, groups.values()):
        inventory.put(kind, item)
    ladder = tuple(obj.group or stand_in(obj) for obj in groups.values())
    snapshot = replace(inventory.snapshot(), groups=ladder, options=options_for(groups.values()))
    return Reading(*with_clouds(snapshot, Memory(), groups.values()))


def options_for(groups: Iterable[GroupObject]) -> Options:
    """A command has no next pass, so it plans for the whole backlog at once."""
    return Options(slices=False, surge=may_surge(groups))


def deployments(api: Client, groups: Iterable[GroupObject]) -> Iterator[tuple[Kind, Raw]]:
    """As in the operator, Deployments are read only if pods may surge."""
    for page in api.pages(Kind.DEPLOYMENT) if may_surge(groups) else ():
        yield from ((Kind.DEPLOYMENT, item) for item in page.items or ())


def with_clouds(
    snapshot: Snapshot, memory: Memory, groups: Collection[GroupObject]
) -> tuple[Snapshot, Memory]:
    """Replace what is known of these groups' clouds with what their statuses say."""
    nodes = with_groups(snapshot.nodes, [obj.spec for obj in groups if obj.spec])
    members, providers = nodes_by_group(nodes), Providers(Hooks())
    clouds, memories, contested = dict(snapshot.clouds), dict(memory.groups), set()
    for obj in groups:
        if obj.group is None or obj.spec is None:
            continue
        status = decode(obj.status, _Status)
        stored = memories[obj.name] = read_memory(obj.status)
        description = stored.description or _predicted(completed(obj.spec, members[obj.name]))
        if description is None:
            fault = _fault(status)
            view = CloudView(read_fault=fault) if fault else ask_the_cloud(providers, obj.spec)
            clouds[obj.name], nodes = view, with_members(nodes, obj.name, view)
            continue
        machines = _machines(description, members[obj.name], stored)
        seen = _observation(obj.group, status, stored, machines)
        clouds[obj.name] = CloudView(description, seen, _fault(status), inferred=True)
        if _holds(status, "Conflict"):
            contested.add(description.name)
    autoscaler = ClusterAutoscaler(frozenset(contested)) if contested else None
    snapshot = replace(snapshot, nodes=nodes, clouds=clouds, cluster_autoscaler=autoscaler)
    return snapshot, replace(memory, groups=memories)


def _predicted(spec: GroupSpec) -> Description | None:
    try:
        description = describe_offline(spec)
    except TellUser:
        return None
    return description if description.zones else None


def _machines(cloud: Description, nodes: Sequence[Node], memory: GroupMemory) -> list[Machine]:
    zone = cloud.zones[0] if len(cloud.zones) == 1 else ""
    joined = NodeIndex(nodes)
    booting = [each for each in memory.booting if not joined.node_of(Machine(each, zone_in(each)))]
    return [*(Machine(provider_id, zone) for provider_id in booting), *map(machine_of, nodes)]


def _observation(
    group: Group, status: _Status, memory: GroupMemory, machines: Sequence[Machine]
) -> Observation:
    counts = status.nodes or _Counts()
    unfilled = max(0, counts.upcoming - len(memory.booting)) if memory.unfilled else 0
    # The status has the limits in force. The cloud's own show only where they are the tighter.
    return Observation(
        desired=len(machines) + unfilled,
        minimum=counts.minimum if counts.minimum > group.min_nodes else 0,
        maximum=counts.maximum if counts.maximum < group.max_nodes else sys.maxsize,
        machines=tuple(machines),
        updating=_holds(status, "Updating"),
    )


def _holds(status: _Status, kind: str) -> bool:
    return any(each.type == kind and each.holds for each in status.conditions)


def _fault(status: _Status) -> CloudFault | None:
    for each in status.conditions:
        if each.type == "Ready" and not each.holds:
            since = epoch(each.last_transition_time)
            return CloudFault(FaultKind.BROKEN, since, each.reason, each.message)
    return None
