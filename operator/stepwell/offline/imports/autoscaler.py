"""Cluster Autoscaler's groups, as NodeGroups that adopt them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stepwell.offline.errors import BadInput
from stepwell.offline.files import Manifest
from stepwell.offline.groups import describe_group
from stepwell.offline.imports import autoscaler_maps as maps
from stepwell.offline.imports.autoscaler_flags import (
    CommandLine,
    budgets,
    command_line,
    group_settings,
)
from stepwell.offline.imports.autoscaler_machines import add_machines
from stepwell.offline.imports.autoscaler_maps import AutoscalerGroup
from stepwell.offline.imports.draft import Draft, Imported, object_names
from stepwell.offline.imports.nodes import read_nodes

_GROUP = re.compile(r"([0-9]{1,9}):([0-9]{1,9}):(.+)")
_INSTANCE_GROUP = re.compile(
    r"(?:.*/)?projects/([^/]+)/zones/([^/]+)/instanceGroup(?:s|Managers)/([^/]+)"
)
_SAMPLE_REGION = "us-east-1"


@dataclass(frozen=True)
class Flags:
    nodes: Sequence[str] = ()  # more groups, each as MIN:MAX:NAME
    region: str | None = None


def find_autoscaler(manifests: Iterable[Manifest], where: str) -> CommandLine:
    found = [
        line for each in manifests if each.kind == "Deployment" and (line := command_line(each))
    ]
    if not found:
        raise BadInput(f"{where}: no Deployment runs cluster-autoscaler")
    if len(found) > 1:
        names = ", ".join(f"{line.manifest.namespace}/{line.manifest.name}" for line in found)
        raise BadInput(f"{where}: has several autoscalers ({names}); pass one's files with -f")
    return found[0]


def config_map_names(line: CommandLine) -> tuple[str, str]:
    """The names of the ConfigMap of priorities, and of that of the status."""
    return maps.PRIORITIES, line.last("status-config-map-name") or maps.STATUS


def import_autoscaler(line: CommandLine, manifests: Sequence[Manifest], flags: Flags) -> Imported:
    cloud = line.last("cloud-provider") or "gce"
    if cloud not in ("aws", "gce"):
        raise line.error("cloud-provider", cloud, "Stepwell runs on aws and gce")
    priorities, status = (_config_map(manifests, name) for name in config_map_names(line))
    result = Imported()
    groups = _groups(line, status, flags, cloud, result.remarks)
    ranks = _ranks(line, priorities, [group.id for group in groups], result.remarks)
    names = object_names(_wanted_names(groups, cloud))
    settings = group_settings(line)

    groups.sort(key=lambda group: -ranks[group.id])
    for group in groups:
        sizes = {"minNodes": group.minimum, "maxNodes": group.maximum}
        draft = Draft(names[group.id], {"priority": ranks[group.id], **sizes})
        draft.spec |= _adopt(draft, group, line, flags, cloud) | settings
        result.drafts.append(draft)
    nodes = read_nodes(each for each in manifests if each.kind == "Node")
    if guessed := add_machines(result.drafts, nodes):
        mend = "no Node shows them" if nodes else "add `kubectl get nodes -o yaml` to the input"
        result.remarks.append(
            f"the machines of {', '.join(guessed)} are guessed from the name; {mend}"
        )
    for group, draft in zip(groups, result.drafts, strict=True):
        try:
            describe_group(draft.manifest())
        except BadInput as error:
            raise line.manifest.error(f"the group {group.id}: {error}") from None

    totals, remarks = budgets(line)
    result.drafts += totals
    result.remarks += [*remarks, *line.unread()]
    if len(set(ranks.values())) > 1 and settings.get("scaleDown", {}).get("policy") != "Never":
        result.remarks.append(
            "Stepwell also moves pods back up the ladder when that is cheaper; "
            "scaleDown.moveBack: Never turns that off"
        )
    return result


def _config_map(manifests: Sequence[Manifest], name: str) -> Manifest | None:
    found = [each for each in manifests if (each.kind, each.name) == ("ConfigMap", name)]
    if len(found) > 1:
        raise found[1].error(f"duplicate name, first at {found[0].source}")
    return found[0] if found else None


def _groups(
    line: CommandLine, status: Manifest | None, flags: Flags, cloud: str, remarks: list[str]
) -> list[AutoscalerGroup]:
    discovery = line.every("node-group-auto-discovery")
    try:
        listed = [_parse_group(value) for value in line.every("nodes")]
    except BadInput as error:
        raise line.manifest.error(error) from None
    sources = {
        "this command's --nodes": [_parse_group(value) for value in flags.nodes],
        "the Deployment's --nodes": listed,
        # It lists every group that the autoscaler manages, however that was found.
        "the status ConfigMap": maps.status_groups(status) if status else [],
    }
    groups: dict[str, AutoscalerGroup] = {}
    for source, found in sources.items():
        new = {}
        for group in found:
            if (identity := _identity(group.id, cloud, line)) not in groups:
                new[identity] = group._replace(id=identity)
        if new:
            remarks.append(f"groups from {source}: {', '.join(new)}")
        groups |= new

    mend = (
        "add the output of `kubectl -n kube-system get configmap "
        f"{config_map_names(line)[1]} -o yaml` to -f, or pass --nodes MIN:MAX:NAME for each group"
    )
    if discovery and not (flags.nodes or sources["the status ConfigMap"]):
        problem = f"does not name its groups; {mend}"
        if not groups:
            raise line.error("node-group-auto-discovery", discovery[0], problem)
        remarks.append(
            f"groups may be missing: --node-group-auto-discovery={discovery[0]} {problem}"
        )
    elif discovery:
        remarks.append("auto-discovery ends here: a cloud group made later needs its own NodeGroup")
    if not groups:
        raise line.manifest.error(f"names no group; {mend}")
    return list(groups.values())


def _parse_group(value: str) -> AutoscalerGroup:
    parts = _GROUP.fullmatch(value)
    if not parts:
        raise BadInput(f"--nodes={value}: expected MIN:MAX:NAME")
    if int(parts[1]) > int(parts[2]):
        raise BadInput(f"--nodes={value}: the minimum is over the maximum")
    return AutoscalerGroup(parts[3], int(parts[1]), int(parts[2]))


def _identity(name: str, cloud: str, line: CommandLine) -> str:
    if cloud == "aws":
        return name
    parts = _INSTANCE_GROUP.fullmatch(name)
    if not parts:
        raise line.manifest.error(
            f"on gce, a group is named by its URL, ending in "
            f"projects/PROJECT/zones/ZONE/instanceGroups/NAME, not {name!r}; "
            "on AWS, the Deployment needs --cloud-provider=aws"
        )
    # The autoscaler rebuilds the URL in this form before the expander sees it.
    url = "https://www.googleapis.com/compute/v1/projects/{}/zones/{}/instanceGroups/{}"
    return url.format(*parts.groups())


def _wanted_names(groups: Sequence[AutoscalerGroup], cloud: str) -> dict[str, str]:
    return {g.id: g.id if cloud == "aws" else g.id.rpartition("/")[2] for g in groups}


def _ranks(
    line: CommandLine, priorities: Manifest | None, ids: Sequence[str], remarks: list[str]
) -> dict[str, int]:
    expanders = [name.strip() for name in (line.last("expander") or "").split(",") if name.strip()]
    remarks += _expander_remarks(expanders, priorities)
    if "priority" not in expanders:
        return dict.fromkeys(ids, 0)
    if priorities is None:
        remarks.append(
            f"every group has priority 0, because the ConfigMap {maps.PRIORITIES} is missing; "
            "add it to the input to keep its ranks"
        )
        return dict.fromkeys(ids, 0)
    ranks, more = maps.rank(priorities, ids)
    remarks += more
    return ranks


def _expander_remarks(expanders: Sequence[str], priorities: Manifest | None) -> Iterator[str]:
    if others := [name for name in expanders if name != "priority"]:
        yield f"--expander={','.join(others)} has no equivalent: in a tier, the cheapest mix wins"
    if "priority" not in expanders:
        unused = f", so the autoscaler ignores {maps.PRIORITIES}" if priorities else ""
        yield f"every group has priority 0: --expander does not name priority{unused}"
    elif expanders[0] != "priority":
        yield f"priorities only broke the ties of {expanders[0]}; in Stepwell they come first"


def _adopt(
    draft: Draft, group: AutoscalerGroup, line: CommandLine, flags: Flags, cloud: str
) -> dict[str, Any]:
    if cloud == "gce":
        *_, project, _, zone, _, name = group.id.split("/")
        return {"gcp": {"project": project, "zone": zone, "instanceGroup": name}}
    region = flags.region or line.env.get("AWS_REGION") or line.env.get("AWS_DEFAULT_REGION")
    if not region:
        draft.placeholders["spec.aws.region"] = "check it, or pass --region"
        region = _SAMPLE_REGION
    return {"aws": {"region": region, "autoScalingGroup": group.id}}
