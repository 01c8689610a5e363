"""Read what kubectl reads and writes: YAML or JSON, many documents, Lists, folders and `-`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from stepwell.manifests.errors import BadObject
from stepwell.offline import json_text, yaml_text
from stepwell.offline.errors import BadInput
from stepwell.offline.text import TooLarge, name_of, read_text

MAX_YAML_BYTES = 128 * 2**20
MAX_JSON_BYTES = 4 * 2**30
THE_CLUSTER = "the cluster"  # the source of an object that was read live
_USE_JSON = "dump a large cluster with -o json"
_SUFFIXES = (".yaml", ".yml", ".json")


class Manifest(NamedTuple):
    """An object with a kind and an API version. Nothing else in it has been checked."""

    source: str  # such as pods.yaml:12
    body: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def api_group(self) -> str:
        return str(self.body["apiVersion"]).rpartition("/")[0]

    @property
    def name(self) -> str:
        return self._metadata("name")

    @property
    def namespace(self) -> str:
        return self._metadata("namespace") or "default"

    def _metadata(self, key: str) -> str:
        metadata = self.body.get("metadata")
        return str(metadata.get(key) or "") if isinstance(metadata, dict) else ""

    def error(self, problem: object) -> BadInput:
        return BadInput(f"{self.source}: {f'{self.kind} {self.name}'.strip()}: {problem}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Errors in reading it come to name it and its file."""
        try:
            yield
        except (BadInput, BadObject) as error:
            raise self.error(error) from None
        except RecursionError:
            raise self.error("nested too deeply") from None


def read_manifests(paths: Sequence[str]) -> Iterator[Manifest]:
    """Every object in the files, with Lists opened."""
    names, empty = [], True
    for file in chain.from_iterable(map(_files, paths)):
        names.append(name_of(file))
        for line, value, lines in _documents(file):
            empty &= value is None
            yield from _manifests(value, f"{names[-1]}:{line}", lines)
    # What a failed export leaves must not pass for an empty cluster.
    if names and empty:
        raise BadInput(f"{', '.join(names)}: is empty")


def read_values(path: str) -> tuple[str, list[Any]]:
    """The name and the documents of a file that does not hold Kubernetes objects."""
    return name_of(path), [value for _, value, _ in _documents(path) if value is not None]


def _files(path: str) -> list[str]:
    try:
        if path in ("-", "") or not Path(path).is_dir():
            return [path]
        # Like kubectl, this stays out of subfolders.
        found = sorted(
            str(file)
            for file in Path(path).iterdir()
            if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".") and file.is_file()
        )
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if not found:
        raise BadInput(f"{path}: holds no .yaml, .yml or .json file, and subfolders are not read")
    return found


def _documents(path: str) -> Iterable[tuple[int, Any, Mapping[int, int]]]:
    """Each document's first line and value, and its items' lines. What is not JSON is YAML."""
    name, suffix = name_of(path), Path(path).suffix.lower()
    if suffix in (".yaml", ".yml"):
        text = read_text(path, MAX_YAML_BYTES, _USE_JSON)
    else:
        text = read_text(path, MAX_JSON_BYTES, "split it")
    try:
        return [(line, value, {}) for line, value in json_text.documents(text, name)]
    except json.JSONDecodeError as error:
        if error.pos and (suffix == ".json" or len(text) > MAX_YAML_BYTES):
            raise BadInput(f"{name}:{error.lineno}: invalid JSON: {error.msg}") from None
    if len(text) > MAX_YAML_BYTES:
        raise TooLarge(name, MAX_YAML_BYTES, _USE_JSON)
    return yaml_text.documents(text, name)


def _implied(list_kind: str, api_version: str) -> dict[str, str]:
    """The API server leaves the type out of the items of a PodList and its like."""
    kind = list_kind.removesuffix("List")
    return {"kind": kind, "apiVersion": api_version} if kind else {}


def _manifests(
    value: Any, source: str, lines: Mapping[int, int], implied: dict[str, str] | None = None
) -> Iterator[Manifest]:
    if value is None:
        return
    if not isinstance(value, dict):
        raise BadInput(f"{source}: expected an object with apiVersion and kind")
    if implied:
        value = implied | value
    for field in ("kind", "apiVersion"):
        if not value.get(field) or not isinstance(value[field], str):
            hint = "; for a Cortex file, see `stepwell import`" if "node_groups" in value else ""
            raise BadInput(f"{source}: {field} is missing{hint}")
    if not (value["kind"].endswith("List") and "items" in value):
        yield Manifest(source, value)
        return
    if not isinstance(value["items"], list | Iterator | None):
        raise BadInput(f"{source}: items must be a list")
    implied = _implied(value["kind"], value["apiVersion"])
    for index, item in enumerate(value["items"] or ()):
        line = lines.get(id(item))
        where = f"{source.rpartition(':')[0]}:{line}" if line else f"{source}: items[{index}]"
        yield from _manifests(item, where, {}, implied)
