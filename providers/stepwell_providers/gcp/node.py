"""The Node that a machine is expected to become.

The reservations are those of GKE's own autoscaler (reserved.go). The kernel's share is Cluster
Autoscaler's formula (gce_reserved.go), raised to cover what GKE has measured on versions 1.30 to
1.36 (os-reserved.yaml), and the image's share of the disk is a fit to the same measurements. All
three are Apache-2.0.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from stepwell_providers.gcp.machines import MachineType
from stepwell_providers.sizing import GIB, MIB, reserved_cpu
from stepwell_providers.values import Taint

DEFAULT_DISK_GIB = 100

ZONE_LABELS = (
    "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/zone",
    "topology.gke.io/zone",  # the persistent disk CSI driver's
)
GPU_LABEL = "cloud.google.com/gke-accelerator"
SPOT_LABEL = "cloud.google.com/gke-spot"
PREEMPTIBLE_LABEL = "cloud.google.com/gke-preemptible"
PROVISIONING_LABEL = "cloud.google.com/gke-provisioning"
FAMILY_LABEL = "cloud.google.com/machine-family"
POOL_LABEL = "cloud.google.com/gke-nodepool"

# The width of each band in MiB, and the share of it that is reserved. GKE's GB is 1000 MiB.
_MEMORY_BANDS = ((4000, 0.25), (4000, 0.2), (8000, 0.1), (112_000, 0.06), (math.inf, 0.02))


@dataclass(frozen=True, slots=True)
class Kubelet:
    """How a group's kubelets are set up, so far as is known. The defaults are GKE's."""

    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    reserved: Mapping[str, int] = field(default_factory=dict)
    eviction_memory: int = 100 * MIB
    max_pods: int = 110
    extended: Mapping[str, int] = field(default_factory=dict)
    local_ssds: int = 0  # those that hold ephemeral storage in place of the boot disk
    huge_pages: Mapping[str, int] = field(default_factory=dict)  # bytes, by resource
    is_ubuntu: bool = False


def allocatable(machine: MachineType, kubelet: Kubelet, disk_gib: int) -> dict[str, int]:
    """What the kubelet itself reports."""
    disk_gib = kubelet.local_ssds * 375 or disk_gib
    reserved = _gke_reserved(machine, kubelet.max_pods, disk_gib) | dict(kubelet.reserved)
    set_aside = reserved["memory"] + kubelet.eviction_memory + sum(kubelet.huge_pages.values())
    memory = _memory_capacity(machine, kubelet) - set_aside
    usable_disk = _disk_capacity(machine, kubelet, disk_gib) * 0.9  # it evicts at 10%
    resources = {
        "cpu": machine.cpus * 1000 - reserved["cpu"],
        "memory": int(memory) // MIB * MIB,
        "ephemeral-storage": int(usable_disk - reserved["ephemeral-storage"]) // MIB * MIB,
        "pods": kubelet.max_pods,
        **kubelet.huge_pages,
    }
    return {name: max(amount, 0) for name, amount in resources.items()}


def _gke_reserved(machine: MachineType, max_pods: int, disk_gib: int) -> dict[str, int]:
    """What GKE reserves before 1.37. From then on it may reserve less, and never more."""
    memory_mib, left = 0.0, float(machine.memory_mib)
    for width, share in _MEMORY_BANDS:
        memory_mib += min(left, width) * share
        left = max(left - width, 0)
    shared_e2 = machine.shared_core and machine.family == "e2"
    cpu = 1060 if shared_e2 else reserved_cpu(machine.cpus)
    return {
        "cpu": cpu + (400 if max_pods > 110 else 0),
        "memory": (255 if machine.memory_mib <= 1000 else int(memory_mib)) * MIB,
        "ephemeral-storage": int(min(disk_gib / 2, 6 + 0.35 * disk_gib, 100)) * GIB,
    }


def _memory_capacity(machine: MachineType, kubelet: Kubelet) -> float:
    physical = machine.memory_mib * MIB
    kernel = physical / 64 + min(physical * 0.00175, 248 * MIB) + 40 * MIB
    kernel += 64 * MIB if physical > 3 * GIB else 0
    kernel += 8 * MIB if physical <= 8 * GIB else 0
    kernel += physical * 0.00175 if machine.arch == "arm64" else 0
    kernel += 12 * MIB if kubelet.is_ubuntu else 0
    return physical - kernel


def _disk_capacity(machine: MachineType, kubelet: Kubelet, disk_gib: int) -> float:
    if kubelet.is_ubuntu:
        return disk_gib * GIB * (1 - 0.0315) - 1100 * MIB
    image_mib = 4349 if machine.arch == "arm64" else 4285
    return disk_gib * GIB * (1 - 0.015635) - image_mib * MIB


def well_known_labels(machine: MachineType, region: str) -> dict[str, str]:
    """What the kubelet and the cloud controller set on any Compute Engine node."""
    return {
        "kubernetes.io/os": "linux",
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/arch": machine.arch,
        "beta.kubernetes.io/arch": machine.arch,
        "topology.kubernetes.io/region": region,
        "failure-domain.beta.kubernetes.io/region": region,
        "node.kubernetes.io/instance-type": machine.name,
        "beta.kubernetes.io/instance-type": machine.name,
    }


def gke_labels(machine: MachineType, *, spot: bool) -> dict[str, str]:
    """What GKE adds to describe the machine."""
    labels = {FAMILY_LABEL: machine.family, PROVISIONING_LABEL: "spot" if spot else "standard"}
    if machine.gpus:
        labels[GPU_LABEL] = machine.gpu_type
    if spot:
        labels[SPOT_LABEL] = "true"
    return labels
