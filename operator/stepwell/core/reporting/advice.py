"""Advice on a ladder. It changes no decision.

Ranks are compared only between groups that compete for the same pods. Reserved groups are paid
for already, so no rank is too high for them.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from stepwell.core.model.groups import Group
from stepwell.core.model.memory import Advice
from stepwell.core.model.resources import CPU, GPU, MEMORY, NEURON, PODS, has_accelerator
from stepwell.core.model.selectors import ARCH, OS, REGION
from stepwell.core.model.templates import Template
from stepwell.core.model.text import duration
from stepwell.core.reporting.reranking import Rank, rerank
from stepwell.core.state.fleet import Fleet
from stepwell.core.state.schedules import longest_blackout
from stepwell_providers.values import CapacityType, Description, Taint

# Families of one size differ by less than this, and the next size up by more.
_NEXT_SIZE = 1.5
# The most nodes that Kubernetes supports: a group with this maximum never fills up.
_BOTTOMLESS = 5000


class Finding(Struct, frozen=True):
    group: str
    code: str
    message: str  # what is wrong, and what that costs
    mend: str
    priorities: Mapping[str, int] = {}  # the new ones, where the mend is to change ranks


class _Rung(NamedTuple):
    group: Group
    description: Description
    template: Template
    accelerator: str  # the resource's name; empty on a CPU group
    platform: tuple[str, str]
    taints: frozenset[Taint]  # those that keep pods off

    @property
    def name(self) -> str:
        return self.group.name

    @property
    def priority(self) -> int:
        return self.group.priority

    @property
    def capacity(self) -> CapacityType:
        return self.description.capacity_type


class _Misranked(NamedTuple):
    rung: _Rung
    above: _Rung
    code: str
    message: str
    other_mend: str = ""


def advise(groups: Sequence[tuple[Group, Description, Template]]) -> list[Finding]:
    """Findings in ladder order, at most one for each group and code."""
    ladder = [_rung(*each) for each in groups if not each[0].deleting]
    ladder.sort(key=lambda rung: (-rung.priority, rung.name))
    dead = dict(_never_chosen(ladder))
    # A group of a fixed size is never asked for more, so its rank decides no purchase.
    growing = [r for r in ladder if r.name not in dead and r.group.min_nodes < r.group.max_nodes]
    platforms: dict[tuple[str, tuple[str, str]], list[_Rung]] = defaultdict(list)
    for rung in growing:
        platforms[rung.accelerator, rung.platform].append(rung)

    found = [*dead.values()]
    for rung in ladder:
        found += [*_zones_outside_region(rung), *_unlike_types(rung), *_untainted(rung)]
        found += [*_max_age_beyond_blackouts(rung.group), *_no_room_to_replace(rung.group)]
        found += _endless_blackout(rung.group)
    misranked: list[_Misranked] = []
    for rung in growing:
        alike = platforms[rung.accelerator, rung.platform]
        competitors = [other for other in alike if other.taints == rung.taints]
        misranked += _on_demand_above_spot(rung, competitors)
        misranked += _large_above_small(rung, competitors)
        misranked += _accelerator_above_cpu(rung, platforms["", rung.platform])
        found += _no_fallback(rung, alike)
    found += _with_mends(misranked, ladder)
    place = {rung.name: index for index, rung in enumerate(ladder)}
    return sorted(found, key=lambda finding: place[finding.group])


def advice_for(fleet: Fleet, earlier: Advice) -> Advice:
    """The findings as each group's condition words them, unless the ladder is as it was."""
    ladder = [
        (state.group, state.memory.description, state.template)
        for state in fleet.groups.values()
        if state.memory.description and state.template
    ]
    if ladder == earlier.ladder:
        return earlier
    messages: dict[str, list[str]] = defaultdict(list)
    is_whole = len(ladder) == len(fleet.groups)  # or the fallback may be a group that is unread
    for finding in (each for each in advise(ladder) if is_whole or each.code != "NoFallback"):
        messages[finding.group].append(f"It {finding.message}. To mend it, {finding.mend}.")
    return Advice(ladder, {name: " ".join(each) for name, each in messages.items()})


def _rung(group: Group, description: Description, template: Template) -> _Rung:
    offered = template.allocatable
    accelerators = sorted(name for name in offered if has_accelerator({name: offered[name]}))
    return _Rung(
        group,
        description,
        template,
        accelerator=GPU if template.gpus else next(iter(accelerators), ""),
        platform=(template.labels.get(OS, "linux"), template.labels.get(ARCH, "amd64")),
        taints=frozenset(t for t in template.taints if t.effect != "PreferNoSchedule"),
    )


def _cards(rung: _Rung) -> int:
    return rung.template.gpus or rung.template.allocatable.get(rung.accelerator, 0)


def _is_larger(one: _Rung, other: _Rung) -> bool:
    if _cards(one) != _cards(other):
        return _cards(one) > _cards(other)
    mine, theirs = one.template.allocatable, other.template.allocatable
    return mine.get(CPU, 0) > _NEXT_SIZE * theirs.get(CPU, 0) and (
        _NEXT_SIZE * mine.get(MEMORY, 0) > theirs.get(MEMORY, 0)
    )


def _costs_no_more(one: _Rung, other: _Rung) -> bool:
    mine, theirs = one.template.price, other.template.price
    return mine is not None and theirs is not None and mine.hourly <= theirs.hourly


def _never_chosen(ladder: Sequence[_Rung]) -> Iterator[tuple[str, Finding]]:
    owners: dict[str, _Rung] = {}
    bottomless: list[_Rung] = []
    for rung in ladder:
        owner = owners.setdefault(rung.description.id, rung)
        if obstacle := _obstacle(rung, owner, bottomless):
            why, mend = obstacle
            yield rung.name, Finding(rung.name, "NeverChosen", f"is never chosen: {why}", mend)
        elif rung.group.max_nodes >= _BOTTOMLESS:
            bottomless.append(rung)


def _obstacle(rung: _Rung, owner: _Rung, bottomless: Sequence[_Rung]) -> tuple[str, str] | None:
    if rung.group.max_nodes == 0:
        return "its maxNodes is 0", "raise maxNodes, or delete the NodeGroup"
    if rung.group.unschedulable:
        return (
            "it is unschedulable",
            "unset unschedulable, or delete the NodeGroup once it is empty",
        )
    if owner is not rung:
        return (
            f"{owner.name} names the same cloud group, and the conflict stops both",
            "give each NodeGroup a cloud group of its own",
        )
    for resource in (CPU, MEMORY, PODS):
        if not rung.template.allocatable.get(resource):
            return f"its nodes offer no {resource}", f"raise or remove node.allocatable.{resource}"
    for other in bottomless:
        if other.priority > rung.priority and _offer(other) == _offer(rung):
            return (
                f"{other.name} ranks higher, never fills up and buys the same machines",
                f"give it other instance types or zones, or lower maxNodes on {other.name}",
            )
    return None


def _offer(rung: _Rung) -> tuple[object, ...]:
    cloud = rung.description
    return rung.capacity, {*cloud.instance_types}, {*cloud.zones}, rung.taints, rung.group.node


def _on_demand_above_spot(rung: _Rung, competitors: Sequence[_Rung]) -> Iterator[_Misranked]:
    if rung.capacity is not CapacityType.ON_DEMAND:
        return
    spots = [other for other in competitors if other.capacity is CapacityType.SPOT]
    below = [spot for spot in spots if spot.priority < rung.priority]
    if len(below) < len(spots):
        # Small spot, small on-demand, large spot, large on-demand is a sound ladder.
        below = [spot for spot in below if not _is_larger(spot, rung)]
    if below:
        spot = below[-1]
        yield _Misranked(
            rung,
            spot,
            "OnDemandAboveSpot",
            f"is on-demand and ranks above the spot group {spot.name}, "
            "so pods pay full price while spot is to be had",
            ", or set capacityType: Reserved if it is paid for already",
        )


def _large_above_small(rung: _Rung, competitors: Sequence[_Rung]) -> Iterator[_Misranked]:
    if rung.capacity is CapacityType.RESERVED:
        return
    for other in reversed(competitors):
        if other.priority >= rung.priority:
            return
        if (
            other.capacity is rung.capacity
            and _is_larger(rung, other)
            and not _costs_no_more(rung, other)
        ):
            yield _Misranked(
                rung,
                other,
                "LargeAboveSmall",
                f"ranks above the smaller {other.name}, so one small pod buys a large machine",
            )
            return


def _accelerator_above_cpu(rung: _Rung, cpu_groups: Sequence[_Rung]) -> Iterator[_Misranked]:
    if not rung.accelerator or rung.capacity is CapacityType.RESERVED:
        return
    if rung.group.scale_up.cpu_only_pods == "Never":
        return
    below = [g for g in cpu_groups if g.priority < rung.priority and g.taints <= rung.taints]
    if below:
        yield _Misranked(
            rung,
            below[-1],
            "AcceleratorAboveCPU",
            f"has {rung.accelerator} and ranks above the CPU group {below[-1].name}, "
            "so a pod that took one of its nodes as a last resort does not move back",
        )


def _with_mends(misranked: Sequence[_Misranked], ladder: Sequence[_Rung]) -> Iterator[Finding]:
    ranks = [Rank(rung.name, rung.priority, bool(rung.accelerator)) for rung in ladder]
    mends = rerank(ranks, [(each.rung.name, each.above.name) for each in misranked])
    for (rung, _, code, message, other_mend), priorities in zip(misranked, mends, strict=True):
        changes = ", ".join(f"{name} to {priority}" for name, priority in priorities.items())
        joins_tiers = code != "AcceleratorAboveCPU"
        aside = " (in one tier, the cheapest mix wins)" if joins_tiers else ""
        mend = f"set the priority of {changes}{aside}{other_mend}"
        yield Finding(rung.name, code, message, mend, priorities)


def _no_fallback(rung: _Rung, alike: Sequence[_Rung]) -> Iterator[Finding]:
    if rung.capacity is not CapacityType.SPOT:
        return
    fallbacks = [
        other
        for other in alike
        if other.capacity is CapacityType.ON_DEMAND and other.taints <= rung.taints
    ]
    if any(not _is_larger(rung, other) for other in fallbacks):
        return
    stranded = f"pods too large for {fallbacks[0].name}" if fallbacks else "its pods"
    yield Finding(
        rung.name,
        "NoFallback",
        f"is spot with no on-demand fallback, so {stranded} wait when spot sells out",
        f"add an on-demand group of the same size and taints, at a priority below {rung.priority}",
    )


def _zones_outside_region(rung: _Rung) -> Iterator[Finding]:
    """A zone's name extends its region's: us-west-2a, or the Local Zone us-west-2-lax-1a."""
    region = rung.description.labels.get(REGION)
    if not region:
        return
    inside = re.compile(f"{re.escape(region)}[-a-z]")
    if outside := [zone for zone in rung.description.zones if not inside.match(zone)]:
        yield Finding(
            rung.name,
            "ZoneOutsideRegion",
            f"lists {', '.join(outside)}, outside its region {region}, "
            "so pods are planned where it can make no machine",
            f"list only zones of {region}, by name and not by ID, or correct the region",
        )


def _unlike_types(rung: _Rung) -> Iterator[Finding]:
    types, sizes = rung.description.instance_types, rung.description.sizes
    mend = "move the unlike types to a group of their own, with the same priority"
    if len(types) > 1 and OS in rung.description.labels and ARCH not in rung.description.labels:
        message = "mixes CPU architectures, so a pod's image may not run on the machine it gets"
        yield Finding(rung.name, "UnlikeTypes", message, mend)
        return
    known = [name for name in types if name in sizes]
    if not known:
        return
    for resource in (GPU, NEURON, CPU, MEMORY):
        amounts = sorted((sizes[name].get(resource, 0), name) for name in known)
        (least, smallest), (most, largest) = amounts[0], amounts[-1]
        if most > least * (_NEXT_SIZE if resource in (CPU, MEMORY) else 1):
            message = (
                f"mixes {smallest} with {largest}, which has more {resource}; "
                "it is planned on the smaller, so the rest is paid for and not counted on"
            )
            yield Finding(rung.name, "UnlikeTypes", message, mend)
            return


def _untainted(rung: _Rung) -> Iterator[Finding]:
    if rung.accelerator and not rung.taints:
        yield Finding(
            rung.name,
            "UntaintedAccelerator",
            f"has {rung.accelerator} and no taint, so any pod can land on a node and keep it",
            f"have its kubelets register with the taint {rung.accelerator}:NoSchedule, "
            "and list it in node.taints",
        )


def _max_age_beyond_blackouts(group: Group) -> Iterator[Finding]:
    max_age, windows = group.replace.max_age, group.scale_down.blackouts
    if max_age < math.inf and windows and (longest := longest_blackout(windows)) > max_age:
        lasting = "leave no time" if longest == math.inf else f"last up to {duration(longest)}"
        yield Finding(
            group.name,
            "MaxAgeBeyondBlackouts",
            f"has a maxAge of {duration(max_age)} and blackouts that {lasting}, "
            "so its busy nodes cannot be replaced in time",
            "leave longer gaps between its blackouts, or raise replace.maxAge",
        )


def _endless_blackout(group: Group) -> Iterator[Finding]:
    windows = group.scale_down.blackouts
    only_for_drift = group.replace.drifted == "Replace" and group.replace.max_age == math.inf
    if only_for_drift and windows and longest_blackout(windows) == math.inf:
        yield Finding(
            group.name,
            "EndlessBlackout",
            "has blackouts that leave no time, so no busy node is ever replaced for drift",
            "leave gaps between its blackouts",
        )


def _no_room_to_replace(group: Group) -> Iterator[Finding]:
    replaces = group.replace.max_age < math.inf or group.replace.drifted == "Replace"
    if replaces and 0 < group.min_nodes == group.max_nodes:
        yield Finding(
            group.name,
            "NoRoomToReplace",
            "has a fixed size, so it cannot buy first, and no node is replaced for age or drift",
            "raise maxNodes by one or more",
        )
