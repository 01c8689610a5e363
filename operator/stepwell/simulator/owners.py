"""Gives each row of a trace its pod template and its owner.

Every row keeps its own account, as a `SimWorkload` of one pod. The rows of one workload name the
same owner and carry the same labels, so Stepwell and the scheduler see one Deployment or Job.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from stepwell.core.model.selectors import HOSTNAME, ZONE
from stepwell.manifests.wire import Json
from stepwell.simulator.cluster import SimWorkload, pod_template
from stepwell.simulator.values import PodKind, SpreadOver, TracePod

# A spread selects on this label, because a DaemonSet's pods may have the same `app`.
_OWNER_LABEL = "simulator.stepwell.dev/owner"
_TOPOLOGY_KEYS = {SpreadOver.ZONE: ZONE, SpreadOver.HOST: HOSTNAME}


def workloads_of(pods: Sequence[TracePod]) -> list[SimWorkload]:
    """One for each row. Owners get made-up names, since a workload's own may be any text."""
    taken = {pod.name for pod in pods}
    names = (name for n in itertools.count(1) if (name := f"workload-{n}") not in taken)
    owners: dict[str, str] = defaultdict(lambda: next(names))
    sizes: dict[object, int] = defaultdict(itertools.count(1).__next__)
    return [
        _replica(pod, owners[pod.workload], sizes[frozenset(pod.requests.items())])
        if pod.workload
        else _alone(pod)
        for pod in pods
    ]


def _alone(pod: TracePod) -> SimWorkload:
    """Only its restartPolicy says whether Stepwell lets it finish, and not its owner's kind."""
    return SimWorkload(pod.name, _template(pod, {}), remaining=pod.duration, kind="Job")


def _replica(pod: TracePod, owner: str, size: int) -> SimWorkload:
    """A Deployment has a ReplicaSet for each size of pod, as it has during a rollout."""
    labels = {"app": pod.workload, _OWNER_LABEL: owner}
    if pod.kind is PodKind.JOB:
        return SimWorkload(owner, _template(pod, labels), remaining=pod.duration, kind="Job")
    template = _template(pod, labels | {"pod-template-hash": str(size)})
    return SimWorkload(f"{owner}-{size}", template, remaining=pod.duration, deployment=owner)


def _template(pod: TracePod, labels: dict[str, str]) -> Json:
    template = pod_template("default", pod.requests, tolerations=pod.tolerations, labels=labels)
    if pod.kind is PodKind.JOB:
        template["spec"]["restartPolicy"] = "Never"
    if pod.workload and pod.spread:
        spread = {
            "maxSkew": 1,
            "topologyKey": _TOPOLOGY_KEYS[pod.spread],
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {_OWNER_LABEL: labels[_OWNER_LABEL]}},
        }
        template["spec"]["topologySpreadConstraints"] = [spread]
    return template
