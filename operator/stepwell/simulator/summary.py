"""A replay's figures, for the table, the JSON and the report alike."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stepwell.core.model.resources import CPU, GPU, MEMORY
from stepwell.core.model.text import count
from stepwell.manifests.wire import Json
from stepwell.pages.numbers import dollars, hours, percent, span, whole
from stepwell.simulator.values import Conditions, Fate, GroupOutcome, Outcome
from stepwell_providers.values import CapacityType

_RESOURCES = {"cpu": CPU, "memory": MEMORY, "gpu": GPU}
_NAMED = 3  # pods, in a note


class Comparison(NamedTuple):
    conditions: Conditions
    ladder: Outcome
    baseline: Outcome
    compared: Outcome | None = None
    input_notes: Sequence[str] = ()

    @property
    def runs(self) -> dict[str, Outcome]:
        """By their headings."""
        second = {"Compared": self.compared} if self.compared else {}
        return {"Ladder": self.ladder, **second, "On-demand only": self.baseline}


def to_json(comparison: Comparison) -> Json:
    conditions, ladder, baseline, compared, _ = comparison
    return {
        **figures(ladder, baseline),
        "baseline": figures(baseline, baseline),
        "compared": figures(compared, baseline) if compared else None,
        "conditions": {
            "seed": conditions.seed,
            "bootDelay": conditions.boot_delay,
            "shortagesPerDay": conditions.shortages_per_day,
            "shortageLength": conditions.shortage_length,
            "interruptionsPerDay": conditions.interruptions_per_day,
            "podDeletionCost": conditions.pod_deletion_cost,
        },
    }


def figures(outcome: Outcome, baseline: Outcome) -> Json:
    fates, waits = Counter(pod.fate for pod in outcome.pods), sorted_waits(outcome)
    repriced = outcome.cost_at_on_demand_prices
    from_spot, from_packing = _parts_of_saving(outcome, baseline)
    return {
        "pods": len(outcome.pods),
        "finished": fates[Fate.FINISHED],
        "unfit": fates[Fate.UNFIT],
        "starved": fates[Fate.STARVED],
        "seconds": round(outcome.duration, 1),
        "cost": round(outcome.cost, 2),
        "costAtOnDemandPrices": None if repriced is None else round(repriced, 2),
        "saving": saving(outcome, baseline),
        "savingFromSpot": from_spot,
        "savingFromPacking": from_packing,
        "spotPriceAssumed": bool(_assumed_spot(outcome)),
        "wait": {
            name: round(percentile(waits, rank), 1) if waits else None
            for name, rank in (("median", 50), ("p95", 95), ("worst", 100))
        },
        "evictions": outcome.evictions,
        "interruptedPods": sum(pod.interruptions for pod in outcome.pods),
        "utilisation": {
            name: _share(outcome.requested.get(resource, 0), outcome.allocatable.get(resource, 0))
            for name, resource in _RESOURCES.items()
        },
        "nodeHours": round(outcome.node_hours, 2),
        "spotShare": _share(outcome.spot_node_hours, outcome.node_hours),
        "groups": [_group(group) for group in outcome.groups],
    }


def saving(outcome: Outcome, baseline: Outcome) -> float | None:
    """None unless both bills are whole, and are for the same work."""
    if _unpriced(outcome) or _unpriced(baseline) or not _same_work(outcome, baseline):
        return None
    return _share(baseline.cost - outcome.cost, baseline.cost)


def _parts_of_saving(outcome: Outcome, baseline: Outcome) -> tuple[float | None, float | None]:
    """What spot's prices saved on the ladder's own machines, and what its choice of them did."""
    both, repriced = saving(outcome, baseline), outcome.cost_at_on_demand_prices
    if both is None or repriced is None:
        return None, None
    from_spot = round((repriced - outcome.cost) / baseline.cost, 4)
    return from_spot, round(both - from_spot, 4)


def sorted_waits(outcome: Outcome) -> list[float]:
    return sorted(pod.wait for pod in outcome.pods if pod.wait is not None)


def percentile(ordered: Sequence[float], rank: int) -> float:
    """By nearest rank, so it is a wait that some pod had."""
    return ordered[math.ceil(len(ordered) * rank / 100) - 1]


def rows(comparison: Comparison) -> list[tuple[str, ...]]:
    """Each figure's label, and its text for each of the runs. Rows of nothing are left out."""
    runs = [figures(outcome, comparison.baseline) for outcome in comparison.runs.values()]
    assumed = " (assumed)" if any(run["spotPriceAssumed"] for run in runs) else ""

    def against_baseline(key: str) -> list[float | None]:
        return [*(run[key] for run in runs[:-1]), None]

    lines: list[tuple[str, list[Any], Callable[[Any], str]]] = [
        ("Cost, USD", [run["cost"] for run in runs], dollars),
        ("Cost at on-demand prices", [run["costAtOnDemandPrices"] for run in runs], dollars),
        ("Saving", against_baseline("saving"), percent),
        (f"Saving from spot prices{assumed}", against_baseline("savingFromSpot"), percent),
        ("Saving from packing", against_baseline("savingFromPacking"), percent),
        ("Wait, median", [run["wait"]["median"] for run in runs], span),
        ("Wait, 95th percentile", [run["wait"]["p95"] for run in runs], span),
        ("Wait, worst", [run["wait"]["worst"] for run in runs], span),
        ("Evictions", [run["evictions"] for run in runs], whole),
        ("Pods interrupted", [run["interruptedPods"] for run in runs], whole),
        ("Utilisation, CPU", [run["utilisation"]["cpu"] for run in runs], percent),
        ("Utilisation, memory", [run["utilisation"]["memory"] for run in runs], percent),
        ("Utilisation, GPU", [run["utilisation"]["gpu"] for run in runs], percent),
        ("Node hours", [run["nodeHours"] for run in runs], hours),
        ("Spot share", [run["spotShare"] for run in runs], percent),
        ("Pods finished", [run["finished"] for run in runs], whole),
        ("Pods no group can hold", [run["unfit"] for run in runs], whole),
        ("Pods left waiting", [run["starved"] for run in runs], whole),
    ]
    return [
        (label, *("-" if value is None else text(value) for value in values))
        for label, values, text in lines
        if any(value is not None for value in values)
    ]


def headline(comparison: Comparison) -> str:
    pods, length = count(len(comparison.ladder.pods), "pod"), span(comparison.ladder.duration)
    return f"{pods} over {length}, seed {comparison.conditions.seed}"


def notes(comparison: Comparison) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    if unfit := [pod.name for pod in comparison.ladder.pods if pod.fate is Fate.UNFIT]:
        names = ", ".join(name[:80] for name in unfit[:_NAMED])
        if len(unfit) > _NAMED:
            names += ", ..."
        yield f"waits and cost leave out {count(len(unfit), 'pod')} that no group holds: {names}"
    for heading, outcome in comparison.runs.items():
        if unpriced := _unpriced(outcome):
            yield f"{heading}: the cost leaves out {', '.join(unpriced)}, for want of a price"
        if assumed := ", ".join(_assumed_spot(outcome)):
            yield f"{heading}: the saving from spot rests on an assumed price for {assumed}"
        if not _same_work(outcome, comparison.baseline):
            yield f"{heading}: it finished other pods than the baseline did, so no saving is given"


def _group(group: GroupOutcome) -> Json:
    return {
        "name": group.name,
        "capacityType": group.capacity_type.value,
        "cost": None if group.hourly_price is None else round(group.cost, 2),
        "nodeHours": round(group.node_hours, 2),
        "peakNodes": peak(group),
        "launches": group.launches,
        "interruptions": group.interruptions,
        "shortages": len(group.shortages),
    }


def peak(group: GroupOutcome) -> int:
    return max((machines for _, machines in group.machines), default=0)


def _unpriced(outcome: Outcome) -> list[str]:
    return [group.name for group in outcome.groups if group.hourly_price is None and group.launches]


def _assumed_spot(outcome: Outcome) -> list[str]:
    spot = (group for group in outcome.groups if group.capacity_type is CapacityType.SPOT)
    return [group.name for group in spot if group.price_assumed and group.launches]


def _same_work(one: Outcome, other: Outcome) -> bool:
    pairs = zip(one.pods, other.pods, strict=True)
    return all((a.fate is Fate.FINISHED) == (b.fate is Fate.FINISHED) for a, b in pairs)


def _share(part: float, total: float) -> float | None:
    return round(part / total, 4) if total else None
