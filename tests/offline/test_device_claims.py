"""`stepwell plan` for pods that claim devices."""

import pytest
import yaml

from stepwell_lab import devices, workloads
from stepwell_lab.devices import (
    NEURON,
    NVIDIA,
    claim_template,
    claiming,
    device_class,
    resource_slice,
    t4,
    wanted,
)
from tests.offline.dumps import as_dump
from tests.offline.objects import buys, group, node, waiting

CLASS = device_class(NVIDIA)
ONE, FOUR = (
    group(name, instanceTypes=[kind])
    for name, kind in (("one", "g4dn.xlarge"), ("four", "g4dn.12xlarge"))
)
ANY = claim_template("any", wanted())
MEMORY = f"device.capacity['{NVIDIA}'].memory"
NVIDIAS = f"device.attributes['{NVIDIA}']"
MIGS = [
    {"driver": NVIDIA, "count": count, "attributes": {"profile": {"string": profile}}}
    for profile, count in (("1g", 4), ("3g", 1))
]


def pods(template, replicas=1, name="train", **more):
    return workloads.deployment(name, replicas, **claiming(template), **more)


def gpu_node(name="n", group="one"):
    body = node(name, group)
    body["status"]["allocatable"] |= {"cpu": "4", "memory": "15Gi"}
    return body


def why(result):
    [row] = result["unplaced"]
    return " ".join(row["reasons"].values())


def test_counted_claims_of_several_shapes_are_packed_as_resources(plan):
    three = claim_template("three", wanted(count=3))
    result = plan(FOUR, CLASS, ANY, three, pods("three", 3), pods("any", 3, "infer"))
    assert (buys(result), waiting(result)) == ({"four": 3}, 0)


def test_different_selectors_do_not_count_one_device_twice(plan):
    large = claim_template("large", wanted(NVIDIA, f"{MEMORY}.isGreaterThan(quantity('8Gi'))"))
    assert buys(plan(ONE, CLASS, ANY, large, pods("any"), pods("large", name="other"))) == {
        "one": 2
    }


@pytest.mark.parametrize(
    ("small", "large", "either", "nodes"), [(4, 1, 0, 1), (0, 2, 0, 2), (3, 1, 2, 2)]
)
def test_the_spec_describes_unlike_devices_of_any_driver(plan, small, large, either, nodes):
    mig = group("mig", instanceTypes=["g4dn.xlarge"], node={"devices": MIGS})
    templates = [
        claim_template(f"p{p}", wanted(NVIDIA, f"{NVIDIAS}.profile == '{p}'")) for p in ("1g", "3g")
    ]
    apps = pods("p1g", small, "a"), pods("p3g", large, "b"), pods("any", either, "c")
    assert buys(plan(mig, CLASS, ANY, *templates, *apps)) == {"mig": nodes}


def test_all_takes_a_node_to_itself(plan):
    whole = claim_template("whole", wanted(allocationMode="All"))
    assert buys(plan(FOUR, CLASS, ANY, whole, pods("whole", 2), pods("any", 1, "other"))) == {
        "four": 3
    }


def test_first_available_falls_to_the_alternative_that_a_group_has(plan):
    hopper = wanted(NVIDIA, f"{NVIDIAS}.architecture == 'Hopper'", name="best")
    either = claim_template("either", [hopper, wanted(name="rest", count=2)])
    assert buys(plan(ONE, FOUR, CLASS, either, pods("either", 3))) == {"four": 2}


@pytest.mark.parametrize(("size", "expected"), [(4, {"inf": 2}), (1, {})])
def test_match_attribute_asks_for_a_connected_set_of_neuron_devices(plan, size, expected):
    connected = [{"matchAttribute": f"resource.aws.com/devicegroup{size}_id"}]
    template = claim_template("set", wanted(NEURON, count=3), constraints=connected)
    twelve = group("inf", instanceTypes=["inf2.48xlarge"])
    assert buys(plan(twelve, device_class(NEURON), template, pods("set", 4))) == expected


def test_pods_that_share_a_claim_get_one_node_that_holds_them_all(plan):
    shared = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}
    app = workloads.deployment("train", 3, cpu="3", **shared)
    result = plan(ONE, FOUR, CLASS, devices.claim("shared", wanted()), app)
    assert (buys(result), waiting(result)) == ({"four": 1}, 0)


def allocated(name, node, device="gpu-0"):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    results = [{"request": "r0", "driver": NVIDIA, "pool": node, "device": device}]
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    return devices.claim(name, wanted()) | {"status": {"allocation": allocation}}


def test_no_new_node_helps_a_claim_that_is_allocated_elsewhere(plan):
    app = workloads.deployment(
        "train", 1, cpu="3", resourceClaims=[{"name": "g", "resourceClaimName": "c"}]
    )
    assert buys(plan(ONE, CLASS, allocated("c", "elsewhere"), app)) == {}


TAINTED = t4() | {"taints": [{"key": "bad", "effect": "NoSchedule"}]}


@pytest.mark.parametrize(
    ("others", "bought"),
    [
        ([resource_slice("n", NVIDIA, [t4()])], 0),
        ([resource_slice("n", NVIDIA, [t4()]), allocated("c", "n")], 1),
        ([resource_slice("n", NVIDIA, [TAINTED])], 1),
        (
            [
                resource_slice("n", NVIDIA, [t4()]),
                resource_slice("n", NVIDIA, [TAINTED], generation=2),
            ],
            1,
        ),
    ],
    ids=["free", "allocated", "tainted", "superseded"],
)
def test_only_a_nodes_free_devices_are_room(plan, others, bought):
    assert buys(plan(ONE, CLASS, ANY, gpu_node(), *others, pods("any"))).get("one", 0) == bought


def test_real_slices_outrank_the_catalogue_and_show_what_it_cannot(plan):
    recent = claim_template("recent", wanted(NVIDIA, f"{NVIDIAS}.driverVersion.major() >= 570"))
    assert "spec.node.devices" in why(plan(ONE, CLASS, recent, pods("recent", 3)))
    real = gpu_node(), resource_slice("n", NVIDIA, [t4(0), t4(1)])
    assert buys(plan(ONE, CLASS, recent, *real, pods("recent", 4))) == {"one": 1}


def test_a_class_serves_a_plain_request_from_the_same_devices_as_claims(plan):
    serving = device_class(NVIDIA, extendedResourceName="nvidia.com/gpu")
    plain = workloads.deployment("plain", 1, resources={"nvidia.com/gpu": 1})
    real = gpu_node(), resource_slice("n", NVIDIA, [t4()])
    assert buys(plan(ONE, serving, *real, plain)) == {}
    assert buys(plan(ONE, serving, ANY, *real, plain, pods("any"))) == {"one": 1}


def test_a_budget_for_gpus_holds_for_claims(plan):
    budget = {"apiVersion": "stepwell.dev/v1", "kind": "NodeBudget", "metadata": {"name": "b"}}
    result = plan(
        ONE, CLASS, ANY, budget | {"spec": {"resources": {"nvidia.com/gpu": 2}}}, pods("any", 3)
    )
    assert (buys(result), waiting(result)) == ({"one": 2}, 1)


def test_running_claims_are_merged_only_where_there_are_devices_for_them(plan):
    def cluster(gpus):
        for name in "ab":
            yield gpu_node(name)
            yield resource_slice(name, NVIDIA, [t4(n) for n in range(gpus)])
            pod = workloads.pod(f"on-{name}", nodeName=name, **claiming("any"))
            pod["metadata"]["ownerReferences"] = [
                {"kind": "ReplicaSet", "name": name, "controller": True}
            ]
            yield pod

    assert [len(plan(ONE, CLASS, ANY, *cluster(gpus))["scaleDown"]) for gpus in (1, 2)] == [0, 1]


NESTED = "[1,2,3,4,5,6,7,8,9].all(a, " * 9 + "true" + ")" * 9
DOUBLED = "cel.bind(s, 'ab', " + "cel.bind(s, s + s, " * 40 + "s == ''" + ")" * 41


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        (wanted("absent"), "DeviceClass absent is missing"),
        (wanted(NVIDIA, "device.driver =="), "does not compile"),
        (wanted(NVIDIA, f"{NVIDIAS}.colour == 'red'"), "colour"),
        (wanted(NVIDIA, "device.driver"), "no boolean"),
        (wanted(NVIDIA, f"{MEMORY}.compareTo(quantity('lots')) > 0"), "a selector fails"),
        (wanted(NVIDIA, "true || " * 2000 + "true"), "characters long"),
        (wanted(NVIDIA, NESTED), "could take too long"),
        (wanted(NVIDIA, DOUBLED), "could take too long"),
        (
            wanted(NVIDIA, f"{MEMORY}.isGreaterThan(quantity('1Ti'))"),
            "has no devices of gpu.nvidia.com that suit",
        ),
        (wanted(count=2), "needs 2 devices of gpu.nvidia.com"),
        ([wanted(name="a", allocationMode="All")], "`All` under `firstAvailable`"),
        (wanted(allocationMode="Some"), "allocationMode Some"),
        (wanted(capacity={"requests": {"memory": "1Gi"}}), "consumable capacity"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_claim_that_cannot_be_met_buys_nothing_says_why_and_stops_no_other(plan, request_, said):
    result = plan(
        ONE, CLASS, ANY, claim_template("bad", request_), pods("bad"), pods("any", name="good")
    )
    assert buys(result) == {"one": 1}
    assert said in why(result)


def test_partitions_are_not_counted_as_whole_devices(plan):
    partition = t4() | {"consumesCounters": [{"counterSet": "gpu-0", "counters": {}}]}
    result = plan(
        ONE, CLASS, ANY, gpu_node(), resource_slice("n", NVIDIA, [partition]), pods("any", 2)
    )
    assert buys(result) == {}
    assert "is a partition" in why(result)


@pytest.mark.parametrize("attribute", [{}, {"string": "a", "int": 1}, {"version": "7"}])
def test_a_bad_device_in_a_spec_is_refused_by_name(stepwell, attribute):
    bad = group(node={"devices": [{"driver": NVIDIA, "attributes": {"type": attribute}}]})
    result = stepwell("plan", "-f", "-", stdin=yaml.safe_dump(bad))
    assert result.exit_code == 2
    assert "spec.node.devices[0].attributes.type" in result.stderr


def test_a_gke_pool_with_the_dra_driver_starts_from_zero(plan):
    pool = group(
        "pool",
        aws=None,
        gcp={"project": "p", "region": "us-central1", "instanceGroup": "gpus"},
        instanceTypes=["g2-standard-4"],
        zones=["us-central1-a"],
        node={"labels": {"cloud.google.com/gke-nvidia-gpu-dra-driver": "true"}},
    )
    ada = claim_template("ada", wanted(NVIDIA, f"{NVIDIAS}.architecture == 'Ada Lovelace'"))
    assert buys(plan(pool, CLASS, ada, pods("ada", 2))) == {"pool": 2}


def test_claims_and_plain_requests_do_not_count_one_card_twice(plan):
    plain = workloads.deployment("plain", 4, resources={"nvidia.com/gpu": 1})
    assert buys(plan(FOUR, CLASS, ANY, plain, pods("any", 4))) == {"four": 2}


def test_a_daemon_sets_claim_takes_its_device_first(plan):
    agent = workloads.daemon_set("agent", **claiming("any"))
    assert buys(plan(FOUR, CLASS, ANY, agent, pods("any", 4))) == {"four": 2}


def test_a_better_group_whose_devices_are_too_little_known_is_pointed_out(stepwell):
    large = claim_template("large", wanted(NVIDIA, f"{MEMORY}.isGreaterThan(quantity('8Gi'))"))
    unknown = group("l40s", instanceTypes=["g6e.xlarge"], priority=9)
    result = stepwell("plan", "-f", "-", stdin=as_dump([unknown, ONE, CLASS, large, pods("large")]))
    assert "l40s: TemplateMismatch: a waiting pod's claim needs more than is known" in result.stderr


@pytest.mark.parametrize(
    ("template", "said"),
    [
        (ANY | {"spec": ANY["spec"]["spec"]}, "spec.devices: unknown field"),
        (claim_template("any", wanted(selector=[])), "did you mean selectors"),
        (ANY | {"apiVersion": "resource.k8s.io/v1beta1"}, "expected resource.k8s.io/v1"),
    ],
)
def test_a_slip_in_a_claim_is_refused_by_name(stepwell, template, said):
    result = stepwell("plan", "-f", "-", stdin=as_dump([ONE, CLASS, template, pods("any")]))
    assert result.exit_code == 2
    assert said in result.stderr


def test_running_pods_that_share_a_claim_take_its_card_once(plan):
    shared = devices.claim("shared", wanted())
    given = {"request": "r0", "driver": NVIDIA, "pool": "n", "device": "gpu-0"}
    shared["status"] = {"allocation": {"devices": {"results": [given]}}}
    uses = {"nodeName": "n", "resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}
    sharers = [workloads.pod(f"sharer-{n}", **uses) for n in range(3)]
    cards = resource_slice("n", NVIDIA, [t4(n) for n in range(4)])
    cluster = FOUR, CLASS, ANY, gpu_node(group="four"), cards, shared, *sharers
    assert [buys(plan(*cluster, pods("any", count))) for count in (3, 4)] == [{}, {"four": 1}]


def test_sharers_that_no_node_holds_together_are_told_of_their_claim(plan):
    shared = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}
    app = workloads.deployment("train", 3, cpu="3", **shared)
    result = plan(ONE, CLASS, devices.claim("shared", wanted()), app)
    assert "shares the ResourceClaim shared" in why(result)


@pytest.mark.parametrize(
    ("kind", "driver", "device", "resource"),
    [
        ("g4dn.xlarge", NVIDIA, t4(), "nvidia.com/gpu"),
        ("g4dn.xlarge", NVIDIA, t4(), "stepwell.dev/gpu-slots"),
        ("inf2.xlarge", NEURON, devices.inferentia("inf2.xlarge"), "aws.amazon.com/neuroncore"),
    ],
)
def test_what_needs_a_device_plugin_buys_nothing_where_a_node_has_only_slices(
    plan, kind, driver, device, resource
):
    settings = {"gpu": {"slotsPerGPU": 4}} if driver == NVIDIA else {}
    ladder = group("one", instanceTypes=[kind], node=settings), device_class(driver)
    app = workloads.deployment("plain", 1, resources={resource: 1})
    assert buys(plan(*ladder, app)) == {"one": 1}
    result = plan(*ladder, gpu_node(), resource_slice("n", driver, [device]), app)
    assert buys(result) == {}
    assert resource in why(result)
