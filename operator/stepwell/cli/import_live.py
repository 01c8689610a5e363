"""Reads what the importers need from a cluster. Writes nothing."""

from stepwell.cli.output import remark
from stepwell.kube.client import Client
from stepwell.kube.credentials import Credentials, NoCredentials
from stepwell.kube.errors import ApiError
from stepwell.manifests.kinds import Kind
from stepwell.offline.errors import BadInput
from stepwell.offline.files import Manifest
from stepwell.offline.imports.autoscaler import config_map_names, find_autoscaler
from stepwell.offline.imports.autoscaler_flags import CommandLine

_MEND = "to import from files, pass -f"


def read_autoscaler(
    kubeconfig: str | None, context: str | None
) -> tuple[CommandLine, list[Manifest]]:
    api = _connect(kubeconfig, context)
    line = find_autoscaler(_list(api, Kind.DEPLOYMENT), api.credentials.server)
    namespace = line.last("namespace") or "kube-system"
    config_maps: list[Manifest] = []
    for name in config_map_names(line):
        config_maps += _list(api, Kind.CONFIG_MAP, f"metadata.name={name}", namespace)
    try:
        return line, config_maps + _list(api, Kind.NODE)
    except BadInput as error:
        remark(f"note: {error}")
        return line, config_maps


def read_node_manifests(kubeconfig: str | None, context: str | None) -> list[Manifest]:
    return _list(_connect(kubeconfig, context), Kind.NODE)


def _connect(kubeconfig: str | None, context: str | None) -> Client:
    try:
        return Client(Credentials.for_user(kubeconfig, context), timeout=30)
    except NoCredentials as error:
        raise BadInput(f"{error}; {_MEND}") from None


def _list(api: Client, kind: Kind, field_selector: str = "", namespace: str = "") -> list[Manifest]:
    server = api.credentials.server
    try:
        found = api.list(kind, field_selector, namespace)
    except ApiError as error:
        raise BadInput(f"{server}: cannot list {kind.kind}s: {error}; {_MEND}") from None
    return [Manifest(server, obj | kind.type_meta) for obj in found]
