"""Prometheus metrics. Labels take a group's name or one of a few fixed words, never a pod's."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from stepwell.controller.spending import Spending
from stepwell.core.model.disruption import UPKEEP_REASONS, DisruptionReason
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.plan import GroupReport, HoldLoss, Plan
from stepwell.core.model.pods import Pod
from stepwell_providers.values import FailureCause


class Metrics:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.registry = CollectorRegistry()
        self._spending = Spending(clock)
        self.registry.register(self._spending)
        ProcessCollector(registry=self.registry)
        gauge, counter = self._gauge, self._counter
        self.leader = gauge("leader", "1 while this replica holds the Lease.")
        self._pending = gauge("pending_pods", "Pods that wait for a node.", "state")
        self._oldest = gauge("oldest_pending_pod_seconds", "How long the oldest has waited.")
        self._nodes = gauge("nodes", "Machines, promised ones included.", "group", "state")
        self._cost = gauge("hourly_cost_usd", "Of the machines that exist.", "group")
        self._ready = gauge("group_ready", "The Ready condition.", "group")
        self._backed_off = gauge("group_backed_off", "The BackedOff condition.", "group")
        self._blocked = gauge(
            "group_replacement_blocked", "The ReplacementBlocked condition.", "group"
        )
        self._blackout = gauge("group_in_blackout", "The Blackout condition.", "group")
        self._to_replace = gauge(
            "nodes_to_replace", "Unhealthy, expired or drifted.", "group", "reason"
        )
        self._requested = counter("requested_nodes", "Machines asked for.", "group")
        self._shortages = counter("shortages", "Requests that fell short.", "group", "cause")
        self._fallbacks = counter("fallbacks", "Purchases in place of a better group.", "group")
        self._removed = counter("removed_nodes", "Machines terminated.", "group", "reason")
        self._lost_holds = counter("holds_lost", "Never placed, or run out.", "group", "cause")
        self._calls = counter("cloud_calls", "Requests to a cloud API.", "operation", "outcome")
        self._solver_failures = counter("solver_failures", "Passes in which the solver failed.")
        self._passes = Histogram(
            "stepwell_pass_seconds", "Time to decide one pass.", registry=self.registry
        )
        self._reports: dict[str, GroupReport] = {}

    def cloud_call(self, operation: str, outcome: str) -> None:
        self._calls.labels(operation, outcome).inc()

    def requested(self, group: str, nodes: int, *, fallback: bool) -> None:
        self._requested.labels(group).inc(nodes)
        self._fallbacks.labels(group).inc(fallback)

    def removed(self, group: str, reason: DisruptionReason) -> None:
        self._removed.labels(group, reason).inc()

    def passed(self, plan: Plan, pending: tuple[Pod, ...], now: float, seconds: float) -> None:
        self._passes.observe(seconds)
        self._solver_failures.inc(bool(plan.solver_failure))
        for lost in plan.holding.lost:
            self._lost_holds.labels(lost.group, lost.cause).inc()
        waiting = [pod.created for pod in pending if not why_not_demand(pod)]
        unplaced = sum(row.pods for row in plan.unplaced)
        self._pending.labels("unplaced").set(unplaced)
        self._pending.labels("planned").set(max(0, len(waiting) - unplaced))
        self._oldest.set(now - min(waiting, default=now))
        for name in self._reports.keys() - plan.groups.keys():
            self._forget(name)
        for name, report in plan.groups.items():
            if name not in self._reports:
                self._introduce(name)
            if report != self._reports.get(name) or report.shortages:
                self._report(name, report)
        self._reports = plan.groups
        self._spending.follow({name: each.hourly_cost for name, each in plan.groups.items()})

    def _introduce(self, group: str) -> None:
        """A counter must be seen at zero for its first increase to show in a rate."""
        self.requested(group, 0, fallback=False)
        for cause in FailureCause:
            self._shortages.labels(group, cause.name.lower())
        for reason in DisruptionReason:
            self._removed.labels(group, reason)
        for loss in HoldLoss:
            self._lost_holds.labels(group, loss)

    def _report(self, group: str, report: GroupReport) -> None:
        for state in ("ready", "upcoming", "draining", "unready"):
            self._nodes.labels(group, state).set(getattr(report, state))
        holding = {condition.type for condition in report.conditions if condition.status}
        if report.hourly_cost is None:
            self._cost.remove_by_labels({"group": group})
        else:
            self._cost.labels(group).set(report.hourly_cost)
        self._ready.labels(group).set("Ready" in holding)
        self._backed_off.labels(group).set("BackedOff" in holding)
        self._blocked.labels(group).set("ReplacementBlocked" in holding)
        self._blackout.labels(group).set("Blackout" in holding)
        for reason in UPKEEP_REASONS:
            self._to_replace.labels(group, reason).set(getattr(report, reason.lower()))
        for cause in report.shortages:
            self._shortages.labels(group, cause.name.lower()).inc()

    def _forget(self, group: str) -> None:
        gauges = (
            self._nodes,
            self._cost,
            self._to_replace,
            self._ready,
            self._backed_off,
            self._blocked,
            self._blackout,
        )
        counters = (self._requested, self._shortages, self._fallbacks, self._removed)
        for metric in (*gauges, *counters, self._lost_holds):
            metric.remove_by_labels({"group": group})

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"stepwell_{name}", text, labels, registry=self.registry)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"stepwell_{name}", text, labels, registry=self.registry)
