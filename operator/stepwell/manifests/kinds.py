"""The kinds of Kubernetes object that Stepwell reads or writes."""

from enum import Enum


class Kind(Enum):
    NODE_GROUP = "stepwell.dev/v1", "NodeGroup", "nodegroups"
    NODE_BUDGET = "stepwell.dev/v1", "NodeBudget", "nodebudgets"
    POD = "v1", "Pod", "pods"
    NODE = "v1", "Node", "nodes"
    NAMESPACE = "v1", "Namespace", "namespaces"
    LIMIT_RANGE = "v1", "LimitRange", "limitranges"
    VOLUME = "v1", "PersistentVolume", "persistentvolumes"
    CLAIM = "v1", "PersistentVolumeClaim", "persistentvolumeclaims"
    DAEMON_SET = "apps/v1", "DaemonSet", "daemonsets"
    DISRUPTION_BUDGET = "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"
    STORAGE_CLASS = "storage.k8s.io/v1", "StorageClass", "storageclasses"
    CSI_NODE = "storage.k8s.io/v1", "CSINode", "csinodes"
    PRIORITY_CLASS = "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"
    RUNTIME_CLASS = "node.k8s.io/v1", "RuntimeClass", "runtimeclasses"
    POD_GROUP = "scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"
    VOLCANO_POD_GROUP = "scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups"
    UPDATE_INFO = "nodemanagement.gke.io/v1alpha1", "UpdateInfo", "updateinfos"
    DEPLOYMENT = "apps/v1", "Deployment", "deployments"  # watched only for surges
    # Read when needed, and never kept.
    REPLICA_SET = "apps/v1", "ReplicaSet", "replicasets"
    VOLUME_ATTACHMENT = "storage.k8s.io/v1", "VolumeAttachment", "volumeattachments"
    CONFIG_MAP = "v1", "ConfigMap", "configmaps"
    LEASE = "coordination.k8s.io/v1", "Lease", "leases"

    def __init__(self, api_version: str, kind: str, plural: str) -> None:
        self.api_version = api_version
        self.kind = kind
        self.plural = plural

    @property
    def type_meta(self) -> dict[str, str]:
        """The API server leaves these out of a list's items."""
        return {"apiVersion": self.api_version, "kind": self.kind}


_READ_WHEN_NEEDED = {Kind.REPLICA_SET, Kind.VOLUME_ATTACHMENT, Kind.CONFIG_MAP, Kind.LEASE}
WATCHED = [kind for kind in Kind if kind not in {*_READ_WHEN_NEEDED, Kind.DEPLOYMENT}]
# Their CRDs may not be installed.
OPTIONAL = (Kind.POD_GROUP, Kind.VOLCANO_POD_GROUP, Kind.UPDATE_INFO)
