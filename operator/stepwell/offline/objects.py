"""Sort the objects in users' files by kind, and refuse what the API server would."""

from collections.abc import Iterable, Iterator

from stepwell.manifests.kinds import WATCHED, Kind
from stepwell.offline.custom_workloads import parts_of
from stepwell.offline.files import Manifest
from stepwell_providers.spelling import suggestion

WORKLOADS = {
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "Job": "batch/v1",
}

_OURS = (Kind.NODE_GROUP, Kind.NODE_BUDGET)
_OLD_DRA = ("resource.k8s.io/v1alpha3", "resource.k8s.io/v1beta1")  # their fields differ
_TYPES: list[tuple[str, str, Kind | None]] = [
    *((kind.api_version, kind.kind, kind) for kind in WATCHED),
    *((api_version, name, None) for name, api_version in WORKLOADS.items()),
]
_KNOWN = {(version.rpartition("/")[0], name): kind for version, name, kind in _TYPES}
_SPELLINGS = {name.lower(): (version, name) for version, name, _ in _TYPES}


def relevant(manifests: Iterable[Manifest]) -> Iterator[tuple[Kind | None, Manifest]]:
    """The objects that bear on a plan. A workload has no `Kind`."""
    seen: dict[tuple[str, str, str, str], str] = {}
    for manifest in manifests:
        key = manifest.api_group, manifest.kind
        if key not in _KNOWN:
            _refuse_near_miss(manifest)
            if parts_of(manifest.body):
                yield None, manifest
            continue
        kind = _KNOWN[key]
        if kind in _OURS and manifest.body["apiVersion"] != Kind.NODE_GROUP.api_version:
            raise manifest.error(f"apiVersion: expected {Kind.NODE_GROUP.api_version}")
        if manifest.body["apiVersion"] in _OLD_DRA:
            raise manifest.error(f"apiVersion: expected {Kind.RESOURCE_CLAIM.api_version}")
        if not manifest.name:
            manifest = _with_generated_name(manifest, len(seen))
        is_namespaced = kind is None or kind.namespaced
        identity = (*key, manifest.namespace if is_namespaced else "", manifest.name)
        if identity in seen:
            raise manifest.error(f"metadata.name: duplicate name, first at {seen[identity]}")
        seen[identity] = manifest.source
        yield kind, manifest


def is_built_in_workload(manifest: Manifest) -> bool:
    return (manifest.api_group, manifest.kind) in _KNOWN and manifest.kind in WORKLOADS


def _refuse_near_miss(manifest: Manifest) -> None:
    """A slip in the type must not pass for a kind that is skipped."""
    api_version = manifest.body["apiVersion"]
    if api_version.lower().startswith("stepwell"):
        names = [kind.kind for kind in _OURS]
        if manifest.kind not in names:
            raise manifest.error(f"kind: not one of Stepwell's{suggestion(manifest.kind, names)}")
        raise manifest.error(f"apiVersion: expected {Kind.NODE_GROUP.api_version}")
    # Other projects have Jobs and NodeGroups too, always in a group with a dot.
    right_version, right_name = _SPELLINGS.get(manifest.kind.lower(), ("", ""))
    if right_name and ("." not in manifest.api_group or api_version == right_version):
        raise manifest.error(f"expected apiVersion {right_version} and kind {right_name}")


def _with_generated_name(manifest: Manifest, serial: int) -> Manifest:
    metadata = manifest.body.get("metadata")
    if not (isinstance(metadata, dict) and isinstance(metadata.get("generateName"), str)):
        raise manifest.error("metadata.name: is required")
    named = metadata | {"name": f"{metadata['generateName']}{serial}"}
    return manifest._replace(body=manifest.body | {"metadata": named})
