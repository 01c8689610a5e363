"""Chooses the nodes to give back, and those to buy in their place.

Reads:       the fleet, and the room that the earlier stages have left in the ledger.
Changes:     each node's marks, the allowances in `Limits`, and the ledger, for moved pods and
             replacements.
Guarantees:  no pod is planned onto a node that is to go, and a move is made only once its saving
             has earned its evictions.

`run.py` holds the order of the steps. The methods in `search.py` make proposals, which are values.
`commit.py` takes them in the order of their rank, and is the only code that acts on one.
"""
