"""An empty group's predicted node, against what the fake's kubelet then registers."""

from dataclasses import replace

import pytest

from stepwell_lab.gcp.machines import ON_SALE, MachineType
from stepwell_providers.gcp import catalogue
from stepwell_providers.values import ATTACHMENTS, CapacityType

GKE = "cloud.google.com/gke-"
GPU = "nvidia.com/gpu"
PARTITION, CLIENTS = f"{GKE}gpu-partition-size", f"{GKE}max-shared-clients-per-gpu"


def launched(gcp, group):
    gcp.buy(group, 1)
    return gcp.cloud.instances()[-1]


def assert_just_under(predicted, real):
    limits = {ATTACHMENTS + driver: count for driver, count in real.attach_limits.items()}
    shown = {**real.allocatable, **limits}
    assert predicted.keys() == shown.keys()
    for resource, amount in shown.items():
        share = 0.99 if resource in ("memory", "ephemeral-storage") else 1
        assert share * amount <= predicted[resource] <= amount, resource


@pytest.mark.parametrize("name", [machine.name for machine in ON_SALE])
def test_each_type_is_predicted_just_under_its_size_with_or_without_the_cloud(gcp, cloud, name):
    spec = gcp.spec(cloud.add_group("web", name, kind="pool"), instance_types=(name,))
    live = gcp.ready(spec)
    real = launched(gcp, live)
    for group in (live, catalogue.describe(spec)):
        assert_just_under(group.allocatable, real)
        assert group.labels.items() <= real.labels.items()
        cpu = sum(real.static_pods.values())
        assert group.static_pods == {"cpu": cpu, "pods": len(real.static_pods)}


@pytest.mark.parametrize("disk_gib", [100, 1000])
def test_ubuntu_keeps_more_memory_and_more_of_a_large_disk(gcp, disk_gib):
    group = gcp.adopt("web", "e2-standard-4", image="ubuntu", disk_gib=disk_gib)
    assert_just_under(group.allocatable, launched(gcp, group))


def test_a_group_outside_gke_is_assumed_to_have_no_static_pod(gcp, cloud):
    spec = gcp.spec(cloud.add_group("web", "e2-small"), instance_types=("e2-small",))
    assert gcp.ready(spec).static_pods == catalogue.describe(spec).static_pods == {}


@pytest.mark.parametrize(
    ("labels", "shown"),
    [
        ({PARTITION: "1g.5gb"}, 14),
        ({CLIENTS: "3"}, 6),
        ({PARTITION: "3g.20gb", CLIENTS: "2"}, 8),
    ],
)
def test_partitions_and_sharing_multiply_the_gpus(gcp, labels, shown):
    group = gcp.adopt("web", "a2-highgpu-2g", kind="pool", labels=labels)
    assert group.allocatable[GPU] == launched(gcp, group).allocatable[GPU] == shown
    assert (group.gpus, group.degraded) == (2, ())


@pytest.mark.parametrize("labels", [{PARTITION: "9g.1gb"}, {CLIENTS: "many"}, {CLIENTS: "0"}])
def test_sharing_that_cannot_be_read_counts_whole_gpus_and_says_so(gcp, labels):
    group = gcp.adopt("web", "a2-highgpu-2g", kind="pool", labels=labels)
    assert group.allocatable[GPU] == 2
    assert "spec.node.gpu.replicas" in group.degraded[0]


@pytest.mark.parametrize(
    ("name", "label", "resource"),
    [
        ("g2-standard-4", "nvidia-gpu-dra-driver", GPU),
        ("ct5lp-hightpu-4t", "tpu-dra-driver", "google.com/tpu"),
    ],
)
def test_devices_claimed_through_dra_are_no_extended_resource(gcp, name, label, resource):
    group = gcp.adopt("web", name, kind="pool", labels={GKE + label: "true"})
    assert_just_under(group.allocatable, launched(gcp, group))
    assert resource not in group.allocatable
    assert group.gpus == (resource == GPU)


def test_huge_pages_come_out_of_the_memory(gcp):
    pages = {"HUGEPAGE_2M": "1024", "HUGEPAGE_1G": "3"}
    group = gcp.adopt("web", "n2-standard-8", kind="pool", kube_env=pages)
    assert_just_under(group.allocatable, launched(gcp, group))
    assert group.allocatable["hugepages-1Gi"] == 3 * 2**30


def test_a_type_newer_than_the_catalogue_has_the_cloud_s_architecture(gcp, cloud):
    with cloud.edit() as project:
        project.machine_types["x9-new-4"] = MachineType("x9-new-4", 4, 16384, arch="arm64")
    group = gcp.adopt("web", "x9-new-4")
    assert group.labels["kubernetes.io/arch"] == "arm64"
    assert_just_under(group.allocatable, launched(gcp, group))


def test_each_type_of_a_mixed_group_has_its_own_size_labels_and_prices(gcp, cloud):
    types = ("e2-standard-4", "n4-standard-16")
    spec = gcp.spec(cloud.add_template("base"), instance_types=types, zones=cloud.zones[:1])
    spec = replace(spec, capacity_type=CapacityType.SPOT)
    live, offline = gcp.ready(spec), catalogue.describe(spec)
    gcp.buy(live, 2)
    assert live.variants == offline.variants
    for real in cloud.instances():
        variant = live.variants[real.instance_type]
        assert variant.labels["node.kubernetes.io/instance-type"] == real.instance_type
        assert variant.labels.items() <= real.labels.items()
        assert variant.price.hourly < variant.on_demand_price.hourly
        assert_just_under(live.sizes[real.instance_type], real)
    small, large = (live.variants[name].price for name in types)
    assert small.hourly < large.hourly == live.price.hourly
