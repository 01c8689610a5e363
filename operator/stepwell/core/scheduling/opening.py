"""Opens a pass's ledger with what is settled already, and finds the pods left to plan for."""

from stepwell.core.model.causes import blockers
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.pods import Pod
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.scheduling.builder import NodeInfoBuilder
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo, Origin


def open_for_demand(snapshot: Snapshot, builder: NodeInfoBuilder) -> tuple[Ledger, list[Pod]]:
    """Returns the ledger, and the pending pods that may buy nodes.

    Room is kept on its nominated node for each preempting pod, and for each pod that stands in for
    a booking. A node under a forced drain is closed, and its pods count as gone.
    """
    names = {node.name for node in snapshot.nodes}
    waiting, nominated = [], []
    for pod in snapshot.pending:
        if not why_not_demand(pod, pod.nominated_node in names):
            waiting.append(pod)
        elif pod.nominated_node in names and not pod.terminating:
            nominated.append(pod)
    ledger = builder.open_ledger({p.shape.key: p.shape for p in (*waiting, *nominated)}.values())
    _reserve_nominated(ledger, nominated)
    for info in ledger.infos:
        drain = info.status.marks.drain if info.status else None
        if drain and drain.reason.traits.forced:
            ledger.vacate(info)
    return ledger, waiting


def _reserve_nominated(ledger: Ledger, nominated: list[Pod]) -> None:
    named = {info.name: info for info in ledger.infos if info.node}
    crowded_out = []
    for pod in nominated:
        info = named[pod.nominated_node]
        if not pod.is_stand_in:
            ledger.reserve(pod.shape, info)
            info.needed = blockers.TakesPreemptingPod(pod)
        elif ledger.capacity(pod.shape, info):
            _book(ledger, pod, info)
        else:
            info.needed = blockers.Booked(pod.workload)
            crowded_out.append(pod)
    _book_elsewhere(ledger, crowded_out)


def _book_elsewhere(ledger: Ledger, stand_ins: list[Pod]) -> None:
    """The scheduler knows nothing of bookings, and often puts one request's pods in another's room.

    The room that they left free is then kept in its place.
    """
    hopeless = set()
    for pod in stand_ins:
        homes = () if pod.shape.key in hopeless else ledger.candidates(pod.shape, _is_in_service)
        if info := next(iter(homes), None):
            _book(ledger, pod, info)
        else:
            hopeless.add(pod.shape.key)
            ledger.unbooked[pod.workload] += 1


def _is_in_service(info: NodeInfo) -> bool:
    return info.origin is Origin.EXISTING and not (info.status and info.status.marks.drain)


def _book(ledger: Ledger, stand_in: Pod, info: NodeInfo) -> None:
    ledger.reserve(stand_in.shape, info)
    info.needed = blockers.Booked(stand_in.workload)
