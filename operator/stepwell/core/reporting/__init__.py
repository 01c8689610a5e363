"""What users are told: Events, conditions, figures, advice, and what is idle.

Reads:       the fleet, the ledger, and the causes that the other stages have returned.
Changes:     nothing, not even a timer.
Guarantees:  no purchase or drain depends on a report, or on its wording. `waiting_pods.py` also
             gives `capacity_requests` the causes for its verdicts.
"""
