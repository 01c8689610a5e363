"""Who leads, as a command sees it from outside."""

import time
from datetime import datetime
from typing import NamedTuple

from stepwell.kube.client import Client
from stepwell.kube.lease import DURATION, LOOK_EVERY, NAME, holder_of
from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import epoch


class Holder(NamedTuple):
    identity: str
    namespace: str
    renewed_at: float  # by its own clock


def holders(api: Client) -> list[Holder]:
    """Who holds Stepwell's Lease in each namespace, the latest to renew first. Any may be dead."""
    found = []
    for lease in api.list(Kind.LEASE, f"metadata.name={NAME}"):
        if identity := holder_of(lease):
            renewed = lease["spec"].get("renewTime")
            at = epoch(datetime.fromisoformat(renewed)) if renewed else 0
            found.append(Holder(identity, lease["metadata"]["namespace"], at))
    return sorted(found, key=lambda holder: -holder.renewed_at)


def living_holder(api: Client) -> Holder | None:
    """Judged as a standby would: by waiting for a renewal, not by comparing clocks."""
    first = holders(api)
    for _ in range(round(DURATION / LOOK_EVERY) if first else 0):
        time.sleep(LOOK_EVERY)
        now = holders(api)
        if renewed := [holder for holder in now if holder not in first]:
            return renewed[0]
        if not now:
            break
    return None
