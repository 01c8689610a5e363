"""What the commands that talk to a cluster share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.output import fail, paths, user_errors

if TYPE_CHECKING:
    from stepwell.kube.client import Client

FAILED = 1

Kubeconfig = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The kubeconfig. Default: KUBECONFIG, then ~/.kube/config."),
]
Context = Annotated[
    str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")
]


@contextmanager
def connect(kubeconfig: str | None, context: str | None) -> Iterator["Client"]:
    """Any trouble with the cluster ends the command with one line."""
    from stepwell import logs
    from stepwell.kube.client import Client
    from stepwell.kube.credentials import Credentials, NoCredentials
    from stepwell.kube.errors import ApiError

    logs.configure_for_command()
    with user_errors(NoCredentials), user_errors(ApiError, code=FAILED):
        yield Client(Credentials.for_user(kubeconfig, context))


def files_or_cluster(
    files: list[str] | None, more: list[str] | None, kubeconfig: str | None, context: str | None
) -> list[str]:
    """The files to read, for a command that reads the cluster if there are none."""
    inputs = paths(files, more, required=False)
    if inputs and (kubeconfig or context):
        fail("pass either -f, or --kubeconfig and --context")
    return inputs
