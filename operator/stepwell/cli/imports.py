"""`stepwell import`."""

from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.cluster import Context, Kubeconfig, files_or_cluster
from stepwell.cli.output import Files, MoreFiles, remark, user_errors

if TYPE_CHECKING:
    from stepwell.offline.imports.draft import Imported

app = typer.Typer(
    no_args_is_help=True,
    help="Write NodeGroups for what a cluster has today. Notes go to standard error.",
)

Region = Annotated[str | None, typer.Option(metavar="REGION", help="The AWS region.")]
_PER_GROUP = "for every group or, as GROUP=NAME, for one. Repeatable."


@app.command("nodes")
def from_nodes(
    files: Files = None,
    more_files: MoreFiles = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """From the Nodes of a dump or, without -f, of the cluster."""
    from stepwell.offline.errors import BadInput
    from stepwell.offline.files import read_manifests
    from stepwell.offline.imports.nodes import import_nodes, read_nodes

    inputs = files_or_cluster(files, more_files, kubeconfig, context)
    with user_errors(BadInput):
        if inputs:
            nodes = read_nodes(read_manifests(inputs))
        else:
            from stepwell.cli.import_live import read_node_manifests

            nodes = read_nodes(read_node_manifests(kubeconfig, context))
        _print(import_nodes(nodes))


@app.command()
def eksctl(
    file: Annotated[str, typer.Argument(metavar="FILE", help="eksctl's ClusterConfig, or -.")],
) -> None:
    """From an eksctl ClusterConfig."""
    from stepwell.offline.errors import BadInput
    from stepwell.offline.imports.eksctl import import_eksctl

    with user_errors(BadInput):
        _print(import_eksctl(file))


@app.command()
def cortex(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Cortex's cluster.yaml, or -.")],
    region: Region = None,
    project: Annotated[str | None, typer.Option(metavar="ID", help="The GCP project.")] = None,
    zones: Annotated[
        list[str] | None,
        typer.Option("--zone", metavar="ZONE", help="The zone; on AWS, one or more."),
    ] = None,
    subnets: Annotated[
        list[str] | None, typer.Option(metavar="ID,...", help="The AWS subnets to launch in.")
    ] = None,
    launch_template: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"The AWS launch template, {_PER_GROUP}"),
    ] = None,
    instance_template: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"The GCP instance template, {_PER_GROUP}"),
    ] = None,
    max_nodes: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="For groups without max_instances.")
    ] = None,
) -> None:
    """From a Cortex cluster.yaml. Stepwell creates the cloud groups."""
    from stepwell.offline.errors import BadInput
    from stepwell.offline.imports.cortex import Flags, import_cortex
    from stepwell.offline.imports.draft import split_commas

    flags = Flags(
        region=region,
        project=project,
        zones=split_commas(zones or ()),
        subnets=split_commas(subnets or ()),
        launch_templates=launch_template or (),
        instance_templates=instance_template or (),
        max_nodes=max_nodes,
    )
    with user_errors(BadInput):
        _print(import_cortex(file, flags))


@app.command("cluster-autoscaler")
def cluster_autoscaler(
    files: Files = None,
    more_files: MoreFiles = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option(metavar="MIN:MAX:NAME", help="A group found by auto-discovery. Repeatable."),
    ] = None,
    region: Region = None,
) -> None:
    """From Cluster Autoscaler. Reads its Deployment, its ConfigMaps and the Nodes."""
    from stepwell.offline.errors import BadInput
    from stepwell.offline.files import read_manifests
    from stepwell.offline.imports.autoscaler import Flags, find_autoscaler, import_autoscaler

    inputs = files_or_cluster(files, more_files, kubeconfig, context)
    with user_errors(BadInput):
        if inputs:
            manifests = list(read_manifests(inputs))
            line = find_autoscaler(manifests, ", ".join(inputs))
        else:
            from stepwell.cli.import_live import read_autoscaler

            line, manifests = read_autoscaler(kubeconfig, context)
        _print(import_autoscaler(line, manifests, Flags(nodes or (), region)))


def _print(imported: "Imported") -> None:
    typer.echo(imported.to_yaml(), nl=False)
    for text in imported.all_remarks():
        remark(f"note: {text}")
