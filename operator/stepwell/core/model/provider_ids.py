"""Tells which Node is a machine's own, however its kubelet spells the provider ID."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from stepwell.core.model.nodes import DRIFTED_LABEL, Node
from stepwell.core.model.selectors import ZONE
from stepwell.core.model.startup_taints import UNINITIALIZED
from stepwell_providers.values import Machine

# These names are unique in all of AWS, so nothing else in the ID matters.
_AWS_NAME = re.compile(r"i-[0-9a-f]{8,}|fargate-.+")


def zone_in(provider_id: str) -> str:
    """As in aws:///ZONE/NAME and gce://PROJECT/ZONE/NAME. A kubelet may leave it out."""
    segments = provider_id.partition("://")[2].split("/")
    return segments[-2] if len(segments) > 2 else ""


def zone_of(node: Node) -> str:
    return node.labels.get(ZONE) or zone_in(node.provider_id)


def machine_name_of(node: Node) -> str:
    if not node.provider_id and any(taint.key == UNINITIALIZED for taint in node.taints):
        # Its provider ID is still to come. Until then, a GCE VM's Node has the VM's name.
        return node.name.partition(".")[0]
    return node.machine_name


class NodeIndex:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._by_machine: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if name := machine_name_of(node):
                self._by_machine[name].append(node)

    def nodes_of(self, machine: Machine) -> list[Node]:
        """A kubelet that registers again under a new name leaves a dead twin behind."""
        return [node for node in self._by_machine.get(machine.name, ()) if _is_of(node, machine)]

    def node_of(self, machine: Machine) -> Node | None:
        return max(self.nodes_of(machine), key=lambda n: (n.ready, n.created), default=None)

    def strangers(self, machine: Machine) -> list[Node]:
        """The Nodes that name no machine at all, and so could be this one's."""
        launched_at = math.floor(machine.launched_at or 0)  # a Node's time is in whole seconds
        return [
            node
            for node in self._never_paired
            if node.created >= launched_at and not _names_a_machine(node, like=machine)
        ]

    @cached_property
    def _never_paired(self) -> list[Node]:
        return [node for node in self._nodes if not node.marks.labels]


def _is_of(node: Node, machine: Machine) -> bool:
    """For a Node with the machine's name. On GCP two zones may each have a VM of that name."""
    if node.provider_id == machine.provider_id or _AWS_NAME.fullmatch(machine.name):
        return True
    return zone_in(node.provider_id) in ("", machine.zone)


def _names_a_machine(node: Node, like: Machine) -> bool:
    scheme, own_scheme = (each.provider_id.partition("://")[0] for each in (node, like))
    if _AWS_NAME.fullmatch(node.machine_name):
        return True
    return bool(node.machine_name) and scheme != "aws" and scheme in ("gce", own_scheme)


def machine_of(node: Node) -> Machine:
    """What a node shows of its machine, for where no cloud is read."""
    return Machine(
        node.provider_id, node.labels.get(ZONE, ""), drifted=DRIFTED_LABEL in node.labels
    )
