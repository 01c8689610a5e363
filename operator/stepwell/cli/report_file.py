"""The option `--report`, and the file that it names."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from stepwell.cli.output import fail, remark

Report = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Also write a self-contained page.")
]


def check_report(report: Path | None, inputs: Sequence[str]) -> None:
    """Refuse a bad path before the work, which may take minutes."""
    if report is None:
        return
    if os.path.realpath(report) in map(os.path.realpath, inputs):
        fail(f"--report {report}: is one of the inputs")
    if os.path.isdir(report) or not os.path.isdir(report.parent):  # noqa: PTH112 (Path's may raise)
        fail(f"--report {report}: name a file in a folder that exists")


def file_names(paths: Sequence[str]) -> str:
    """The names without their folders, because a report gets passed around."""
    return ", ".join(Path(path).name or path for path in paths)


def write_report(report: Path, page: str) -> None:
    try:
        report.write_bytes(page.encode(errors="replace"))
    except OSError as error:
        fail(f"--report {report}: {error.strerror}")
    remark(f"Wrote {report}")
