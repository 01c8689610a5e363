"""Shares what a budget leaves among namespaces: the smallest dominant share goes next."""

import heapq
from collections import Counter, defaultdict, deque

from stepwell.core.model import resources as r
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.provisioning.one_by_one import place
from stepwell.core.provisioning.provisional import Provisional
from stepwell.core.provisioning.provisioner import Provisioner
from stepwell.core.scheduling.demand import Demand


def serve_fairly(provisioner: Provisioner, snapshot: Snapshot, demands: list[Demand]) -> None:
    provisioner.fill(demands)
    provisional = Provisional(provisioner.ledger, demands)
    used, whole = _use(snapshot, demands)
    queues: dict[str, deque[Demand]] = defaultdict(deque)
    for demand in demands:
        if not demand.obstacle:
            queues[demand.shape.namespace].append(demand)

    def turn(namespace: str) -> tuple[float, str]:
        shares = (n / whole[name] for name, n in used[namespace].items() if n and name != r.PODS)
        return max(shares, default=0), namespace

    turns = sorted(map(turn, queues))
    while turns:
        _, namespace = heapq.heappop(turns)
        queue = queues[namespace]
        if place(provisioner.scope, queue[0], 1):
            used[namespace].update(queue[0].shape.requests)
        else:
            queue.popleft()
        if queue:
            heapq.heappush(turns, turn(namespace))
    if any(demand.shape.rules for demand in demands):
        provisioner.take_back_rule_breakers(provisional)
        provisioner.fill(demands)


def _use(snapshot: Snapshot, demands: list[Demand]) -> tuple[dict[str, Counter[str]], Counter[str]]:
    """What each namespace has now, and the size of the cluster if every pod were running."""
    used: dict[str, Counter[str]] = defaultdict(Counter)
    for node in snapshot.nodes:
        for pod in node.workloads:
            used[pod.shape.namespace].update(pod.shape.requests)
    wanted = Counter(r.total(used.values()))
    for demand in demands:
        placed = len(demand.pods) - demand.unplaced()
        for name, amount in demand.shape.requests.items():
            wanted[name] += amount * len(demand.pods)
            used[demand.shape.namespace][name] += amount * placed
    return used, wanted | Counter(r.total(node.allocatable for node in snapshot.nodes))
