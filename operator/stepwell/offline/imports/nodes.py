"""NodeGroups for the groups that a cluster's Nodes belong to, as far as their labels show."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from stepwell.core.model.nodes import Node, is_own_taint
from stepwell.core.model.resources import GPU, has_accelerator
from stepwell.core.model.selectors import OS, REGION
from stepwell.core.model.startup_taints import is_status_taint
from stepwell.core.model.text import count, some
from stepwell.manifests import cloud_labels as shown
from stepwell.manifests.kinds import Kind
from stepwell.manifests.membership import capacity_type_among
from stepwell.manifests.nodes import read_node
from stepwell.manifests.patches import taint_body
from stepwell.manifests.provenance import FILES
from stepwell.offline.errors import BadInput
from stepwell.offline.files import Manifest
from stepwell.offline.groups import Described, describe_group
from stepwell.offline.imports.draft import PLACEHOLDER, Draft, Imported, given, object_names, rank
from stepwell.offline.objects import relevant
from stepwell_providers.values import CapacityType, Taint

_GKE_GPU = "cloud.google.com/gke-accelerator"
# The cloud, the kubelet or an add-on gives a node the labels under these domains.
_NOT_THE_USERS = re.compile(
    r"([^/]+\.)?(kubernetes\.io|k8s\.io|k8s\.aws|amazonaws\.com|amazon\.com|aws\.com|eksctl\.io"
    r"|google\.com|gke\.io|karpenter\.sh|nvidia\.com|stepwell\.dev)/.*|node-lifecycle"
)
_KEPT = (
    shown.KARPENTER_POOL,
    shown.KARPENTER_CAPACITY,
    "karpenter.k8s.aws/instance-",
    shown.EKSCTL_GROUP,
)
_KUBERNETES_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_LEAST_MAXIMUM = 10


class Inferred(NamedTuple):
    draft: Draft
    described: Described
    nodes: list[Node]


class Inference(NamedTuple):
    groups: list[Inferred]  # down the ladder
    skipped: Mapping[str, list[Node]]  # those that no autoscaler buys, by what they are
    unknown: Mapping[str, list[Node]]  # those that no group can be made for, by why not


def read_nodes(manifests: Iterable[Manifest]) -> list[Node]:
    nodes = []
    for kind, manifest in relevant(manifests):
        if kind is Kind.NODE:
            with manifest.blamed():
                nodes.append(read_node(manifest.body, FILES))
    return nodes


def import_nodes(nodes: Sequence[Node]) -> Imported:
    if not nodes:
        raise BadInput(
            "the input has no Node; make it with:\n  kubectl get nodes -o json > nodes.json"
        )
    found = infer_groups(nodes)
    result = Imported([each.draft for each in found.groups])
    result.remarks += [
        left_out_note([node.name for node in each], why)
        for why, each in (*found.skipped.items(), *found.unknown.items())
    ]
    if not result.drafts:
        raise BadInput(f"no NodeGroup can be made: {'; '.join(result.remarks)}")
    result.remarks.append(
        "the types and zones are those that have a node now, and a group with no node is not here"
    )
    result.remarks.append(
        "labels that the cloud or an add-on sets are left out: the operator learns them from "
        "real nodes, and so does `plan` if it is given the Nodes"
    )
    if any(shown.KARPENTER_POOL in node.labels for each in found.groups for node in each.nodes):
        result.remarks.append(
            "Karpenter's nodes are in no cloud group, so Stepwell creates new groups, "
            "and leaves those nodes for you to drain"
        )
    return result


def left_out_note(nodes: Sequence[str], why: str) -> str:
    return f"left out {count(len(nodes), 'node')} ({why}): {some(nodes)}"


def infer_groups(nodes: Sequence[Node]) -> Inference:
    skipped, unknown, members = defaultdict(list), defaultdict(list), defaultdict(list)
    problems: dict[tuple[str, str, str], str] = {}
    for node in nodes:
        machine = _cloud_of(node), shown.instance_type(node), shown.zone(node)
        if what := shown.why_it_is_no_worker(node):
            skipped[what].append(node)
            continue
        if machine not in problems:
            problems[machine] = _why_it_cannot_be_described(node)
        if problems[machine]:
            unknown[problems[machine]].append(node)
        else:
            members[_identity(node)].append(node)
    names = object_names({key: _wanted_name(each[0]) for key, each in members.items()})
    groups = []
    for key, each in members.items():
        draft = _draft(names[key], each, _zones(each, nodes), max(_LEAST_MAXIMUM, len(nodes)))
        try:
            groups.append(Inferred(draft, describe_group(draft.manifest()), each))
        except BadInput as error:
            unknown[str(error)] += each
    groups.sort(key=lambda each: (-each.draft.spec["priority"], each.draft.name))
    return Inference(groups, skipped, unknown)


def _why_it_cannot_be_described(node: Node) -> str:
    if not (shown.instance_type(node) and shown.zone(node)):
        return "no label gives its instance type and zone"
    if not _cloud_of(node):
        return f"{shown.instance_type(node)} is on neither AWS nor GCP"
    try:
        describe_group(_draft("trial", [node], [shown.zone(node)], 1).manifest())
    except BadInput as error:
        is_type = str(error).startswith("spec.instanceTypes")
        return f"{shown.instance_type(node)} is not in the catalogue" if is_type else str(error)
    return ""


def _cloud_of(node: Node) -> str:
    """A dump may have been stripped of its provider IDs, and only AWS has a dot in its types."""
    scheme = node.provider_id.partition(":")[0]
    if scheme != "offline":
        return {"aws": "aws", "gce": "gcp"}.get(scheme, "")
    return "aws" if "." in shown.instance_type(node) else "gcp"


def _identity(node: Node) -> str:
    """Nodes with no cloud group to show are grouped by all that a pod could tell them apart by."""
    if label := shown.group_label(node):
        return f"{label}={node.labels[label]}"
    return repr((_wanted_name(node), sorted(_labels([node]).items()), _taints([node])))


def _wanted_name(node: Node) -> str:
    if name := shown.own_group(node):
        return name
    capacity_type = shown.capacity_type(node) or CapacityType.ON_DEMAND
    suffix = "" if capacity_type is CapacityType.ON_DEMAND else capacity_type.lower()
    parts = node.labels.get(shown.KARPENTER_POOL), shown.instance_type(node), suffix
    return "-".join(filter(None, parts)).replace(".", "-")


def _zones(members: Sequence[Node], cluster: Iterable[Node]) -> list[str]:
    """Any type of a Karpenter NodePool may be launched in any of that pool's zones."""
    if pool := members[0].labels.get(shown.KARPENTER_POOL):
        members = [node for node in cluster if node.labels.get(shown.KARPENTER_POOL) == pool]
    return sorted(set(map(shown.zone, members)) - {""})


def _draft(name: str, nodes: Sequence[Node], zones: list[str], maximum: int) -> Draft:
    capacity_type = capacity_type_among(nodes) or CapacityType.ON_DEMAND
    is_accelerator = any(has_accelerator(node.allocatable) for node in nodes)
    draft = Draft(name, {"priority": rank(capacity_type, is_accelerator=is_accelerator)})
    draft.placeholders["spec.maxNodes"] = "Nodes do not show a group's limits; set minNodes too"
    on_its_cloud = _on_gcp if _cloud_of(nodes[0]) == "gcp" else _on_aws
    draft.spec |= given(
        capacityType=capacity_type.value,
        maxNodes=maximum,
        instanceTypes=sorted(set(map(shown.instance_type, nodes))),
        zones=zones,
        **on_its_cloud(draft, nodes[0]),
        node=node_settings(nodes),
    )
    return draft


def node_settings(nodes: Sequence[Node]) -> dict[str, Any]:
    """The `spec.node` of a group that has these nodes."""
    taints = [taint_body(taint) for taint in _taints(nodes)]
    return given(labels=_labels(nodes), taints=taints, gpu=_attached_gpus(nodes[0]))


def _labels(nodes: Sequence[Node]) -> dict[str, str]:
    """The user's labels that all the nodes share, and Karpenter's and eksctl's that pods select."""
    shared = set(nodes[0].labels.items()).intersection(*(node.labels.items() for node in nodes))
    return {
        key: value
        for key, value in sorted(shared)
        if key.startswith(_KEPT)
        or (key == OS and value != "linux")
        or not (_NOT_THE_USERS.fullmatch(key) or value == nodes[0].name or "zone" in key)
    }


def _taints(nodes: Sequence[Node]) -> list[Taint]:
    shared = set(nodes[0].taints).intersection(*(node.taints for node in nodes))
    lasting = (taint for taint in shared if not (is_passing(taint) or is_status_taint(taint)))
    return sorted(taint for taint in lasting if not taint.key.startswith(_KUBERNETES_TAINTS))


def is_passing(taint: Taint) -> bool:
    """Whether an autoscaler has put it there, on a node that it is thinking of removing."""
    others = "ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"
    return is_own_taint(taint) or taint.key in others or taint.key.startswith("karpenter.sh/")


def _attached_gpus(node: Node) -> dict[str, Any]:
    """Only an N1 machine has GPUs that its type does not say."""
    kind = node.labels.get(_GKE_GPU)
    if not (kind and shown.instance_type(node).startswith(("n1-", "custom-"))):
        return {}
    shares = node.labels.get("cloud.google.com/gke-max-shared-clients-per-gpu", "1")
    replicas = int(shares) if shares.isdecimal() and int(shares) else 1
    cards = max(1, node.allocatable.get(GPU, 1) // replicas)
    return {"type": kind, "count": cards} | ({"replicas": replicas} if replicas > 1 else {})


def _on_aws(draft: Draft, node: Node) -> dict[str, Any]:
    labels, label = node.labels, shown.group_label(node)
    region = labels.get(REGION) or re.sub(r"(?<=[0-9])[^0-9].*", "", shown.zone(node))
    cluster = labels.get(shown.EKSCTL_CLUSTER)
    source: dict[str, Any]
    if label == shown.EKS_GROUP:
        if not cluster:
            draft.placeholders["spec.aws.eksNodeGroup.cluster"] = "name your EKS cluster"
        source = {"eksNodeGroup": {"cluster": cluster or PLACEHOLDER, "name": labels[label]}}
    elif label:
        tags = given(**{shown.EKSCTL_CLUSTER: cluster, label: labels[label]})
        source = {"autoScalingGroupTags": tags}
    elif shown.KARPENTER_POOL in labels:
        draft.placeholders["spec.aws.create"] = "name a launch template that joins, and subnets"
        source = {"create": {"launchTemplate": PLACEHOLDER, "subnets": [PLACEHOLDER]}}
    else:
        draft.placeholders["spec.aws.autoScalingGroup"] = "no label names it"
        source = {"autoScalingGroup": f"{PLACEHOLDER}-{draft.name}"}
    return {"aws": {"region": region, **source}}


def _on_gcp(draft: Draft, node: Node) -> dict[str, Any]:
    project = node.provider_id.removeprefix("gce://").partition("/")[0]
    if not node.provider_id.startswith("gce://") or not project:
        draft.placeholders["spec.gcp.project"], project = "name your project", PLACEHOLDER
    place = {"project": project, "region": shown.zone(node).rpartition("-")[0]}
    if pool := node.labels.get(shown.GKE_POOL):
        # GKE shortens both names in a node's, so this is no more than a good guess.
        named = re.match(rf"gke-(.+)-{re.escape(pool[:8])}", node.name)
        draft.placeholders["spec.gcp.gkeNodePool.cluster"] = "check that it is your cluster's name"
        cluster = named[1] if named else PLACEHOLDER
        return {"gcp": place | {"gkeNodePool": {"cluster": cluster, "name": pool}}}
    draft.placeholders["spec.gcp.create"] = "name an instance template that joins"
    return {"gcp": place | {"create": {"instanceTemplate": PLACEHOLDER}}}
