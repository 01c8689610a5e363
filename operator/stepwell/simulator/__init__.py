"""Replays a workload in virtual time, through the real reconciler. `replay.py` is the way in.

The simulation tests build on the same world. Delays, gangs, StatefulSets, bare pods and an
interruption without warning are there for them, and no trace brings those about.

Reads:       a ladder and a trace.
Changes:     only its own world: an API server, kubelets, controllers, a scheduler and a cloud.
Guarantees:  the same input and seed give the same outcome. Its scheduler is written apart from the
             core's model, so each checks the other.
"""
