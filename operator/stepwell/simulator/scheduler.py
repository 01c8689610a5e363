"""Places pods as kube-scheduler's default profile does, knowing nothing of Stepwell's plan.

It does not preempt, and leaves out the scores for preferred affinity, spread and images.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from random import Random

from stepwell.core.model.pods import Placement, PodTerm, Shape, Spread
from stepwell.core.model.resources import CPU, MEMORY
from stepwell.core.model.selectors import Labels, matches, untolerated
from stepwell.simulator.cluster import Host, SimPod
from stepwell_providers.values import Taint

_CORDON = (Taint("node.kubernetes.io/unschedulable"),)
# The default profile's weight for TaintToleration. The two resource scores have 1 each.
_TAINT_WEIGHT = 3


def schedule(
    pending: Collection[SimPod], hosts: Collection[Host], gangs: Mapping[str, int], dice: Random
) -> list[SimPod]:
    """One round: by priority, then age. Returns the pods that it gave a host."""
    placed: list[SimPod] = []
    hopeless: set[object] = set()
    queue = sorted(pending, key=lambda pod: (-pod.shape.priority, pod.created))
    for pod in queue:
        gang = pod.shape.gang if pod.shape.gang in gangs else ""
        question = gang or (pod.shape.key, pod.tolerations)
        if pod.host or question in hopeless:
            continue
        together = [each for each in queue if each.shape.gang == gang] if gang else [pod]
        taken = [each for each in together if _place(each, hosts, dice)]
        if gang and sum(p.shape.gang == gang for h in hosts for p in h.pods) < gangs[gang]:
            while taken:
                undone = taken.pop()
                assert undone.host
                undone.host.release(undone)
        if len(taken) < len(together):
            hopeless.add(question)
        placed += taken
    return placed


def selects(placement: Placement, labels: Labels) -> bool:
    return all(any(matches(term, labels) for term in terms) for terms in placement.nodes)


def fits(pod: SimPod, host: Host, hosts: Collection[Host]) -> bool:
    return bool(_feasible(pod, [host], hosts))


def _feasible(pod: SimPod, among: Iterable[Host], hosts: Collection[Host]) -> list[Host]:
    shape = pod.shape
    found = [
        host
        for host in among
        if host.has_room(shape.requests)
        and not untolerated(_taints(host), pod.tolerations)
        and selects(shape.placement, host.node.labels)
        and not any(_repels(term, host, hosts) for term in shape.anti_affinity)
    ]
    for spread in shape.spread if found else ():
        domains = _domains_within_skew(spread, shape, hosts)
        found = [host for host in found if host.node.labels.get(spread.topology_key) in domains]
    return found


def _taints(host: Host) -> tuple[Taint, ...]:
    return host.node.taints + _CORDON if host.node.cordoned else host.node.taints


def _place(pod: SimPod, hosts: Collection[Host], dice: Random) -> bool:
    cpu = pod.shape.requests.get(CPU, 0)  # which alone rules out most nodes, and quickly
    roomy = [
        h for h in hosts if not cpu or h.used.get(CPU, 0) + cpu <= h.node.allocatable.get(CPU, 0)
    ]
    shunned = {host: _soft_taints(pod, host) for host in _feasible(pod, roomy, hosts)}
    if not shunned:
        return False
    most = max(1, *shunned.values())
    scores = {
        host: _resource_score(pod, host) + _TAINT_WEIGHT * (100 - 100 * taints // most)
        for host, taints in shunned.items()
    }
    best = max(scores.values())
    dice.choice([host for host, score in scores.items() if score == best]).take(pod)
    return True


def _resource_score(pod: SimPod, host: Host) -> int:
    cpu, memory = (
        (host.used.get(name, 0) + pod.shape.requests.get(name, 0))
        / max(1, host.node.allocatable.get(name, 0))
        for name in (CPU, MEMORY)
    )
    least_allocated, balanced = 1 - (cpu + memory) / 2, 1 - abs(cpu - memory) / 2
    return int(100 * least_allocated) + int(100 * balanced)


def _soft_taints(pod: SimPod, host: Host) -> int:
    return sum(
        taint.effect == "PreferNoSchedule" and not any(t.tolerates(taint) for t in pod.tolerations)
        for taint in host.node.taints
    )


def _repels(term: PodTerm, host: Host, hosts: Collection[Host]) -> bool:
    domain = host.node.labels.get(term.topology_key)
    return domain is not None and any(
        pod.shape.namespace in term.namespaces and matches(term.selector, pod.shape.labels)
        for other in hosts
        if other.node.labels.get(term.topology_key) == domain
        for pod in other.pods
    )


def _domains_within_skew(spread: Spread, shape: Shape, hosts: Collection[Host]) -> set[str]:
    counts: Counter[str] = Counter()
    for other in hosts:
        labels = other.node.labels
        if spread.topology_key in labels and selects(shape.placement, labels):
            counts[labels[spread.topology_key]] += sum(
                pod.shape.namespace == shape.namespace
                and not pod.terminating
                and matches(spread.selector, pod.shape.labels)
                for pod in other.pods
            )
    least = min(counts.values(), default=0)
    return {domain for domain, count in counts.items() if count + 1 - least <= spread.max_skew}
