"""Small ladders and outcomes."""

from itertools import pairwise

from stepwell.simulator.values import Fate, GroupOutcome, Outcome, PodOutcome, Shortage
from stepwell_providers.values import CapacityType


def group(name, capacity_type, instance_type="m5.large", **spec):
    defaults = {
        "priority": 2 if capacity_type == "Spot" else 1,
        "capacityType": capacity_type,
        "maxNodes": 10,
        "instanceTypes": [instance_type],
        "zones": ["us-east-1a"],
        "aws": {"region": "us-east-1", "autoScalingGroup": name},
    }
    head = {"apiVersion": "stepwell.dev/v1", "kind": "NodeGroup", "metadata": {"name": name}}
    return head | {"spec": defaults | spec}


def ran(
    name, price, machines, *, spot=False, shortages=(), zones="a", on_demand=None, assumed=False
):
    """A group whose last change takes it to no machines."""
    hours = sum(nodes * (end - start) for (start, nodes), (end, _) in pairwise(machines)) / 3600
    kind = CapacityType.SPOT if spot else CapacityType.ON_DEMAND
    cost = hours * (price or 0)
    prices = price, assumed, on_demand if spot else price
    short = tuple(Shortage(*each) for each in shortages)
    return GroupOutcome(
        name, 0, kind, *prices, cost, hours, 1, 0, tuple(machines), (*zones,), short
    )


def outcome(*groups, waits=(1,), unfit=(), duration=7200, evicted=()):
    pods = [PodOutcome("pod", Fate.STARVED if w is None else Fate.FINISHED, w) for w in waits]
    pods += [PodOutcome(name, Fate.UNFIT, None) for name in unfit]
    return Outcome(duration, tuple(pods), groups, {"cpu": 1.0}, {"cpu": 4.0}, tuple(evicted))
