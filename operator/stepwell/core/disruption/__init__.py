"""Begins the drains that nobody chose, keeps headroom, and sees each drain through.

Reads:       the fleet, the cloud's warnings, and the room that provisioning has left in the ledger.
Changes:     each node's marks, its drain only through `lifecycle.py`; the evictions recorded in a
             group's memory; and the ledger, for moved pods and headroom.
Guarantees:  nothing is evicted by choice before it has somewhere to go, nor past an allowance,
             each of which `limits.py` alone counts. A drain that is unsafe or stuck is undone.

How each reason to drain is treated is one table, in `model/disruption.py`.
"""
