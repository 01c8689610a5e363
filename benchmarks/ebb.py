"""The bill once a fleet has settled after three fifths of its pods went, and the evictions."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus

from benchmarks.bill import is_all_bound
from benchmarks.bound import least_cost
from benchmarks.harness import Row, fresh, settled_operator
from stepwell.core.consolidation.eviction_price import LONGEST_WAIT
from stepwell_lab.lab import Lab
from stepwell_lab.service_mix import Service, ServiceMix, add_groups

_STAYING = 0.4
_AFTER, _POD_READY = 10, 20
# No saving waits for longer than this before its node is marked.
_SETTLED_AFTER = (LONGEST_WAIT + 2) * _AFTER
_LONGEST = 45 * 60


@dataclass(frozen=True)
class Ebbed(ServiceMix):
    before: ServiceMix = field(kw_only=True)

    @cached_property
    def services(self) -> list[Service]:
        return [s._replace(replicas=round(s.replicas * _STAYING)) for s in self.before.services]


def run(lab: Lab, options: Namespace) -> Iterator[Row]:
    for seed in options.seeds:
        for work, result in once(lab, ServiceMix(seed)):
            yield Row(f"web-mix, seed {seed}: {work}", result)


def once(lab: Lab, mix: ServiceMix) -> Iterator[Row]:
    """A row for each minute in which something changed, and one for the end."""
    ebbed = Ebbed(before=mix)
    bound, left = least_cost(ebbed), sum(service.replicas for service in ebbed.services)
    prices = fill(lab, mix, _AFTER, _POD_READY)

    def figures() -> str:
        cost = sum(price * lab.cloud.desired(name) for name, price in prices.items())
        return f"{cost / bound:.3f} times the bound, {evictions(lab)} evictions"

    for service in ebbed.services:
        lab.scale(service.name, service.replicas)
    began = busy_at = said_at = time.time()
    while (now := time.time()) < busy_at + _SETTLED_AFTER:
        assert now < began + _LONGEST, "the fleet does not settle"
        time.sleep(3)
        if is_changing(lab):
            busy_at = now
            if now >= said_at + 60:
                said_at = now
                yield Row(f"after {(now - began) / 60:.0f} min", figures())
    assert lab.running() == left + len(lab.nodes()), lab.describe()
    assert not (lab.kubelets.losses or lab.refusals()), lab.describe()
    yield Row(f"settled after {(busy_at - began) / 60:.0f} min", f"{figures()}, {left} pods left")


def fill(lab: Lab, mix: ServiceMix, after: int, pod_ready: int) -> dict[str, float]:
    """Buy the first fleet, and wait until every pod is Ready. Returns each group's price."""
    fresh(lab, pod_ready_delay=pod_ready)
    prices = add_groups(lab, mix)
    for name in prices:
        lab.api.patch("NodeGroup", name, {"spec": {"scaleDown": {"after": f"{after}s"}}})
    settled_operator(lab)
    for each in mix.apps():
        lab.api.apply(each)
    lab.wait_for(lambda: is_all_bound(lab), 300)
    time.sleep(pod_ready + 5)
    return prices


def is_changing(lab: Lab) -> bool:
    taints = (taint for node in lab.nodes() for taint in node["spec"].get("taints", ()))
    return any(taint["key"].startswith("stepwell.dev/") for taint in taints)


def evictions(lab: Lab) -> int:
    return sum(
        request.resource == "pods/eviction" and request.status == HTTPStatus.CREATED
        for request in lab.writes()
    )
