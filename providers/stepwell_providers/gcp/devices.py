"""What a node's device plugins and its disk driver will report.

GPU partitions are those of GKE's own autoscaler (machinetypes/), and disk limits those of the
persistent disk CSI driver (node.go and constants.go). Both are Apache-2.0.
"""

from collections.abc import Mapping
from typing import NamedTuple

from stepwell_providers.gcp.machines import MachineType
from stepwell_providers.values import ATTACHMENTS

_GPU, _TPU = "nvidia.com/gpu", "google.com/tpu"
_DISKS = ATTACHMENTS + "pd.csi.storage.gke.io"

_PARTITION_LABEL = "cloud.google.com/gke-gpu-partition-size"
_CLIENTS_LABEL = "cloud.google.com/gke-max-shared-clients-per-gpu"
_DRA_LABELS = {
    _GPU: "cloud.google.com/gke-nvidia-gpu-dra-driver",
    _TPU: "cloud.google.com/gke-tpu-dra-driver",
}

# How many partitions of each size a GPU makes.
_H100 = {"1g.10gb": 7, "1g.20gb": 4, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1}
_PARTITIONS = {
    "nvidia-tesla-a100": {"1g.5gb": 7, "2g.10gb": 3, "3g.20gb": 2, "7g.40gb": 1},
    "nvidia-a100-80gb": {"1g.10gb": 7, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1},
    "nvidia-h100-80gb": _H100,
    "nvidia-h100-mega-80gb": _H100,
    "nvidia-h200-141gb": {"1g.18gb": 7, "1g.35gb": 4, "2g.35gb": 3, "3g.71gb": 2, "7g.141gb": 1},
    "nvidia-b200": {"1g.23gb": 7, "1g.45gb": 4, "2g.45gb": 3, "3g.90gb": 2, "7g.180gb": 1},
    "nvidia-gb200": {"1g.23gb": 7, "1g.47gb": 4, "2g.47gb": 3, "3g.93gb": 2, "7g.186gb": 1},
    "nvidia-rtx-pro-6000": {
        **dict.fromkeys(("1g.24gb", "1g.24gb.gfx", "1g.24gb-me"), 4),
        **dict.fromkeys(("2g.48gb", "2g.48gb.gfx", "2g.48gb-me"), 2),
        **dict.fromkeys(("1g.24gb.me", "1g.24gb.me.all", "2g.48gb.me.all"), 1),
        **dict.fromkeys(("4g.96gb", "4g.96gb.gfx"), 1),
    },
}

# By family: the disks that a machine can attach, from each number of vCPUs upwards.
_N4_DISKS = {0: 15, 9: 31}
_DISK_LIMITS = {
    "c4": {0: 7, 3: 15, 5: 31, 25: 63, 49: 127},
    "c4a": {0: 7, 3: 15, 9: 31, 49: 63},
    "c4d": {0: 3, 3: 7, 5: 15, 9: 31, 97: 63, 193: 127},
    "n4": _N4_DISKS,
    "n4a": _N4_DISKS,
    "n4d": _N4_DISKS,
    "x4": {0: 39},
}


class Devices(NamedTuple):
    resources: dict[str, int]
    degraded: list[str]  # what could not be predicted, and what that costs the user


def predict(machine: MachineType, labels: Mapping[str, str]) -> Devices:
    resources, degraded = {_DISKS: _disk_limit(machine)}, []
    for resource, count in ((_GPU, machine.gpus), (_TPU, machine.tpus)):
        if count and labels.get(_DRA_LABELS[resource]) != "true":
            resources[resource] = count
    if _GPU in resources:
        try:
            resources[_GPU] *= _shares_of_a_gpu(machine.gpu_type, labels)
        except ValueError as error:
            degraded.append(
                f"{error}, so each GPU counts once and too many nodes may be bought; "
                "set spec.node.gpu.replicas"
            )
    return Devices(resources, degraded)


def _shares_of_a_gpu(model: str, labels: Mapping[str, str]) -> int:
    size, clients = labels.get(_PARTITION_LABEL), labels.get(_CLIENTS_LABEL) or "1"
    partitions = _PARTITIONS.get(model, {}).get(size) if size else 1
    if partitions is None:
        raise ValueError(f"{size} is not a known partition size of {model}")
    if not clients.isdecimal() or int(clients) < 1:
        raise ValueError(f"{_CLIENTS_LABEL}={clients} is not a number of clients")
    return partitions * int(clients)


def _disk_limit(machine: MachineType) -> int:
    is_c3_metal = machine.family == "c3" and machine.name.endswith("-metal")
    if is_c3_metal or (machine.shared_core and not machine.is_custom):
        return 15
    limits = _DISK_LIMITS.get(machine.family, {0: 127})
    return max(disks for cpus, disks in limits.items() if cpus <= machine.cpus)
