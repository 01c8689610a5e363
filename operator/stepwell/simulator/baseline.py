"""The ladders that are replayed: the user's, and the same one without spot."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from stepwell.core.model.prices import caveat
from stepwell.manifests.kinds import Kind
from stepwell.offline.cluster import load
from stepwell.offline.errors import BadInput
from stepwell.offline.files import read_manifests
from stepwell.offline.groups import Described, describe_group
from stepwell.offline.objects import relevant
from stepwell.simulator.values import Objects
from stepwell_providers.values import CapacityType

Body = Mapping[str, Any]

# The trace is the workload, and the cluster starts empty.
_NOT_REPLAYED = (None, Kind.POD, Kind.NODE)


class Ladder(NamedTuple):
    objects: Objects
    notes: list[str]


def read_ladder(paths: Sequence[str]) -> Ladder:
    manifests = list(read_manifests(paths))
    load(manifests, now=0)  # refuses what `plan` would, in the same words
    found = list(relevant(manifests))
    objects = [(kind, each.body) for kind, each in found if kind and kind not in _NOT_REPLAYED]
    if not any(kind is Kind.NODE_GROUP for kind, _ in objects):
        raise BadInput(f"{', '.join(paths)}: there is no NodeGroup")
    skipped = sorted({each.kind for kind, each in found if kind in _NOT_REPLAYED})
    return Ladder(objects, list(_notes(objects, skipped)))


def _notes(objects: Objects, skipped: Sequence[str]) -> Iterator[str]:
    if skipped:
        yield f"the trace is the whole workload, so these kinds are left out: {', '.join(skipped)}"
    groups = [describe_group(body) for kind, body in objects if kind is Kind.NODE_GROUP]
    if any(each.group.schedules for each in groups):
        yield "schedules are read as if the first pod came on a Monday, at 00:00 UTC"
    prices = {each.group.name: each.template.price for each in groups}
    guessed = defaultdict(list)
    for name, price in prices.items():
        if price and (said := caveat(price.source, price.region)):
            guessed[said].append(name)
    for said, names in guessed.items():
        yield f"the price is {said} for {', '.join(names)}; set hourlyPrice to what you pay"


def without_spot(objects: Objects) -> Objects:
    """What someone who will not use spot would run: the same machines, with the same limits.

    A spot group hands its maximum to its on-demand twin. Turning it on-demand where it stands would
    force that tier's machines ahead of better-sized ones, and so flatter spot. A group with no
    twin, or that keeps nodes of its own, does turn on-demand.
    """
    groups = [(describe_group(body), body) for kind, body in objects if kind is Kind.NODE_GROUP]
    bodies: dict[str, Body] = {}
    handed: Counter[str] = Counter()
    for each, body in groups:
        name = each.group.name
        if each.description.capacity_type is not CapacityType.SPOT:
            bodies[name] = body
            continue
        twin = _twin_of(each, (other for other, _ in groups))
        if twin and not _keeps_nodes(each):
            handed[twin.group.name] += each.group.max_nodes
        else:
            bodies[name] = _on_demand(body, twin)
    for name, nodes in handed.items():
        spec = bodies[name]["spec"]
        bodies[name] = {**bodies[name], "spec": {**spec, "maxNodes": spec["maxNodes"] + nodes}}
    others = [(kind, body) for kind, body in objects if kind is not Kind.NODE_GROUP]
    return [*((Kind.NODE_GROUP, body) for body in bodies.values()), *others]


def on_demand_prices(objects: Objects) -> dict[str, float | None]:
    """By group: what a machine of its own costs in the baseline, or None if that is unknown."""
    groups = [(describe_group(body), body) for kind, body in objects if kind is Kind.NODE_GROUP]
    prices = {}
    for each, body in groups:
        price = each.template.price
        if each.description.capacity_type is CapacityType.SPOT:
            twin = _twin_of(each, (other for other, _ in groups))
            price = describe_group(_on_demand(body, twin)).template.price
        prices[each.group.name] = price.hourly if price else None
    return prices


def _twin_of(spot: Described, groups: Iterable[Described]) -> Described | None:
    return next((other for other in groups if _is_twin(spot, other)), None)


def _is_twin(spot: Described, other: Described) -> bool:
    """Whether `other` sells on demand a machine that takes whatever the spot group's does."""
    needs, has = spot.template.allocatable, other.template.allocatable
    return (
        other.description.capacity_type is CapacityType.ON_DEMAND
        and not (other.group.unschedulable or other.group.paused or spot.group.unschedulable)
        and not set(spot.description.instance_types).isdisjoint(other.description.instance_types)
        and set(other.template.taints) <= set(spot.template.taints)
        and other.template.gpus == spot.template.gpus
        and all(has.get(name, 0) >= amount for name, amount in needs.items())
    )


def _keeps_nodes(each: Described) -> bool:
    group = each.group
    return bool(group.min_nodes or group.scale_up.headroom_nodes or group.schedules)


def _on_demand(body: Body, twin: Described | None) -> Body:
    """The spot group turned on-demand, at its twin's price or else the catalogue's."""
    spec = deepcopy(body["spec"])
    spec["capacityType"] = CapacityType.ON_DEMAND.value
    spec.pop("hourlyPrice", None)
    if twin and twin.template.price:
        spec["hourlyPrice"] = twin.template.price.hourly
    aws = spec.get("aws") or {}
    if create := aws.get("create"):
        create.pop("spot", None)
    return {**body, "spec": spec}
