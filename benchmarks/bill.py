"""The bill once the real scheduler has bound every pod, over the least possible."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from benchmarks.bound import least_cost
from benchmarks.harness import Row, fresh, settled_operator
from stepwell_lab.api import Object
from stepwell_lab.lab import Lab
from stepwell_lab.operator_process import Operator
from stepwell_lab.service_mix import ServiceMix, add_groups

MIXES = {"web-mix": 0, "spread-mix": 3}  # with the zones to spread over
_ONE_ROUND = 3  # an order that follows the last after more seconds than this begins another


class Bill(NamedTuple):
    cost: float
    seconds: float
    rounds: int  # of purchases
    late_holds: float
    expired_holds: float


def run(lab: Lab, options: Namespace) -> Iterator[Row]:
    for seed in options.seeds:
        bound = least_cost(ServiceMix(seed))
        for name, zones in MIXES.items():
            for arrival in (0, 20):
                bill = once(lab, ServiceMix(seed, zones=zones), options.hold, arrival)
                yield Row(
                    f"{name}, seed {seed}, nodes {f'over {arrival} s' if arrival else 'together'}",
                    f"{bill.cost / bound:.3f} times the bound, all bound in {bill.seconds:.0f} s, "
                    f"{bill.rounds} round(s), holds not placed {bill.late_holds:.0f}, "
                    f"run out {bill.expired_holds:.0f}",
                )


def once(lab: Lab, mix: ServiceMix, hold: bool, arrival: float) -> Bill:
    fresh(lab, join_spread=arrival)
    prices = add_groups(lab, mix)
    operator = settled_operator(lab, hold={"enabled": hold})
    began = time.time()
    for each in mix.apps():
        lab.api.apply(each)
    lab.wait_for(lambda: is_all_bound(lab), 300)
    seconds = time.time() - began
    lab.wait_for(lambda: not any(map(_is_held, lab.nodes())), 10)
    assert not lab.refusals(), lab.describe()
    return Bill(
        sum(price * lab.cloud.desired(name) for name, price in prices.items()),
        seconds,
        _rounds(operator),
        operator.metric("stepwell_holds_lost_total", cause="not_placed"),
        operator.metric("stepwell_holds_lost_total", cause="deadline"),
    )


def is_all_bound(lab: Lab) -> bool:
    time.sleep(1)
    if lab.api.list("Pod", fieldSelector="spec.nodeName=", limit="1"):
        return False
    return sum(lab.ready_nodes().values()) == len(lab.cloud.instances()) > 0


def _is_held(node: Object) -> bool:
    return any(taint["key"] == "stepwell.dev/hold" for taint in node["spec"].get("taints", ()))


def _rounds(operator: Operator) -> int:
    orders = [line for line in operator.log() if line["event"] == "requesting"]
    times = [datetime.fromisoformat(order["time"]).timestamp() for order in orders]
    pauses = sum(later - earlier > _ONE_ROUND for earlier, later in pairwise(times))
    return max(1 + pauses, *Counter(order["group"] for order in orders).values())
