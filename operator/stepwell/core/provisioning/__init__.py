"""Chooses the nodes to buy for waiting pods, down the ladder. `scale_up.py` is the way in.

Reads:       the demand, the fleet, the ledger and the NodeBudgets.
Changes:     plans nodes and pods in the ledger, places and lifts holds, and keeps each group's
             promises and refusals. It gives up the booting machines of a gang that has moved on.
Guarantees:  room that exists or is on its way is used first. No purchase passes a maximum or a
             NodeBudget, and a gang is bought for whole or not at all.
"""
