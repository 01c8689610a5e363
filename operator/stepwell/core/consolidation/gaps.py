"""Tells quickly which pods no other node has room for. In a tight fleet that is most of them."""

from itertools import islice

from stepwell.core.disruption.candidates import Candidate
from stepwell.core.model.pods import Pod, Shape
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo


class Gaps:
    """It must not be asked while a move is being tried out, as that room may come back."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._roomy: dict[str, list[NodeInfo]] = {}  # by shape key

    def too_large(self, candidate: Candidate) -> list[Pod]:
        return [pod for pod in candidate.node.workloads if not self._fits(pod.shape, candidate)]

    def _fits(self, shape: Shape, source: Candidate) -> bool:
        if shape.key not in self._roomy:
            # Of any two nodes, one is not the pod's own.
            self._roomy[shape.key] = list(islice(self._ledger.with_room_for(shape), 2))
        return any(info is not source.info for info in self._roomy[shape.key])

    def forget(self) -> None:
        """A move has been chosen, and has taken some of the room."""
        self._roomy = {key: infos for key, infos in self._roomy.items() if not infos}
