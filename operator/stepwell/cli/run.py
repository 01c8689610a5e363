"""`stepwell run`."""

import atexit
import os
import re
import sys
from typing import Annotated

import typer

from stepwell.cli.output import fail

_ADDRESS = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]*)):(?P<port>[0-9]{1,5})")


def run(
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="Where the Lease is. Default: the service account's or the context's namespace.",
        ),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve probes and metrics.")
    ] = ":8080",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Log what would be done, and write nothing.")
    ] = False,
    no_hold: Annotated[
        bool, typer.Option("--no-hold", help="Never keep a new node for the pods planned on it.")
    ] = False,
    interruption_queue: Annotated[
        str | None,
        typer.Option(metavar="QUEUE", help="The SQS queue of interruption warnings: name or URL."),
    ] = None,
    pod_deletion_cost: Annotated[
        bool,
        typer.Option(
            "--pod-deletion-cost", help="Shrink from lower tiers and emptier nodes first."
        ),
    ] = False,
    surge: Annotated[
        bool, typer.Option("--surge", help="Have a successor Ready first, for pods that ask.")
    ] = False,
) -> None:
    """Run the operator. It uses KUBECONFIG when that is set, else in-cluster credentials."""
    host, port = parse_address(listen)
    # Before numpy loads. Its matrices here are small, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Before structlog loads. It would import rich for a console, which costs megabytes.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]

    from stepwell import logs

    logs.configure()

    from stepwell.controller.live import process
    from stepwell.core.model.snapshot import Options

    options = Options(hold=not no_hold, pod_deletion_cost=pod_deletion_cost, surge=surge)
    settings = process.Settings(namespace, host, port, dry_run, interruption_queue, options)
    status = process.run(settings)
    # An ordinary exit would wait for threads that may be hanging on a cloud. The exit functions
    # still have to run: the kubernetes client's removes its copies of the kubeconfig's keys.
    atexit._run_exitfuncs()
    os._exit(status)


def parse_address(text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or int(match["port"]) > 65535:
        fail(f"--listen takes HOST:PORT, such as :8080, 127.0.0.1:8080 or [::1]:8080, not {text!r}")
    return match["v6"] or match["host"], int(match["port"])
