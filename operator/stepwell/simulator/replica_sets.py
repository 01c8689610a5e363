"""Which pod a shrinking ReplicaSet deletes: the order of Kubernetes' `ActivePodsWithRanks`.

Two of its rules have nothing to decide here. A simulated pod is Pending for just as long as it is
not Ready, and its containers never restart.
"""

import math
import zlib
from collections import Counter
from collections.abc import Sequence

from stepwell.manifests.kinds import Kind
from stepwell.manifests.pods import DELETION_COST
from stepwell.simulator.api_server import ApiServer
from stepwell.simulator.cluster import SimPod


def first_to_go(replica_set: str, related: Sequence[SimPod], api: ApiServer, now: float) -> SimPod:
    """`related` is the active pods of all the Deployment's ReplicaSets."""
    on_host = Counter(pod.host for pod in related)

    def rank(pod: SimPod) -> tuple[int, ...]:
        return (
            pod.bound_at is not None,
            pod.running_since is not None,
            _deletion_cost(pod, api),
            -on_host[pod.host],
            _age_class(now - (pod.ready_at or pod.created)),
            zlib.crc32(pod.name.encode()),  # stands for the order of random UIDs
        )

    return min((pod for pod in related if pod.workload.name == replica_set), key=rank)


def _deletion_cost(pod: SimPod, api: ApiServer) -> int:
    metadata = api.get(Kind.POD, pod.name, pod.shape.namespace)["metadata"]
    return int(metadata["annotations"].get(DELETION_COST, 0))


def _age_class(seconds: float) -> int:
    """Kubernetes counts ages as equal if their nanoseconds have the same highest bit."""
    return int(math.log2(seconds * 1e9)) if seconds > 0 else -1
