"""What a Node's labels say of its machine and its group, before Stepwell has labelled it."""

import re
from collections.abc import Iterable, Mapping

from stepwell.core.model.node_settings import capacity_type_of
from stepwell.core.model.nodes import Node
from stepwell.core.model.selectors import INSTANCE_TYPE, ZONE
from stepwell_providers.contract import GroupSpec
from stepwell_providers.specs import AwsSpec, GcpSpec
from stepwell_providers.values import CapacityType

EKS_GROUP = "eks.amazonaws.com/nodegroup"
EKSCTL_GROUP, EKSCTL_CLUSTER = "alpha.eksctl.io/nodegroup-name", "alpha.eksctl.io/cluster-name"
KOPS_GROUP = "kops.k8s.io/instancegroup"
GKE_POOL = "cloud.google.com/gke-nodepool"
KARPENTER_POOL, KARPENTER_CAPACITY = "karpenter.sh/nodepool", "karpenter.sh/capacity-type"

# By the label's key, then its value in lower case.
_CAPACITY_TYPES = {
    "eks.amazonaws.com/capacityType": {
        "spot": CapacityType.SPOT,
        "capacity_block": CapacityType.RESERVED,
    },
    KARPENTER_CAPACITY: {"spot": CapacityType.SPOT, "reserved": CapacityType.RESERVED},
    "cloud.google.com/gke-spot": {"true": CapacityType.SPOT},
    "cloud.google.com/gke-preemptible": {"true": CapacityType.SPOT},
    "cloud.google.com/gke-provisioning": dict.fromkeys(("spot", "preemptible"), CapacityType.SPOT),
    "node.kubernetes.io/lifecycle": {"spot": CapacityType.SPOT},
    "node-lifecycle": {"spot": CapacityType.SPOT},  # eksctl's
    "node-role.kubernetes.io/spot-worker": {"true": CapacityType.SPOT},  # kOps'
}
_ON_DEMAND = {
    "eks.amazonaws.com/capacityType": "on_demand",
    KARPENTER_CAPACITY: "on-demand",
    "node-lifecycle": "on-demand",
}
# The Auto Scaling group tags that name a group, each with the label that its nodes have.
_NAMING_TAGS = {"eks:nodegroup-name": EKS_GROUP, EKSCTL_GROUP: EKSCTL_GROUP, KOPS_GROUP: KOPS_GROUP}
# How each tool names the Auto Scaling group behind the group in a node's label.
_ASG_NAMES = {
    EKS_GROUP: r"eks-{}-[0-9a-f]{{8}}(-[0-9a-f]+){{4}}",
    EKSCTL_GROUP: r"eksctl-.+-nodegroup-{}-NodeGroup-\w+",
    KOPS_GROUP: r"{}\..+",
}


def instance_type(node: Node) -> str:
    return node.labels.get(INSTANCE_TYPE) or node.labels.get("beta.kubernetes.io/instance-type", "")


def zone(node: Node) -> str:
    return node.labels.get(ZONE) or node.labels.get("failure-domain.beta.kubernetes.io/zone", "")


def group_label(node: Node) -> str:
    """The key of the label that names its cloud group. eksctl's managed groups have two."""
    return next(
        (key for key in (EKS_GROUP, GKE_POOL, EKSCTL_GROUP, KOPS_GROUP) if key in node.labels), ""
    )


def own_group(node: Node) -> str:
    return node.labels.get(group_label(node), "")


def capacity_type(node: Node) -> CapacityType | None:
    """None where no label says that it is spot or reserved, and Stepwell has not labelled it."""
    said = (kinds.get(node.labels.get(key, "").lower()) for key, kinds in _CAPACITY_TYPES.items())
    return capacity_type_of(node.labels) or next(filter(None, said), None)


def says_on_demand(node: Node) -> bool:
    """So may the labels of a machine in a capacity reservation."""
    return any(node.labels.get(key, "").lower() == value for key, value in _ON_DEMAND.items())


def why_it_is_no_worker(node: Node) -> str:
    """For the nodes that no node autoscaler buys."""
    labels = node.labels
    if labels.get("eks.amazonaws.com/compute-type") == "fargate" or "/fargate-" in node.provider_id:
        return "Fargate"
    if labels.get("type") == "virtual-kubelet" or any(
        taint.key.startswith("virtual-kubelet.io/") for taint in node.taints
    ):
        return "virtual"
    return "control plane" if "node-role.kubernetes.io/control-plane" in labels else ""


def group_of(node: Node, specs: Iterable[GroupSpec]) -> str | None:
    """The one NodeGroup whose cloud group the node shows itself to be in."""
    found = [spec.name for spec in specs if _is_in(node, spec.cloud)]
    return found[0] if len(found) == 1 else None


def _is_in(node: Node, cloud: AwsSpec | GcpSpec) -> bool:
    labels = node.labels
    if isinstance(cloud, GcpSpec):
        if cloud.gke_node_pool:
            return labels.get(GKE_POOL) == cloud.gke_node_pool.name
        stem = (cloud.instance_group or "").removesuffix("-grp")
        is_named_after_it = re.fullmatch(rf"{re.escape(stem)}-[a-z0-9]{{4}}", node.name)
        return bool(stem and is_named_after_it) and cloud.zone in (None, zone(node))
    if cloud.eks_node_group:
        return labels.get(EKS_GROUP) == cloud.eks_node_group.name
    if cloud.auto_scaling_group_tags:
        return _has_naming_tags(labels, cloud.auto_scaling_group_tags)
    return any(
        re.fullmatch(pattern.format(re.escape(labels[key])), cloud.auto_scaling_group or "")
        for key, pattern in _ASG_NAMES.items()
        if key in labels
    )


def _has_naming_tags(labels: Mapping[str, str], tags: Mapping[str, str]) -> bool:
    naming = [(label, tags[tag]) for tag, label in _NAMING_TAGS.items() if tag in tags]
    return bool(naming) and all(labels.get(label) == value for label, value in naming)
