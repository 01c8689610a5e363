"""Pending pods that stand in for each request, so that the other stages need not know of any.

An open request is a gang. A booking is pods that are nominated to its nodes, less those whose
consumers have come.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from stepwell.core.capacity_requests.booking import booking_of, node_id
from stepwell.core.capacity_requests.progress import Phase, deadline, flaw_in, phase_of
from stepwell.core.model.capacity_requests import ProvisioningRequest
from stepwell.core.model.nodes import Node
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.pods import STAND_IN, Pod
from stepwell.core.model.snapshot import Snapshot


def with_stand_ins(snapshot: Snapshot, now: float) -> Snapshot:
    live = [r for r in snapshot.requests if now < deadline(r, now) and not flaw_in(r)]
    opened = {r.full_name: r for r in live if phase_of(r, snapshot) is Phase.OPEN}
    pending = [_held_back(pod) if pod.shape.consumes in opened else pod for pod in snapshot.pending]
    gangs = dict(snapshot.gangs)
    for request in opened.values():
        pending += _whole(request, now)
        gangs[request.gang] = request.pods
    if booked := [r for r in live if phase_of(r, snapshot) is Phase.BOOKED and booking_of(r)]:
        nodes, consumers = {node_id(n): n for n in snapshot.nodes}, consumers_by_request(snapshot)
        for request in booked:
            pending += _still_booked(request, nodes, consumers[request.full_name])
    return replace(snapshot, pending=tuple(pending), gangs=gangs)


def consumers_by_request(snapshot: Snapshot) -> defaultdict[str, list[Pod]]:
    """Those that have a node, then those that would buy one."""
    bound = (pod for node in snapshot.nodes for pod in node.workloads)
    found = defaultdict(list)
    for pod in (*bound, *snapshot.pending):
        if pod.shape.consumes and (pod.node or not why_not_demand(pod)):
            found[pod.shape.consumes].append(pod)
    return found


def pod_set_of(stand_in: Pod) -> int:
    return int(stand_in.uid.rsplit("/", 2)[1])


def _held_back(consumer: Pod) -> Pod:
    why = f"the ProvisioningRequest {consumer.shape.consumes} is getting its room"
    return replace(consumer, shape=replace(consumer.shape, unjudgeable=why))


def _stand_in(request: ProvisioningRequest, pod_set: int, gang: str = "") -> Pod:
    pod = request.pod_sets[pod_set].pod
    assert pod
    shape = replace(pod.shape, gang=gang, consumes="")
    uid = f"{request.uid or request.full_name}/{pod_set}"
    return Pod(
        uid, request.name, request.full_name, shape, request.created, STAND_IN, unschedulable=True
    )


def _whole(request: ProvisioningRequest, now: float) -> Iterator[Pod]:
    for number, pod_set in enumerate(request.pod_sets):
        pod = replace(_stand_in(request, number, request.gang), created=request.created or now)
        yield from (replace(pod, uid=f"{pod.uid}/{n}") for n in range(pod_set.pods))


def _still_booked(
    request: ProvisioningRequest, nodes: Mapping[str, Node], consumers: list[Pod]
) -> Iterator[Pod]:
    places = {
        nodes[key].name: counts for key, counts in booking_of(request).items() if key in nodes
    }
    pods = [_stand_in(request, number) for number in range(len(request.pod_sets))]

    def take_a_place(consumer: Pod, among: list[list[int]]) -> bool:
        """That of a pod like itself, if one is left."""
        is_unlike = [pod.shape.requests != consumer.shape.requests for pod in pods]
        for number in sorted(range(len(pods)), key=is_unlike.__getitem__):
            if counts := next((each for each in among if each[number]), None):
                counts[number] -= 1
                return True
        return False

    elsewhere = [
        p for p in consumers if not (p.node in places and take_a_place(p, [places[p.node]]))
    ]
    for consumer in elsewhere:
        take_a_place(consumer, list(places.values()))
    for node, counts in places.items():
        for pod, count, pod_set in zip(pods, counts, request.pod_sets, strict=True):
            yield from [replace(pod, uid=f"{pod.uid}/{node}", nominated_node=node)] * min(
                count, pod_set.pods
            )
