"""PodDisruptionBudgets, and the evictions that each allows."""

import re
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from stepwell.core.model.groups import Share
from stepwell.core.model.pods import Pod, PodDisruptionBudget
from stepwell.core.model.selectors import matches
from stepwell.manifests.errors import BadObject, wrong_type
from stepwell.manifests.selectors import LabelSelector, label_selector
from stepwell.manifests.wire import Int32, Meta, Object, Source, Wire, decode


class _Spec(Wire):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class _Status(Wire):
    observed_generation: int = 0
    disruptions_allowed: Int32 | None = None
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int | None = None


class _BudgetObject(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


# What `kubectl create --dry-run` writes: no controller has looked at it.
_BLANK = _Status(disruptions_allowed=0, expected_pods=0)


class BudgetRule(Struct, frozen=True):
    """A budget whose allowance is still to be counted from the pods."""

    budget: PodDisruptionBudget
    min_available: Share | None
    max_unavailable: Share | None

    def applied_to(self, pods: Iterable[tuple[Pod, int]]) -> PodDisruptionBudget:
        """Given the pods of its namespace, each with how many it stands for."""
        budget, expected, healthy = self.budget, 0, 0
        for pod, count in pods:
            if not pod.terminating and matches(budget.selector, pod.shape.labels):
                expected += count
                healthy += count * pod.ready
        if self.max_unavailable:
            desired = max(expected - self.max_unavailable.of(expected), 0)
        else:
            desired = self.min_available.of(expected) if self.min_available else expected
        lenient = budget.evicts_unready or healthy >= desired > 0
        allowed = max(healthy - desired, 0)
        whole = expected > desired
        return replace(budget, allowed=allowed, evicts_unready=lenient, allows_when_whole=whole)


def read_disruption_budget(source: Source, *, has_status: bool) -> PodDisruptionBudget | BudgetRule:
    found = decode(source, _BudgetObject)
    meta, spec, status = found.metadata, found.spec, found.status
    current = status.observed_generation >= meta.generation
    counted = current and status.disruptions_allowed is not None and status != _BLANK
    budget = PodDisruptionBudget(
        namespace=meta.namespace or "default",
        name=meta.name,
        selector=label_selector(spec.selector),
        allowed=(status.disruptions_allowed or 0) if current else 0,
        evicts_unready=spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or (current and status.current_healthy >= status.desired_healthy > 0),
        allows_when_whole=(status.expected_pods or 0) > status.desired_healthy,
    )
    if counted or has_status:
        return budget
    least = _share(spec.min_available, "minAvailable")
    return BudgetRule(budget, least, _share(spec.max_unavailable, "maxUnavailable"))


def unreadable_budget(meta: Meta) -> PodDisruptionBudget:
    """It may cover any pod in its namespace."""
    return PodDisruptionBudget(meta.namespace, meta.name, selector=(), allowed=0)


def _share(value: int | str | None, name: str) -> Share | None:
    if value is None:
        return None
    if isinstance(value, int) and value >= 0:
        return Share(value)
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,3}%", value):
        return Share(int(value[:-1]), percent=True)
    raise BadObject(f"spec.{name}: {wrong_type(value, 'a number of pods or a percentage')}")
