"""Turns what the stages want into writes: to cloud groups, nodes and pods' deletion costs.

Reads:       the fleet and the ledger, once every decision has been made.
Changes:     a group's memory, so that its order and its promises are stored before the cloud hears.
             It sets timers for the holds and drains on nodes that no other stage has looked at.
Guarantees:  at most one change to a cloud group at a time, and no write that would change nothing.
             No node keeps a taint of Stepwell's whose reason has gone.
"""
