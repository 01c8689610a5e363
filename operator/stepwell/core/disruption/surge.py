"""Has a pod's successor Ready before the pod is evicted, where the pod asks for that.

    attached --its drain evicts--> detached --its Deployment is whole without it--> evicted
                                      '--its drain ends--> attached again

A detached pod lacks the label by which its ReplicaSet knows it, so that makes another. The pod
goes on serving meanwhile. Each step is read from the pods alone, so a restart loses nothing.
"""

import math
from collections import Counter
from functools import cached_property

from stepwell.core.disruption.availability import SHARE_AT_A_TIME, Availability
from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.pods import TEMPLATE_HASH, Pod
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.state.fleet import Fleet

_NO_DEPLOYMENT = "its Deployment cannot be found"


class Surges:
    def __init__(self, snapshot: Snapshot, availability: Availability) -> None:
        self._snapshot = snapshot
        self._availability = availability
        self._begun: Counter[str] = Counter()  # by workload, in this pass

    def why_it_cannot(self, pod: Pod) -> Blocker | None:
        """For a pod that asks to surge."""
        assert pod.surge
        deployment = self._snapshot.deployments.get(pod.workload)
        if pod.owner_kind != "ReplicaSet" or TEMPLATE_HASH not in pod.shape.labels:
            why = "it is not a Deployment's"
        elif claim := pod.surge.single_node_claim:
            why = f"its claim {claim} is ReadWriteOnce"
        elif deployment and deployment.recreates:
            why = "its Deployment's strategy is Recreate"
        elif not self._snapshot.options.surge:
            why = "the Helm value surge.enabled is off"
        elif deployment is None:
            why = _NO_DEPLOYMENT
        else:
            return None
        return blockers.CannotSurge(pod, why)

    def has_lost_its_deployment(self, pod: Pod) -> bool:
        """Kubernetes then deletes it, unless it is detached."""
        if not pod.surge:
            return False
        return self.why_it_cannot(pod) == blockers.CannotSurge(pod, _NO_DEPLOYMENT)

    def is_left_over(self, pod: Pod) -> bool:
        """Whether it is detached, and no other pod of its workload remains to follow it."""
        return pod.is_detached and all(p.is_detached for p in self._availability.pods_of(pod))

    def applies_to(self, pod: Pod) -> bool:
        """A pod that does not serve has no gap to avoid."""
        return pod.surge is not None and pod.ready and not self.why_it_cannot(pod)

    def blocker(self, pod: Pod) -> Blocker | None:
        """While its Deployment is short, a replica that recovers would pass for a successor."""
        is_short = not (self.is_whole(pod) or pod.workload in self._under_way)
        return blockers.SurgeNeedsWholeWorkload(pod) if is_short else None

    def is_whole(self, pod: Pod) -> bool:
        """Whether its Deployment has all its replicas Ready, leaving out the detached."""
        ready = sum(not each.is_detached for each in self._availability.serving(pod.controller))
        return ready >= self._snapshot.deployments[pod.workload].replicas

    def may_detach(self, pod: Pod) -> bool:
        """A quarter at a time, and the next quarter only once that one has been evicted."""
        quota = math.ceil(SHARE_AT_A_TIME * self._snapshot.deployments[pod.workload].replicas)
        has_turn = pod.workload not in self._under_way and self._begun[pod.workload] < quota
        return has_turn and self.is_whole(pod)

    def take_turn(self, pod: Pod) -> None:
        self._begun[pod.workload] += 1

    def has_successor_since(self, detached: Pod, time: float) -> bool:
        successors = self._availability.serving(detached.controller)
        return self.applies_to(detached) and any(pod.created >= time for pod in successors)

    @cached_property
    def _under_way(self) -> set[str]:
        return {pod.workload for node in self._snapshot.nodes for pod in node.detached}


def left_detached(snapshot: Snapshot, fleet: Fleet) -> list[Pod]:
    """The pods to put back, however their node's drain came to end."""
    found: list[Pod] = []
    for node in (node for node in snapshot.nodes if node.detached):
        _, status = fleet.managed.get(node.name, (None, None))
        if not (status.marks if status else node.marks).is_draining:
            found += node.detached
    return found
