"""Deployments, as far as a surge meets them: a ReplicaSet knows its pods by one label."""

from dataclasses import replace

from stepwell.manifests.kinds import Kind
from tests.simulation import objects

HASH, SURGE = "pod-template-hash", "stepwell.dev/surge"


def deployment(name, cpu, *, surge=True, labels=(), annotations=(), **spec):
    """Its one ReplicaSet."""
    made = objects.workload(
        name,
        cpu,
        labels={HASH: "abc", **dict(labels)},
        annotations=dict(annotations) | ({SURGE: "true"} if surge else {}),
        **spec,
    )
    made.name = f"{name}-abc"
    made.template["metadata"]["generateName"] = f"{made.name}-"
    return made


def is_deployment(workload):
    return HASH in workload.template["metadata"]["labels"]


class Deployments:
    def __init__(self, world):
        self.world = world
        self.detached = {}  # pod: the ReplicaSet that it came from
        world.api.watchers.append(self._follow)

    def scale(self, workload, replicas):
        api, namespace = self.world.api, workload.shape.namespace
        names = {
            Kind.DEPLOYMENT: workload.name.removesuffix("-abc"),
            Kind.REPLICA_SET: workload.name,
        }
        for kind, name in names.items():
            if (namespace, name) not in api.objects[kind]:
                api.create(*objects.of_kind(kind, name, {}, namespace=namespace))
            api.patch(kind, name, {"spec": {"replicas": replicas}}, namespace=namespace)

    def delete(self, workload):
        api, namespace = self.world.api, workload.shape.namespace
        api.delete(Kind.DEPLOYMENT, workload.name.removesuffix("-abc"), namespace)
        api.delete(Kind.REPLICA_SET, workload.name, namespace)
        self.world.workloads.scale(workload, 0)

    def _follow(self, kind, old, new):
        if kind is Kind.POD and old and new:
            had, has = (HASH in each["metadata"]["labels"] for each in (old, new))
            pod = self.world.workloads.pods[new["metadata"]["name"]]
            if had != has and not pod.terminating:
                self.world.clock.after(0, lambda: self._sync(pod))

    def _sync(self, pod):
        if pod.gone or pod.terminating:
            return
        metadata = self.world.api.get(Kind.POD, pod.name, pod.shape.namespace)["metadata"]
        is_selected = HASH in metadata["labels"]
        if is_selected and pod in self.detached:
            owner = self.detached.pop(pod)
            self._hand(pod, owner, [{"kind": "ReplicaSet", "name": owner.name, "controller": True}])
        elif not is_selected and pod not in self.detached:
            owner = self.detached[pod] = pod.workload
            self._hand(pod, replace(owner, kind="", replicas=1, pods=[], evicted_at=[]), None)
        else:
            return
        self.world.workloads.scale(owner, owner.replicas)

    def _hand(self, pod, workload, owners):
        pod.workload.pods.remove(pod)
        pod.workload = workload
        workload.pods.insert(0, pod)  # a ReplicaSet that has too many deletes the newest
        patch = {"metadata": {"ownerReferences": owners}}
        self.world.api.patch(Kind.POD, pod.name, patch, namespace=pod.shape.namespace)
