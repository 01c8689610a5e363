"""What is true of the simulated cluster, which its API objects only report."""

from dataclasses import dataclass, field

from msgspec import Struct

from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import Shape
from stepwell.core.model.resources import PODS, Resources
from stepwell.core.model.selectors import Labels, Toleration
from stepwell.manifests.admission import Admission
from stepwell.manifests.device_claims import DeviceClaims
from stepwell.manifests.mounts import Mounters, Storage
from stepwell.manifests.pod_wire import PodObject
from stepwell.manifests.pods import PodReader
from stepwell.manifests.provenance import API_SERVER
from stepwell.manifests.quantity import format_list
from stepwell.manifests.wire import Json, decode


class Delays(Struct, frozen=True):
    """How long Kubernetes takes, in seconds."""

    scheduling: float = 0  # from a change to the scheduler's next round
    binding: float = 0  # from its choice to the write
    starting: float = 0  # from there to a Ready pod
    stopping: float = 0  # from an eviction to the pod's end
    devices: float = 0  # from a Ready node to its GPUs, and the end of its startup taints
    node_removal: float = 0  # from a machine's end to that of its Node


@dataclass(slots=True, eq=False)
class SimWorkload:
    """A controller, and what became of its pods. A bare pod is one that replaces nothing."""

    name: str
    template: Json  # of a pod
    replicas: int = 1
    remaining: float | None = None  # seconds of work, for a workload of one pod
    kind: str = "ReplicaSet"  # empty for a bare pod
    warm_up: float = 0  # seconds that its pods take to be Ready, beyond the cluster's own delay
    grace: float = 0  # seconds that they take to stop, likewise
    deployment: str = ""  # for a row of a trace that is one replica of the ReplicaSet `name`
    shape: Shape = field(init=False)
    pods: list["SimPod"] = field(default_factory=list)  # without the terminating ones
    first_wait: float | None = None
    downtime: float = 0
    ran: float = 0
    evicted_at: list[float] = field(default_factory=list)  # by Stepwell's choice
    interruptions: int = 0

    def __post_init__(self) -> None:
        reader = PodReader(
            Admission({}, {}, {}), Storage({}, {}, {}), DeviceClaims({}, {}, {}), API_SERVER
        )
        obj = decode(self.template, PodObject)
        self.shape = reader.pod(obj, [], Mounters(), template=False).shape

    @property
    def evictions(self) -> int:
        return len(self.evicted_at)


@dataclass(slots=True, eq=False)
class SimPod:
    name: str
    workload: SimWorkload
    shape: Shape
    created: float
    tolerations: tuple[Toleration, ...]  # with those added since
    host: "Host | None" = None  # from the scheduler's choice on
    bound_at: float | None = None
    ready_at: float | None = None
    running_since: float | None = None  # for its present workload, which it may have taken over
    unschedulable: bool = False
    terminating: bool = False
    gone: bool = False

    @property
    def is_daemon(self) -> bool:
        return self.workload.kind == "DaemonSet"


@dataclass(slots=True, eq=False)
class Host:
    node: Node  # as stored, without pods
    pods: list[SimPod] = field(default_factory=list)
    used: dict[str, int] = field(default_factory=dict)
    alive: bool = True  # its machine runs
    warned: bool = False  # the cloud is about to take it

    def has_room(self, requests: Resources) -> bool:
        allocatable, used = self.node.allocatable, self.used
        return all(used.get(k, 0) + n <= allocatable.get(k, 0) for k, n in requests.items())

    def take(self, pod: SimPod) -> None:
        pod.host = self
        self.pods.append(pod)
        for name, amount in pod.shape.requests.items():
            self.used[name] = self.used.get(name, 0) + amount

    def release(self, pod: SimPod) -> None:
        pod.host = None
        self.pods.remove(pod)
        for name, amount in pod.shape.requests.items():
            self.used[name] -= amount


def pod_template(
    namespace: str,
    requests: Resources,
    *,
    tolerations: tuple[Toleration, ...] = (),
    labels: Labels | None = None,
    annotations: Labels | None = None,
    **spec: object,
) -> Json:
    asked = format_list({name: n for name, n in requests.items() if name != PODS})
    spec["containers"] = [{"name": "main", "resources": {"requests": asked}}]
    if tolerations:
        spec["tolerations"] = [toleration._asdict() for toleration in tolerations]
    metadata = {"labels": dict(labels or {}), "annotations": dict(annotations or {})}
    return {"metadata": {"namespace": namespace, **metadata}, "spec": spec}
