"""An Auto Scaling group as AWS shows it, counted in machines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from stepwell_providers.aws.api import Api, Reply
from stepwell_providers.aws.names import group_id, split_group_id
from stepwell_providers.contract import TellUser
from stepwell_providers.values import ErrorReason, MachineState

MOST_GROUPS = 100  # in one call
_NOT_COUNTED = ("Terminat", "Detach", "Standby", "EnteringStandby")


class Member(NamedTuple):
    id: str
    zone: str
    lifecycle: str
    protected: bool = False
    version: str = ""
    instance_type: str = ""
    template: str = ""  # its launch template's ID, or else its launch configuration's name

    @property
    def state(self) -> MachineState:
        return (
            MachineState.LEAVING if self.lifecycle.startswith(_NOT_COUNTED) else MachineState.LIVE
        )


@dataclass(frozen=True)
class Asg:
    region: str
    config: Reply
    members: tuple[Member, ...]

    @property
    def name(self) -> str:
        return str(self.config["AutoScalingGroupName"])

    @property
    def id(self) -> str:
        return group_id(self.region, self.name)

    @cached_property
    def tags(self) -> dict[str, str]:
        return {tag["Key"]: tag.get("Value", "") for tag in self.config.get("Tags", ())}

    @cached_property
    def live(self) -> list[Member]:
        return [member for member in self.members if member.state is not MachineState.LEAVING]

    @property
    def zones(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.config["AvailabilityZones"])))

    @property
    def deleting(self) -> bool:
        return "delet" in self.config.get("Status", "").lower()

    @property
    def eks(self) -> tuple[str, str] | None:
        """The cluster and managed node group that it belongs to."""
        cluster, name = self.tags.get("eks:cluster-name"), self.tags.get("eks:nodegroup-name")
        return (cluster, name) if cluster and name else None

    @property
    def policy(self) -> Reply:
        return self.config.get("MixedInstancesPolicy") or {}

    @property
    def overrides(self) -> list[Reply]:
        return list(self.policy.get("LaunchTemplate", {}).get("Overrides", ()))

    @property
    def template(self) -> Reply:
        """Its launch template's ID, name and version. Empty with a launch configuration."""
        mixed = self.policy.get("LaunchTemplate", {}).get("LaunchTemplateSpecification")
        return mixed or self.config.get("LaunchTemplate") or {}

    @property
    def on_demand_share(self) -> tuple[int, int]:
        """How many of its first machines are on-demand, and the percentage above those."""
        split = self.policy.get("InstancesDistribution", {})
        return (
            split.get("OnDemandBaseCapacity", 0),
            split.get("OnDemandPercentageAboveBaseCapacity", 100),
        )

    @property
    def is_blended(self) -> bool:
        """Whether it launches both spot and on-demand machines."""
        base, percentage = self.on_demand_share
        return percentage != 100 and (base, percentage) != (0, 0)

    @property
    def synchronous(self) -> bool:
        """Whether LaunchInstances takes a group of this kind."""
        return bool(self.template) and not self.is_blended and not self.has_warm_pool

    @property
    def has_warm_pool(self) -> bool:
        return bool(self.config.get("WarmPoolConfiguration"))

    @cached_property
    def weight(self) -> int:
        """Units of desired capacity to a machine."""
        unit = self.config.get("DesiredCapacityType") or "units"
        weights = {int(override.get("WeightedCapacity") or 1) for override in self.overrides}
        if unit != "units" or len(weights) > 1:
            counted = "unequal weights" if unit == "units" else unit
            raise TellUser(
                ErrorReason.UNSUPPORTED,
                f"Auto Scaling group {self.name} counts its size in {counted}, which cannot be "
                "turned into machines; count in units and give every instance type one weight",
            )
        return max(weights, default=1)

    @property
    def desired(self) -> int:
        return -(-int(self.config["DesiredCapacity"]) // self.weight)

    @property
    def minimum(self) -> int:
        return -(-int(self.config["MinSize"]) // self.weight)

    @property
    def maximum(self) -> int:
        return int(self.config["MaxSize"]) // self.weight

    @property
    def size(self) -> int:
        return max(self.desired, len(self.live))

    @property
    def surplus(self) -> int:
        """Machines beyond the desired size."""
        return self.size - self.desired

    def suspended(self, process: str) -> bool:
        return any(p["ProcessName"] == process for p in self.config.get("SuspendedProcesses", ()))


def not_found(region: str, name: str) -> TellUser:
    return TellUser(
        ErrorReason.NOT_FOUND, f"there is no Auto Scaling group named {name} in {region}"
    )


class Asgs:
    """The plain reads and writes of groups."""

    def __init__(self, api: Api) -> None:
        self.api = api

    def search(self, region: str, **params: Any) -> list[Asg]:
        action, key = "autoscaling:DescribeAutoScalingGroups", "AutoScalingGroups"
        found = self.api.pages(region, action, key, MaxRecords=MOST_GROUPS, **params)
        return [_parse(region, config) for config in found]

    def find(self, region: str, name: str, *, members: bool = True) -> Asg | None:
        found = self.search(region, AutoScalingGroupNames=[name], IncludeInstances=members)
        return found[0] if found else None

    def read(self, group: str, *, members: bool = True) -> Asg:
        region, name = split_group_id(group)
        asg = self.find(region, name, members=members)
        if asg is None or asg.deleting:
            raise not_found(region, name)
        return asg

    def call(self, asg: Asg, operation: str, **params: Any) -> Reply:
        action = f"autoscaling:{operation}"
        return self.api.call(asg.region, action, AutoScalingGroupName=asg.name, **params)

    def pages(self, asg: Asg, operation: str, key: str, **params: Any) -> Iterator[Reply]:
        action = f"autoscaling:{operation}"
        return self.api.pages(asg.region, action, key, AutoScalingGroupName=asg.name, **params)

    def resize(self, asg: Asg, machines: int) -> None:
        units = min(machines * asg.weight, asg.config["MaxSize"])
        self.call(asg, "SetDesiredCapacity", DesiredCapacity=units, HonorCooldown=False)

    def tag(self, asg: Asg, tags: dict[str, str], *, propagate: bool = False) -> Reply:
        entries = [
            {**_tag_of(asg, key), "Value": value, "PropagateAtLaunch": propagate}
            for key, value in tags.items()
        ]
        return self.api.call(asg.region, "autoscaling:CreateOrUpdateTags", Tags=entries)

    def untag(self, asg: Asg, keys: Sequence[str]) -> None:
        self.api.call(asg.region, "autoscaling:DeleteTags", Tags=[_tag_of(asg, k) for k in keys])


def _tag_of(asg: Asg, key: str) -> dict[str, str]:
    return {"ResourceId": asg.name, "ResourceType": "auto-scaling-group", "Key": key}


def _parse(region: str, config: Reply) -> Asg:
    members = tuple(
        Member(
            each["InstanceId"],
            each["AvailabilityZone"],
            each["LifecycleState"],
            each.get("ProtectedFromScaleIn", False),
            each.get("LaunchTemplate", {}).get("Version", ""),
            each.get("InstanceType", ""),
            each.get("LaunchTemplate", {}).get("LaunchTemplateId")
            or each.get("LaunchConfigurationName", ""),
        )
        for each in config.pop("Instances", ())
        if not each["LifecycleState"].startswith("Warmed")
    )
    return Asg(region, config, members)
