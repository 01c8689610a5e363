"""How far each ProvisioningRequest has got."""

from stepwell.core.model.memory import Memory
from stepwell.core.model.plan import RequestVerdict
from stepwell.core.model.snapshot import Snapshot
from stepwell.core.why.pods import plan_purchases


def why_requests(snapshot: Snapshot, memory: Memory, now: float) -> list[RequestVerdict]:
    return plan_purchases(snapshot, memory, now).requests if snapshot.requests else []
