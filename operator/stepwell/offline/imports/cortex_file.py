"""The parts of Cortex's `cluster.yaml` that concern node groups."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from stepwell.manifests import errors
from stepwell.offline.errors import BadInput
from stepwell.offline.files import read_values

Count = Annotated[int, Field(ge=0)]


class Part(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_unset(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("expected a mapping")
        return {key: each for key, each in value.items() if each is not None}


class SpotConfig(Part):
    instance_distribution: list[str] = []
    on_demand_base_capacity: Count | None = None
    on_demand_percentage_above_base_capacity: Annotated[int, Field(ge=0, le=100)] | None = None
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
    model = AwsCluster if "node_groups" in body else GcpCluster
    try:
        return name, model.model_validate(body)
    except ValidationError as error:
        problem = error.errors()[0]
        value = problem["input"]
        found = "" if isinstance(value, dict | list) else f", not {value!r:.80}"
        message = problem["msg"].removeprefix("Value error, ")
        raise BadInput(f"{name}: {errors.path(problem['loc'])}: {message}{found}") from None
