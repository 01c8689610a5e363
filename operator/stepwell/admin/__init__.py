"""What the commands do to a live cluster. None needs an operator.

Reads:       the cluster, once, with each cloud group as its NodeGroup's status last described it.
             A group that nothing describes is read from its cloud.
Changes:     nothing, but for two commands. `release` undoes what Stepwell did to nodes, pods and
             groups, and `verify` buys a machine, cordons its Node and gives it back.
Guarantees:  its snapshot goes through the same readers and the same core as the operator's.
"""
