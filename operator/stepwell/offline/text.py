"""A user's file, or standard input for `-`, as text."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from stepwell.offline.errors import BadInput

_CHUNK = 2**20


class TooLarge(BadInput):
    def __init__(self, name: str, limit: int, mend: str) -> None:
        super().__init__(f"{name}: is larger than the limit of {limit >> 20} MiB; {mend}")


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def read_text(path: str, limit: int, mend: str, errors: str = "strict") -> str:
    """From UTF-8, or UTF-16 as PowerShell and Excel save it. `mend` is for a file past `limit`."""
    with _opened(path) as file:
        if path != "-" and os.fstat(file.fileno()).st_size > limit:
            raise TooLarge(name_of(path), limit, mend)
        # A pipe does not tell its size, so read until just past the limit.
        chunks = iter(partial(file.read, _CHUNK), b"")
        data = b"".join(islice(chunks, limit // _CHUNK + 1))
    if len(data) > limit:
        raise TooLarge(name_of(path), limit, mend)
    try:
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name_of(path)}:{line}: {error.reason}; save it as UTF-8 text") from None
    return text.replace("\n\ufeff", "\n")  # `cat` keeps each file's byte order mark


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    if not path:
        raise BadInput("a file's name is empty; is a shell variable unset?")
    if path == "-" and sys.stdin is None:
        raise BadInput("standard input is closed")
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise BadInput(f"{name_of(path)}: {error.strerror}") from None
