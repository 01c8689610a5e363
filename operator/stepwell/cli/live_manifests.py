"""A cluster's objects, as if they had been dumped to a file."""

from collections.abc import Iterator

import msgspec

from stepwell.admin.snapshot import objects
from stepwell.cli.output import remark
from stepwell.kube.client import Client
from stepwell.manifests.groups import read_budget, read_group
from stepwell.manifests.kinds import Kind
from stepwell.offline.files import THE_CLUSTER, Manifest


def cluster_manifests(api: Client) -> Iterator[Manifest]:
    return (manifest for kind, manifest in every_manifest(api) if is_usable(kind, manifest))


def every_manifest(api: Client) -> Iterator[tuple[Kind, Manifest]]:
    for kind, item in objects(api):
        yield kind, Manifest(THE_CLUSTER, msgspec.json.decode(item) | kind.type_meta)


def is_usable(kind: Kind, manifest: Manifest) -> bool:
    """The operator carries on past a broken NodeGroup or NodeBudget, and so must a command."""
    if kind is Kind.NODE_GROUP and (error := read_group(manifest.body).error):
        remark(f"note: left out {manifest.error(error)}")
        return False
    return kind is not Kind.NODE_BUDGET or not read_budget(manifest.body).error
