"""Sorts demand by whether pods have a say in each other's place.

Independent pods go to the solver. Constrained ones are placed one by one, as the scheduler would.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from stepwell.core.model import resources as r
from stepwell.core.model.pods import Shape
from stepwell.core.provisioning.offerings import Offerings
from stepwell.core.provisioning.relations import Relations, connected
from stepwell.core.provisioning.scope import Scope
from stepwell.core.scheduling.demand import Demand


class Partition(NamedTuple):
    # Each is joined by pod affinity. A member with no affinity of its own is in another field too.
    affinity_groups: list[list[Demand]]
    constrained: list[Demand]
    independent: list[Demand]


def partition_of(scope: Scope, demands: list[Demand]) -> Partition:
    relations = Relations(demands, scope.ledger.topology)
    groups = connected([*relations.anchors(d), d] for d in demands if d.shape.affinity)
    partition = Partition(groups, constrained=[], independent=[])
    shares_neurons = any(r.NEURON_CORE in demand.shape.requests for demand in demands)
    by_port: dict[int, list[Demand]] = defaultdict(list)
    for demand in demands:
        for port in demand.shape.host_ports:
            by_port[port.port].append(demand)
    for demand in (demand for demand in demands if not demand.shape.affinity):
        shape = demand.shape
        # The solver only adds up. It knows neither that a whole Neuron device takes its cores
        # with it, nor that pods share an attachment.
        takes_cores = shares_neurons and r.NEURON in shape.requests
        is_pooled = takes_cores or _shares_an_attachment(shape, scope.offerings)
        has_rules = shape.has_inter_pod_rules and (
            bool(shape.wide_rules) or _may_meet(scope, demand, _avoided(demand, relations, by_port))
        )
        if is_pooled or has_rules:
            partition.constrained.append(demand)
        else:
            partition.independent.append(demand)
    return partition


def _shares_an_attachment(shape: Shape, offerings: Offerings) -> bool:
    """A network file system has no limit, so its pods need no care."""
    limits = (volume.limit for volume in shape.shared_volumes)
    return any(limit in each.info.allocatable for limit in limits for each in offerings.all)


def _avoided(
    demand: Demand, relations: Relations, by_port: dict[int, list[Demand]]
) -> Iterator[Demand]:
    for rule in demand.shape.rules:
        yield from relations.concerned(demand, rule)
    for port in demand.shape.host_ports:
        yield from (d for d in by_port[port.port] if any(map(port.clashes, d.shape.host_ports)))


def _may_meet(scope: Scope, demand: Demand, others: Iterator[Demand]) -> bool:
    """The solver can keep a most-per-node of one demand, but not one that two of them share."""
    own = scope.offered(demand)
    return any(other is not demand and not own.isdisjoint(scope.offered(other)) for other in others)
