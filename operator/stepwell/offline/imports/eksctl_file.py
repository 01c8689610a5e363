"""The parts of eksctl's ClusterConfig that concern node groups."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

from stepwell.offline.errors import BadInput
from stepwell.offline.files import read_values
from stepwell.offline.imports.settings_file import Count, Part, Percentage, validated

Name = Annotated[str, Field(min_length=1)]


class _Camel(Part):
    model_config = ConfigDict(alias_generator=to_camel)


class Taint(_Camel):
    key: Name
    value: str = ""
    effect: str = "NoSchedule"


class InstanceSelector(_Camel):
    vcpus: Count = Field(0, alias="vCPUs")
    memory: str = ""  # in GiB, unless it has a unit
    gpus: Count | None = None
    cpu_architecture: str = "x86_64"


class Distribution(_Camel):
    instance_types: list[str] = []
    on_demand_base_capacity: Count = 0
    on_demand_percentage_above_base_capacity: Percentage = 100


class Entry(_Camel):
    name: Name
    instance_type: str = ""
    instance_types: list[str] = []
    instance_selector: InstanceSelector | None = None
    instances_distribution: Distribution | None = None
    spot: bool = False
    capacity_reservation: dict[str, Any] = {}
    launch_template: dict[str, Any] = {}
    ami_family: str = ""
    min_size: Count | None = None
    max_size: Count | None = None
    desired_capacity: Count | None = None
    availability_zones: list[str] = []
    local_zones: list[str] = []
    subnets: list[str] = []
    labels: dict[str, str] = {}
    taints: list[Taint] = []
    max_pods_per_node: Count = 0
    kubelet_extra_config: dict[str, Any] = {}
    max_instance_lifetime: Count = 0

    @field_validator("labels", mode="before")
    @classmethod
    def _as_eksctl_reads_them(cls, labels: Any) -> Any:
        """eksctl takes an unquoted `true` for the word, and an empty value for the empty word."""
        if not isinstance(labels, dict):
            return labels
        return {
            k: str(v).lower() if isinstance(v, bool) else "" if v is None else v
            for k, v in labels.items()
        }

    @field_validator("taints", mode="before")
    @classmethod
    def _from_either_form(cls, taints: Any) -> Any:
        """The older form maps each key to `value:Effect`."""
        if isinstance(taints, dict):
            parts = {key: str(text).rpartition(":") for key, text in taints.items()}
            return [
                {"key": k, "value": value, "effect": effect}
                for k, (value, _, effect) in parts.items()
            ]
        if isinstance(taints, list):
            return [cls._as_eksctl_reads_them(each) for each in taints]
        return taints


class Subnet(_Camel):
    id: str = ""
    az: str = ""


class Subnets(_Camel):
    private: dict[str, Subnet | None] = {}  # by a name of the user's, or by the zone
    public: dict[str, Subnet | None] = {}


class Vpc(_Camel):
    subnets: Subnets = Subnets()


class Metadata(_Camel):
    name: Annotated[str, Field(pattern="^[0-9A-Za-z][A-Za-z0-9_-]*$")]  # as EKS requires
    region: Name


class ClusterConfig(_Camel):
    metadata: Metadata
    availability_zones: list[str] = []
    vpc: Vpc = Vpc()
    node_groups: list[Entry] = []
    managed_node_groups: list[Entry] = []


def read_config(path: str) -> tuple[str, ClusterConfig]:
    name, documents = read_values(path)
    found = [
        each for each in documents if isinstance(each, dict) and each.get("kind") == "ClusterConfig"
    ]
    if len(found) != 1:
        raise BadInput(f"{name}: expected one object of kind ClusterConfig, and found {len(found)}")
    return name, validated(ClusterConfig, found[0], name)
