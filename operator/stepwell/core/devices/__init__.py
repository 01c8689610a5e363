"""Turns device claims into resources, so that every later stage packs them as it does CPUs.

Reads:       the DRA objects, the claims in pods' shapes, and each group's description.
Changes:     a copy of the snapshot, and what each group's memory says of its devices.
Guarantees:  a pod fits a node's resources just if its claims can be allocated there. So do any
             pods together whose claims only count, and any pods of one shape.
"""
