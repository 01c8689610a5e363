"""YAML as kubectl understands it: JSON's values, with text keys and no dates.

Values are built from libyaml's events. Its own loader recurses in C, so deep nesting would
crash the process, and it lets a repeated key replace the first in silence.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from stepwell.offline.errors import BadInput

MAX_DEPTH = 100
MAX_ALIAS_BYTES = 32 * 2**20
_BYTES_PER_VALUE = 16  # beside its text, so that empty values count too

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in [("true yes on", True), ("false no off", False), ("null ~", None)]
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0o?[0-7]{1,22})|(?P<hex>0x[0-9a-fA-F]{1,16})"
    r"|(?P<integer>[0-9](?:_?[0-9]){0,18})"
    r"|(?:[0-9]{1,30}\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?|[0-9]{1,30}[eE][-+][0-9]{1,2})"
)
_STANDARD_TAG = re.compile(
    r"!|tag:yaml.org,2002:(str|binary|timestamp|int|float|bool|null|map|seq)"
)
_MERGE = object()
_SLIPS = [
    (r"\{\{", "render the template first"),
    (r"(?m)^ *\t", "indent with spaces, not tabs"),
    (r"\xa0", "replace the no-break spaces near here with plain ones"),
    (r"```", "remove the Markdown fence"),
    (r"(?m)^ *//", "a comment starts with # in YAML, and JSON has none"),
]


@dataclass(slots=True)
class _Open:
    """A mapping or sequence that is being filled."""

    value: Any
    anchor: str | None = None
    start: int = 0  # the size of all that came before it
    height: int = 0
    key: Any = None  # read, and waiting for its value
    merges: Any = ()


def documents(text: str, name: str) -> Iterator[tuple[int, Any, dict[int, int]]]:
    """Each document's first line and value, and the lines of its items by their `id`."""
    builder = _Builder()
    try:
        for event in yaml.parse(text, Loader=yaml.CSafeLoader):
            builder.take(event)
            if type(event) is yaml.DocumentEndEvent:
                value = builder.stack[0].value.pop()
                yield builder.lines.get(id(value), builder.first_line), value, builder.lines
                builder.lines = {}
    except yaml.MarkedYAMLError as error:
        raise BadInput(_describe(error, text, name)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise BadInput(f"{name}:{line}: {error.reason}; save it as UTF-8 text") from None


def _describe(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    message = f"{name}:{line}: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    # A parser often stumbles a line or two after the slip.
    nearby = "\n".join(text.split("\n", line)[max(0, line - 3) : line])
    return message + next((f"; {mend}" for sign, mend in _SLIPS if re.search(sign, nearby)), "")


class _Builder:
    def __init__(self) -> None:
        self.stack = [_Open([])]
        self.lines: dict[int, int] = {}
        self.first_line = 1  # of the document
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
        self._size = 0
        self._aliased = 0

    def take(self, event: Any) -> None:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            self._scalar(event)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            self._open({} if kind is yaml.MappingStartEvent else [], event)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            self._close(event)
        elif kind is yaml.AliasEvent:
            self._alias(event)
        elif kind is yaml.DocumentStartEvent:
            self.first_line = event.start_mark.line + 1

    def _scalar(self, event: Any) -> None:
        text, top = event.value, self.stack[-1]
        size = len(text) + _BYTES_PER_VALUE
        self._size += size
        plain = event.implicit[0]
        if event.tag:
            plain = _tag(event) in ("int", "float", "bool", "null")
        if top.key is None and type(top.value) is dict:
            value = _MERGE if plain and text == "<<" else text
        else:
            value = _resolve(text) if plain else text
        if event.anchor:
            self._anchors[event.anchor] = value, size, 0
        self._add(value, event)

    def _open(self, value: Any, event: Any) -> None:
        if event.tag:
            _tag(event)
        if len(self.stack) > MAX_DEPTH:
            raise _refusal(f"nested more than {MAX_DEPTH} levels deep", event)
        if len(self.stack) <= 3:  # a document, its `items`, or one of those
            self.lines[id(value)] = event.start_mark.line + 1
        self._anchors.pop(event.anchor, None)
        self.stack.append(_Open(value, event.anchor, self._size))
        self._size += _BYTES_PER_VALUE

    def _close(self, event: Any) -> None:
        done = self.stack.pop()
        for defaults in done.merges:
            for key, value in defaults.items():
                done.value.setdefault(key, value)
        if done.anchor:
            self._anchors[done.anchor] = done.value, self._size - done.start, done.height + 1
        self.stack[-1].height = max(self.stack[-1].height, done.height + 1)
        self._add(done.value, event)

    def _alias(self, event: Any) -> None:
        if event.anchor not in self._anchors:
            raise _refusal(f"the alias *{event.anchor} has no finished anchor before it", event)
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIAS_BYTES:
            raise _refusal(f"aliases expand to more than {MAX_ALIAS_BYTES >> 20} MiB", event)
        if len(self.stack) - 1 + height > MAX_DEPTH:
            raise _refusal(f"nested more than {MAX_DEPTH} levels deep", event)
        self.stack[-1].height = max(self.stack[-1].height, height)
        self._add(value, event)

    def _add(self, value: Any, event: Any) -> None:
        top = self.stack[-1]
        if type(top.value) is list:
            top.value.append(value)
        elif top.key is None:
            if type(value) is not str and value is not _MERGE:
                raise _refusal("a key must be text", event)
            if value in top.value:
                raise _refusal(f"duplicate key {value!r}; is a --- or a - missing?", event)
            top.key = value
        elif top.key is _MERGE:
            merges = value if type(value) is list else [value]
            if any(type(each) is not dict for each in merges):
                raise _refusal("<< merges only mappings", event)
            top.merges, top.key = [*top.merges, *merges], None
        else:
            top.value[top.key], top.key = value, None


def _tag(event: Any) -> str | None:
    if standard := _STANDARD_TAG.fullmatch(event.tag):
        return standard[1]
    raise _refusal(f"unknown tag {event.tag}", event)


def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    if number.lastgroup is None:
        return float(text)
    return int(text, {"octal": 8, "hex": 16, "integer": 10}[number.lastgroup])


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
