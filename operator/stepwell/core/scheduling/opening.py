"""Opens a pass's ledger with what is settled already, and finds the pods left to plan for."""

from stepwell.core.model.causes import blockers
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.pods import Pod
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.scheduling.builder import NodeInfoBuilder
from stepwell.core.scheduling.ledger import Ledger


def open_for_demand(snapshot: Snapshot, builder: NodeInfoBuilder) -> tuple[Ledger, list[Pod]]:
    """Returns the ledger, and the pending pods that may buy nodes.

    A preempting pod has its place on its nominated node, and so has a booking.
    A node that must go has no pods.
    """
    names = {node.name for node in snapshot.nodes}
    waiting, preempting = [], []
    for pod in snapshot.pending:
        if not why_not_demand(pod, pod.nominated_node in names):
            waiting.append(pod)
        elif pod.nominated_node in names and not pod.terminating:
            preempting.append(pod)
    ledger = builder.open_ledger({p.shape.key: p.shape for p in (*waiting, *preempting)}.values())
    _reserve_nominated(ledger, preempting)
    for info in ledger.infos:
        drain = info.status.marks.drain if info.status else None
        if drain and drain.reason.traits.forced:
            ledger.vacate(info)
    return ledger, waiting


def _reserve_nominated(ledger: Ledger, preempting: list[Pod]) -> None:
    named = {info.name: info for info in ledger.infos if info.node}
    for pod in preempting:
        info = named[pod.nominated_node]
        ledger.reserve(pod.shape, info)
        is_booked = pod.is_stand_in
        info.needed = (
            blockers.Booked(pod.workload) if is_booked else blockers.TakesPreemptingPod(pod)
        )
