"""What the commands share: options, tables, JSON and errors.

Names and messages come from users' files and clusters. They pass through `plain`, so they are
never markup and never terminal escapes.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from rich.console import Console

BAD_INPUT = 2
MOST_ROWS = 20  # of a list that is only a detail; JSON has them all
_PIPE_WIDTH = 100_000


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Files = Annotated[
    list[str] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="FILE...",
        help="YAML or JSON files, folders of them, or - for standard input.",
    ),
]
# A shell turns `-f *.yaml` into `-f a.yaml b.yaml`, and an option takes only the first.
MoreFiles = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="FILE")]


def paths(files: list[str] | None, more: list[str] | None, *, required: bool = True) -> list[str]:
    """Join the values of `Files` and `MoreFiles`."""
    joined = [*(files or ()), *(more or ())]
    if required and not joined:
        fail("name the input with -f FILE, a folder, or - for standard input")
    return joined


def plain(text: object) -> str:
    """Spell out every character that a terminal would obey, except the line break."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def console(*, stderr: bool = False) -> "Console":
    """Honours NO_COLOR, and neither wraps nor cuts what goes to a pipe."""
    from rich.console import Console

    out = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not out.file.isatty():
        out.width = _PIPE_WIDTH
    return out


def dollars(amount: float | None, digits: int = 2) -> str:
    return "unknown" if amount is None else f"{amount:,.{digits}f}"


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()
) -> None:
    """A table in kubectl's style. `right` names the columns of numbers."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(column, justify="right" if column in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    out = console()
    with out.capture() as captured:
        out.print(table)
    typer.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_first_rows(
    columns: Sequence[str], rows: Sequence[Sequence[object]], *, right: Sequence[str] = ()
) -> None:
    print_table(columns, rows[:MOST_ROWS], right=right)
    if len(rows) > MOST_ROWS:
        say(f"and {len(rows) - MOST_ROWS} more; -o json lists them")


def print_requests(requests: Iterable[Mapping[str, str]], *, first_rows: bool = False) -> None:
    """The table of ProvisioningRequests, from the rows that the JSON has under `requests`."""
    rows = [(each["request"], each["state"], each["message"]) for each in requests]
    show = print_first_rows if first_rows else print_table
    show(["REQUEST", "STATE", "WHY"], rows)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2, allow_nan=False))


def say(text: object = "", *, bold: bool = False) -> None:
    """A line of the result."""
    console().print(plain(text), style="bold" if bold else None, soft_wrap=True)


def remark(text: object) -> None:
    """A line on standard error, which a redirect of the result leaves on the screen."""
    typer.echo(plain(text), err=True)


def fail(message: object, code: int = BAD_INPUT) -> NoReturn:
    remark(f"error: {message}")
    raise typer.Exit(code)


@contextmanager
def user_errors(*kinds: type[Exception], code: int = BAD_INPUT) -> Iterator[None]:
    """Turn errors whose messages are written for the user into a message and an exit code."""
    try:
        yield
    except kinds as error:
        fail(error, code)
