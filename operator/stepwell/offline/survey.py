"""Gives every priced node a group: the NodeGroup that it is in, or else one that is inferred."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import GROUP_LABEL, Node, nodes_by_group
from stepwell.core.model.pods import DaemonSet, Pod
from stepwell.core.model.selectors import INSTANCE_TYPE, Requirement
from stepwell.core.model.snapshot import CloudView, Snapshot, with_nodes
from stepwell.core.model.templates import Template, template_of
from stepwell.manifests import cloud_labels
from stepwell.manifests.membership import in_group
from stepwell.offline.cluster import with_described
from stepwell.offline.imports.nodes import infer_groups, is_passing, left_out_note


class LeftOut(Struct, frozen=True, rename="camel"):
    node: str
    instance_type: str
    reason: str


class Survey(NamedTuple):
    snapshot: Snapshot
    memory: Memory
    inferred: list[str]  # the groups' names
    unpriced: list[LeftOut]
    skipped: list[LeftOut]  # no autoscaler buys these

    def notes(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for each in (*self.unpriced, *self.skipped):
            by_reason[each.reason].append(each.node)
        for reason, names in by_reason.items():
            yield left_out_note(names, reason)


def survey(snapshot: Snapshot, memory: Memory) -> Survey:
    """The nodes that are left out keep their pods, and take no more."""
    given = {group.name for group in snapshot.groups}
    found = infer_groups([n for n in snapshot.nodes if n.labels.get(GROUP_LABEL) not in given])
    # An inferred group of a NodeGroup's name is that one: `import nodes` wrote it.
    new = [each.described for each in found.groups if each.draft.name not in given]
    placed = {n.name: in_group(n, each.draft.name) for each in found.groups for n in each.nodes}
    nodes = tuple(placed.get(node.name, node) for node in snapshot.nodes)
    snapshot, memory = with_described(replace(snapshot, nodes=nodes), memory, new)
    unpriced = [*_left_out(found.unknown), *_without_a_price(snapshot)]
    inferred = [each.group.name for each in new]
    return Survey(snapshot, memory, inferred, unpriced, _left_out(found.skipped))


def for_assessment(found: Survey) -> Snapshot:
    """No pod may move to a machine whose cost is on neither side."""
    snapshot = found.snapshot
    aside = {each.node for each in (*found.unpriced, *found.skipped)}
    nodes = [_set_aside(n) if n.name in aside else _undisturbed(n) for n in snapshot.nodes]
    templates = templates_of(snapshot)
    groups = tuple(
        g if templates[g.name].price else replace(g, max_nodes=0) for g in snapshot.groups
    )
    daemon_sets = (*snapshot.daemon_sets, *_daemon_sets_from_pods(snapshot, nodes))
    return with_nodes(replace(snapshot, groups=groups, daemon_sets=daemon_sets), nodes)


def templates_of(snapshot: Snapshot) -> dict[str, Template]:
    described = (
        (group, snapshot.clouds.get(group.name, CloudView()).description)
        for group in snapshot.groups
    )
    return {group.name: template_of(group, cloud) for group, cloud in described if cloud}


def _left_out(by_reason: Mapping[str, Sequence[Node]]) -> list[LeftOut]:
    return [
        LeftOut(node.name, cloud_labels.instance_type(node), reason)
        for reason, nodes in by_reason.items()
        for node in nodes
    ]


def _without_a_price(snapshot: Snapshot) -> Iterator[LeftOut]:
    members = nodes_by_group(snapshot.nodes)
    for name, template in templates_of(snapshot).items():
        for node in members[name]:
            instance_type = node.labels.get(INSTANCE_TYPE, "")
            if template.of_type(instance_type).price is None:
                yield LeftOut(
                    node.name, instance_type, f"{name} has no known price; set hourlyPrice"
                )


def _set_aside(node: Node) -> Node:
    labels = {key: value for key, value in node.labels.items() if key != GROUP_LABEL}
    return replace(node, labels=labels, cordoned=True)


def _undisturbed(node: Node) -> Node:
    """As it would be with its present autoscaler stopped."""
    return replace(node, taints=tuple(taint for taint in node.taints if not is_passing(taint)))


def _daemon_sets_from_pods(snapshot: Snapshot, nodes: Sequence[Node]) -> Iterator[DaemonSet]:
    """The DaemonSets that the input has only pods of, each kept out of the groups that lack it."""
    known = {each.workload for each in snapshot.daemon_sets}
    samples: dict[str, Pod] = {}
    groups = defaultdict(set)
    for node in nodes:
        for pod in node.pods:
            if pod.owner_kind == "DaemonSet" and pod.workload not in known:
                samples[pod.workload] = pod
                groups[pod.workload].add(node.labels.get(GROUP_LABEL, ""))
    in_use = {node.labels.get(GROUP_LABEL, "") for node in nodes} - {""}
    for workload, pod in samples.items():
        never_in = Requirement(GROUP_LABEL, "NotIn", tuple(sorted(in_use - groups[workload])))
        yield DaemonSet(workload, pod.shape.requiring(never_in))
