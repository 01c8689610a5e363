"""What a pass makes of a pod, a workload or a node, for `stepwell why`.

Reads:       a snapshot and a memory.
Changes:     nothing.
Guarantees:  every verdict is `decide`'s own.
"""
