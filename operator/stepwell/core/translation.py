"""Puts ProvisioningRequests and device claims into the words that every stage knows.

Requests become pending pods, and claims become resources. Whatever builds a `Fleet` calls this
first. A cluster that has neither pays nothing for it.
"""

from msgspec.structs import replace

from stepwell.core.capacity_requests.stand_ins import with_stand_ins
from stepwell.core.devices.run import as_resources
from stepwell.core.model.memory import Memory
from stepwell.core.model.snapshot import Snapshot


def translated(snapshot: Snapshot, memory: Memory, now: float) -> tuple[Snapshot, Memory]:
    if snapshot.is_translated or not (snapshot.requests or snapshot.dra):
        return snapshot, memory
    if snapshot.requests:
        snapshot = with_stand_ins(snapshot, now)
    if snapshot.dra:
        snapshot, memory = as_resources(snapshot, snapshot.dra, memory, now)
    return replace(snapshot, is_translated=True), memory
