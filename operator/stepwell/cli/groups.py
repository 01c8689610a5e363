"""What the commands that change a cloud group share: finding it, and staying out of the way."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stepwell.cli.cluster import FAILED
from stepwell.cli.output import fail

if TYPE_CHECKING:
    from stepwell.kube.client import Client
    from stepwell.manifests.groups import GroupObject


def node_groups(api: "Client", names: Sequence[str]) -> list["GroupObject"]:
    """The NodeGroups of these names or, with no names, all of them."""
    from stepwell.kube.errors import NotFound
    from stepwell.manifests.groups import read_group
    from stepwell.manifests.kinds import Kind
    from stepwell_providers.spelling import suggestion

    try:
        groups = {group.name: group for group in map(read_group, api.list(Kind.NODE_GROUP))}
    except NotFound:  # the CRD may be gone while its nodes are still tainted
        groups = {}
    for name in names:
        if name not in groups:
            fail(f"there is no NodeGroup {name!r}{suggestion(name, groups)}")
    return [group for name, group in groups.items() if name in names or not names]


def is_paused(obj: "GroupObject") -> bool:
    """Whether an operator would write nothing to its cloud group."""
    return obj.group is None or obj.group.paused == "all"


def refuse_under_an_operator(api: "Client", names: Sequence[str], harm_and_remedy: str) -> None:
    from stepwell.admin.leader import living_holder
    from stepwell.manifests.groups import PAUSED

    if holder := living_holder(api):
        fail(
            f"an operator is running in the namespace {holder.namespace}, and {harm_and_remedy}, "
            f"or pause the groups: kubectl annotate --overwrite nodegroup {' '.join(names)} "
            f"{PAUSED}=all",
            FAILED,
        )
