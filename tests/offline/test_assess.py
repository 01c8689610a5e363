"""`stepwell assess` on dumps."""

import json
from pathlib import Path

import pytest

from stepwell.core.capacity_requests import booking
from stepwell.core.model.nodes import Node
from stepwell_lab import workloads
from stepwell_lab.capacity_requests import pod_template, request
from tests.offline.dumps import EKS_GROUP, TYPE, ZONE, as_dump, running, three_nodes, worker
from tests.offline.objects import group, workload

EKS = Path(__file__).parent / "clusters" / "eks.json"
EKS_BOUND = 12.361  # USD an hour: no fleet of its machines holds its pods for less
A_NODE_A_MONTH = 70.08
ADOPTED = {"region": "us-east-1", "eksNodeGroup": {"cluster": "c", "name": "web"}}


@pytest.fixture
def assess(stepwell):
    def run(*objects):
        result = stepwell("assess", "-f", "-", "-o", "json", stdin=as_dump(objects))
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


def under_karpenter(node):
    del node["metadata"]["labels"][EKS_GROUP]
    node["metadata"]["labels"] |= {"karpenter.sh/nodepool": "default"}


def on_gke(node):
    labels = node["metadata"]["labels"]
    family = {"c": "highcpu", "m": "standard", "r": "highmem"}[labels[TYPE][0]]
    zone = f"us-central1-{labels[ZONE][-1]}"
    pool = {"cloud.google.com/gke-nodepool": family}
    node["metadata"]["labels"] = {TYPE: f"n2-{family}-8", ZONE: zone, **pool}
    node["spec"]["providerID"] = f"gce://shop/{zone}/{node['metadata']['name']}"


def eks_cluster(change=lambda node: None):
    items = json.loads(EKS.read_bytes())["items"]
    for node in (each for each in items if each["kind"] == "Node"):
        change(node)
    return items


@pytest.mark.parametrize("change", [lambda node: None, under_karpenter], ids=["eks", "karpenter"])
def test_a_half_empty_cluster_comes_to_rest_near_the_least_possible_bill(assess, change):
    found = assess(*eks_cluster(change))
    assert (found["now"]["nodes"], found["now"]["hourlyCost"]) == (72, 29.472)
    assert EKS_BOUND <= found["after"]["hourlyCost"] <= 1.1 * EKS_BOUND
    assert (found["after"]["pendingPods"], found["blockers"], found["unpriced"]) == (0, [], [])
    assert sum(each["after"]["nodes"] for each in found["groups"]) == found["after"]["nodes"]


def test_gke_pools_are_found_by_their_labels(assess):
    found = assess(*eks_cluster(on_gke))
    assert {g["name"]: g["now"]["nodes"] for g in found["groups"]} == dict.fromkeys(
        ("highcpu", "standard", "highmem"), 24
    )
    assert found["after"]["hourlyCost"] < 0.6 * found["now"]["hourlyCost"]


def test_todays_bill_is_split_among_namespaces_and_idle_room(assess):
    pods = running("p", "a", "965m"), running("q", "a", "193m", namespace="data")
    found = assess(worker("a"), *pods)
    shares = [(each["name"], each["monthlyCost"]) for each in found["namespaces"]]
    assert shares == [("shop", 35.04), ("data", 7.01)]
    assert found["idleMonthlyCost"] == 28.03


def test_with_nothing_in_the_way_three_nodes_become_one(assess):
    found = assess(*three_nodes())
    assert (found["after"]["nodes"], found["after"]["evictions"]) == (1, 2)
    assert found["monthlySaving"] == 2 * A_NODE_A_MONTH


OPT_OUT = {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
STRICT = workloads.disruption_budget("web", namespace="shop", maxUnavailable=0)
APART = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
BLOCKED = {
    "AntiAffinity": (three_nodes(affinity={"podAntiAffinity": {REQUIRED: [APART]}}), "preference"),
    "LocalData": (three_nodes(volumes=[{"name": "v", "emptyDir": {}}]), "scaleDown.localData"),
    "OptOut": (three_nodes(metadata=OPT_OUT), "do-not-disrupt"),
    "Jobs": (three_nodes(owner="Job/report", restartPolicy="Never"), "scaleDown.jobs"),
    "NoController": (three_nodes(owner=""), "safe-to-evict"),
    "DisruptionBudget": ([*three_nodes(), STRICT], "maxUnavailable"),
    "Minimum": ([*three_nodes(), group("mine", aws=ADOPTED, minNodes=3)], "minNodes"),
    "Policy": ([*three_nodes(), group(aws=ADOPTED, scaleDown={"policy": "Never"})], "policy"),
}


@pytest.mark.parametrize("cause", BLOCKED)
def test_a_blocker_is_priced_by_what_lifting_it_saves_and_names_its_setting(assess, cause):
    objects, setting = BLOCKED[cause]
    found = assess(*objects)
    [blocker] = found["blockers"]
    assert (found["monthlySaving"], blocker["cause"], blocker["nodes"]) == (0, cause, 3)
    assert blocker["monthlyCost"] == 2 * A_NODE_A_MONTH
    assert setting in blocker["fix"]


def test_blockers_on_the_same_pods_are_all_listed_and_priced_together(assess):
    found = assess(*three_nodes(metadata=OPT_OUT, volumes=[{"name": "v", "emptyDir": {}}]))
    assert {b["cause"]: b["monthlyCost"] for b in found["blockers"]} == {
        "LocalData": 0,
        "OptOut": 0,
    }
    assert found["blockersMonthlyCost"] == 2 * A_NODE_A_MONTH


@pytest.mark.parametrize(
    "other",
    [{TYPE: "m6g.large", "kubernetes.io/arch": "arm64"}, {"kubernetes.io/os": "windows"}],
    ids=["arm64", "windows"],
)
def test_no_saving_rests_on_an_image_running_on_another_platform(assess, other):
    usual = worker("a", labels={"kubernetes.io/arch": "amd64"})
    found = assess(usual, running("p", "a"), worker("b", "other", labels=other), running("q", "b"))
    assert (found["after"]["nodes"], found["after"]["evictions"]) == (2, 0)


def test_pods_that_request_nothing_are_pointed_out(assess):
    objects = three_nodes()
    objects[1]["spec"]["containers"][0]["resources"] = {}
    assert any("1 of 3 pods request no CPU" in note for note in assess(*objects)["notes"])


def test_a_budget_that_allows_one_at_a_time_only_sets_the_pace(assess):
    budget = workloads.disruption_budget("web", namespace="shop", maxUnavailable=1)
    assert assess(*three_nodes(), budget)["after"]["nodes"] == 1


def test_a_node_group_in_the_input_takes_the_place_of_the_inferred_one(assess):
    found = assess(*three_nodes(), group("mine", aws=ADOPTED, hourlyPrice=1))
    assert [(each["name"], each["now"]["hourlyCost"]) for each in found["groups"]] == [("mine", 3)]


def test_a_machine_with_no_price_is_on_neither_side_and_takes_no_pods(assess):
    odd = worker("odd", "other", labels={TYPE: "z99.huge"})
    found = assess(worker("a"), running("p", "a"), odd, running("q", "odd"))
    assert [(each["node"], each["instanceType"]) for each in found["unpriced"]] == [
        ("odd", "z99.huge")
    ]
    assert found["now"]["hourlyCost"] == found["after"]["hourlyCost"] == 0.096


def test_fargate_and_virtual_nodes_are_named_and_skipped(assess):
    fargate = worker("f", None, labels={"eks.amazonaws.com/compute-type": "fargate"})
    virtual = worker("v", None, labels={"type": "virtual-kubelet"})
    found = assess(*three_nodes(), fargate, virtual)
    assert {each["node"]: each["reason"] for each in found["skipped"]} == {
        "f": "Fargate",
        "v": "virtual",
    }
    assert (found["now"]["nodes"], found["after"]["nodes"]) == (3, 1)


def test_pending_pods_are_bought_for_and_that_is_said(assess):
    found = assess(worker("a"), running("p", "a", "1500m"), workload(replicas=2))
    assert (found["after"]["nodes"], found["monthlySaving"]) == (3, -2 * A_NODE_A_MONTH)
    assert any("2 pending pods" in note for note in found["notes"])


def test_a_move_to_spot_is_pointed_out(assess):
    spot = worker("s", "spot", labels={"eks.amazonaws.com/capacityType": "SPOT"})
    found = assess(worker("a"), running("p", "a", "1500m"), spot, running("q", "s", "1500m"))
    assert found["after"]["spotHourlyCost"] == found["after"]["hourlyCost"]
    assert (found["after"]["podsMovedToSpot"], found["monthlySavingWithoutSpot"]) == (1, 0)
    assert any("spot is an estimate" in each for each in found["assumptions"])


def test_the_saving_without_spot_keeps_off_it_a_pod_that_selects_either_kind(assess):
    either = {
        "key": "stepwell.dev/capacity-type",
        "operator": "In",
        "values": ["spot", "on-demand"],
    }
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [either]}]}}}
    spot = worker("s", "spot", labels={"eks.amazonaws.com/capacityType": "SPOT"})
    pods = running("p", "a", "1500m", affinity=affinity), running("q", "s", "1500m")
    found = assess(worker("a"), spot, *pods)
    assert (found["after"]["podsMovedToSpot"], found["monthlySavingWithoutSpot"]) == (1, 0)


def test_an_on_demand_node_in_a_spot_group_is_not_taken_for_spot(assess):
    kind = "stepwell.dev/capacity-type"
    nodes = worker("a", labels={kind: "on-demand"}), worker("s", labels={kind: "spot"})
    pods = running("p", "a"), running("q", "s", metadata=OPT_OUT)
    found = assess(*nodes, *pods, group("mine", aws=ADOPTED))
    assert (found["after"]["podsMovedToSpot"], found["monthlySavingWithoutSpot"]) == (1, 0)


@pytest.mark.parametrize(
    ("objects", "lack"), [([running("p", "a")], "no Node"), ([worker("a")], "no pod")]
)
def test_a_dump_that_lacks_a_half_says_how_to_make_it(stepwell, objects, lack):
    result = stepwell("assess", "-f", "-", stdin=as_dump(objects))
    assert (result.exit_code, result.stdout) == (2, "")
    assert lack in result.stderr
    assert "kubectl get -A -o json nodes,pods" in result.stderr


def test_a_cluster_with_no_priced_node_gets_no_figure(stepwell):
    objects = worker("a", labels={TYPE: "z99.huge"}), running("p", "a")
    result = stepwell("assess", "-f", "-", stdin=as_dump(objects))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "z99.huge is not in the catalogue" in result.stderr


def test_the_table_leads_with_the_saving_and_names_what_is_in_the_way(stepwell):
    objects = [*BLOCKED["Jobs"][0], worker("empty")]
    lines = stepwell("assess", "-f", "-", stdin=as_dump(objects)).stdout.splitlines()
    assert lines[0] == "Stepwell would save 70 of 280 USD a month (25%)"
    assert ["Jobs", "3", "140"] in [line.split()[:3] for line in lines]


def test_plan_counts_the_nodes_that_their_clouds_labels_give_to_a_group(stepwell):
    objects = [*three_nodes(), group(aws=ADOPTED, minNodes=3), worker("stray", "other")]
    result = stepwell("plan", "-f", "-", "-o", "json", stdin=as_dump(objects))
    assert json.loads(result.stdout)["scaleUp"] == []
    assert "no NodeGroup has 1 node, so no group's size counts them: stray" in result.stderr


@pytest.mark.parametrize("command", ["plan", "assess", "lint"])
def test_an_absurd_price_is_refused_by_name(stepwell, command):
    objects = [*three_nodes(), group(hourlyPrice=1e308), workload(replicas=3)]
    result = stepwell(command, "-f", "-", "-o", "json", stdin=as_dump(objects))
    assert result.exit_code == 2
    assert "spec.hourlyPrice" in result.stderr


@pytest.mark.parametrize(("declared", "bill"), [("Spot", 0.096), ("Reserved", 0.01)])
def test_an_on_demand_label_counts_in_a_spot_group_and_not_in_a_reservation(assess, declared, bill):
    member = worker("n")
    member["metadata"]["labels"]["eks.amazonaws.com/capacityType"] = "ON_DEMAND"
    stated = {"hourlyPrice": bill} if declared == "Reserved" else {}
    result = assess(
        group(capacityType=declared, aws=ADOPTED, **stated), member, running("web", "n")
    )
    assert result["now"]["hourlyCost"] == bill


def test_a_node_that_is_booked_for_a_request_is_no_saving(assess):
    asked = request("job", {"worker": 1})
    asked["status"] = {
        "conditions": [{"type": "Provisioned", "status": "True"}],
        "provisioningClassDetails": {booking.KEY: f"{booking.node_id(Node('b', 'b', '', {}))}:1"},
    }
    cluster = worker("a"), worker("b"), running("web", "a"), pod_template("worker", cpu="1800m")
    assert [assess(*cluster, *more)["after"]["nodes"] for more in ([], [asked])] == [1, 2]
