"""Predict a group's nodes offline, from the bundled table of instance types."""

import csv
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stepwell_providers.aws.names import aws_part, created_name, group_id
from stepwell_providers.aws.nodes import ZONE_LABELS, Image, Setup, eks_labels, predict
from stepwell_providers.aws.shapes import Shape
from stepwell_providers.contract import GroupSpec, TellUser
from stepwell_providers.sizing import spot_estimate
from stepwell_providers.spelling import suggestion
from stepwell_providers.values import CapacityType, Description, ErrorReason, Price

_TABLE = Path(__file__).with_name("instance_types.csv")
_STAND_IN_REGION = "us-east-1"


@functools.cache
def _rows() -> dict[str, dict[str, str]]:
    """The fields of a `Shape`, then a column of on-demand prices for each of a few regions."""
    with _TABLE.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(line for line in file if not line.startswith("#"))
        return {row["name"]: row for row in rows}


def shape(instance_type: str) -> Shape:
    row = _rows().get(instance_type)
    if row is None:
        raise unknown_type(instance_type)
    return Shape(
        name=row["name"],
        arch=row["arch"],
        cores=int(row["cores"]),
        memory_mib=int(row["memory_mib"]),
        addresses=int(row["addresses"]),
        gpus=int(row["gpus"]),
        gpu_model=row["gpu_model"],
        neuron_devices=int(row["neuron_devices"]),
        neuron_cores=int(row["neuron_cores"]),
        efas=int(row["efas"]),
        addresses_per_interface=int(row["addresses_per_interface"]),
        branch_interfaces=int(row["branch_interfaces"]),
        attachments=int(row["attachments"]),
        shares_attachments=row["shares_attachments"] == "1",
    )


def with_node_limits(from_ec2: Shape) -> Shape:
    """A node's software takes these limits from tables of its own, whatever EC2 says."""
    if from_ec2.name not in _rows():
        return from_ec2
    bundled = shape(from_ec2.name)
    return from_ec2._replace(
        addresses=bundled.addresses,
        branch_interfaces=bundled.branch_interfaces,
        attachments=bundled.attachments,
        shares_attachments=bundled.shares_attachments,
    )


def shapes() -> list[Shape]:
    return [shape(name) for name in _rows()]


def unknown_type(instance_type: str) -> TellUser:
    family, _, size = instance_type.strip().lower().partition(".")
    # A family without its generation means the first: inf.xlarge is inf1.xlarge.
    first = f"{family}1.{size}"
    hint = suggestion(instance_type, [first] if first in _rows() else _rows(), cutoff=0.4)
    return TellUser(
        ErrorReason.INVALID,
        f"instanceTypes: {instance_type!r} is not a known EC2 instance type{hint}",
    )


def on_demand_prices(region: str, instance_types: Sequence[str]) -> dict[str, Price]:
    """In USD an hour. A type with no known price is left out."""
    prices = {}
    for name in instance_types:
        row = _rows().get(name, {})
        if row.get(region):
            prices[name] = Price(float(row[region]), "catalogue")
        elif row.get(_STAND_IN_REGION):
            prices[name] = Price(float(row[_STAND_IN_REGION]), "catalogue", _STAND_IN_REGION)
    return prices


def spot_prices(region: str, instance_types: Sequence[str]) -> dict[str, Price]:
    return {
        name: replace(spot_estimate(price.hourly), region=price.region)
        for name, price in on_demand_prices(region, instance_types).items()
    }


def priced(
    found: Description, prices: Mapping[str, Price], on_demand: Mapping[str, Price]
) -> Description:
    """The group costs what its dearest type does, so that a budget is not overrun."""
    variants = {
        name: replace(variant, price=prices.get(name), on_demand_price=on_demand.get(name))
        for name, variant in found.variants.items()
    }
    if not prices.keys() >= variants.keys():
        return replace(found, variants=variants, price=None)
    dearest = max((prices[name] for name in variants), key=lambda price: price.hourly)
    return replace(found, variants=variants, price=dearest)


def check_create(spec: GroupSpec) -> None:
    """Refuse what AWS would, or would quietly ignore, in a group to create."""
    create = aws_part(spec).create
    if create is None:
        return
    if not 1 <= len(set(spec.instance_types)) <= 40:
        raise TellUser(ErrorReason.INVALID, "instanceTypes: aws.create needs from 1 to 40 of them")
    if create.spot and spec.capacity_type is not CapacityType.SPOT:
        raise TellUser(ErrorReason.INVALID, "aws.create.spot: needs capacityType: Spot")
    if create.spot and create.spot.pools and create.spot.allocation_strategy != "lowest-price":
        raise TellUser(
            ErrorReason.INVALID, "aws.create.spot.pools: needs allocationStrategy: lowest-price"
        )


def describe(spec: GroupSpec) -> Description:
    aws = aws_part(spec)
    if not spec.instance_types:
        raise TellUser(
            ErrorReason.INVALID,
            "instanceTypes: is required without the cloud; name one, such as m5.large",
        )
    check_create(spec)
    capacity_type = spec.capacity_type or CapacityType.ON_DEMAND
    is_spot = capacity_type is CapacityType.SPOT
    nodes = predict([shape(name) for name in spec.instance_types], _setup(spec, is_spot))
    name = _name(spec)
    found = Description(
        id=group_id(aws.region, name),
        name=name,
        instance_types=spec.instance_types,
        zones=spec.zones,
        capacity_type=capacity_type,
        zone_labels=ZONE_LABELS,
        aims_at_zones=True,
        owned=aws.create is not None,
        **nodes._asdict(),
    )
    on_demand = on_demand_prices(aws.region, spec.instance_types)
    if is_spot:
        return priced(found, spot_prices(aws.region, spec.instance_types), on_demand)
    return priced(found, on_demand, {})


def _setup(spec: GroupSpec, is_spot: bool) -> Setup:
    aws = aws_part(spec)
    setup = Setup(aws.region, Image.WINDOWS if spec.os == "windows" else Image.AMAZON_LINUX)
    if aws.eks_node_group is None:
        return setup
    labels = eks_labels(aws.eks_node_group.name, "SPOT" if is_spot else "ON_DEMAND")
    return replace(setup, eks_sets_pods=True, labels=labels)


def _name(spec: GroupSpec) -> str:
    """Only the cloud knows the name behind tags or an EKS node group, so those stand in for it."""
    aws = aws_part(spec)
    if aws.eks_node_group:
        return f"eks:{aws.eks_node_group.cluster}/{aws.eks_node_group.name}"
    if aws.auto_scaling_group_tags:
        tags = sorted(aws.auto_scaling_group_tags.items())
        return "tags:" + ",".join(f"{key}={value}" for key, value in tags)
    return aws.auto_scaling_group or created_name(spec)
