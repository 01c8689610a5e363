"""What the invariants ask of repair, age, drift, blackouts and surges."""

import math

from stepwell.manifests.fields import seconds_or_never
from stepwell.manifests.kinds import Kind
from tests.simulation import facts
from tests.simulation.deployments import SURGE
from tests.simulation.facts import BLACKOUT, CLOUD_LAG, DRAINING, LAG, require, taint, tenants

UPKEEP = ("Unhealthy", "Expired", "Drifted")
_GROUP = "stepwell.dev/node-group"
_NOT_IN_A_BLACKOUT = ("Underutilized", "Replaced", "MovedBack", "Expired", "Drifted")


class Upkeep:
    def __init__(self, run):
        self.run, self.world, self.hosts = run, run.world, run.world.workloads.hosts
        self.unhealthy_since = {}  # by node
        self.unready_since, self.revived_at = {}, {}  # the latter, only from the dead
        self.world.api.watchers.append(self._follow)

    @property
    def now(self):
        return self.world.clock.now

    def _follow(self, kind, old, new):
        if kind is Kind.NODE and new:
            name = new["metadata"]["name"]
            if not self.hosts[name].node.ready:
                self.unready_since.setdefault(name, self.now)
            elif self._has_lasted(name, self.unready_since.pop(name, math.inf)):
                self.revived_at[name] = self.now
            if name in self.unready_since or name in self.run.faulty:
                self.unhealthy_since.setdefault(name, self.now)
            else:
                self.unhealthy_since.pop(name, None)

    def setting(self, group, field, default):
        return facts.spec_of(self.world, group).get("replace", {}).get(field, default)

    def _has_lasted(self, name, since):
        after = self.setting(self.run.machine(name).group, "unhealthyAfter", "20m")
        # The API server rounds a condition's time down to the second.
        return self.now >= since + seconds_or_never(after) - 1

    def is_dead(self, host):
        name = host.node.name
        has_just_revived = self.now < self.revived_at.get(name, -math.inf) + LAG
        return has_just_revived or self._has_lasted(name, self.unready_since.get(name, math.inf))

    def complaints(self, host):
        name = host.node.name
        group = self.run.machine(name).group
        max_age = seconds_or_never(self.setting(group, "maxAge", "Never"))
        holds = {
            "Unhealthy": self._has_lasted(name, self.unhealthy_since.get(name, math.inf)),
            "Expired": self.now >= host.node.created + 0.9 * max_age,
            "Drifted": group.has_drifted(name) and self.setting(group, "drifted", "") == "Replace",
        }
        return [reason for reason in UPKEEP if holds[reason]]

    def has_untried_template(self, group):
        hosts = [self.hosts[m.name] for m in group.live if m.name in self.hosts]
        ready = [h.node for h in hosts if h.node.ready and self.now > h.node.ready_changed + LAG]
        return group.version > 1 and all(group.has_drifted(node.name) for node in ready)

    def being_replaced(self):
        drains = ((host, host.node.marks.drain) for host in self.hosts.values())
        return [host for host, drain in drains if drain and drain.reason in UPKEEP]

    def draining(self, host):
        name, reason = host.node.name, taint(host, DRAINING).value
        group, busy = self.run.machine(name).group, _serving(host, self.now - LAG)
        if reason in UPKEEP and self.now >= self.run.mended_at + CLOUD_LAG:
            require(reason in self.complaints(host), 13, f"{name} is not {reason}")
        if reason == "Unhealthy" and busy:
            require(not self._is_widely_unhealthy(group), 11, f"{name} is repaired in an outage")
        is_blacked_out = BLACKOUT[0] + LAG <= self.now < BLACKOUT[1]
        if is_blacked_out and facts.spec_of(self.world, group)["scaleDown"].get("blackouts"):
            trade = host.node.marks.drain.trade
            is_under_way = trade and trade.at < BLACKOUT[0] and len(trade.going) > 1
            is_forbidden = busy and reason in _NOT_IN_A_BLACKOUT and not is_under_way
            require(not is_forbidden, 11, f"{name} is drained in a blackout")

    def _is_widely_unhealthy(self, group):
        """Counting only the nodes that have served, and have been unhealthy for a while."""
        served = self.run.checks.harm.served_since
        since = [self.unhealthy_since.get(m.name, math.inf) for m in group.live if m.name in served]
        unhealthy = sum(self.now >= each + LAG for each in since)
        nodes = sum(m.ended_at is None or self.now < m.ended_at + CLOUD_LAG for m in group.history)
        return unhealthy >= 2 and unhealthy > 0.2 * nodes

    def evicting(self, pod):
        """A pod that asks to surge goes only with its successor Ready."""
        asks = SURGE in pod.workload.template["metadata"]["annotations"]
        if not (asks and pod.running_since and self.now >= pod.running_since + LAG):
            return
        owner = self.run.deployments.detached.get(pod)
        require(owner, 10, f"{pod.name} is evicted without a surge")
        is_steady = self.now >= max(self.run.nodes_hurt_at, self.run.scaled_at[owner]) + LAG
        ready = sum(bool(each.running_since) for each in owner.pods)
        require(ready >= owner.replicas or not is_steady, 20, f"{pod.name} has no Ready successor")

    def at_rest(self):
        orphans = [pod.name for pod in self.run.deployments.detached if not pod.gone]
        orphans = [name for name in orphans if not self.world.workloads.pods[name].terminating]
        require(not orphans, 10, f"{orphans} are left out of their ReplicaSets")
        for name, host in self.hosts.items():
            if host.alive and self.complaints(host) and host.node.labels.get(_GROUP):
                status = self.world.api.get(Kind.NODE_GROUP, host.node.labels[_GROUP])["status"]
                says_why = any(c["type"] == "ReplacementBlocked" for c in status["conditions"])
                require(says_why, 6, f"{name} is overdue, and nothing says why it stays")


def _serving(host, bound_by):
    attached = (pod for pod in tenants(host) if not pod.terminating)
    return [pod for pod in attached if pod.bound_at < bound_by]
