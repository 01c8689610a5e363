"""The input of `stepwell plan --live`: the cluster, with any files laid over it."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from stepwell.admin.snapshot import deployments, options_for, read_cluster, with_clouds
from stepwell.cli.live_manifests import every_manifest, is_usable
from stepwell.kube.client import Client, require_crds
from stepwell.manifests.groups import GroupObject, read_group
from stepwell.manifests.inventory import Inventory
from stepwell.manifests.kinds import Kind
from stepwell.manifests.status import read_memory
from stepwell.offline.cluster import Loaded, load
from stepwell.offline.files import Manifest
from stepwell.offline.objects import relevant

_Identity = tuple[str, str, str, str]


def read_live(api: Client, files: Iterable[Manifest], now: float) -> Loaded:
    """An object in a file stands in for the cluster's own of that name, as after `apply`."""
    overlay = {_identity(manifest): manifest for _, manifest in relevant(files)}
    if not overlay:
        require_crds(api)
        snapshot, memory = read_cluster(api)
        return Loaded(snapshot, memory, [])
    groups: list[GroupObject] = []
    snapshot, memory, notes = load(_merged(api, overlay, groups), now)
    # Where a file leaves a group's machines as they are, what is on its way still counts.
    unchanged = [
        group
        for group in groups
        if group.name in snapshot.clouds
        if snapshot.clouds[group.name].description == read_memory(group.status).description
    ]
    inventory = Inventory()
    for kind, item in deployments(api, groups):
        inventory.put(kind, item)
    known = {**inventory.snapshot().deployments, **snapshot.deployments}
    snapshot = replace(snapshot, deployments=known, options=options_for(groups))
    return Loaded(*with_clouds(snapshot, memory, unchanged), notes)


def _merged(
    api: Client, overlay: dict[_Identity, Manifest], groups: list[GroupObject]
) -> Iterator[Manifest]:
    """Takes from `overlay` what it yields, and adds the cluster's NodeGroups to `groups`."""
    for kind, manifest in every_manifest(api):
        if ours := overlay.pop(_identity(manifest), None):
            status = {"status": manifest.body["status"]} if "status" in manifest.body else {}
            manifest = ours._replace(body=ours.body | status)
        elif not is_usable(kind, manifest):
            continue
        yield manifest
        if kind is Kind.NODE_GROUP:
            groups.append(read_group(manifest.body))
    yield from overlay.values()


def _identity(manifest: Manifest) -> _Identity:
    return manifest.api_group, manifest.kind, manifest.namespace, manifest.name
