"""Begins drains and trades, sees each through within its limits, and keeps headroom.

Reads:       the fleet, the cloud's warnings, and the room that provisioning has left in the ledger.
Changes:     each node's marks, its phase only through `lifecycle.py`; which machines to terminate;
             the evictions recorded in a group's memory; and the ledger, for moved pods and
             headroom.
Guarantees:  nothing is evicted by choice before it has somewhere to go, nor past an allowance,
             each of which `limits.py` alone counts. A drain that is unsafe or stuck is undone.

It chooses no node to save money or for upkeep: `consolidation` and `replacement` do, and call it.
How each reason to drain is treated is one table, in `model/disruption.py`.
"""
