"""The node groups of an eksctl ClusterConfig, as NodeGroups that adopt them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stepwell.core.model.resources import has_accelerator
from stepwell.core.model.selectors import OS
from stepwell.manifests.cloud_labels import EKSCTL_CLUSTER, EKSCTL_GROUP
from stepwell.offline.errors import BadInput
from stepwell.offline.groups import describe_group
from stepwell.offline.imports.draft import Draft, Imported, given, object_names, rank
from stepwell.offline.imports.eksctl_file import ClusterConfig, Entry, InstanceSelector, read_config
from stepwell_providers.aws import catalogue
from stepwell_providers.spelling import suggestion
from stepwell_providers.values import CapacityType

# eksctl's defaults.
_TYPE, _SIZE = "m5.large", 2
_MOST_SELECTED = 5
_MEMORY = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(?:([MGT])i?B?)?", re.IGNORECASE)
_MEBIBYTES = {"M": 1, "G": 2**10, "T": 2**20}


def import_eksctl(path: str) -> Imported:
    source, config = read_config(path)
    lists = {"managedNodeGroups": config.managed_node_groups, "nodeGroups": config.node_groups}
    entries = [(key, entry) for key, each in lists.items() for entry in each]
    if not entries:
        raise BadInput(
            f"{source}: has no nodeGroups or managedNodeGroups; "
            "Fargate, Auto Mode and Karpenter have no group to adopt"
        )
    [(name, uses)] = Counter(entry.name for _, entry in entries).most_common(1)
    if uses > 1:
        raise BadInput(f"{source}: duplicate node group name {name!r}")
    names, result = object_names({entry.name: entry.name for _, entry in entries}), Imported()
    for key, entry in entries:
        try:
            draft = _draft(names[entry.name], entry, config, is_managed=key != "nodeGroups")
        except BadInput as error:
            raise BadInput(f"{source}: {key}: {entry.name}: {error}") from None
        result.drafts.append(draft)
        result.remarks += (f"{entry.name}: {remark}" for remark in _remarks(entry, draft))
    result.drafts.sort(key=lambda draft: -draft.spec["priority"])
    return result


def _draft(name: str, entry: Entry, config: ClusterConfig, *, is_managed: bool) -> Draft:
    cluster, region = config.metadata.name, config.metadata.region
    capacity_type = _capacity_type(entry)
    own_labels = {EKSCTL_CLUSTER: cluster, EKSCTL_GROUP: entry.name}
    managed = {"eksNodeGroup": {"cluster": cluster, "name": entry.name}}
    types, zones = _types(entry), _zones(entry, config)
    draft = Draft(name, {"priority": 0, "capacityType": capacity_type.value, **_sizes(entry)})
    draft.spec |= given(
        instanceTypes=types,
        zones=zones,
        aws={"region": region, **(managed if is_managed else {"autoScalingGroupTags": own_labels})},
        node=_node(entry),
    )
    if not types:
        draft.guess("instanceTypes", _selected(entry.instance_selector, region))
    if not zones:
        draft.guess("zones", [f"{region}{letter}" for letter in "abc"])
    offered = describe_group(draft.manifest()).template.allocatable
    draft.spec["priority"] = rank(capacity_type, is_accelerator=has_accelerator(offered))
    return draft


def _capacity_type(entry: Entry) -> CapacityType:
    mix = entry.instances_distribution
    if entry.spot or (mix and mix.on_demand_percentage_above_base_capacity < 100):
        return CapacityType.SPOT
    is_reserved = entry.capacity_reservation.get("capacityReservationTarget")
    return CapacityType.RESERVED if is_reserved else CapacityType.ON_DEMAND


def _sizes(entry: Entry) -> dict[str, int]:
    desired, least, most = entry.desired_capacity, entry.min_size, entry.max_size
    if least is None:
        least = desired
    if least is None:
        least = _SIZE if most is None else min(_SIZE, most)
    if most is None:
        most = max(least, desired or 0)
    return {"minNodes": least, "maxNodes": most}


def _types(entry: Entry) -> list[str]:
    """Empty where only the cloud knows them."""
    mixed = entry.instances_distribution.instance_types if entry.instances_distribution else []
    single = [entry.instance_type] if entry.instance_type not in ("", "mixed") else []
    default = [] if entry.instance_selector or entry.launch_template else [_TYPE]
    return list(dict.fromkeys(mixed or entry.instance_types or single or default))


def _selected(selector: InstanceSelector | None, region: str) -> list[str]:
    """The cheapest few of the types that eksctl would choose from."""
    if selector is None:
        return [_TYPE]
    memory = _MEMORY.fullmatch(selector.memory)
    if selector.memory and not memory:
        raise BadInput(f"instanceSelector.memory: {selector.memory!r} is no size, such as 4GiB")
    mebibytes = memory and float(memory[1]) * _MEBIBYTES[(memory[2] or "G").upper()]
    arch = "arm64" if selector.cpu_architecture == "arm64" else "amd64"
    matching = [
        shape.name
        for shape in catalogue.shapes()
        if selector.vcpus in (0, shape.cores) and mebibytes in (None, shape.memory_mib)
        if shape.arch == arch and shape.gpus == (selector.gpus or 0) and not shape.neuron_devices
    ]
    if not (prices := catalogue.on_demand_prices(region, matching)):
        raise BadInput("instanceSelector: matches no known type; name the group's instanceTypes")
    return sorted(prices, key=lambda name: prices[name].hourly)[:_MOST_SELECTED]


def _zones(entry: Entry, config: ClusterConfig) -> list[str]:
    """Empty where eksctl picks them, or a subnet's zone is not written."""
    subnets = config.vpc.subnets
    zone_of: dict[str, str] = {}  # by a subnet's name and by its ID
    for name, subnet in (*subnets.public.items(), *subnets.private.items()):
        is_zone = name.startswith(config.metadata.region)
        if zone := (subnet and subnet.az) or (name if is_zone else ""):
            zone_of |= {name: zone, (subnet and subnet.id) or name: zone}
    if entry.subnets:
        known = all(each in zone_of for each in entry.subnets)
        return sorted({zone_of[each] for each in entry.subnets}) if known else []
    own = entry.availability_zones or entry.local_zones
    return sorted(set(own or config.availability_zones or zone_of.values()))


def _node(entry: Entry) -> dict[str, Any]:
    is_windows = entry.ami_family.lower().startswith("windows")
    return given(
        labels=entry.labels | {EKSCTL_GROUP: entry.name} | ({OS: "windows"} if is_windows else {}),
        taints=[given(key=t.key, value=t.value or None, effect=t.effect) for t in entry.taints],
        allocatable=given(pods=entry.max_pods_per_node or None),
    )


def _remarks(entry: Entry, draft: Draft) -> Iterator[str]:
    if draft.spec["minNodes"] == draft.spec["maxNodes"]:
        yield "it has a fixed size; to scale it, widen its limits in AWS and in the NodeGroup"
    mix = entry.instances_distribution
    is_spot = draft.spec["capacityType"] == CapacityType.SPOT.value
    has_on_demand = mix and (
        mix.on_demand_base_capacity or mix.on_demand_percentage_above_base_capacity
    )
    if is_spot and has_on_demand:
        yield "it mixes spot and on-demand machines, and offline all are priced as spot"
    if entry.kubelet_extra_config:
        yield "kubeletExtraConfig may change what a node offers; if so, set node.allocatable"
    if entry.max_instance_lifetime:
        yield "maxInstanceLifetime lets AWS end busy nodes; use replace.maxAge in its place"
    read = [str(field.alias) for field in Entry.model_fields.values()]
    for key in entry.model_extra or ():
        if hint := suggestion(key, read, cutoff=0.88):
            yield f"{key} is not read{hint}"
