"""What ties the reconciler to a real cluster and to real time. `process.py` is the way in.

Reads:       the operator's settings, its credentials and the clocks.
Changes:     the Lease. Every other write is the reconciler's, on threads that are started here.
Guarantees:  no pass runs while a watch is behind or another replica leads, and the process ends if
             one of its lasting threads does.
"""
