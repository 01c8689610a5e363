"""Runs passes on a copy of a cluster until they change nothing more.

Reads:       a snapshot whose clouds are inferred from its nodes.
Changes:     nothing. Each round gives a new snapshot.
Guarantees:  every choice is `decide`'s own. Only time is left out: waits are over, machines come
             at once, and what merely sets a pace is lifted.
"""
