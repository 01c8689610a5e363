"""What the parts of the reconciler share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from stepwell.controller.metrics import Metrics
from stepwell.controller.ports import Kube, Workers
from stepwell.manifests.inventory import Inventory
from stepwell_providers.contract import GroupSpec, NoticeQueue, Provider


class Providers(Protocol):
    def get(self, spec: GroupSpec) -> Provider: ...

    def notice_queue(self, name_or_url: str, region: str) -> NoticeQueue: ...


@dataclass(frozen=True, slots=True)
class Pace:
    """Seconds between routine reads. Anything that a pod waits on is read far more often."""

    observe: float = 15
    observe_booting: float = 2
    observe_unfilled: float = 0.125  # at first, slowing to `observe_booting`
    describe: float = 300
    prepare: float = 120
    cluster_autoscaler: float = 10
    consolidation: float = 2  # at most this often, and only after a change
    consolidation_anyway: float = 900
    status: float = 1  # at most this often, for a change that no purchase depends on
    refresh: float = 30  # a pass while pods wait, to keep their metrics current


@dataclass(frozen=True, slots=True)
class Context:
    inventory: Inventory
    kube: Kube
    workers: Workers
    providers: Providers
    metrics: Metrics
    pace: Pace
    clock: Callable[[], float]
    wake: Callable[[], None]  # asks for a step, which runs a pass only if one is due
    look_again: Callable[[], None]  # asks for a pass
    changed: Callable[[], None]  # asks for a pass and for consolidation
