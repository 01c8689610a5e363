"""The kinds of Kubernetes object that Stepwell reads or writes, each declared once."""

from enum import Enum, auto


class Watch(Enum):
    ALWAYS = auto()
    WHERE_SERVED = auto()  # its CRD may not be installed, or the cluster may be too old for it
    NO = auto()  # it is read when needed, and never kept


_ALWAYS, _WHERE_SERVED, _NO = Watch
_CLUSTER, _NAMESPACE = False, True
_DRA, _SCHEDULING, _STORAGE = "resource.k8s.io/v1", "scheduling.k8s.io", "storage.k8s.io/v1"


class Kind(Enum):
    NODE_GROUP = "stepwell.dev/v1", "NodeGroup", _CLUSTER, _ALWAYS
    NODE_BUDGET = "stepwell.dev/v1", "NodeBudget", _CLUSTER, _ALWAYS
    POD = "v1", "Pod", _NAMESPACE, _ALWAYS
    NODE = "v1", "Node", _CLUSTER, _ALWAYS
    NAMESPACE = "v1", "Namespace", _CLUSTER, _ALWAYS
    LIMIT_RANGE = "v1", "LimitRange", _NAMESPACE, _ALWAYS
    VOLUME = "v1", "PersistentVolume", _CLUSTER, _ALWAYS
    CLAIM = "v1", "PersistentVolumeClaim", _NAMESPACE, _ALWAYS
    DAEMON_SET = "apps/v1", "DaemonSet", _NAMESPACE, _ALWAYS
    DISRUPTION_BUDGET = "policy/v1", "PodDisruptionBudget", _NAMESPACE, _ALWAYS
    STORAGE_CLASS = _STORAGE, "StorageClass", _CLUSTER, _ALWAYS
    CSI_NODE = _STORAGE, "CSINode", _CLUSTER, _ALWAYS
    PRIORITY_CLASS = f"{_SCHEDULING}/v1", "PriorityClass", _CLUSTER, _ALWAYS
    RUNTIME_CLASS = "node.k8s.io/v1", "RuntimeClass", _CLUSTER, _ALWAYS
    UPDATE_INFO = "nodemanagement.gke.io/v1alpha1", "UpdateInfo", _NAMESPACE, _WHERE_SERVED

    POD_GROUP = "scheduling.x-k8s.io/v1alpha1", "PodGroup", _NAMESPACE, _WHERE_SERVED
    VOLCANO_POD_GROUP = "scheduling.volcano.sh/v1beta1", "PodGroup", _NAMESPACE, _WHERE_SERVED
    ALPHA_POD_GROUP = f"{_SCHEDULING}/v1alpha2", "PodGroup", _NAMESPACE, _WHERE_SERVED  # 1.36
    BETA_POD_GROUP = f"{_SCHEDULING}/v1beta1", "PodGroup", _NAMESPACE, _WHERE_SERVED

    DEVICE_CLASS = _DRA, "DeviceClass", _CLUSTER, _WHERE_SERVED
    RESOURCE_SLICE = _DRA, "ResourceSlice", _CLUSTER, _WHERE_SERVED
    RESOURCE_CLAIM = _DRA, "ResourceClaim", _NAMESPACE, _WHERE_SERVED
    RESOURCE_CLAIM_TEMPLATE = _DRA, "ResourceClaimTemplate", _NAMESPACE, _WHERE_SERVED

    PROVISIONING_REQUEST = (
        "autoscaling.x-k8s.io/v1",
        "ProvisioningRequest",
        _NAMESPACE,
        _WHERE_SERVED,
    )
    POD_TEMPLATE = "v1", "PodTemplate", _NAMESPACE, _ALWAYS

    DEPLOYMENT = "apps/v1", "Deployment", _NAMESPACE, _NO  # but it is watched for surges
    REPLICA_SET = "apps/v1", "ReplicaSet", _NAMESPACE, _NO
    VOLUME_ATTACHMENT = _STORAGE, "VolumeAttachment", _CLUSTER, _NO
    CONFIG_MAP = "v1", "ConfigMap", _NAMESPACE, _NO
    LEASE = "coordination.k8s.io/v1", "Lease", _NAMESPACE, _NO

    def __init__(self, api_version: str, kind: str, namespaced: bool, watch: Watch) -> None:
        self.api_version = api_version
        self.kind = kind
        self.plural = kind.lower() + ("es" if kind.endswith("s") else "s")
        self.namespaced = namespaced
        self.watch = watch

    @property
    def resource(self) -> str:
        """As kubectl names it. No two kinds have the same."""
        group, _, version = self.api_version.rpartition("/")
        has_versions = group == _SCHEDULING and self.kind == "PodGroup"
        return ".".join(filter(None, (self.plural, version * has_versions, group)))

    @property
    def type_meta(self) -> dict[str, str]:
        """The API server leaves these out of a list's items."""
        return {"apiVersion": self.api_version, "kind": self.kind}


WATCHED = [kind for kind in Kind if kind.watch is not Watch.NO]
OPTIONAL = [kind for kind in Kind if kind.watch is Watch.WHERE_SERVED]
