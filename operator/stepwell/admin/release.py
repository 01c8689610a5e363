"""Undo what Stepwell did to nodes, pods and cloud groups, for another autoscaler to take over."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from stepwell.core.actions.nodes import released
from stepwell.core.model.nodes import GROUP_LABEL
from stepwell.core.model.pods import Pod
from stepwell.kube.client import Client
from stepwell.kube.errors import ApiError, Conflict, NotFound
from stepwell.kube.reattach import reattach
from stepwell.manifests.groups import FINALIZER, GroupObject, read_group
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell.manifests.nodes import read_node
from stepwell.manifests.patches import finalizer_patch, node_patch
from stepwell.manifests.surge import is_detached
from stepwell.manifests.wire import identify
from stepwell_providers.contract import CloudError, Hooks, TellUser
from stepwell_providers.registry import Providers
from stepwell_providers.values import ErrorReason

_on_conflict = retry(
    retry=retry_if_exception_type(Conflict), stop=stop_after_attempt(5), reraise=True
)


class Released(NamedTuple):
    subject: str
    error: str = ""


def release(
    api: Client, groups: Collection[GroupObject], *, every_node: bool
) -> Iterator[Released]:
    """One failure stops nothing else, and a repeat finishes the work.

    With `every_node`, those whose NodeGroup has been deleted are released too.
    """
    names = {group.name for group in groups}
    nodes = set()
    for page in api.pages(Kind.NODE):
        for node in map(read_node, page.items or ()):
            if every_node or node.labels.get(GROUP_LABEL) in names:
                nodes.add(node.name)
                if released(node):
                    yield _attempt(f"node/{node.name}", partial(_release_node, api, node.name))
    for pod in _detached_pods(api):
        if pod.node in nodes:
            yield _attempt(f"pod/{pod.full_name}", partial(reattach, api, pod))
    providers = Providers(Hooks())
    for group in groups:
        yield _attempt(f"nodegroup/{group.name}", partial(_release_group, api, providers, group))


def _detached_pods(api: Client) -> list[Pod]:
    inventory = Inventory()
    for page in api.pages(Kind.POD):
        for item in page.items or ():
            if is_detached(identify(item)):
                inventory.put(Kind.POD, item)
    return [pod for pod in inventory.pods() if not pod.terminating]


def _attempt(subject: str, work: Callable[[], object]) -> Released:
    try:
        with suppress(NotFound):
            work()
    except (ApiError, CloudError) as error:
        return Released(subject, str(error))
    return Released(subject)


@_on_conflict
def _release_node(api: Client, name: str) -> None:
    obj = api.get(Kind.NODE, name)
    if change := released(replace(read_node(obj), version=obj["metadata"]["resourceVersion"])):
        api.patch(Kind.NODE, name, node_patch(change))


def _release_group(api: Client, providers: Providers, group: GroupObject) -> None:
    if group.spec is None:
        raise TellUser(ErrorReason.INVALID_SPEC, f"its cloud group is unknown: {group.error}")
    providers.get(group.spec).release(group.spec)
    # Last, because a NodeGroup that is being deleted goes with it, and its spec is needed above.
    _remove_finalizer(api, group.name)


@_on_conflict
def _remove_finalizer(api: Client, name: str) -> None:
    group = read_group(api.get(Kind.NODE_GROUP, name))
    if FINALIZER in group.finalizers:
        api.patch(Kind.NODE_GROUP, name, finalizer_patch(group, present=False))
