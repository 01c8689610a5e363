"""The `stepwell` command."""

import errno
import io
import sys
from typing import Annotated

import typer

from stepwell.cli import (
    assess,
    demo,
    idle,
    imports,
    lint,
    node,
    plan,
    release,
    run,
    simulate,
    status,
    verify,
    why,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# Commands, in the order that --help lists them.
app.command()(demo.demo)
app.command()(assess.assess)
app.command()(run.run)
app.command()(status.status)
app.command()(why.why)
app.command()(idle.idle)
app.add_typer(node.app, name="node")
app.command()(verify.verify)
app.command()(release.release)
app.command()(plan.plan)
app.command(cls=simulate.Command)(simulate.simulate)
app.command()(lint.lint)
app.add_typer(imports.app, name="import")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"stepwell {version('stepwell')}")
        raise typer.Exit


@app.callback()
def _stepwell(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """A Kubernetes node autoscaler that buys from ranked node groups."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="stepwell")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        sys.stdout = None  # or the flush at exit fails too
        sys.exit(f"error: the output is incomplete: {error.strerror}")
