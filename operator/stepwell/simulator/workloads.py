"""The life of pods: their controllers, their binding, disruption budgets and the Eviction API."""

import itertools
from collections.abc import Iterable
from functools import partial
from random import Random

from stepwell.core.model.pods import DaemonSet, Shape
from stepwell.core.model.selectors import Toleration, matches, untolerated
from stepwell.kube.errors import BudgetExhausted, Conflict
from stepwell.manifests.disruption import BudgetRule, read_disruption_budget
from stepwell.manifests.kinds import Kind
from stepwell.manifests.nodes import read_node
from stepwell.manifests.pod_groups import read_pod_group
from stepwell.manifests.wire import Json, rfc3339
from stepwell.simulator.api_server import ApiServer
from stepwell.simulator.clock import Alarm, VirtualClock
from stepwell.simulator.cluster import Delays, Host, SimPod, SimWorkload, pod_template
from stepwell.simulator.replica_sets import first_to_go
from stepwell.simulator.scheduler import schedule, selects

_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


class SimWorkloads:
    def __init__(self, clock: VirtualClock, api: ApiServer, delays: Delays, dice: Random) -> None:
        self._clock, self._api, self._delays, self._dice = clock, api, delays, dice
        self.hosts: dict[str, Host] = {}
        self.pods: dict[str, SimPod] = {}
        self.pending: dict[SimPod, None] = {}
        self.gangs: dict[str, int] = {}
        self.budgets: list[BudgetRule] = []
        self.daemons: list[tuple[Shape, SimWorkload]] = []
        self._serials = itertools.count(1)
        self._round = Alarm(clock, self._schedule)
        api.watchers.append(self._follow)

    def run_everywhere(self, daemon_set: DaemonSet) -> None:
        shape, name = daemon_set.shape, daemon_set.workload.partition("/")[2]
        template = pod_template(shape.namespace, shape.requests, labels=shape.labels)
        self.daemons.append((shape, SimWorkload(name, template, replicas=0, kind="DaemonSet")))

    def scale(self, workload: SimWorkload, replicas: int) -> None:
        workload.replicas = replicas
        while len(workload.pods) + self._in_the_way(workload) < replicas:
            self.pending[self._create(workload)] = None
            self._nudge()
        # As a ReplicaSet does: pods that do not run go first, then the newest.
        ranked = sorted(workload.pods, key=lambda pod: pod.running_since is None)
        for pod in ranked[replicas:]:
            self._stop(pod)

    def _in_the_way(self, workload: SimWorkload) -> int:
        """A StatefulSet makes a pod's successor only once that pod has gone."""
        pods = self.pods.values() if workload.kind == "StatefulSet" else ()
        return sum(pod.workload is workload and pod.terminating for pod in pods)

    def evict(self, namespace: str, name: str, uid: str) -> None:
        if self._api.get(Kind.POD, name, namespace)["metadata"]["uid"] != uid:
            raise Conflict(f"{name} is another pod now")
        pod = self.pods[name]
        if pod.terminating:
            return
        rules = list(self._covering(pod))
        if pod.running_since and (len(rules) > 1 or any(self._allowance(r) < 1 for r in rules)):
            raise BudgetExhausted("the eviction would violate the pod's disruption budget")
        if pod.host and pod.host.warned:
            pod.workload.interruptions += 1
        else:
            pod.workload.evicted_at.append(self._clock.now)
        self.delete(pod)

    def delete(self, pod: SimPod) -> None:
        self._stop(pod)
        self._replace(pod)

    def lose(self, host: Host) -> None:
        """Its machine has gone. Its pods stop at once, and are replaced when its Node goes."""
        host.alive = False
        for pod in host.pods:
            pod.workload.interruptions += pod.running_since is not None
            self._halt(pod)

    def _follow(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if kind is Kind.NODE and new:
            node = read_node(new)
            self.hosts.setdefault(node.name, Host(node)).node = node
            self._nudge()
        elif kind is Kind.NODE and old:
            for pod in list(self.hosts.pop(old["metadata"]["name"]).pods):
                wanted = not pod.terminating
                self._remove(pod)
                if wanted or pod.workload.kind == "StatefulSet":
                    self._replace(pod)
            self._nudge()
        elif kind is Kind.POD and old and new:
            if (listed := new["spec"].get("tolerations")) is not old["spec"].get("tolerations"):
                pod = self.pods[new["metadata"]["name"]]
                pod.tolerations = tuple(Toleration(**each) for each in listed)
                self._nudge()
        elif kind is Kind.DISRUPTION_BUDGET and new and not old:
            rule = read_disruption_budget(new, has_status=False)
            assert isinstance(rule, BudgetRule)
            self.budgets.append(rule)
        elif kind in (Kind.POD_GROUP, Kind.VOLCANO_POD_GROUP) and new:
            gang = "{namespace}/{name}".format(**new["metadata"])
            self.gangs[gang] = read_pod_group(new).min_member

    def _nudge(self) -> None:
        if self.pending or self.daemons:
            self._round.set(self._clock.now + self._delays.scheduling)

    def _schedule(self) -> None:
        self._place_daemons()
        for pod in schedule(self.pending, self.hosts.values(), self.gangs, self._dice):
            del self.pending[pod]
            self._clock.after(self._delays.binding, partial(self._bind, pod))
            self._nudge()  # it may have evened out a spread
        for pod in self.pending:
            if not pod.unschedulable:
                pod.unschedulable = True
                self._write(pod, {"status": {"conditions": [_UNSCHEDULABLE]}})

    def _place_daemons(self) -> None:
        for (shape, workload), host in itertools.product(self.daemons, self.hosts.values()):
            if (
                not any(pod.workload is workload for pod in host.pods)
                and selects(shape.placement, host.node.labels)
                and not untolerated(host.node.taints, shape.placement.tolerations)
                and host.has_room(shape.requests)
            ):
                host.take(pod := self._create(workload))
                self._bind(pod)

    def _create(self, workload: SimWorkload) -> SimPod:
        name, shape = f"{workload.name}-{next(self._serials)}", workload.shape
        pod = SimPod(name, workload, shape, self._clock.now, shape.placement.tolerations)
        self.pods[name] = pod
        workload.pods.append(pod)
        metadata = workload.template["metadata"] | {"name": name}
        if workload.kind:
            owner = {"kind": workload.kind, "name": workload.name, "controller": True}
            metadata["ownerReferences"] = [owner]
        self._api.create(Kind.POD, workload.template | {"metadata": metadata})
        self._recount(pod)
        return pod

    def _bind(self, pod: SimPod) -> None:
        if pod.host:
            pod.bound_at = self._clock.now
            starting = self._delays.starting + pod.workload.warm_up
            if starting or not pod.host.alive:
                self._report(pod)
            self._clock.after(starting, partial(self._start, pod))

    def _start(self, pod: SimPod) -> None:
        if pod.terminating or not (pod.host and pod.host.alive):
            return
        pod.ready_at = self._clock.now
        self._run(pod, waited=pod.ready_at - pod.created)

    def _run(self, pod: SimPod, waited: float) -> None:
        workload = pod.workload
        pod.running_since = self._clock.now
        if workload.first_wait is None:
            workload.first_wait = waited
        else:
            workload.downtime += waited
        self._report(pod)
        self._recount(pod)
        if workload.remaining is not None:
            self._clock.after(workload.remaining, partial(self._finish, pod))

    def _finish(self, pod: SimPod) -> None:
        if pod.running_since is None:
            return
        ended = pod.workload
        surplus = self._surplus(ended) if ended.deployment else pod
        self._remove(surplus)
        if surplus is not pod:
            self._take_over(pod, surplus)
        ended.remaining = ended.replicas = 0

    def _surplus(self, replica: SimWorkload) -> SimPod:
        """The pod that goes when this replica's ReplicaSet shrinks by one."""
        active = (pod for pod in self.pods.values() if not pod.terminating)
        related = [pod for pod in active if pod.workload.deployment == replica.deployment]
        return first_to_go(replica.name, related, self._api, self._clock.now)

    def _take_over(self, pod: SimPod, deleted: SimPod) -> None:
        """The pod's own row has ended, and it runs on for the row whose pod was deleted instead."""
        self._halt(pod)
        pod.workload.pods.remove(pod)
        pod.workload = deleted.workload
        pod.workload.pods.append(pod)
        self._run(pod, waited=0 if deleted.ready_at else self._clock.now - deleted.created)

    def _halt(self, pod: SimPod) -> None:
        if pod.running_since is not None:
            workload, ran = pod.workload, self._clock.now - pod.running_since
            pod.running_since = None
            workload.ran += ran
            if workload.remaining is not None:
                workload.remaining = max(0, workload.remaining - ran)
            self._recount(pod)

    def _stop(self, pod: SimPod) -> None:
        stopping = self._delays.stopping + pod.workload.grace
        if pod.bound_at is None or (not stopping and pod.host and pod.host.alive):
            self._remove(pod)
            return
        pod.terminating = True
        pod.workload.pods.remove(pod)
        self._halt(pod)
        self._write(pod, {"metadata": {"deletionTimestamp": rfc3339(self._clock.now)}})
        self._clock.after(stopping, partial(self._confirm_stop, pod))

    def _confirm_stop(self, pod: SimPod) -> None:
        """A dead kubelet never does, so its pods stay until their Node goes."""
        if pod.host and pod.host.alive:
            self._remove(pod)
            if pod.workload.kind == "StatefulSet":
                self._replace(pod)

    def _remove(self, pod: SimPod) -> None:
        if pod.gone:
            return
        pod.gone = True
        self._halt(pod)
        if not pod.terminating:
            pod.workload.pods.remove(pod)
        if pod.host:
            pod.host.release(pod)
        self.pending.pop(pod, None)
        del self.pods[pod.name]
        self._api.delete(Kind.POD, pod.name, pod.shape.namespace)
        self._recount(pod)
        self._nudge()

    def _replace(self, pod: SimPod) -> None:
        workload = pod.workload
        if not workload.kind:
            workload.replicas -= 1
        elif not pod.is_daemon:
            self.scale(workload, workload.replicas)

    def _report(self, pod: SimPod) -> None:
        assert pod.host and pod.bound_at
        conditions = [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": rfc3339(pod.bound_at)},
            {"type": "Ready", "status": str(pod.running_since is not None)},
        ]
        spec = {"nodeName": pod.host.node.name}
        self._write(pod, {"spec": spec, "status": {"conditions": conditions}})

    def _write(self, pod: SimPod, patch: Json) -> None:
        self._api.patch(Kind.POD, pod.name, patch, namespace=pod.shape.namespace)

    def _covering(self, pod: SimPod) -> Iterable[BudgetRule]:
        return (rule for rule in self.budgets if _covers(rule, pod))

    def _allowance(self, rule: BudgetRule) -> int:
        pods = [pod for pod in self.pods.values() if not pod.terminating and _covers(rule, pod)]
        healthy = sum(pod.running_since is not None for pod in pods)
        # As in Kubernetes, a pod with no controller counts as healthy, and is not expected.
        expected = sum(bool(pod.workload.kind) for pod in pods) or len(pods)
        if rule.max_unavailable:
            return healthy - max(0, expected - rule.max_unavailable.of(expected))
        return healthy - (rule.min_available.of(expected) if rule.min_available else expected)

    def _recount(self, pod: SimPod) -> None:
        for rule in self._covering(pod):
            status = {"observedGeneration": 1, "disruptionsAllowed": max(0, self._allowance(rule))}
            name, namespace = rule.budget.name, rule.budget.namespace
            self._api.patch(Kind.DISRUPTION_BUDGET, name, {"status": status}, namespace=namespace)


def _covers(rule: BudgetRule, pod: SimPod) -> bool:
    budget = rule.budget
    return budget.namespace == pod.shape.namespace and matches(budget.selector, pod.shape.labels)
