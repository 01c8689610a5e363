"""Small builders for the simulated cluster's objects."""

from stepwell.core.model.resources import GPU
from stepwell.core.model.selectors import HOSTNAME, ZONE, Toleration
from stepwell.manifests.kinds import Kind
from stepwell.simulator.cluster import SimWorkload, pod_template

GIB = 2**30
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
GPU_TAINT = {"key": GPU, "effect": "NoSchedule"}
ON_GPUS = (Toleration(GPU, "Exists"),)
# Short, so that a run is over in a few hundred passes.
PROVISION_TIMEOUT, AFTER, DRAIN_TIMEOUT, UNHEALTHY_AFTER = 150, 60, 120, 80


def node_group(name, instance_type="m5.xlarge", **spec):
    body = {
        "maxNodes": 10,
        "instanceTypes": [instance_type],
        "zones": ZONES[:1],
        "aws": {"region": "us-east-1", "autoScalingGroup": name},
        **spec,
    }
    body["scaleUp"] = {"provisionTimeout": f"{PROVISION_TIMEOUT}s", "backoff": "30s"}
    body["scaleUp"] |= spec.get("scaleUp", {})
    body["scaleDown"] = dict.fromkeys(("after", "moveBackAfter"), f"{AFTER}s")
    body["scaleDown"] |= {"drainTimeout": f"{DRAIN_TIMEOUT}s"} | spec.get("scaleDown", {})
    return of_kind(Kind.NODE_GROUP, name, body, labels={"name": name})


def of_kind(kind, name, spec, **metadata):
    body = {"apiVersion": kind.api_version, "kind": kind.kind, "spec": spec}
    return kind, body | {"metadata": {"name": name, **metadata}}


def daemon_set(name, cpu, **spec):
    template = pod_template("kube-system", {"cpu": cpu}, labels={"app": name}, **spec)
    body = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return of_kind(Kind.DAEMON_SET, name, body, namespace="kube-system")


def disruption_budget(app, namespace="default", **rule):
    spec = {"selector": {"matchLabels": {"app": app}}, **rule}
    return of_kind(Kind.DISRUPTION_BUDGET, app, spec, namespace=namespace)


def local_volume(node, key=HOSTNAME):
    """Bound to the claim default/data-NODE."""
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [node]}]}
    spec = {
        "claimRef": {"namespace": "default", "name": f"data-{node}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    kind, body = of_kind(Kind.VOLUME, f"disk-{node}", spec)
    return kind, body | {"status": {"phase": "Bound"}}


def zone_spread(app):
    spread = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": ZONE, "maxSkew": 1}
    return {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "DoNotSchedule"}]}


def job(name, cpu, **spec):
    """It runs until it is scaled to zero."""
    return workload(name, cpu, kind="Job", restartPolicy="Never", **spec)


def workload(name, cpu, *, requests=(), labels=(), namespace="default", kind="ReplicaSet", **spec):
    times = {key: spec.pop(key) for key in ("warm_up", "grace") if key in spec}
    requests = {"cpu": cpu, "memory": GIB, **dict(requests)}
    labels = {"app": name, **dict(labels)}
    template = pod_template(namespace, requests, labels=labels, **spec)
    return SimWorkload(name, template, 0, kind=kind, **times)
