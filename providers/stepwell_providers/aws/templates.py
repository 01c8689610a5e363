"""Predict a live group's nodes from its launch template, instance types and hints."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from stepwell_providers.aws import catalogue
from stepwell_providers.aws.adoption import read_node_group
from stepwell_providers.aws.api import Api, Reply, batches
from stepwell_providers.aws.asg import Asg
from stepwell_providers.aws.gaps import Gaps
from stepwell_providers.aws.hints import read_hints
from stepwell_providers.aws.nodes import ZONE_LABELS, predict
from stepwell_providers.aws.setups import is_capacity_block, read_setup
from stepwell_providers.aws.shapes import Shape
from stepwell_providers.contract import GroupSpec, TellUser
from stepwell_providers.values import CapacityType, Description, ErrorReason

_ZONE_ID_LABEL = "topology.k8s.aws/zone-id"

_NO_ZONE_IDS = f"no node is bought for a pod that selects on {_ZONE_ID_LABEL}"
_NO_TEMPLATE = "the launch template is unread, so its disks and interfaces are a guess"
_NO_NODE_GROUP = "the EKS node group's labels and taints are unknown"
_NO_SHAPES = "instance types are read from the bundled catalogue"


class _Launch(NamedTuple):
    """A launch template's version, or a launch configuration."""

    data: Reply
    version: str = ""


class Templates:
    def __init__(self, api: Api, gaps: Gaps) -> None:
        self._api = api
        self._gaps = gaps
        self._shapes: dict[str, Shape] = {}
        self._zone_ids: dict[str, str] = {}

    def describe(self, spec: GroupSpec, asg: Asg) -> Description:
        """All but the prices and how the group launches."""
        attempt = self._gaps.attempt
        launch = attempt(asg.id, _NO_TEMPLATE, lambda: self._launch(asg)) or _Launch({})
        eks = attempt(asg.id, _NO_NODE_GROUP, lambda: read_node_group(self._api, asg)) or {}
        hints = read_hints(asg.tags, eks)
        cloud_types = _instance_types(asg, launch.data, eks)
        types = spec.instance_types or cloud_types
        if not types:
            raise TellUser(
                ErrorReason.INVALID,
                f"instanceTypes: is required, as those of {asg.name} cannot be read",
            )
        cloud_capacity = _capacity_type(asg, launch.data, eks)
        is_spot = cloud_capacity is CapacityType.SPOT
        setup = read_setup(asg, launch.data, eks, hints, os=spec.os, spot=is_spot)
        nodes = predict(self.shapes(asg.region, types), setup)
        return Description(
            id=asg.id,
            name=asg.name,
            instance_types=types,
            zones=spec.zones or asg.zones,
            capacity_type=spec.capacity_type or cloud_capacity,
            zone_labels=ZONE_LABELS,
            labels_by_zone=self._labels_by_zone(asg),
            taints=tuple(hints.taints),
            revision=f"{launch.version}/{','.join(sorted(cloud_types))}",
            degraded=tuple(hints.problems),
            **nodes._asdict(),
        )

    def _labels_by_zone(self, asg: Asg) -> dict[str, dict[str, str]]:
        """The group lists its zones' IDs too, but AWS does not say that the lists are in step."""
        ids = self._zone_ids
        if not ids.keys() >= set(asg.zones):
            action = "ec2:DescribeAvailabilityZones"
            reply = self._gaps.attempt(
                asg.region, _NO_ZONE_IDS, lambda: self._api.call(asg.region, action)
            )
            for zone in reply["AvailabilityZones"] if reply else ():
                ids[zone["ZoneName"]] = zone["ZoneId"]
        return {zone: {_ZONE_ID_LABEL: ids[zone]} for zone in asg.zones if zone in ids}

    def _launch(self, asg: Asg) -> _Launch:
        if not asg.template:
            name = asg.config.get("LaunchConfigurationName", "")
            action = "autoscaling:DescribeLaunchConfigurations"
            reply = self._api.call(asg.region, action, LaunchConfigurationNames=[name])
            return _Launch(next(iter(reply["LaunchConfigurations"]), {}), name)
        found = read_version(self._api, asg.region, asg.template)
        name = asg.template.get("LaunchTemplateId") or asg.template["LaunchTemplateName"]
        return _Launch(found.get("LaunchTemplateData", {}), f"{name}:{found['VersionNumber']}")

    def shapes(self, region: str, types: Sequence[str]) -> list[Shape]:
        if missing := [name for name in dict.fromkeys(types) if name not in self._shapes]:
            # EC2 fails the call for one type that it lacks. The catalogue has it or the nearest.
            with suppress(TellUser):
                self._gaps.attempt(region, _NO_SHAPES, lambda: self._fetch(region, missing))
        return [self._shapes.get(name) or catalogue.shape(name) for name in types]

    def _fetch(self, region: str, types: Sequence[str]) -> None:
        for batch in batches(types, 100):
            action = "ec2:DescribeInstanceTypes"
            for info in self._api.pages(region, action, "InstanceTypes", InstanceTypes=batch):
                self._shapes[info["InstanceType"]] = catalogue.with_node_limits(
                    Shape.from_api(info)
                )


def read_version(api: Api, region: str, specification: Reply) -> Reply:
    """The version of a launch template that a group names."""
    key = "LaunchTemplateId" if specification.get("LaunchTemplateId") else "LaunchTemplateName"
    version = specification.get("Version") or "$Default"
    action = "ec2:DescribeLaunchTemplateVersions"
    try:
        reply = api.call(region, action, Versions=[version], **{key: specification[key]})
    except TellUser as error:
        if error.reason != ErrorReason.NOT_FOUND:
            raise
        # Its machines are still there to be managed, and its launches will say what is wrong.
        raise TellUser(ErrorReason.UNSUPPORTED, str(error)) from error
    if not reply["LaunchTemplateVersions"]:
        raise TellUser(ErrorReason.UNSUPPORTED, f"{specification[key]} has no version {version}")
    found: Reply = reply["LaunchTemplateVersions"][0]
    return found


def _instance_types(asg: Asg, launch: Reply, eks: Reply) -> tuple[str, ...]:
    if any("InstanceRequirements" in each for each in asg.overrides):
        return ()
    overrides = [each["InstanceType"] for each in asg.overrides if "InstanceType" in each]
    single = [launch["InstanceType"]] if launch.get("InstanceType") else []
    return tuple(dict.fromkeys(overrides or single or eks.get("instanceTypes") or ()))


def _capacity_type(asg: Asg, launch: Reply, eks: Reply) -> CapacityType:
    market = launch.get("InstanceMarketOptions", {}).get("MarketType")
    spot = market == "spot" or launch.get("SpotPrice") or eks.get("capacityType") == "SPOT"
    if spot or asg.on_demand_share[1] < 100:
        return CapacityType.SPOT
    reservation = asg.config.get("CapacityReservationSpecification", {})
    only = reservation.get("CapacityReservationPreference") == "capacity-reservations-only"
    is_reserved = only or is_capacity_block(launch, eks)
    return CapacityType.RESERVED if is_reserved else CapacityType.ON_DEMAND
