"""`stepwell demo`."""

from enum import StrEnum
from importlib.util import find_spec
from typing import Annotated

import typer

from stepwell.cli.output import console, fail, user_errors

_EXTRAS = {
    "lab": ("cryptography", "flask", "moto", "platformdirs", "rattler"),
    "gcp": ("google.cloud.compute_v1",),
}


class Cloud(StrEnum):
    AWS = "aws"
    GCP = "gcp"


def demo(
    cloud: Annotated[Cloud, typer.Option(help="Which cloud to stand in for.")] = Cloud.AWS,
    stay: Annotated[
        bool, typer.Option("--stay", help="Keep the cluster up afterwards, for your own kubectl.")
    ] = False,
) -> None:
    """Watch a spot shortage and its end. Runs the real operator on a local control plane."""
    extras = ["lab", "gcp"] if cloud is Cloud.GCP else ["lab"]
    if missing := [extra for extra in extras if not all(map(_is_installed, _EXTRAS[extra]))]:
        fail(
            f"the demo needs the {' and the '.join(missing)} extra. In Stepwell's checkout, run: "
            f"pip install '.[{','.join(extras)}]'",
            code=1,
        )

    from stepwell_lab.demo.run import run
    from stepwell_lab.tools import LabError

    with user_errors(LabError, code=1):
        raise typer.Exit(run(cloud.value, console(), stay=stay))


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing
        return False
