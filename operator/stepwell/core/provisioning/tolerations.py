"""Names the pods that get the toleration for each held node."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from stepwell.core.model.plan import Tolerate
from stepwell.core.model.pods import Pod
from stepwell.core.provisioning.progress import Progress
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.node_info import NodeInfo

# A toleration cannot be taken back, so a pod is sent to another node only so often.
_MOST_HOLDS = 3


def missing_tolerations(
    guests: Mapping[NodeInfo, Mapping[str, int]], demands: list[Demand], progress: Progress
) -> list[Tolerate]:
    """`guests` gives each held node the pods that it is kept for, by shape key."""
    if not guests:
        return []
    names = {info.name for info in guests}
    wanted = Counter({(i.name, key): n for i, pods in guests.items() for key, n in pods.items()})
    unclaimed: dict[str, list[Pod]] = defaultdict(list)
    for demand in demands:
        key = demand.shape.key
        for pod in reversed(demand.pods):
            node = next((name for name in reversed(pod.holds) if name in names), "")
            if wanted[node, key] > 0:
                wanted[node, key] -= 1
            elif not pod.node and (not node or _is_shut_out(pod, progress)):
                unclaimed[key].append(pod)
    # What looks like a vacancy on a Ready node may be the place of a pod that was just bound.
    ready = {info.name for info in guests if info.node and info.node.ready}
    unseen = {demand.shape.key for demand in demands if demand.has_unseen_pods}
    return [
        Tolerate(unclaimed[key].pop(), node)
        for (node, key), n in wanted.items()
        if not (node in ready and key in unseen)
        for _ in range(min(n, len(unclaimed[key])))
    ]


def _is_shut_out(pod: Pod, progress: Progress) -> bool:
    """Whether a pod needs a second toleration, as it is no longer planned on its held node."""
    shape = pod.shape
    return bool(shape.rules) and len(pod.holds) < _MOST_HOLDS and progress.is_calm(shape.key)
