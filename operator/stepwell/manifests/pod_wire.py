"""The fields of a Pod that matter to scheduling and eviction."""

from typing import Annotated

import msgspec
from msgspec import field

from stepwell.manifests.selectors import LabelSelector, NodeSelector
from stepwell.manifests.wire import Condition, Int32, Object, Quantities, Wire


class Requirements(Wire):
    requests: Quantities = field(default_factory=dict)
    limits: Quantities = field(default_factory=dict)


class Port(Wire):
    container_port: Int32 = 0
    host_port: Int32 = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class Container(Wire):
    name: str = ""
    resources: Requirements = field(default_factory=Requirements)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        """Of an init container."""
        return self.restart_policy == "Always"


class Toleration(Wire):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class PodTerm(Wire):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Wire):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)


class PodAffinity(Wire):
    required: tuple[PodTerm, ...] = field(default=(), name=_REQUIRED)


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


Positive = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class Spread(Wire):
    topology_key: str
    max_skew: Positive = 1
    min_domains: Positive = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class ClaimSpec(Wire):
    storage_class_name: str | None = None  # empty asks for no class, and None for the default
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    resources: Requirements = field(default_factory=Requirements)
    selector: LabelSelector | None = None


class ClaimStatus(Wire):
    phase: str = ""


class ClaimObject(Object):
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: ClaimStatus = field(default_factory=ClaimStatus)


class ClaimSource(Wire):
    claim_name: str


class Ephemeral(Wire):
    volume_claim_template: ClaimObject


class EmptyDir(Wire):
    medium: str = ""


class HostPath(Wire):
    path: str = ""


class Volume(Wire):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Ephemeral | None = None
    empty_dir: EmptyDir | None = None
    host_path: HostPath | None = None
    aws_elastic_block_store: Wire | None = None
    gce_persistent_disk: Wire | None = None


class PodResourceClaim(Wire):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Wire):
    pod_group_name: str = ""


class PodSpec(Wire):
    """`os` is not here: the kubelet checks it, but kube-scheduler goes by the selectors alone."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Quantities = field(default_factory=dict)
    node_name: str = ""
    node_selector: dict[str, str] = field(default_factory=dict)
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    restart_policy: str = ""
    priority: Int32 | None = None
    priority_class_name: str = ""
    runtime_class_name: str = ""
    scheduling_gates: tuple[Wire, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    workload_ref: Wire | None = None  # Kubernetes 1.35's name for the next
    scheduling_group: SchedulingGroup | None = None


class Holdings(Wire):
    """What the kubelet has given to a container, or to a pod as a whole."""

    resources: Requirements | None = None
    allocated_resources: Quantities = field(default_factory=dict)


class ContainerStatus(Holdings):
    name: str = ""


class PodStatus(Holdings):
    phase: str = ""
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()


class PodObject(Object):
    """A Pod, or a controller's template of one."""

    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)
