"""What a Cluster Autoscaler group's machines are, which its settings do not say."""

import re
from collections import defaultdict
from collections.abc import Sequence

from stepwell.core.model.nodes import Node
from stepwell.manifests import cloud_labels
from stepwell.manifests.groups import read_group
from stepwell.manifests.membership import capacity_type_among
from stepwell.offline.errors import BadInput
from stepwell.offline.groups import describe_group
from stepwell.offline.imports.draft import Draft
from stepwell.offline.imports.nodes import node_settings
from stepwell_providers.values import CapacityType

# By a word in the group's name: a type on AWS, and one on GCP.
_SAMPLES = {
    "gpus?|nvidia|cuda": ("g4dn.xlarge", "g2-standard-4"),
    "neuron|inferentia": ("inf2.xlarge", "e2-standard-2"),
    "arm|arm64|graviton": ("m6g.large", "t2a-standard-2"),
    ".*": ("m5.large", "e2-standard-2"),
}
_AWS_TYPE = re.compile(r"\b([a-z]+[0-9][a-z0-9]*)[-.]?\b([0-9]*x?large|medium|small|metal)\b")
_GCP_TYPE = re.compile(r"\b[a-z][0-9][a-z]?-[a-z]+-[0-9]+g?\b")


def add_machines(drafts: Sequence[Draft], nodes: Sequence[Node]) -> list[str]:
    """From each group's nodes, or else from its name. Returns the groups that had no node."""
    specs = [spec for draft in drafts if (spec := read_group(draft.manifest()).spec)]
    members = defaultdict(list)
    for node in nodes:
        if cloud_labels.instance_type(node) and cloud_labels.zone(node):
            members[cloud_labels.group_of(node, specs) or _named_after(node, drafts)].append(node)
    guessed = []
    for draft in drafts:
        if not (members[draft.name] and _from_nodes(draft, members[draft.name])):
            _from_name(draft)
            guessed.append(draft.name)
    return guessed


def _named_after(node: Node, drafts: Sequence[Draft]) -> str | None:
    """The one group whose name holds that of the node's own, as Terraform's names do."""
    own = cloud_labels.own_group(node).lower()
    found = [each.name for each in drafts if own and f"-{own}-" in f"-{each.name}-"]
    return found[0] if len(found) == 1 else None


def _from_nodes(draft: Draft, nodes: Sequence[Node]) -> bool:
    """Whether the nodes describe the group. Their machines go in the status, so the cloud wins."""
    status = {
        "instanceTypes": sorted(set(map(cloud_labels.instance_type, nodes))),
        "zones": sorted(set(map(cloud_labels.zone, nodes))),
        "capacityType": (capacity_type_among(nodes) or CapacityType.ON_DEMAND).value,
    }
    node = draft.spec.get("node", {}) | node_settings(nodes)
    spec = draft.spec | ({"node": node} if node else {})
    if not _can_be_described(Draft(draft.name, spec, status=status)):
        return False
    draft.spec, draft.status = spec, status
    return True


def _from_name(draft: Draft) -> None:
    is_aws = "aws" in draft.spec
    if is_aws:
        draft.guess("zones", [f"{draft.spec['aws']['region']}a"])
        named = [".".join(parts) for parts in _AWS_TYPE.findall(draft.name)]
    else:
        named = _GCP_TYPE.findall(draft.name)
    if re.search(r"\b(spot|preemptible)\b", draft.name):
        draft.guess("capacityType", CapacityType.SPOT.value)
    samples = (
        types for words, types in _SAMPLES.items() if re.search(rf"\b({words})\b", draft.name)
    )
    for instance_type in (*named, *(on_aws if is_aws else on_gcp for on_aws, on_gcp in samples)):
        draft.guess("instanceTypes", [instance_type])
        if _can_be_described(draft):
            return


def _can_be_described(draft: Draft) -> bool:
    try:
        describe_group(draft.manifest())
    except BadInput:
        return False
    return True
