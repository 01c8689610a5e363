"""Judges whether kube-scheduler, left alone, would waste some of a purchase."""

import numpy as np

from stepwell.core.model.pods import Pod
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin

# A purchase of more pods times nodes than this is slow to model, and is taken to strand some.
_MODELLED_UP_TO = 250_000


def flag_purchase(ledger: Ledger) -> None:
    """Hold what is on its way, if the scheduler left alone would waste some of it."""
    infos = [info for info in ledger.infos if info.origin is not Origin.EXISTING and info.assigned]
    infos = [info for info in infos if not any(pod.is_stand_in for pod in info.assigned)]
    pods = sorted((pod for info in infos for pod in info.assigned), key=_queue_order)
    if len({pod.shape.key for pod in pods}) < 2 or len(infos) < 2:
        return
    is_modelled = len(pods) * len(infos) <= _MODELLED_UP_TO and not any(
        pod.shape.has_inter_pod_rules for pod in pods
    )
    if not is_modelled or _may_strand(ledger, infos, pods):
        for info in infos:
            info.hold = True


def _may_strand(ledger: Ledger, infos: list[NodeInfo], queued: list[Pod]) -> bool:
    smallest_first = sorted(queued, key=lambda pod: pod.shape.bulk)
    return any(
        _strands(ledger, infos, pods, together)
        for pods in (queued, smallest_first)
        for together in (True, False)
    )


def _queue_order(pod: Pod) -> tuple[int, float]:
    return -pod.shape.priority, pod.created


def _strands(ledger: Ledger, infos: list[NodeInfo], pods: list[Pod], together: bool) -> bool:
    """Nodes that arrive together are filled emptiest first; otherwise each as it comes."""
    free = np.array([ledger.vacancy(info) for info in infos], np.int64)
    sizes = np.maximum(free[:, :2], 1)
    allowed = {}
    for pod in pods:
        shape = pod.shape
        if shape.key not in allowed:
            permits = [not filters.placement_obstacle(shape.placement, info) for info in infos]
            allowed[shape.key] = np.array(permits), np.array(ledger.size_of(shape), np.int64)
        permitted, need = allowed[shape.key]
        fitting = permitted & ((free >= need) | (need == 0)).all(axis=1)
        if not fitting.any():
            return True
        free_share = ((free[:, :2] - need[:2]) / sizes).sum(axis=1) if together else 0
        free[np.argmax(np.where(fitting, free_share, -np.inf))] -= need
    return False
