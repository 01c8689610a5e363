import pytest
import yaml

from tests.offline.objects import buys, group, pod, pod_spec, waiting, workload

HASHED = {"app": "web", "pod-template-hash": "abc"}
DEPLOYMENT = workload(replicas=3)
REPLICA_SET = workload("ReplicaSet", "web-abc", owner="Deployment/web", replicas=3)
COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}
DEMAND = {
    "one replica by default": (1, [workload()]),
    "no replicas": (0, [workload(replicas=0)]),
    "a Deployment and its ReplicaSet": (3, [REPLICA_SET, DEPLOYMENT]),
    "a ReplicaSet that it would adopt": (3, [workload("ReplicaSet", replicas=3), DEPLOYMENT]),
    "a ReplicaSet alone": (2, [REPLICA_SET, pod("a", "ReplicaSet/web-abc")]),
    "through the ReplicaSet": (2, [pod("a", "ReplicaSet/web-abc"), REPLICA_SET, DEPLOYMENT]),
    "by the hash": (2, [DEPLOYMENT, pod("a", "ReplicaSet/web-abc", labels=HASHED)]),
    "by the selector": (1, [DEPLOYMENT, pod("a", "ReplicaSet/web-1"), pod("b")]),
    "another's pod": (3, [DEPLOYMENT, pod("a", "ReplicaSet/web-v2-abc", labels=HASHED)]),
    "another namespace": (3, [DEPLOYMENT, pod("a", namespace="other")]),
    "a pending pod, once": (3, [DEPLOYMENT, pod("a", phase="Pending", node=None)]),
    "a failed pod": (3, [DEPLOYMENT, pod("a", phase="Failed")]),
    "a terminating pod": (3, [DEPLOYMENT, pod("a", deletionTimestamp="2026-01-01T00:00:00Z")]),
    "more pods than replicas": (0, [workload(), pod("a"), pod("b")]),
    "a StatefulSet": (1, [workload("StatefulSet", replicas=2), pod("web-0", "StatefulSet/web")]),
    "a Job's parallelism": (4, [workload("Job", parallelism=4, completions=100)]),
    "a Job's completions": (2, [workload("Job", parallelism=4, completions=2)]),
    "a Job near its end": (
        1,
        [
            workload("Job", parallelism=4, completions=9, status={"succeeded": 7}),
            pod("a", "Job/web"),
            pod("b", "Job/web", phase="Succeeded"),
        ],
    ),
    "a drained queue": (0, [workload("Job", parallelism=4, status={"succeeded": 1})]),
    "a suspended Job": (0, [workload("Job", suspend=True)]),
    "a finished Job": (0, [workload("Job", status=COMPLETE)]),
    "another project's Job": (0, [workload("Job") | {"apiVersion": "batch.volcano.sh/v1alpha1"}]),
    "generated names": (2, [workload("Job") | {"metadata": {"generateName": "run-"}}] * 2),
}


@pytest.mark.parametrize(("pods", "objects"), DEMAND.values(), ids=DEMAND)
def test_a_workload_stands_for_its_replicas_less_its_pods(plan, pods, objects):
    assert waiting(plan(group(maxNodes=0), *objects)) == pods


def test_a_returning_replica_follows_its_old_volume(plan):
    zone = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-east-1b"]}
    volume = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "pv"},
        "spec": {
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}
        },
    }
    claim = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data-web-1"},
        "spec": {"volumeName": "pv"},
    }
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "disk"},
        "provisioner": "ebs.csi.aws.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    template = {"metadata": {"name": "data"}, "spec": {"storageClassName": "disk"}}
    database = workload("StatefulSet", replicas=3, volumeClaimTemplates=[template])
    groups = group("a", priority=1), group("b", zones=["us-east-1b"])
    assert buys(plan(*groups, volume, claim, storage_class, database)) == {"a": 2, "b": 1}


def custom(kind, **spec):
    return {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def status(**conditions):
    return {"status": {"conditions": [{"type": k, "status": v} for k, v in conditions.items()]}}


TEMPLATE = {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec()}
WORKERS = [{"replicas": 2, "template": TEMPLATE}, {"replicas": 3, "template": TEMPLATE}]


@pytest.mark.parametrize(
    ("owner", "nodes"),
    [
        (custom("Rollout", replicas=4, template=TEMPLATE), 4),
        (custom("RayCluster", headGroupSpec={"template": TEMPLATE}, workerGroupSpecs=WORKERS), 6),
        (custom("RayCluster", workerGroupSpecs=[WORKERS[0] | {"numOfHosts": 4}]), 8),
        (custom("PyTorchJob", workers=WORKERS) | status(Succeeded="True"), 0),
        (
            custom("Rollout", replicas=4, template=TEMPLATE)
            | status(Completed="True", Available="True"),
            4,
        ),
        (custom("RayCluster", suspend=True, workerGroupSpecs=WORKERS), 0),
    ],
)
def test_any_kind_with_a_pod_template_and_replicas_counts(plan, owner, nodes):
    assert buys(plan(group(), owner)).get("small", 0) == nodes


def test_the_pods_that_a_custom_kind_has_already_are_not_bought_for_again(plan):
    rollout = custom(
        "Rollout", replicas=3, template=TEMPLATE, selector={"matchLabels": {"app": "web"}}
    )
    labels = {"app": "web", "rollouts-pod-template-hash": "abc"}
    assert buys(plan(group(), rollout, pod("x-abc-1", "ReplicaSet/x-abc", labels=labels))) == {
        "small": 2
    }


def test_a_kind_with_a_pod_template_and_no_replicas_is_named_as_skipped(stepwell):
    nightly = custom("CronJob", jobTemplate={"spec": {"template": TEMPLATE}}) | {
        "apiVersion": "batch/v1"
    }
    borrower = custom("Rollout", replicas=9, workloadRef={"kind": "Deployment", "name": "x"})
    result = stepwell("plan", "-f", "-", stdin=yaml.safe_dump_all([group(), nightly, borrower]))
    assert "skipped the pod template of Rollout default/x" in result.stderr
    assert "skipped the pod template of CronJob default/x" in result.stderr
