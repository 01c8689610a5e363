"""What on a node forbids Stepwell to take it away: opt-outs, running work, and data."""

from collections.abc import Iterator

from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.groups import ScaleDown
from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import Pod
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.state.fleet import Fleet


class Protections:
    def __init__(self, snapshot: Snapshot, fleet: Fleet) -> None:
        self._snapshot = snapshot
        self._fleet = fleet

    def of_node(self, node: Node, policy: ScaleDown) -> Iterator[Blocker]:
        if node.do_not_disrupt:
            yield blockers.NodeOptedOut()
        if policy.local_volumes == "Keep" and (claims := self._fleet.local_claims.get(node.name)):
            yield blockers.HoldsLocalVolume(tuple(sorted(claims)))
        if node.uid in self._snapshot.unwritable:
            yield blockers.Unwritable()

    def of_pods(self, node: Node, policy: ScaleDown) -> Iterator[Blocker]:
        for pod in node.pods:
            # A pod works on through its grace period, unless its kubelet is dead.
            is_working = not pod.daemon and (node.ready or not pod.terminating)
            if is_working and (blocker := self._of_pod(pod, policy)):
                yield blocker

    def _of_pod(self, pod: Pod, policy: ScaleDown) -> Blocker | None:
        if pod.do_not_disrupt:
            return blockers.PodOptedOut(pod)
        if self._fleet.now < pod.do_not_disrupt_until:
            return blockers.PodOptedOutForNow(pod)
        if pod.evict_on_completion:
            return blockers.PodOptedOutUntilDone(pod)
        if pod.is_expendable:
            return None
        if pod.runs_to_completion and policy.jobs == "Keep" and not pod.safe_to_evict:
            return blockers.PodRunsToCompletion(pod)
        return None if pod.terminating else self._why_it_cannot_move(pod, policy)

    def _why_it_cannot_move(self, pod: Pod, policy: ScaleDown) -> Blocker | None:
        if not pod.controlled and not pod.safe_to_evict:
            return blockers.PodHasNoController(pod)
        if pod.local_data and policy.local_data == "Keep" and not pod.safe_to_evict:
            return blockers.PodKeepsData(pod)
        if self._snapshot.gangs.get(pod.shape.gang, 0) > 1:
            return blockers.PodInGang(pod)
        return blockers.PodUnjudgeable(pod) if pod.shape.unjudgeable else None
