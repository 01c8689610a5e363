"""Replaces the nodes that are overdue: unhealthy for too long, past their age, or drifted.

Reads:       the fleet, and the room that waiting pods and drains have left in the ledger.
Changes:     each overdue node's marks, the zone that has its turn in a group's memory, and the
             ledger, for moved pods and replacements.
Guarantees:  a live node is not touched until the nodes for its pods are ready, and one that cannot
             be replaced buys nothing, says why and delays no other.

`state/overdue.py` says which nodes those are. From here on they are trades and drains like any.
"""
