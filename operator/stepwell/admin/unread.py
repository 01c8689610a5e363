"""Reads a cloud group of which no operator has stored anything, with the user's credentials."""

from stepwell.core.model.nodes import Node
from stepwell.core.model.provider_ids import NodeIndex
from stepwell.core.model.snapshot import CloudFault, CloudView, FaultKind
from stepwell.manifests.membership import in_group
from stepwell_providers.contract import CloudError, GroupSpec
from stepwell_providers.registry import Providers


def ask_the_cloud(providers: Providers, spec: GroupSpec) -> CloudView:
    try:
        provider = providers.get(spec)
        description = provider.describe(spec)
        seen = provider.observe([description.id])[description.id]
    except CloudError as error:
        seen = error
    if isinstance(seen, CloudError):
        message = (
            f"it has no status, nor instanceTypes and zones, and asking its cloud failed: {seen}"
        )
        return CloudView(read_fault=CloudFault(FaultKind.BROKEN, 0, "Unread", message))
    return CloudView(description, seen)


def with_members(nodes: tuple[Node, ...], group: str, view: CloudView) -> tuple[Node, ...]:
    index, machines = NodeIndex(nodes), view.observation.machines if view.observation else ()
    members = {node.name for machine in machines for node in index.nodes_of(machine)}
    declared = view.description.capacity_type if view.description else None
    return tuple(
        in_group(node, group, declared) if node.name in members else node for node in nodes
    )
