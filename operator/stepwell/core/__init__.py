"""Every decision. `decide.decide(snapshot, memory, now)` returns a plan and the next memory.

Reads:       its arguments, and nothing else: no client, SDK, clock or chance.
Changes:     nothing that a caller can see. Within a pass, the stages share a fleet and a ledger.
Guarantees:  the same arguments give the same answer, as every search is bounded by a count.

From the bottom up, the stages are `model`, `state` and `packing`, `scheduling`, `provisioning`,
`disruption`, `replacement` and `consolidation`, and `actions` and `reporting`. Each imports only
those before it.
"""
