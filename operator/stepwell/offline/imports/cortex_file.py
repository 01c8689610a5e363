"""The parts of Cortex's `cluster.yaml` that concern node groups."""

from typing import Annotated

from pydantic import Field

from stepwell.offline.errors import BadInput
from stepwell.offline.files import read_values
from stepwell.offline.imports.settings_file import Count, Part, Percentage, validated


class SpotConfig(Part):
    instance_distribution: list[str] = []
    on_demand_base_capacity: Count | None = None
    on_demand_percentage_above_base_capacity: Percentage | None = None
    max_price: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    instance_pools: Annotated[int, Field(ge=1, le=20)] | None = None


class Entry(Part):
    name: Annotated[str, Field(min_length=1)]
    instance_type: str
    min_instances: Count | None = None
    max_instances: Count | None = None
    priority: int | None = None


class AwsGroup(Entry):
    spot: bool = False
    spot_config: SpotConfig | None = None


class GcpPool(Entry):
    preemptible: bool = False
    accelerator_type: str | None = None
    accelerators_per_instance: Annotated[int, Field(ge=1)] | None = None


class Subnet(Part):
    availability_zone: str
    subnet_id: str


class AwsCluster(Part):
    node_groups: Annotated[list[AwsGroup], Field(min_length=1)]
    region: str | None = None
    availability_zones: list[str] = []
    subnets: list[Subnet] = []
    tags: dict[str, str] = {}


class GcpCluster(Part):
    node_pools: Annotated[list[GcpPool], Field(min_length=1)]
    project: str | None = None
    zone: str | None = None


def read_cluster(path: str) -> tuple[str, AwsCluster | GcpCluster]:
    name, documents = read_values(path)
    if len(documents) > 1:
        raise BadInput(f"{name}: holds {len(documents)} documents, and a cluster.yaml has one")
    body = documents[0] if documents and isinstance(documents[0], dict) else {}
    if ("node_groups" in body) == ("node_pools" in body):
        raise BadInput(f"{name}: expected either node_groups (AWS) or node_pools (GCP)")
    if "node_groups" in body:
        return name, validated(AwsCluster, body, name)
    return name, validated(GcpCluster, body, name)
