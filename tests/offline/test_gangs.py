"""`stepwell plan` for Kubernetes' own PodGroup, and for ProvisioningRequests."""

import pytest
import yaml

from stepwell_lab import workloads
from stepwell_lab.capacity_requests import CHECK, consuming, pod_template, request
from stepwell_lab.devices import NVIDIA, claim_template, claiming, device_class, wanted
from tests.offline.objects import buys, group, node, waiting

LADDER = group("spot", priority=2, maxNodes=2), group("on-demand")
WORKER = pod_template("worker", cpu="1500m")
MEMBERS = workloads.deployment("train", 4, cpu="1500m", schedulingGroup={"podGroupName": "train"})


def pod_group(version="v1beta1", **spec):
    kind = {"apiVersion": f"scheduling.k8s.io/{version}", "kind": "PodGroup"}
    return kind | {
        "metadata": {"name": "train"},
        "spec": {"schedulingPolicy": {"gang": {"minCount": 4}}} | spec,
    }


def states(result):
    return [each["state"] for each in result["requests"]]


@pytest.mark.parametrize("version", ["v1alpha2", "v1beta1"])
def test_a_pod_group_with_a_gang_policy_goes_whole(plan, version):
    assert buys(plan(*LADDER, pod_group(version), MEMBERS)) == {"on-demand": 4}


def test_a_pod_group_with_the_basic_policy_is_no_gang(plan):
    basic = pod_group(schedulingPolicy={"basic": {}})
    assert buys(plan(*LADDER, basic, MEMBERS)) == {"spot": 2, "on-demand": 2}


@pytest.mark.parametrize(
    ("key", "left"), [("topology.kubernetes.io/zone", 0), ("example.com/rack", 4)]
)
def test_a_gang_can_be_kept_to_a_zone_and_to_nothing_smaller(plan, key, left):
    together = pod_group(schedulingConstraints={"topology": [{"key": key}]})
    assert waiting(plan(*LADDER, together, MEMBERS)) == left


def test_a_request_with_claims_starts_an_empty_gpu_group(plan):
    objects = (
        device_class(NVIDIA),
        claim_template("gpu", wanted()),
        pod_template("w", **claiming("gpu")),
    )
    gpu = group("gpu", instanceTypes=["g4dn.xlarge"])
    assert buys(plan(*LADDER, gpu, *objects, request("job", {"w": 3}))) == {"gpu": 3}


def test_pods_that_come_before_their_request_is_provisioned_buy_nothing_more(plan):
    early = workloads.deployment("job", 4, cpu="1500m", annotations=consuming("job"))
    assert buys(plan(*LADDER, WORKER, request("job", {"worker": 4}), early)) == {"on-demand": 4}


def test_two_checks_do_not_both_get_the_same_room_and_neither_buys(plan):
    checks = (request(name, {"worker": 1}, CHECK) for name in "ab")
    result = plan(*LADDER, node("n", "spot"), WORKER, *checks)
    assert (sorted(states(result)), buys(result), result["scaleDown"]) == (
        ["Provisioned", "Waiting"],
        {},
        [],
    )


@pytest.mark.parametrize(
    ("asked", "state", "said"),
    [
        (request("a", {"worker": 2}, CHECK, noRetry="true"), "Failed", "buys nothing"),
        (
            request("a", {"worker": 2}, "queued-provisioning.gke.io"),
            "Ignored",
            "queued-provisioning",
        ),
        (request("a", {"worker": 2}, CHECK, processorInstance="x"), "Ignored", "processorInstance"),
        (request("a", {"absent": 2}), "Waiting", "PodTemplate absent is missing"),
        (request("a", {"worker": 10**9}), "Waiting", "the limit is 20,000"),
        (request("a", {"worker": 2000}), "Waiting", "maximum"),
        (request("a", {"worker": 2}, ValidUntilSeconds="0"), "Failed", "in time"),
        (
            request("a", {"worker": 2}, ValidUntilSeconds="1h"),
            "Waiting",
            "'1h', not a whole number",
        ),
    ],
)
def test_a_request_that_cannot_be_met_buys_nothing_and_is_told_why(plan, asked, state, said):
    result = plan(*LADDER, WORKER, asked)
    assert (buys(result), states(result)) == ({}, [state])
    assert said in result["requests"][0]["message"]


def test_plan_says_when_a_pod_group_is_not_in_its_input(stepwell):
    result = stepwell("plan", "-f", "-", stdin=yaml.safe_dump_all([*LADDER, MEMBERS]))
    assert "no PodGroup default/train" in result.stderr


def test_a_gang_with_a_launcher_tries_its_workers_other_zones_before_the_next_tier(plan):
    zones = ["us-east-1a", "us-east-1b"]
    taint = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
    gpus = {"instanceTypes": ["g4dn.xlarge"], "zones": zones, "node": {"taints": [taint]}}
    ladder = group("cpu", zones=zones), group("spot", priority=2, **gpus), group("dear", **gpus)
    worker = pod_template("worker", resources={"nvidia.com/gpu": 1}, tolerations=[taint])
    roles = pod_template("launcher"), worker
    asked = request("job", {"launcher": 1, "worker": 3})
    result = plan(*ladder, *roles, asked, flags=["--unavailable", "spot/us-east-1a"])
    assert buys(result) == {"cpu": 1, "spot": 3}


def test_a_request_is_booked_in_one_zone_where_ready_nodes_allow(plan):
    nodes = [node(name, "spot") for name in "abc"]
    for each in nodes[1:]:
        each["metadata"]["labels"]["topology.kubernetes.io/zone"] = "us-east-1b"
    spot = group("spot", zones=["us-east-1a", "us-east-1b"])
    result = plan(spot, *nodes, WORKER, request("job", {"worker": 2}))
    assert [each["node"] for each in result["scaleDown"]] == ["a"]
