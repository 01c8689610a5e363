"""Ends a surge that did not finish, for the operator and for `stepwell release`."""

from typing import Protocol

from stepwell.core.model.pods import Pod
from stepwell.kube.errors import NotFound
from stepwell.manifests.kinds import Kind
from stepwell.manifests.surge import reattach_patch, replica_set_of
from stepwell.manifests.wire import Json


class Pods(Protocol):
    def get(self, kind: Kind, name: str, namespace: str = "") -> Json: ...

    def patch(self, kind: Kind, name: str, patch: Json, *, namespace: str = "") -> Json: ...

    def evict(self, namespace: str, name: str, uid: str) -> None: ...


def reattach(api: Pods, pod: Pod) -> Json | None:
    """Returns the pod as it is now, or None if it had nothing to go back to.

    Its ReplicaSet adopts it, and deletes whichever pod is then one too many. If the ReplicaSet has
    been deleted meanwhile, the pod is evicted, as it would have gone with it.
    """
    namespace = pod.shape.namespace
    if _exists(api, replica_set_of(pod), namespace):
        return api.patch(Kind.POD, pod.name, reattach_patch(pod), namespace=namespace)
    api.evict(namespace, pod.name, pod.uid)
    return None


def _exists(api: Pods, replica_set: str, namespace: str) -> bool:
    try:
        found = api.get(Kind.REPLICA_SET, replica_set, namespace)
    except NotFound:
        return False
    return "deletionTimestamp" not in found["metadata"]
