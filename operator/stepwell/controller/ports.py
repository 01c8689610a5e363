"""What the reconciler needs from the API server. The simulator supplies its own."""

from collections.abc import Callable, Sequence
from typing import Protocol

from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import Json


class Kube(Protocol):
    """Calls block, are bounded in time and are thread-safe. A write may raise `NotLeader`."""

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json: ...

    def list(self, kind: Kind, field_selector: str = "") -> Sequence[Json]:
        """A consistent read, across all namespaces."""

    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Json | Sequence[Json],
        *,
        namespace: str = "",
        subresource: str = "",
    ) -> Json:
        """A mapping is a merge patch, and a sequence a JSON patch. Returns the new object."""

    def evict(self, namespace: str, name: str, uid: str) -> None: ...

    def create_event(self, event: Json) -> None: ...

    def synchronise(self, kind: Kind) -> bool:
        """Check the inventory's objects of this kind against a live list, and mend it.

        For pods, only those without a node. Returns whether it held any that no longer belong
        or, for nodes, lacked any.
        """


class Workers(Protocol):
    """Where blocking work runs: threads in the operator, a queue of events in the simulator."""

    def spawn(self, job: Callable[[], None]) -> None:
        """Run a job later. No job waits for another."""

    def run_all(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Run short jobs, in any order or at once, and return when all are done."""
