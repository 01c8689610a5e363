"""Cortex's node groups and node pools, as groups that Stepwell creates."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stepwell.core.model.resources import has_accelerator
from stepwell.offline.errors import BadInput
from stepwell.offline.groups import describe_group
from stepwell.offline.imports.cortex_file import (
    AwsCluster,
    AwsGroup,
    Entry,
    GcpCluster,
    GcpPool,
    SpotConfig,
    read_cluster,
)
from stepwell.offline.imports.draft import PLACEHOLDER, Draft, Imported, given, object_names
from stepwell.offline.imports.settings_file import Part
from stepwell_providers.spelling import suggestion

_CORTEX_MAX_INSTANCES = 5
_PRIORITY_STEP = 10
# Errors come back in a NodeGroup's words, and the user mends a Cortex file.
_CORTEX_WORDS = {
    "instanceTypes": "instance_type",
    "minNodes": "min_instances",
    "maxNodes": "max_instances",
    "node.gpu.type": "accelerator_type",
    "node.gpu.count": "accelerators_per_instance",
}
_NODE_GROUP_WORDS = re.compile(rf"(?:spec\.)?({'|'.join(map(re.escape, _CORTEX_WORDS))})")


@dataclass(frozen=True)
class Flags:
    """What the file lacks. Each outranks the file, except `max_nodes`."""

    region: str | None = None
    project: str | None = None
    zones: Sequence[str] = ()
    subnets: Sequence[str] = ()
    launch_templates: Sequence[str] = ()  # NAME for every group, or GROUP=NAME
    instance_templates: Sequence[str] = ()
    max_nodes: int | None = None


def import_cortex(path: str, flags: Flags) -> Imported:
    source, cluster = read_cluster(path)
    result = Imported()
    entries: Sequence[Entry]
    if isinstance(cluster, AwsCluster):
        key, entries = "node_groups", cluster.node_groups
    else:
        key, entries = "node_pools", cluster.node_pools
    [(name, uses)] = Counter(entry.name for entry in entries).most_common(1)
    if uses > 1:
        raise BadInput(f"{source}: {key}: duplicate name {name!r}")

    names = object_names({entry.name: entry.name for entry in entries})
    for entry, priority in zip(entries, _priorities(entries), strict=True):
        draft = Draft(names[entry.name], {"priority": priority})
        _add_size(draft, entry, flags)
        result.drafts.append(draft)
    if isinstance(cluster, AwsCluster):
        _add_aws(result, cluster, flags, source)
    else:
        _add_gcp(result, cluster, flags, source)
    result.remarks += _remarks(cluster, entries, names)

    problems = []
    for index, (entry, draft) in enumerate(zip(entries, result.drafts, strict=True)):
        try:
            template = describe_group(draft.manifest()).template
        except BadInput as error:
            problem = _NODE_GROUP_WORDS.sub(lambda word: _CORTEX_WORDS[word[1]], str(error))
            problems.append(f"{source}: {key}[{index}] ({entry.name}): {problem}")
        else:
            if has_accelerator(template.allocatable):
                result.remarks.append(
                    f"{entry.name}: if its template taints its nodes, list that in spec.node.taints"
                )
    if problems:
        raise BadInput("\n".join(problems))
    return result


def _priorities(entries: Sequence[Entry]) -> list[int]:
    """Groups without one come last, as in Cortex, and fall in the file's order."""
    unranked = sum(entry.priority is None for entry in entries)
    ranked = [entry.priority for entry in entries if entry.priority is not None]
    lowest = min(ranked, default=_PRIORITY_STEP * (unranked + 1))
    step = max(1, min(_PRIORITY_STEP, lowest // (unranked + 1)))
    falling = (lowest - step * place for place in range(1, unranked + 1))
    return [next(falling) if entry.priority is None else entry.priority for entry in entries]


def _add_size(draft: Draft, entry: Entry, flags: Flags) -> None:
    least = entry.min_instances or 0
    most = flags.max_nodes if entry.max_instances is None else entry.max_instances
    if most is None:
        most = max(least, _CORTEX_MAX_INSTANCES)
        draft.placeholders["spec.maxNodes"] = "check it, or pass --max-nodes"
    draft.spec |= {"minNodes": least, "maxNodes": most}


def _templates(values: Sequence[str], entries: Sequence[Entry], flag: str) -> list[str | None]:
    names = [entry.name for entry in entries]
    chosen = {}
    for value in values:
        group, _, template = value.rpartition("=")
        if group and group not in names:
            raise BadInput(f"{flag}: the file has no group {group!r}{suggestion(group, names)}")
        chosen[group] = template
    return [chosen.get(name) or chosen.get("") for name in names]


def _add_aws(result: Imported, cluster: AwsCluster, flags: Flags, source: str) -> None:
    if flags.project or flags.instance_templates:
        raise BadInput(
            f"{source}: node_groups are on AWS; --project and --instance-template are for GCP"
        )
    region = flags.region or cluster.region
    if not region:
        raise BadInput(f"{source}: names no region; pass --region, such as --region us-east-1")
    subnets = list(flags.subnets) or [subnet.subnet_id for subnet in cluster.subnets]
    zones = list(flags.zones) or cluster.availability_zones
    if not (zones or flags.subnets):
        zones = [subnet.availability_zone for subnet in cluster.subnets]
    if stray := [zone for zone in zones if not zone.startswith(region)]:
        raise BadInput(f"{source}: the zone {stray[0]} is not in {region}; pass --region or --zone")

    templates = _templates(flags.launch_templates, cluster.node_groups, "--launch-template")
    for draft, group, template in zip(result.drafts, cluster.node_groups, templates, strict=True):
        spot = (group.spot and group.spot_config) or SpotConfig()
        create = given(
            launchTemplate=template or PLACEHOLDER,
            subnets=subnets or [PLACEHOLDER],
            spot=_spot_options(spot),
            tags=cluster.tags,
        )
        draft.spec |= given(
            capacityType="Spot" if group.spot else "OnDemand",
            instanceTypes=[*dict.fromkeys([group.instance_type, *spot.instance_distribution])],
            zones=[*dict.fromkeys(zones)],
            aws={"region": region, "create": create},
        )
        if not template:
            draft.placeholders["spec.aws.create.launchTemplate"] = (
                "replace it, or pass --launch-template"
            )
        if not subnets:
            draft.placeholders["spec.aws.create.subnets"] = "replace it, or pass --subnets"
        if not zones:
            draft.guess("zones", [f"{region}a"])
        result.remarks += _spot_remarks(group)


def _spot_options(spot: SpotConfig) -> dict[str, Any]:
    return given(
        maxPrice=spot.max_price,
        allocationStrategy="lowest-price" if spot.instance_pools else None,
        pools=spot.instance_pools,
        onDemandBaseCapacity=spot.on_demand_base_capacity,
        onDemandPercentage=spot.on_demand_percentage_above_base_capacity,
    )


def _spot_remarks(group: AwsGroup) -> Iterator[str]:
    spot = group.spot_config or SpotConfig()
    if not group.spot:
        if group.spot_config:
            yield f"{group.name}: spot_config is left out, because spot is not true"
        return
    yield from _left_out(spot, f"{group.name}: spot_config.")
    if not spot.instance_pools:
        yield "spot groups without instance_pools buy by price and capacity, not by price alone"
    if spot.on_demand_base_capacity or spot.on_demand_percentage_above_base_capacity:
        yield (
            f"{group.name}: mixes on-demand machines into spot, and is priced as spot; "
            "a separate on-demand group plans more exactly"
        )


def _add_gcp(result: Imported, cluster: GcpCluster, flags: Flags, source: str) -> None:
    if flags.region or flags.subnets or flags.launch_templates:
        raise BadInput(
            f"{source}: node_pools are on GCP, and take --project and --zone; "
            "--region, --subnets and --launch-template are for AWS"
        )
    if len(flags.zones) > 1:
        raise BadInput("--zone: a Cortex cluster on GCP has one zone")
    project, zone = flags.project or cluster.project, next(iter(flags.zones), cluster.zone)
    if not (project and zone):
        missing = "zone" if project else "project"
        raise BadInput(f"{source}: names no {missing}; pass --project and --zone")

    templates = _templates(flags.instance_templates, cluster.node_pools, "--instance-template")
    for draft, pool, template in zip(result.drafts, cluster.node_pools, templates, strict=True):
        create = {"instanceTemplate": template or PLACEHOLDER}
        draft.spec |= given(
            capacityType="Spot" if pool.preemptible else "OnDemand",
            instanceTypes=[pool.instance_type],
            zones=[zone],
            gcp={"project": project, "zone": zone, "create": create},
            node=given(gpu=_gpu(pool)),
        )
        if not template:
            draft.placeholders["spec.gcp.create.instanceTemplate"] = (
                "replace it, or pass --instance-template"
            )
        if pool.preemptible:
            result.remarks.append("preemptible pools become Spot VMs, which have no 24-hour limit")


def _gpu(pool: GcpPool) -> dict[str, Any]:
    count = pool.accelerators_per_instance or (1 if pool.accelerator_type else None)
    return given(type=pool.accelerator_type, count=count)


def _remarks(cluster: Part, entries: Sequence[Entry], names: dict[str, str]) -> Iterator[str]:
    if unranked := [entry.name for entry in entries if entry.priority is None]:
        yield f"priority comes from the file's order for {', '.join(unranked)}"
    if unsized := [entry.name for entry in entries if entry.min_instances is None]:
        yield f"minNodes is 0 for {', '.join(unsized)}; without min_instances, Cortex kept one node"
    for entry in entries:
        if names[entry.name] != entry.name:
            yield f"{entry.name}: is not a valid Kubernetes name, and becomes {names[entry.name]}"
        yield from _left_out(entry, f"{entry.name}: ")
    yield from _left_out(cluster, "")


def _left_out(part: Part, prefix: str) -> Iterator[str]:
    for key in part.model_extra or ():
        if key.startswith("instance_volume_") or key in ("network", "subnet", "iam_policy_arns"):
            mend = "; set it in the launch or instance template"
        elif key == "on_demand_backup":
            mend = "; add an on-demand group of lower priority"
        else:
            mend = suggestion(key, type(part).model_fields, cutoff=0.8)
        yield f"{prefix}{key} has no equivalent and is left out{mend}"
