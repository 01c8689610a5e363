"""`stepwell import nodes`, and Nodes as evidence for `import cluster-autoscaler`."""

import pytest
import yaml

from tests.offline.dumps import TYPE, ZONE, as_dump, worker
from tests.offline.objects import buys, workload
from tests.offline.test_import_autoscaler import AWS, autoscaler, nodes, specs

SPOT = {"eks.amazonaws.com/capacityType": "SPOT"}
GPU_TAINT = {"key": "nvidia.com/gpu", "value": "true", "effect": "NoSchedule"}
PASSING = {"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}
GPU = worker(
    "g",
    "ml",
    gpus=1,
    labels={TYPE: "g4dn.xlarge", "team": "ml", **SPOT},
    taints=[GPU_TAINT, PASSING],
)


@pytest.fixture
def run(stepwell):
    return lambda *objects: stepwell("import", "nodes", "-f", "-", stdin=as_dump(objects))


def test_groups_have_their_nodes_types_zones_labels_and_lasting_taints(run, plan):
    other = worker("b", labels={TYPE: "m5a.large", ZONE: "us-east-1b"})
    result = run(worker("a"), other, worker("s", "cheap", labels=SPOT), GPU)
    found = specs(result)
    assert list(found) == ["cheap", "web", "ml"]
    assert found["web"]["instanceTypes"] == ["m5.large", "m5a.large"]
    assert found["web"]["zones"] == ["us-east-1a", "us-east-1b"]
    assert found["web"]["aws"]["eksNodeGroup"]["name"] == "web"
    assert found["ml"]["capacityType"] == "Spot"
    assert found["ml"]["node"] == {"labels": {"team": "ml"}, "taints": [GPU_TAINT]}
    assert buys(plan(result.stdout, workload())) == {"cheap": 1}


def test_karpenters_nodes_become_groups_to_create_in_one_tier(run):
    pool = {"karpenter.sh/nodepool": "default", "karpenter.k8s.aws/instance-generation": "5"}
    result = run(
        worker("a", None, labels=pool), worker("b", None, labels=pool | {TYPE: "c5.large"})
    )
    found = specs(result)
    assert list(found) == ["default-c5-large", "default-m5-large"]
    assert len({spec["priority"] for spec in found.values()}) == 1
    assert all(
        "create" in spec["aws"] and spec["node"]["labels"] == pool for spec in found.values()
    )
    assert result.stdout.count("# PLACEHOLDER spec.aws.create") == 2


def test_a_gke_pool_is_adopted_in_its_project(run):
    labels = {TYPE: "e2-standard-2", ZONE: "us-central1-a", "cloud.google.com/gke-nodepool": "web"}
    name = "gke-shop-web-0a1b2c3d-x7k2"
    node = worker(name, None, labels=labels, provider_id=f"gce://acme/us-central1-a/{name}")
    pool = {"cluster": "shop", "name": "web"}
    assert specs(run(node))["web"]["gcp"] == {
        "project": "acme",
        "region": "us-central1",
        "gkeNodePool": pool,
    }


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([workload()], "kubectl get nodes"),
        ([worker("a", provider_id="azure:///vm")], "neither AWS nor GCP"),
    ],
)
def test_an_input_with_no_usable_node_is_refused_with_the_cause(run, objects, cause):
    result = run(*objects)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_cluster_autoscalers_groups_take_their_machines_from_nodes_or_else_their_names(stepwell):
    names = "eks-ml-0a1b2c3d-0000-1111-2222-333344445555", "tf-web-2024", "gpu-spot", "c5-2xlarge-a"
    scaler = autoscaler(*AWS, *nodes(*names), env={"AWS_REGION": "us-east-1"})
    objects = scaler, GPU, worker("a", labels={TYPE: "r5.large"})
    result = stepwell("import", "cluster-autoscaler", "-f", "-", stdin=as_dump(objects))
    groups = list(yaml.safe_load_all(result.stdout))
    assert [(g["status"]["instanceTypes"], g["status"].get("capacityType")) for g in groups] == [
        (["g4dn.xlarge"], "Spot"),
        (["r5.large"], "OnDemand"),
        (["g4dn.xlarge"], "Spot"),
        (["c5.2xlarge"], None),
    ]
    assert groups[0]["spec"]["node"]["taints"] == [GPU_TAINT]
    assert "the machines of gpu-spot, c5-2xlarge-a are guessed" in result.stderr
