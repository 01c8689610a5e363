"""The bodies of Stepwell's writes. A mapping is a merge patch, and a list a JSON patch."""

from hashlib import blake2b

from stepwell.core.model.capacity_requests import ProvisioningRequest
from stepwell.core.model.groups import Group
from stepwell.core.model.nodes import HOLD_TAINT, Node, is_own_taint
from stepwell.core.model.plan import DeletionCost, Event, NodeChange, Publish, Tolerate
from stepwell.core.model.pods import Pod
from stepwell.manifests.groups import FINALIZER, GroupObject
from stepwell.manifests.kinds import Kind
from stepwell.manifests.marks import write_marks
from stepwell.manifests.pods import DELETION_COST, OUR_DELETION_COST
from stepwell.manifests.wire import Json, rfc3339
from stepwell_providers.values import Taint

_LONGEST_MESSAGE = 1024  # bytes, in an Event
_SUBJECTS = {
    Pod: Kind.POD,
    Node: Kind.NODE,
    Group: Kind.NODE_GROUP,
    ProvisioningRequest: Kind.PROVISIONING_REQUEST,
}


def node_patch(change: NodeChange) -> Json:
    """Refused with 409 if the node has changed, since a merge patch replaces all its taints."""
    node = change.node
    metadata: Json = {"resourceVersion": node.version, "annotations": write_marks(change.marks)}
    if change.labels:
        metadata["labels"] = dict(change.labels)
    spec: Json = {}
    others = [taint for taint in node.taints if not is_own_taint(taint)]
    taints = dict.fromkeys([*others, *change.taints])
    if set(taints) != set(node.taints):
        spec["taints"] = [_taint_on(node, taint) for taint in taints] or None
    if change.cordoned != node.cordoned:
        spec["unschedulable"] = change.cordoned or None
    return {"metadata": metadata, "spec": spec} if spec else {"metadata": metadata}


def _taint_on(node: Node, taint: Taint) -> dict[str, str]:
    added = node.taints_added.get(taint)
    return taint_body(taint) | ({} if added is None else {"timeAdded": rfc3339(added)})


def taint_body(taint: Taint) -> dict[str, str]:
    return {field: text for field, text in taint._asdict().items() if text}


def publish_patch(publish: Publish) -> Json:
    """For `nodes/status`. A kubelet copies capacity to allocatable, but only at its next report."""
    amounts = {name: None if n is None else str(n) for name, n in publish.resources.items()}
    return {
        "metadata": {"uid": publish.node.uid},
        "status": {"capacity": amounts, "allocatable": dict(amounts)},
    }


def toleration_patch(tolerate: Tolerate) -> list[Json]:
    pod = tolerate.pod
    hold = {"key": HOLD_TAINT, "operator": "Equal", "value": tolerate.node, "effect": "NoSchedule"}
    guard = {"op": "test", "path": "/metadata/uid", "value": pod.uid}
    if pod.holds or pod.shape.placement.tolerations:
        return [guard, {"op": "add", "path": "/spec/tolerations/-", "value": hold}]
    # No list to append to. If one has appeared since, the API server refuses to lose it.
    return [guard, {"op": "add", "path": "/spec/tolerations", "value": [hold]}]


def deletion_cost_patch(change: DeletionCost) -> Json:
    """The second annotation tells Stepwell's value from one that the user sets later."""
    annotations = dict.fromkeys((DELETION_COST, OUR_DELETION_COST), str(change.cost))
    return {"metadata": {"uid": change.pod.uid, "annotations": annotations}}


def finalizer_patch(obj: GroupObject, present: bool) -> Json:
    finalizers = [name for name in obj.finalizers if name != FINALIZER] + [FINALIZER] * present
    return {"metadata": {"resourceVersion": obj.version, "finalizers": finalizers}}


def status_patch(version: str, status: Json) -> list[Json]:
    """A stale version is a 409 this way. A failed `test` would be a 422, like an invalid status."""
    return [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
        {"op": "add", "path": "/status", "value": status},
    ]


def event_body(event: Event, now: float, instance: str) -> Json:
    """Named by its content and time, so that a retry cannot post it twice."""
    subject, time = event.subject, rfc3339(now)
    content = f"{subject.uid} {event.reason} {event.message} {now}".encode()
    name = f"{subject.name[:200].rstrip('.-')}.{blake2b(content, digest_size=8).hexdigest()}"
    reference = _reference(subject)
    return {
        "apiVersion": "v1",
        "kind": "Event",
        # The API server wants Events about objects with no namespace in this one.
        "metadata": {"name": name, "namespace": reference.get("namespace", "default")},
        "involvedObject": reference,
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message.encode()[:_LONGEST_MESSAGE].decode(errors="ignore"),
        "count": 1,
        "firstTimestamp": time,
        "lastTimestamp": time,
        "source": {"component": "stepwell"},
        "reportingComponent": "stepwell",
        "reportingInstance": instance,
    }


def _reference(subject: Pod | Node | Group | ProvisioningRequest) -> Json:
    kind = _SUBJECTS[type(subject)]
    owner = subject.shape if isinstance(subject, Pod) else subject
    place = {} if isinstance(owner, Node | Group) else {"namespace": owner.namespace}
    identity = {"name": subject.name, "uid": subject.uid}
    return {"apiVersion": kind.api_version, "kind": kind.kind, **place, **identity}
