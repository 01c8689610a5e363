"""What a cluster costs, what it would cost at rest under Stepwell, and what stands in the way.

Reads:       a snapshot in which every priced node belongs to a group.
Changes:     nothing.
Guarantees:  each figure for "after" is a fleet that `decide` arrived at, and not a bound.
"""
