"""Read what kubectl reads and writes: YAML or JSON, many documents, Lists, folders and `-`."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from stepwell.offline import json_text, yaml_text
from stepwell.offline.errors import BadInput

MAX_YAML_BYTES = 128 * 2**20
MAX_JSON_BYTES = 4 * 2**30
_DUMP_BYTES = 2**20  # from this size, a JSON List is read item by item
_CHUNK = 2**20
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


def read_manifests(paths: Sequence[str]) -> Iterator[Manifest]:
    """Every object in the files, with Lists opened."""
    names, empty = [], True
    for file in chain.from_iterable(map(_files, paths)):
        name, data = _read(file)
        names.append(name)
        if len(data) >= _DUMP_BYTES and (dump := json_text.dump(data)):
            empty = False
            yield from _dumped(dump, name)
            continue
        for line, value, lines in _documents(data, name):
            empty &= value is None
            yield from _manifests(value, f"{name}:{line}", lines)
    # What a failed export leaves must not pass for an empty cluster.
    if names and empty:
        raise BadInput(f"{', '.join(names)}: is empty")


def read_values(path: str) -> tuple[str, list[Any]]:
    """The name and the documents of a file that does not hold Kubernetes objects."""
    name, data = _read(path)
    return name, [value for _, value, _ in _documents(data, name) if value is not None]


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


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """A file, or standard input for `-`."""
    if not path:
        raise BadInput("a file's name is empty; is a shell variable unset?")
    if path == "-" and sys.stdin is None:
        raise BadInput("standard input is closed")
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise BadInput(f"{name_of(path)}: {error.strerror}") from None


def _read(path: str) -> tuple[str, bytes]:
    name = name_of(path)
    with opened(path) as file:
        return name, _bounded(file, name, 0 if path == "-" else os.fstat(file.fileno()).st_size)


def _bounded(file: BinaryIO, name: str, size: int) -> bytes:
    head = file.read(_CHUNK)
    is_json = json_text.looks_like_json(head)
    limit = MAX_JSON_BYTES if is_json else MAX_YAML_BYTES
    if 0 < size <= limit:
        file.seek(0)
        return file.read(size)
    # A pipe does not tell its size.
    chunks, size = [head], size or len(head)
    while size <= limit and (chunk := file.read(_CHUNK)):
        chunks.append(chunk)
        size += len(chunk)
    if size > limit:
        mend = "split it" if is_json else "dump a large cluster with -o json"
        raise BadInput(f"{name}: is larger than the limit of {limit >> 20} MiB; {mend}")
    return b"".join(chunks)


def _documents(data: bytes, name: str) -> Iterable[tuple[int, Any, Mapping[int, int]]]:
    if json_text.looks_like_json(data[:_CHUNK]):
        try:
            return [(line, value, {}) for line, value in json_text.documents(data, name)]
        except json.JSONDecodeError as error:
            # YAML may begin with a brace too, but nobody writes a large file that way.
            if name.lower().endswith(".json") or len(data) >= _DUMP_BYTES:
                raise BadInput(f"{name}:{error.lineno}: invalid JSON: {error.msg}") from None
    return yaml_text.documents(data, name)


def _dumped(dump: json_text.Dump, name: str) -> Iterator[Manifest]:
    implied = _implied(dump.kind, dump.api_version)
    for index, raw in enumerate(dump.items):
        source = f"{name}: items[{index}]"
        yield from _manifests(json_text.item(raw, source), source, {}, implied)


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
    if not isinstance(value["items"], list | None):
        raise BadInput(f"{source}: items must be a list")
    implied = _implied(value["kind"], value["apiVersion"])
    for index, item in enumerate(value["items"] or ()):
        line = lines.get(id(item))
        where = f"{source.rpartition(':')[0]}:{line}" if line else f"{source}: items[{index}]"
        yield from _manifests(item, where, {}, implied)
