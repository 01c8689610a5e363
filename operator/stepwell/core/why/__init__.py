"""What a pass makes of a pod, a ProvisioningRequest or a node, for `stepwell why` and `idle`.

Reads:       a snapshot and a memory.
Changes:     nothing.
Guarantees:  every verdict is `decide`'s own. A group's answer that the plan does not keep comes
             from the same filters and offerings.
"""
