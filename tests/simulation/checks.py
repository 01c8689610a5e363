"""The invariants of docs/invariants.md, checked at each of Stepwell's writes and steps."""

import math
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from stepwell.core.model.resources import total
from stepwell.manifests.kinds import Kind
from stepwell.simulator.scheduler import fits
from stepwell_providers.contract import RetryLater
from stepwell_providers.values import Observation
from tests.simulation import facts
from tests.simulation.facts import CLOUD_LAG, DRAINING, HOLD, LAG, require, taint, tenants
from tests.simulation.harm import Harm
from tests.simulation.objects import PROVISION_TIMEOUT
from tests.simulation.upkeep import Upkeep
from tests.simulation.whole_trades import WholeTrades

TICK = 10
LONGEST_CALL = 3
QUIET = 14  # of the 15 s, the write that starts them may take one
NO_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"


class Checks:
    def __init__(self, run):
        self.run, self.world = run, run.world
        self.hosts = run.world.workloads.hosts
        self.groups = {g.description.id: g for g in run.world.cloud.groups.values()}
        self.harm, self.trades = Harm(run), WholeTrades(run)
        self.upkeep = Upkeep(run)
        self.wrote_at, self.writes = self.now, []
        self.unread = {}  # cloud group: the error that left its last change in doubt
        self.gaps = {}  # group: how it stood, and for how long Stepwell has left it so
        self.waited = {}  # pod: when it was last seen without a node
        self.tainted_at = {}
        self.draining_at = 0  # when a node was last seen with a drain
        self.hold_progress = 0  # when a held node last turned Ready, or had a pod bound
        self.listed_nodes = None  # by the last live read, which a machine with no node is given
        self.busy_at = defaultdict(float)  # node: when it last changed, or a pod left it
        self.tokens, self.changers, self.bought = set(), {}, defaultdict(int)
        self.world.api.watchers.append(self._follow)
        self.world.clock.after(TICK, self._time_gaps)

    @property
    def now(self):
        return self.world.clock.now

    def _follow(self, kind, old, new):
        name = (new or old)["metadata"]["name"]
        if kind is Kind.POD and not old:
            self.waited[self.world.workloads.pods[name]] = math.inf
        elif kind is Kind.POD and not new and "nodeName" in old["spec"]:
            self.busy_at[old["spec"]["nodeName"]] = self.now
        elif kind is Kind.NODE and new:
            if not taint(self.hosts[name], DRAINING):
                if self.tainted_at.pop(name, None):
                    self.busy_at[name] = self.now
            else:
                self.tainted_at.setdefault(name, self.now)

    def wrote(self, *what):
        self.wrote_at = self.now
        self.writes.append(what)
        self.run.note(*what)

    def after_step(self):
        for pod, until in list(self.waited.items()):
            if until == math.inf and (pod.gone or pod.bound_at):
                self.waited[pod] = pod.bound_at or self.now
            elif until < self.now - LAG:
                del self.waited[pod]
        self._holds_end()
        self.trades.after_step()

    def _holds_end(self):
        hosts = {name: host for name, host in self.hosts.items() if host.alive and host.node.ready}
        held = {name: host for name, host in hosts.items() if taint(host, HOLD)}
        if any(host.node.marks.drain for host in self.hosts.values() if host.alive):
            self.draining_at = self.now
        if self.now < self.draining_at + LAG:  # a trade's holds last for as long as it does
            held = {name: host for name, host in held.items() if host.node.marks.hold}
        for host in held.values():
            bindings = (pod.bound_at for pod in tenants(host))
            self.hold_progress = max(self.hold_progress, host.node.ready_changed, *bindings)
        due = max(self.hold_progress + 30, self.run.troubled_at) + LAG
        require(not held or self.now < due, 19, f"{', '.join(held)} is still held")

    def _time_gaps(self):
        """By the clock, since an operator that has forgotten a request takes no step for it."""
        for group in self.groups.values():
            stands = group.desired, len(group.history)
            stood, age = self.gaps.pop(group, (stands, 0))
            if group.desired > max(len(group.live), group.minimum):
                age = age + TICK * self.run.can_change(group) if stood == stands else 0
                self.gaps[group] = stands, age
                message = f"{group.name}'s unfilled request does not expire"
                require(age < PROVISION_TIMEOUT + CLOUD_LAG, 6, message)
        self.world.clock.after(TICK, self._time_gaps)

    # Writes to the API server.

    def patch(self, kind, name, where, send):
        old = self.world.api.get(kind, name, where.get("namespace", ""))
        before = self.hosts[name].node if kind is Kind.NODE else None
        new = send()
        if before:
            self.wrote("node", name, new["metadata"].get("annotations"), where or "")
            self._node_changed(before, self.hosts[name])
        elif kind is Kind.NODE_GROUP:
            memory = new["status"].get("memory", {})
            self.wrote("status", name, {k: v for k, v in memory.items() if k not in _DULL})
            order, was = _order_in(new), _order_in(old)
            in_doubt = self.world.cloud.groups[name].description.id in self.unread
            dropped = was and order != was
            require(not (dropped and in_doubt), 2, f"{name}'s order is given up before a read")
            if order and order["token"] not in self.tokens:
                self.tokens.add(order["token"])
                self._intended(self.world.cloud.groups[name], order, memory)
        else:
            self.wrote(kind.kind, name, "" if new is not old else "unchanged")
        return new

    def _node_changed(self, before, host):
        node = host.node
        foreign = [{t for t in n.taints if "stepwell.dev/" not in t.key} for n in (before, node)]
        require(foreign[0] == foreign[1], 10, f"another's taint on {node.name} was changed")
        cordoned = node.name in self.run.cordoned
        require(node.cordoned or not cordoned, 10, f"the user's cordon on {node.name} was undone")
        self.trades.node_changed(before, node)
        drain = taint(host, DRAINING)
        if drain and drain not in before.taints:
            self.harm.draining(host)
            self.upkeep.draining(host)
        if drain and drain not in before.taints and drain.value not in _UNLIMITED:
            group = self.run.machine(node.name).group
            nodes = [self.hosts[m.name] for m in group.live if m.name in self.hosts]
            going = [h for h in nodes if (t := taint(h, DRAINING)) and t.value not in _UNLIMITED]
            most = facts.spec_of(self.world, group)["scaleDown"].get("maxUnavailable", "10%")
            most = {"10%": math.ceil(group.maximum / 10), "100%": math.inf}.get(most, most)
            require(len(going) <= most, 11, f"{len(going)} of {group.name}'s nodes drain at once")

    def evict(self, name, send):
        pod = self.world.workloads.pods.get(name)
        host = pod.host if pod and not pod.terminating else None
        self.wrote("evict", name)
        if host and host.alive and not host.warned and not self._is_for_no_drain(pod):
            node = host.node.name
            group = self.run.machine(node).group
            require(not (why := facts.protection(self.world, group, pod)), 10, f"{name} {why}")
            self._require_quiet(host)
            self._require_no_brake(group, node)
            if host.node.ready:
                self.upkeep.evicting(pod)
            if (
                taint(host, DRAINING).value != "Rebalanced"
                and pod not in self.run.deployments.detached
            ):
                require(self._has_a_home(pod), 15, f"{name} has no ready node to go to")
            self.harm.evicting(pod)
        send()

    def _is_for_no_drain(self, pod):
        """Its node is dead, or it was left without a ReplicaSet to go back to."""
        owner = self.run.deployments.detached.get(pod)
        replica_sets = self.world.api.objects[Kind.REPLICA_SET]
        is_orphan = owner and (pod.shape.namespace, owner.name) not in replica_sets
        return is_orphan or self.upkeep.is_dead(pod.host)

    def _require_quiet(self, host):
        node = host.node
        since = self.tainted_at.get(node.name, math.inf)
        require(self.now >= since + QUIET, 9, f"{node.name} has not had its quiet period")
        require(NO_LOAD_BALANCERS in node.labels, 9, f"{node.name} is still in load balancers")

    def _require_no_brake(self, group, node):
        for brake in (("paused", group), ("updating", group), ("unready", None)):
            since = self.run.brakes.get(brake, math.inf)
            if brake[0] == "unready" and (self._is_dead(node) or not self._are_most_unready()):
                continue
            patience = CLOUD_LAG if brake[0] == "updating" else LAG
            require(self.now < since + patience, 11, f"{node} is removed while {brake[0]}")

    def _is_dead(self, node):
        """And empty, in which case the unready brake does not keep it."""
        host = self.hosts[node]
        return not host.node.ready and all(pod.terminating for pod in tenants(host))

    def _are_most_unready(self):
        hosts = [self.hosts[m.name] for m in self.run.unready if m.ended_at is None]
        return sum(not host.node.ready for host in hosts) >= max(2, len(self.hosts) / 2)

    def _has_a_home(self, pod):
        """Going by the cluster as it was a moment ago."""
        if pod.shape.has_inter_pod_rules or self.now < self.run.nodes_hurt_at + CLOUD_LAG:
            return True
        for host in self.hosts.values():
            settled = [p for p in host.pods if p.bound_at and p.bound_at < self.now - LAG]
            then = replace(host, used=total(p.shape.requests for p in settled))
            if pod.shape.key in (host.node.marks.kept_for or ()):  # its successor is let in
                taints = tuple(each for each in host.node.taints if each.key != HOLD)
                then.node = msgspec.structs.replace(host.node, taints=taints)
            if host is not pod.host and fits(pod, then, ()):
                return True
        return False

    # Purchases.

    def _intended(self, group, order, memory):
        """Even at one pod to a machine, no more may be vacant or on their way than are wanted."""
        world, count = self.world, sum(order["zones"].values())
        claims = [pod for pod in self.waited if not pod.is_daemon]
        for host in self.hosts.values():
            if host.node.marks.drain or host.warned or host.node.name in self.run.at_risk:
                claims += tenants(host)
        served = [pod for pod in claims if self._could_take(group, pod)]
        self._require_probe(group, order, memory)
        self.harm.ordering(group, order, served)
        if any(pod.shape.gang or pod.shape.spread or facts.is_zonal(pod) for pod in served):
            return
        rivals = [
            other
            for other in self.groups.values()
            if other is group or (served and all(self._could_take(other, pod) for pod in served))
        ]
        if max(facts.floors(world, group, "headroomNodes", LAG)):
            rivals = [group]  # a spare that pods have taken is bought again, whatever is elsewhere
        wanted = sum(any(self._could_take(other, pod) for other in rivals) for pod in claims)
        wanted += sum(max(facts.floors(world, each, "headroomNodes", LAG)) for each in rivals)
        is_first_of_template = count == 1 and self.upkeep.has_untried_template(group)
        wanted += bool(memory.get("backoffs") or is_first_of_template)  # a probe
        replaced = [self.run.machine(host.node.name) for host in self.upkeep.being_replaced()]
        wanted += sum(machine.group is group for machine in replaced)  # to keep its size
        wanted += facts.pods_requested(world, booked_too=True)
        for_minimum = max(facts.floors(world, group, "minNodes", LAG)) - order["base"]
        # A trade buys a better node even while a worse one is vacant.
        trading = any(pod.bound_at and not pod.gone and pod.host.node.marks.drain for pod in served)
        trading = trading or replaced or is_first_of_template
        vacant = sum(self._vacant(other, not trading) for other in ([group] if trading else rivals))
        message = f"{group.name} buys {count} beside {vacant} vacant, and {wanted} are wanted"
        require(count <= max(0, for_minimum) + max(0, wanted - vacant), 1, message)

    def _require_probe(self, group, order, memory):
        """A group or zone whose last try failed gets one machine, if no pod is in need."""
        failed = {backoff["zone"] for backoff in memory.get("backoffs", ())}
        probes = sum(n for zone, n in order["zones"].items() if failed & {"", zone})
        floor = sum(
            max(facts.floors(self.world, group, f, LAG)) for f in ("minNodes", "headroomNodes")
        )
        displaced = any(h.warned or name in self.run.at_risk for name, h in self.hosts.items())
        just_hurt = self.now < self.run.nodes_hurt_at + CLOUD_LAG
        needy = displaced or just_hurt or any(not pod.is_daemon for pod in self.waited)
        needy = needy or facts.pods_requested(self.world)
        require(probes <= 1 or floor or needy, 15, f"{group.name} is not probed first")

    def _could_take(self, group, pod):
        shown = replace(pod, shape=replace(pod.workload).shape)  # read again from its template
        hosts = (facts.new_host(self.world, group, zone) for zone in group.description.zones)
        return any(fits(shown, host, [host]) for host in hosts)

    def _vacant(self, group, ready_too):
        if self.now < self.run.sick_at[group] + PROVISION_TIMEOUT + CLOUD_LAG:
            return 0
        vacant = group.size - len(group.live)
        for machine in group.live:
            host = self.hosts.get(machine.name)
            if machine.interrupted or machine.name in self.run.at_risk:
                continue
            if self.now < self.busy_at[machine.name] + LAG:
                continue
            if host is None:
                vacant += self.now < machine.launched_at + PROVISION_TIMEOUT - LAG
            elif not (host.node.cordoned or host.node.marks.drain or machine in self.run.unready):
                new = all(pod in self.waited for pod in tenants(host))
                vacant += new and (ready_too or not host.node.ready)
        return vacant

    def sent(self, group_id, order):
        group = self.groups[group_id]
        stored = _order_in(self.world.api.get(Kind.NODE_GROUP, group.name)).get("token")
        require(stored == order.token, 2, f"{group.name}'s order is not in its status")
        since = self.run.brakes.get(("paused all", group), math.inf)
        require(self.now < since + LAG, 11, f"{group.name} buys while it is paused")

    def sets_size(self, group_id, order, seen):
        """A group that cannot launch at once is set to the order's target, if it reads smaller."""
        group = self.groups[group_id]
        by_hand = group in self.run.meddled_with and self.now < self.run.sick_at[group] + CLOUD_LAG
        if not group.synchronous and seen.size < order.target and not by_hand:
            message = f"a purchase lowers {group.name} from {group.size} to {order.target}"
            require(order.target >= group.size, 23, message)

    def launch(self, group_id, order):
        group = self.groups[group_id]
        before, launched = group.size, len(group.history)
        receipt = self.world.cloud.launch(group_id, order)
        self.harm.ordered.update(group.history[launched:])
        self.wrote("launch", group.name, order, receipt)
        if group.size > before:
            most = facts.spec_of(self.world, group)["maxNodes"]
            require(order.target <= most, 1, f"{group.name} is sent past its maximum")
            room = facts.budget_room(self.world, group, self._chosen_size)
            require(room >= 0, "budget", f"{group.name}'s purchase passes the cap")
        return receipt

    def _chosen_size(self, group):
        """A cloud group's own minimum is no purchase of Stepwell's."""
        return group.size if group.size > group.minimum else 0

    @contextmanager
    def changing(self, group_id, process):
        other = self.changers.get(group_id)
        require(other is not process, 2, f"two changes to {group_id} at once")
        require(group_id not in self.unread, 2, f"{group_id} is not read after a timeout")
        self.changers[group_id] = process
        try:
            yield
        except RetryLater as error:
            self.unread[group_id] = error
            raise
        finally:
            if self.changers.get(group_id) is process:
                del self.changers[group_id]

    def observe(self, send):
        """Only a read that began after a timeout can tell what came of it."""
        doubts, seen = dict(self.unread), send()
        for group_id, error in doubts.items():
            if isinstance(seen.get(group_id), Observation) and self.unread.get(group_id) is error:
                del self.unread[group_id]
        return seen

    # Removals.

    def withdraw(self, group_id):
        group = self.groups[group_id]
        since = self.run.brakes.get(("updating", group), math.inf)
        require(self.now < since + CLOUD_LAG, 25, f"{group.name} is withdrawn from while it rolls")
        self.gaps.pop(group, None)
        self.wrote("withdraw", group.name)
        self.world.cloud.withdraw(group_id)

    def terminate(self, group_id, provider_ids):
        group = self.groups[group_id]
        for machine in [m for m in group.live if m.listing.provider_id in provider_ids]:
            self.wrote("terminate", machine.name)
            host = self.hosts.get(machine.name)
            if host and not machine.interrupted and not self._joined_during_the_call(host):
                self.harm.terminating(machine, host)
                is_dead = self.upkeep.is_dead(host)
                busy = [pod.name for pod in tenants(host) if host.node.ready or not pod.terminating]
                require(is_dead or not busy, 9, f"{machine.name} is terminated under {busy}")
                self._require_quiet(host)
                self._require_no_brake(group, machine.name)
                if taint(host, DRAINING).value not in _BELOW_MINIMUM and not is_dead:
                    least = min(facts.floors(self.world, group, "minNodes", LAG))
                    require(group.size > least, 8, f"{machine.name} is within its group's minimum")
            self.world.cloud.terminate(group_id, [machine.listing.provider_id])

    def _joined_during_the_call(self, host):
        """No read can show such a node, and it is too young to have been given a pod."""
        node = host.node
        was_unlisted = self.listed_nodes is not None and node.name not in self.listed_nodes
        return was_unlisted and self.now < node.created + LONGEST_CALL and not tenants(host)


def _order_in(node_group):
    return node_group["status"].get("memory", {}).get("request", {}).get("order", {})


_DULL = ("format", "size", "description", "learned", "hadNode")
_UNLIMITED = ("GroupDeleted", "Empty", "NeverJoined", "GangMoved", "Interrupted")
_BELOW_MINIMUM = ("NeverJoined", "Rebalanced", "GangMoved")
