"""The rows and cells of a CSV file, however a spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from itertools import islice
from typing import NamedTuple, TypeVar

from stepwell.manifests import fields
from stepwell.manifests.errors import shown
from stepwell.manifests.quantity import parse_quantity
from stepwell.offline.errors import BadInput
from stepwell.offline.text import name_of, read_text

T = TypeVar("T")
Word = TypeVar("Word", bound=StrEnum)

MAX_BYTES = 128 * 2**20
MAX_ROWS = 1_000_000
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_LONGEST_HEADER = 2**16
_NUMBER = re.compile(r"\+?([0-9]{1,20}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][+-]?[0-9]{1,2})?")
_DECIMAL_COMMA = re.compile(r"([0-9]+),([0-9]+([eE][+-]?[0-9]+|[A-Za-z]*))")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([.,'\s][0-9]{3})+([.,][0-9]+)?")
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Row(NamedTuple):
    where: str  # such as trace.csv:12
    cells: Mapping[str, str]
    decimal_point: bool  # whether 1.500 can only mean one and a half

    def error(self, column: str, problem: object) -> BadInput:
        return BadInput(f"{self.where}: {column}: {problem}")

    def number(self, column: str) -> float:
        return self._read(column, _number)

    def quantity(self, column: str, resource: str) -> int:
        return self._read(column, lambda text: parse_quantity(resource, text))

    def seconds(self, column: str) -> float:
        return self._read(column, seconds)

    def choice(self, column: str, words: type[Word]) -> Word | None:
        """In any case. None for an empty cell."""
        text = self.cells.get(column)
        try:
            return words(text.lower()) if text else None
        except ValueError:
            mend = f"write {' or '.join(words)}, or leave it empty"
            raise self.error(column, f"{shown(text)} is not known; {mend}") from None

    def is_date(self, column: str) -> bool:
        return bool(_DATE.match(self.cells.get(column, "")))

    def moment(self, column: str) -> float:
        return self._read(column, _date if self.is_date(column) else _offset)

    def _read(self, column: str, parse: Callable[[str], T]) -> T:
        text = self.cells.get(column)
        if not text:
            raise self.error(column, "is empty; fill it in, or delete a row of totals or units")
        if _THOUSANDS.fullmatch(text) and not (self.decimal_point and _NUMBER.fullmatch(text)):
            problem = "may have a thousands separator; save numbers without one"
            raise self.error(column, f"{shown(text)} {problem}, and with at most two decimals")
        if comma := _DECIMAL_COMMA.fullmatch(text):
            text = f"{comma[1]}.{comma[2]}"
        try:
            return parse(text)
        except ValueError as error:
            raise self.error(column, error) from None


class Table:
    """Its header is the line near the top that has the most of the `known` columns."""

    def __init__(self, path: str, known: Collection[str]) -> None:
        self.name = name_of(path)
        self._text = _text(path, self.name)
        if not self._text.strip():
            raise BadInput(f"{self.name}: is empty")
        candidates = (
            (line, separator, [_column(cell) for cell in _split(text, separator)])
            for line, text in enumerate(islice(self._lines(), _LINES_ABOVE_HEADER + 1), start=1)
            for separator in _SEPARATORS
        )
        self._line, self._separator, self.columns = max(
            candidates, key=lambda candidate: len(set(candidate[2]).intersection(known))
        )
        self.where = f"{self.name}:{self._line}"
        for column in known:
            if self.columns.count(column) > 1:
                raise BadInput(f"{self.where}: the column {column} is there twice")

    def rows(self) -> Iterator[Row]:
        """Those that are not blank."""
        lines = islice(self._lines(), self._line, None)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        where = f"{self.name}:{self._line + 1}"
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                if any(cells[len(self.columns) :]):
                    mend = f"put quotes around a value that holds {self._separator!r}"
                    raise BadInput(f"{where}: has more cells than the header; {mend}")
                if any(cells):
                    named = dict(zip(self.columns, cells, strict=False))
                    yield Row(where, named, decimal_point=self._separator == ",")
                where = f"{self.name}:{self._line + reader.line_num + 1}"
        except csv.Error as error:
            raise BadInput(f"{where}: {error}; check the quotes in this row") from None

    def _lines(self) -> Iterator[str]:
        return io.StringIO(self._text, newline="")


def seconds(text: str) -> float:
    """A length of time: 5400, 1h30m or 1:30:00. Raises ValueError with the mend."""
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    if _NUMBER.fullmatch(text) or text.startswith("-"):
        return _number(text)
    return fields.seconds(text.lower())


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        negative = _NUMBER.fullmatch(text.removeprefix("-"))
        raise ValueError(f"{shown(text)} {'may not be negative' if negative else 'is no number'}")
    return float(text)


def _offset(text: str) -> float:
    try:
        return seconds(text)
    except ValueError:
        raise ValueError(
            f"{shown(text)} is no time; write seconds from 0, 1h30m, or 2026-03-02 09:30:00"
        ) from None


def _date(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{shown(text)} is no date; write it as 2026-03-02 09:30:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _text(path: str, name: str) -> str:
    # Only names can be other than ASCII. Escapes keep two of them apart in any encoding.
    text = read_text(path, MAX_BYTES, "split it", errors="backslashreplace")
    if "\0" in text:
        raise BadInput(f"{name}: is not text; unpack it, or save it as CSV")
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS:
        raise BadInput(f"{name}: has more than the limit of {MAX_ROWS:,} lines")
    return text


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(
            csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:
        return []


def _column(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())
