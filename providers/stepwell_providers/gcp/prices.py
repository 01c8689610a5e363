"""What a machine costs in USD an hour, without its boot disk, licences or discounts.

The table has the predefined types, by region. Custom types and attached GPUs are worked out from
it, with the rates in Cluster Autoscaler's gce_price_info.go (Apache-2.0).
"""

from stepwell_providers.gcp import machines, tables
from stepwell_providers.gcp.machines import MachineType
from stepwell_providers.gcp.tables import ListPrice
from stepwell_providers.sizing import spot_estimate
from stepwell_providers.values import Price

# This region sells nearly every type, and stands in for a region that the table lacks.
_USUAL_REGION = "us-central1"
_CUSTOM_PREMIUM = 1.05
# On demand, in the usual region.
_ATTACHED_GPUS = {
    "nvidia-tesla-p100": 1.46,
    "nvidia-tesla-p4": 0.6,
    "nvidia-tesla-t4": 0.35,
    "nvidia-tesla-v100": 2.48,
}


def price(machine: MachineType, region: str, *, spot: bool) -> Price | None:
    by_region = _custom_prices(machine) if machine.is_custom else tables.list_prices(machine.name)
    has_attached_gpus = machine.family == "n1" and machine.gpus > 0
    if not by_region or (has_attached_gpus and machine.gpu_type not in _ATTACHED_GPUS):
        return None
    dearest = max(by_region, key=lambda each: by_region[each].on_demand)
    priced_in = next(each for each in (region, _USUAL_REGION, dearest) if each in by_region)
    listed = by_region[priced_in]
    hourly, is_exact = listed.on_demand, not machine.is_custom
    if spot:
        hourly = listed.spot or spot_estimate(listed.on_demand).hourly
        is_exact &= listed.spot is not None
    if has_attached_gpus:
        dearer_here = listed.on_demand / by_region.get(_USUAL_REGION, listed).on_demand
        gpus = machine.gpus * _ATTACHED_GPUS[machine.gpu_type] * dearer_here
        hourly += spot_estimate(gpus).hourly if spot else gpus
        is_exact &= priced_in == _USUAL_REGION and not spot
    source = "catalogue" if is_exact else "estimate"
    return Price(round(hourly, 6), source, "" if priced_in == region else priced_in)


def _custom_prices(machine: MachineType) -> dict[str, ListPrice]:
    """A family's prices are linear in vCPUs and memory, so two of its types give those of any."""
    if machine.shared_core or machine.name.endswith("-ext"):
        return {}  # these are billed at other rates
    lean, rich = (machines.find(f"{machine.family}-{each}-8") for each in ("standard", "highmem"))
    if lean is None or rich is None:
        return {}
    memory_for_eight_cpus = machine.memory_mib * 8 / machine.cpus
    richness = (memory_for_eight_cpus - lean.memory_mib) / (rich.memory_mib - lean.memory_mib)

    def between(of_lean: float, of_rich: float) -> float:
        return (of_lean + richness * (of_rich - of_lean)) * machine.cpus / 8 * _CUSTOM_PREMIUM

    lean_prices, rich_prices = tables.list_prices(lean.name), tables.list_prices(rich.name)
    found = {}
    for region, low in lean_prices.items():
        if high := rich_prices.get(region):
            spot = between(low.spot, high.spot) if low.spot and high.spot else None
            found[region] = ListPrice(between(low.on_demand, high.on_demand), spot)
    return found
