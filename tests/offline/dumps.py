"""Small dumps of clusters that have never met Stepwell."""

import json

from tests.offline.objects import owned_by, pod_spec

EKS_GROUP = "eks.amazonaws.com/nodegroup"
TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"


def worker(name, group="web", *, labels=(), taints=(), gpus=0, provider_id=None):
    """An m5.large, at 0.096 USD an hour."""
    usual = {"kubernetes.io/hostname": name, TYPE: "m5.large", ZONE: "us-east-1a"} | (
        {EKS_GROUP: group} if group else {}
    )
    allocatable = {"cpu": "1930m", "memory": "7Gi", "pods": "29", "nvidia.com/gpu": str(gpus)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": usual | dict(labels)},
        "spec": {
            "providerID": provider_id or f"aws:///us-east-1a/i-{name}",
            "taints": list(taints),
        },
        "status": {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def running(name, node, cpu="400m", *, namespace="shop", owner=None, metadata=(), **spec):
    owned = owned_by(f"ReplicaSet/{name}" if owner is None else owner)
    names = {"name": name, "namespace": namespace, "labels": {"app": "web"}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": names | owned | dict(metadata),
        "spec": pod_spec(cpu, nodeName=node, **spec),
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }


def three_nodes(**pod):
    """Their pods would fit on one."""
    return [each for n in "abc" for each in (worker(n), running(f"pod-{n}", n, **pod))]


def as_dump(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
