"""`stepwell node show` and `stepwell node set`."""

from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from stepwell.cli.cluster import Context, Kubeconfig, connect
from stepwell.cli.output import Format, Output, fail, print_json, print_table, say, user_errors

if TYPE_CHECKING:
    from stepwell.core.model.groups import Group
    from stepwell.core.model.nodes import Node
    from stepwell.kube.client import Client

app = typer.Typer(no_args_is_help=True, help="Show or change one node's own settings.")

Name = Annotated[str, typer.Argument(metavar="NODE")]


class _Value(NamedTuple):
    value: Any
    source: str


@app.command()
def show(
    name: Name,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show a node's rates, slots, tags and schedulability, and where each comes from."""
    with connect(kubeconfig, context) as api:
        _print(*_read(api, name), output)


@app.command("set")
def set_(
    name: Name,
    settings: Annotated[
        list[str],
        typer.Argument(
            metavar="KEY=VALUE...",
            help="cpu-rate, memory-rate, slots, encoder-slots, gpus.N.slots, "
            "gpus.N.encoder-slots, tags or unschedulable. KEY- or KEY= unsets one.",
        ),
    ],
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Give a node settings of its own, over its group's. Lowering one evicts nothing."""
    from stepwell.manifests.errors import BadObject
    from stepwell.manifests.kinds import Kind
    from stepwell.manifests.marks import parse_setting
    from stepwell.manifests.nodes import read_node

    with user_errors(BadObject):
        annotations = dict(parse_setting(_unset_if_empty(setting)) for setting in settings)
    with connect(kubeconfig, context) as api:
        node, group = _read(api, name)
        _check_slots(node, group, annotations)
        patch = {"metadata": {"uid": node.uid, "annotations": annotations}}
        _print(read_node(api.patch(Kind.NODE, node.name, patch)), group, output)


def _unset_if_empty(setting: str) -> str:
    key, equals, value = setting.partition("=")
    return f"{key.strip()}-" if equals and not value.strip() else setting


def _read(api: "Client", name: str) -> tuple["Node", "Group"]:
    from stepwell.core.model.nodes import GROUP_LABEL
    from stepwell.core.model.templates import with_known_sharing
    from stepwell.kube.errors import NotFound
    from stepwell.manifests.groups import read_group
    from stepwell.manifests.kinds import Kind
    from stepwell.manifests.nodes import read_node
    from stepwell.manifests.status import read_memory

    name = name.removeprefix("node/")
    if not name:
        fail("name a node")
    try:
        node = read_node(api.get(Kind.NODE, name))
    except NotFound:
        fail(f"there is no node {name!r}")
    if not (label := node.labels.get(GROUP_LABEL)):
        fail(f"{name} is in no NodeGroup, so Stepwell applies no settings to it")
    try:
        obj = read_group(api.get(Kind.NODE_GROUP, label))
    except NotFound:
        fail(f"{name} is labelled with the NodeGroup {label!r}, which does not exist")
    if obj.group is None:
        fail(f"{name}'s NodeGroup {label} is invalid: {obj.error}")
    described = read_memory(obj.status).description
    return node, with_known_sharing(obj.group, described) if described else obj.group


def _check_slots(node: "Node", group: "Group", annotations: dict[str, str | None]) -> None:
    """Refuse a setting that would be stored and then have no effect."""
    from stepwell.core.model.node_settings import effective
    from stepwell.core.model.text import count
    from stepwell.manifests.marks import OVERRIDE_PREFIX

    gpus = effective(group, node.overrides, node.allocatable).gpus
    changes = {key.removeprefix(OVERRIDE_PREFIX): value for key, value in annotations.items()}
    given = [key for key, value in changes.items() if value is not None]
    own = [key for key, each in _values(node, group).items() if each.source == "node"]
    kept = [key for key in own if key not in changes]
    cards = [key for key in (*kept, *given) if key.startswith("gpus.")]
    for key in (key for key in given if key.endswith("slots")):
        if not gpus:
            fail(f"{key}: {node.name} shows no GPU, so it has no slots")
        if key in cards and int(key.split(".")[1]) >= gpus:
            fail(f"{key}: {node.name} has {count(gpus, 'GPU')}, numbered from 0")
        if per_card := [card for card in cards if card.endswith(f".{key}")]:
            first = per_card[0]
            fail(f"{key}: {first} is set, and the cards' sum wins; unset it with {first}-")


def _values(node: "Node", group: "Group") -> dict[str, _Value]:
    from stepwell.core.model.node_settings import effective

    own = node.overrides
    found = effective(group, own, node.allocatable)
    values = {
        "cpu-rate": _Value(*found.cpu_rate),
        "memory-rate": _Value(*found.memory_rate),
    }
    for key, whole, by_card, per_card in (
        ("slots", found.slots, own.gpu_slots, group.node.slots_per_gpu),
        (
            "encoder-slots",
            found.encoder_slots,
            own.gpu_encoder_slots,
            group.node.encoder_slots_per_gpu,
        ),
    ):
        values[key] = _Value(*whole)
        # A total of the node's own says nothing of its cards.
        for card in range(found.gpus if by_card or whole.source == "group" else 0):
            source = "node" if card in by_card else "group"
            values[f"gpus.{card}.{key}"] = _Value(by_card.get(card, per_card), source)
    values["tags"] = _Value(*found.tags)
    values["unschedulable"] = _Value(*found.unschedulable)
    return values


def _print(node: "Node", group: "Group", output: Format) -> None:
    values = _values(node, group)
    if output is Format.JSON:
        settings = {key: each._asdict() for key, each in values.items()}
        print_json({"node": node.name, "group": group.name, "settings": settings})
        return
    say(f"{node.name}, in the group {group.name}", bold=True)
    rows = [(key, _text(each.value), each.source) for key, each in values.items()]
    print_table(["SETTING", "VALUE", "FROM"], rows)
    if node.has_users_cordon:
        say("Someone else has cordoned it. Stepwell leaves that to kubectl uncordon.")


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(value) or "-"
    if isinstance(value, float):
        return f"{value:g}"
    return "-" if value is None else str(value).lower()
