"""How far each ProvisioningRequest has got."""

from msgspec.structs import replace

from stepwell.core.decide import decide
from stepwell.core.model.memory import Memory
from stepwell.core.model.plan import RequestVerdict
from stepwell.core.model.snapshot import Snapshot


def why_requests(snapshot: Snapshot, memory: Memory, now: float) -> list[RequestVerdict]:
    if not snapshot.requests:
        return []
    only_buying = replace(snapshot.options, consolidate=False)
    plan, _ = decide(replace(snapshot, options=only_buying), memory, now)
    return plan.requests
