"""How a machine boots, and the objects that its kubelet and the cloud controller would write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import attrgetter

from stepwell_lab.api import Object
from stepwell_lab.cloud import Instance
from stepwell_providers.values import Taint

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
_MIRROR = "kubernetes.io/config.mirror"
# The cloud controller sets these together with the provider ID.
_CLOUD_LABELS = ("topology.kubernetes.io/", "topology.k8s.aws/", "node.kubernetes.io/instance-type")


@dataclass(frozen=True, slots=True)
class Boot:
    """Delays are seconds, each counted from the step before."""

    joins: bool = True  # False: the machine runs but never registers
    dead_zones: Sequence[str] = ()  # where it does not, whatever `joins` says
    provider_id: Callable[[Instance], str] = attrgetter("provider_id")  # that it registers with
    join_delay: float = 0.2
    join_spread: float = 0.0  # each machine waits up to this much longer, by a seeded draw
    ready_delay: float = 0.3
    ready_spread: float = 0.0
    device_delay: float = 0.0  # from Ready until it shows its devices and its attach limits
    # From Ready until the cloud controller gives the Node its provider ID, zone and type, and
    # lifts the `uninitialized` taint. None: the Node registers with all that done.
    initialize_delay: float | None = None
    leave_delay: float = 0.0  # how long the Node outlives its machine
    pod_ready_delay: float = 0.0  # how long a bound pod takes to be Ready
    pod_stop_delay: float = 0.0  # how long a deleted pod takes to stop
    labels: Mapping[str, str] = field(default_factory=dict)  # added to the machine's own
    taints: Sequence[Taint] = ()  # likewise
    allocatable: Mapping[str, int] = field(default_factory=dict)  # replaces, in Instance's units
    # By DRA driver: the devices that it publishes after `device_delay`. If this is set, even to
    # nothing, there is no device plugin.
    slices: Mapping[str, Sequence[Object]] | None = None


def is_extended(resource: str) -> bool:
    return "/" in resource


def resources(instance: Instance, boot: Boot, *, extended: bool) -> Object:
    """The part of a Node's status that holds either its devices or everything else."""
    amounts = {
        name: f"{amount}m" if name == "cpu" else str(amount)
        for name, amount in {**instance.allocatable, **boot.allocatable}.items()
        if is_extended(name) == extended and not (extended and boot.slices is not None)
    }
    return {"capacity": amounts, "allocatable": amounts}


def new_node(instance: Instance, boot: Boot) -> Object:
    labels, taints = _labels(instance, boot), [*dict.fromkeys((*instance.taints, *boot.taints))]
    provider_id = boot.provider_id(instance)
    if boot.initialize_delay is not None:
        labels = {key: value for key, value in labels.items() if not key.startswith(_CLOUD_LABELS)}
        taints, provider_id = [*taints, Taint(UNINITIALIZED, "true")], ""
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": instance.node_name, "labels": labels},
        "spec": {"providerID": provider_id, "taints": [taint._asdict() for taint in taints]},
        "status": {**resources(instance, boot, extended=False), **readiness(False)},
    }


def initialization(node: Object, instance: Instance, boot: Boot) -> Object:
    """The cloud controller's patch, which conflicts if the Node has changed."""
    version = node["metadata"]["resourceVersion"]
    taints = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != UNINITIALIZED]
    return {
        "metadata": {"resourceVersion": version, "labels": _labels(instance, boot)},
        "spec": {"providerID": boot.provider_id(instance), "taints": taints},
    }


def mirror_pods(instance: Instance, node_uid: str) -> list[Object]:
    """What a kubelet shows of the static pods that it runs."""
    return [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": f"{name}-{instance.node_name}",
                "namespace": "kube-system",
                "annotations": {_MIRROR: node_uid, "kubernetes.io/config.source": "file"},
                "ownerReferences": [_owner(instance, node_uid) | {"controller": True}],
            },
            "spec": {
                "nodeName": instance.node_name,
                "hostNetwork": True,
                "priorityClassName": "system-node-critical",
                "tolerations": [{"operator": "Exists"}],
                "containers": [
                    {"name": name, "image": "pause", "resources": {"requests": {"cpu": f"{cpu}m"}}}
                ],
            },
        }
        for name, cpu in instance.static_pods.items()
    ]


def csi_node(instance: Instance, node_uid: str) -> Object:
    drivers = [
        {"name": driver, "nodeID": instance.node_name, "allocatable": {"count": limit}}
        for driver, limit in instance.attach_limits.items()
    ]
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": instance.node_name, "ownerReferences": [_owner(instance, node_uid)]},
        "spec": {"drivers": drivers},
    }


def readiness(ready: bool) -> Object:
    condition = {
        "type": "Ready",
        "status": str(ready),
        "reason": "KubeletReady" if ready else "KubeletNotReady",
        "lastHeartbeatTime": _now(),
        "lastTransitionTime": _now(),
    }
    return {"conditions": [condition]}


def heartbeat() -> Object:
    return {"conditions": [{"type": "Ready", "lastHeartbeatTime": _now()}]}


def running(pod: Object) -> Object:
    conditions = [
        {"type": kind, "status": "True", "lastTransitionTime": _now()}
        for kind in ("Initialized", "ContainersReady", "Ready")
    ]
    state = {"ready": True, "restartCount": 0, "imageID": "", "state": {"running": {}}}
    containers = [
        {"name": c["name"], "image": c["image"], **state} for c in pod["spec"]["containers"]
    ]
    return {
        "phase": "Running",
        "startTime": _now(),
        "conditions": conditions,
        "containerStatuses": containers,
    }


def is_true(thing: Object, condition: str) -> bool:
    """Whether a Node, a pod or a NodeGroup has this condition as True."""
    conditions = thing.get("status", {}).get("conditions", ())
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


def is_mirror(pod: Object) -> bool:
    return _MIRROR in pod["metadata"].get("annotations", {})


def is_workload(pod: Object) -> bool:
    """Whether someone would miss this pod: it is unfinished, and does not come with its node."""
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())}
    is_daemon = "DaemonSet" in owners or is_mirror(pod)
    return pod["status"]["phase"] not in ("Succeeded", "Failed") and not is_daemon


def _labels(instance: Instance, boot: Boot) -> dict[str, str]:
    return {"kubernetes.io/hostname": instance.node_name, **instance.labels, **boot.labels}


def _owner(instance: Instance, node_uid: str) -> Object:
    return {"apiVersion": "v1", "kind": "Node", "name": instance.node_name, "uid": node_uid}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
