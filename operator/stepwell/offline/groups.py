"""What can be known of a group without its cloud."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from stepwell.core.model.groups import Group
from stepwell.core.model.memory import GroupMemory
from stepwell.core.model.nodes import Node
from stepwell.core.model.templates import Template, template_of
from stepwell.manifests.errors import BadObject
from stepwell.manifests.groups import read_group
from stepwell.manifests.membership import completed
from stepwell.manifests.status import read_memory
from stepwell.manifests.wire import Wire, decode
from stepwell.offline.errors import BadInput
from stepwell_providers.contract import GroupSpec, TellUser
from stepwell_providers.registry import describe_offline
from stepwell_providers.values import CapacityType, Description


class Described(NamedTuple):
    group: Group
    description: Description
    template: Template
    memory: GroupMemory


class _Status(Wire):
    instance_types: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()
    capacity_type: CapacityType | None = None


class _WithStatus(Wire):
    status: _Status | None = None


def describe_group(body: Mapping[str, Any], members: Sequence[Node] = ()) -> Described:
    """Raises BadInput that names the field. The caller knows the object and the file.

    `members` are the group's nodes, which stand in for what neither its spec nor its status says.
    """
    try:
        read = read_group(body)
        if read.group is None or read.spec is None:
            raise BadInput(read.error)
        status = decode(body, _WithStatus).status or _Status()
        spec = replace(
            read.spec,
            instance_types=read.spec.instance_types or status.instance_types,
            zones=read.spec.zones or status.zones,
            capacity_type=read.spec.capacity_type or status.capacity_type,
        )
        spec = completed(spec, members)
        stored = read_memory(read.status)
        description = _still_true(stored.description, spec) or describe_offline(spec)
    except BadObject as error:
        raise BadInput(str(error)) from None
    except TellUser as error:
        raise BadInput(f"spec.{error}") from None
    if not description.zones:
        raise BadInput("spec.zones: is required without the cloud; name the group's zones")

    # An open request is left behind: no file says what the cloud has made of it.
    memory = GroupMemory(
        backoffs=stored.backoffs,
        learned=stored.learned,
        devices=stored.devices,
        fewer_devices_until=stored.fewer_devices_until,
        no_devices=stored.no_devices,
        no_plugin=stored.no_plugin,
        had_node=stored.had_node,
        interruptions=stored.interruptions,
    )
    template = template_of(read.group, description, memory.learned)
    _check_slots(read.group, template)
    return Described(read.group, description, template, memory)


def _still_true(seen: Description | None, spec: GroupSpec) -> Description | None:
    """What the operator read from the cloud, unless the dump's spec has been edited since."""
    if seen is None or spec.gpu_count not in (None, seen.gpus):
        return None
    same = (
        set(seen.instance_types) == set(spec.instance_types or seen.instance_types)
        and set(seen.zones) == set(spec.zones or seen.zones)
        and spec.capacity_type in (None, seen.capacity_type)
    )
    return seen if same else None


def _check_slots(group: Group, template: Template) -> None:
    node = group.node
    slots = {"slotsPerGPU": node.slots_per_gpu, "encoderSlotsPerGPU": node.encoder_slots_per_gpu}
    for field, count in slots.items():
        if count and not template.gpus:
            raise BadInput(
                f"spec.node.gpu.{field}: the group's machines have no GPU; "
                "remove it, or choose an instance type with one"
            )
