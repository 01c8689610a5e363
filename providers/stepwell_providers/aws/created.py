"""Groups that Stepwell makes and keeps in line with their spec."""

import hashlib
import re

from stepwell_providers.aws.adoption import OWNER_TAG, find_created
from stepwell_providers.aws.api import Reply
from stepwell_providers.aws.asg import Asg, Asgs
from stepwell_providers.aws.names import aws_part, created_name
from stepwell_providers.contract import GroupSpec, RetryLater
from stepwell_providers.specs import AwsCreate, AwsSpot
from stepwell_providers.values import CapacityType

_NAME_TAG = "stepwell.dev/node-group"
# Short digests of the keys of create.tags, to tell a tag that left the spec from someone else's.
_KEYS_TAG = "stepwell.dev/tag-keys"
_BASE, _PERCENTAGE = "OnDemandBaseCapacity", "OnDemandPercentageAboveBaseCapacity"


def ensure(asgs: Asgs, spec: GroupSpec, create: AwsCreate) -> Asg:
    """Make the group, or mend what has drifted."""
    asg = find_created(asgs, spec)
    if asg is None:
        _create(asgs, spec, create)
        asg = find_created(asgs, spec)
    if asg is None or asg.deleting:
        raise RetryLater(f"Auto Scaling group {created_name(spec)} is not there yet")
    if changes := _drift(asg, spec, create):
        asgs.call(asg, "UpdateAutoScalingGroup", **changes)
    _mend_tags(asgs, asg, spec, create)
    return asg


def held_back(asg: Asg, spec: GroupSpec, create: AwsCreate) -> list[str]:
    """AWS replaces machines, undrained, to meet a new split between spot and on-demand."""
    split = _distribution(spec, create)
    if asg.members and asg.on_demand_share != (split[_BASE], split[_PERCENTAGE]):
        return ["the new split between spot and on-demand waits until the group is empty"]
    return []


def _create(asgs: Asgs, spec: GroupSpec, create: AwsCreate) -> None:
    # One call makes the group and marks it as ours, so a crash leaves no orphan.
    tags = _tags(spec, create)
    asgs.api.call(
        aws_part(spec).region,
        "autoscaling:CreateAutoScalingGroup",
        AutoScalingGroupName=created_name(spec),
        MinSize=0,
        MaxSize=spec.max_nodes,
        DesiredCapacity=0,
        VPCZoneIdentifier=",".join(create.subnets),
        MixedInstancesPolicy=_policy(spec, create, _distribution(spec, create)),
        Tags=[{"Key": k, "Value": v, "PropagateAtLaunch": True} for k, v in tags.items()],
    )


def _distribution(spec: GroupSpec, create: AwsCreate) -> Reply:
    if spec.capacity_type is not CapacityType.SPOT:
        return {_BASE: 0, _PERCENTAGE: 100}
    spot = create.spot or AwsSpot()
    split: Reply = {
        _BASE: spot.on_demand_base_capacity,
        _PERCENTAGE: spot.on_demand_percentage,
        "SpotAllocationStrategy": spot.allocation_strategy,
    }
    if spot.max_price is not None:
        split["SpotMaxPrice"] = f"{spot.max_price:f}"
    if spot.allocation_strategy == "lowest-price":
        split["SpotInstancePools"] = spot.pools or 2
    return split


def _template(create: AwsCreate) -> Reply:
    by_id = re.fullmatch(r"lt-[0-9a-f]{8,}", create.launch_template)
    key = "LaunchTemplateId" if by_id else "LaunchTemplateName"
    return {key: create.launch_template, "Version": create.launch_template_version}


def _policy(spec: GroupSpec, create: AwsCreate, split: Reply) -> Reply:
    return {
        "LaunchTemplate": {
            "LaunchTemplateSpecification": _template(create),
            "Overrides": [{"InstanceType": name} for name in dict.fromkeys(spec.instance_types)],
        },
        "InstancesDistribution": split,
    }


def _drift(asg: Asg, spec: GroupSpec, create: AwsCreate) -> Reply:
    changes: Reply = {}
    # A maximum below the present size would have AWS choose machines to remove.
    maximum = max(spec.max_nodes, asg.config["DesiredCapacity"], len(asg.live))
    if (asg.config["MinSize"], asg.config["MaxSize"]) != (0, maximum):
        changes |= {"MinSize": 0, "MaxSize": maximum}
    if set(asg.config.get("VPCZoneIdentifier", "").split(",")) != set(create.subnets):
        changes["VPCZoneIdentifier"] = ",".join(create.subnets)
    present = asg.policy.get("InstancesDistribution", {})
    split = present if held_back(asg, spec, create) else _distribution(spec, create)
    if present.get("SpotMaxPrice"):
        split = {"SpotMaxPrice": "", **split}  # an empty one removes it
    policy = _policy(spec, create, split)
    in_line = (
        _template(create).items() <= asg.template.items()
        and policy["LaunchTemplate"]["Overrides"] == asg.overrides
        and all(_same(key, value, present.get(key)) for key, value in split.items())
    )
    if in_line and not changes:
        return {}
    # The policy goes with any change, as moto drops one that is left out.
    return changes | {"MixedInstancesPolicy": policy}


def _same(key: str, wanted: str | int, present: str | int | None) -> bool:
    return float(wanted or 0) == float(present or 0) if key == "SpotMaxPrice" else wanted == present


def _tags(spec: GroupSpec, create: AwsCreate) -> dict[str, str]:
    keys = "".join(sorted(map(_digest, create.tags))) or "none"
    return {**create.tags, OWNER_TAG: spec.uid, _NAME_TAG: spec.name, _KEYS_TAG: keys}


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:5]


def _mend_tags(asgs: Asgs, asg: Asg, spec: GroupSpec, create: AwsCreate) -> None:
    tags = _tags(spec, create)
    earlier = re.findall(".{5}", asg.tags.get(_KEYS_TAG, ""))
    if dropped := [key for key in asg.tags if key not in tags and _digest(key) in earlier]:
        asgs.untag(asg, dropped)
    if changed := {key: value for key, value in tags.items() if asg.tags.get(key) != value}:
        asgs.tag(asg, changed, propagate=True)
