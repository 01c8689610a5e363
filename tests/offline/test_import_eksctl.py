"""`stepwell import eksctl`."""

import pytest
import yaml

from tests.offline.objects import buys, workload
from tests.offline.test_import_autoscaler import specs


@pytest.fixture
def run(stepwell):
    def run(**config):
        kind = {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig"}
        body = {**kind, "metadata": {"name": "shop", "region": "us-east-1"}, **config}
        return stepwell("import", "eksctl", "-", stdin=yaml.safe_dump(body))

    return run


@pytest.fixture
def one(run):
    """The spec of one self-managed group."""
    return lambda **fields: specs(run(nodeGroups=[{"name": "a", **fields}]))["a"]


def test_both_kinds_of_group_are_adopted_and_ranked_and_plan(run, plan):
    sizes = {"minSize": 0, "maxSize": 5}
    result = run(
        availabilityZones=["us-east-1a", "us-east-1b"],
        nodeGroups=[{"name": "own", **sizes}],
        managedNodeGroups=[
            {"name": "gpu", "instanceType": "g4dn.xlarge", "spot": True, **sizes},
            {"name": "spot", "instanceTypes": ["m5.large", "m5a.large"], "spot": True, **sizes},
        ],
    )
    found = specs(result)
    assert list(found) == ["spot", "own", "gpu"]
    assert found["spot"]["aws"]["eksNodeGroup"] == {"cluster": "shop", "name": "spot"}
    assert found["own"]["aws"]["autoScalingGroupTags"] == {
        "alpha.eksctl.io/cluster-name": "shop",
        "alpha.eksctl.io/nodegroup-name": "own",
    }
    assert (found["own"]["instanceTypes"], len(found["own"]["zones"])) == (["m5.large"], 2)
    assert buys(plan(result.stdout, workload())) == {"spot": 1}


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ({}, (2, 2)),
        ({"desiredCapacity": 4}, (4, 4)),
        ({"minSize": 0, "desiredCapacity": 3}, (0, 3)),
        ({"maxSize": 1}, (1, 1)),
        ({"minSize": 1, "maxSize": 9}, (1, 9)),
    ],
)
def test_sizes_have_eksctls_defaults(one, given, sizes):
    spec = one(**given)
    assert (spec["minNodes"], spec["maxNodes"]) == sizes


@pytest.mark.parametrize(
    ("mix", "kind"), [({}, "OnDemand"), ({"onDemandPercentageAboveBaseCapacity": 0}, "Spot")]
)
def test_a_distribution_is_on_demand_unless_it_says_otherwise(one, mix, kind):
    assert one(instancesDistribution={"instanceTypes": ["c5.large"], **mix})["capacityType"] == kind


@pytest.mark.parametrize(
    "taints", [{"db": "true:NoExecute"}, [{"key": "db", "value": True, "effect": "NoExecute"}]]
)
def test_taints_are_read_in_both_forms_and_bare_words_stay_words(one, taints):
    assert one(taints=taints, labels={"fast": True, "rack": 7}, maxPodsPerNode=20)["node"] == {
        "labels": {"fast": "true", "rack": "7", "alpha.eksctl.io/nodegroup-name": "a"},
        "taints": [{"key": "db", "value": "true", "effect": "NoExecute"}],
        "allocatable": {"pods": 20},
    }


def test_a_group_has_the_zones_of_its_subnets(run):
    subnets = {"one": {"az": "us-east-1c"}, "us-east-1d": {"id": "subnet-1"}, "us-east-1e": None}
    entry = {"name": "a", "subnets": ["one", "subnet-1"]}
    result = run(vpc={"subnets": {"private": subnets}}, nodeGroups=[entry])
    assert specs(result)["a"]["zones"] == ["us-east-1c", "us-east-1d"]


def test_what_only_the_cloud_knows_is_a_placeholder_that_it_outranks(run):
    result = run(nodeGroups=[{"name": "a", "instanceSelector": {"vCPUs": 8, "memory": "64"}}])
    [made] = yaml.safe_load_all(result.stdout)
    assert not made["spec"].keys() & {"instanceTypes", "zones"}
    assert all(
        name.startswith("r") and name.endswith(".2xlarge")
        for name in made["status"]["instanceTypes"]
    )


def test_a_misspelt_field_is_pointed_out(run):
    assert "did you mean maxSize" in run(nodeGroups=[{"name": "a", "maxsize": 9}]).stderr


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"fargateProfiles": []}, "has no nodeGroups"),
        ({"kind": "Cluster"}, "kind ClusterConfig"),
        ({"metadata": {"name": "a"}}, "metadata.region"),
        ({"nodeGroups": [{"name": "a"}], "managedNodeGroups": [{"name": "a"}]}, "duplicate"),
        ({"nodeGroups": [{"name": "a", "maxSize": "many"}]}, "nodeGroups[0].maxSize"),
        ({"nodeGroups": [{"name": "a", "instanceType": "m5.lage"}]}, "m5.large"),
        ({"nodeGroups": [{"name": "a", "instanceSelector": {"vCPUs": 7}}]}, "matches no"),
    ],
)
def test_a_config_that_cannot_be_imported_is_refused_with_the_cause(run, config, cause):
    result = run(**config)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
