"""The input of a second pass, for callers that buy nothing and want verdicts on nodes.

A pass that buys for pods looks for no savings. The operator looks in its next pass, once it has
ordered the nodes. A dry run and a command order none, so they set those pods aside.
"""

from msgspec.structs import replace

from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.plan import Plan
from stepwell.core.model.snapshot import Snapshot, with_only_booked_requests


def without_the_pods_that_buy(snapshot: Snapshot, plan: Plan) -> Snapshot:
    """Those that the plan left unplaced go too, as they would buy in place of the others."""
    nodes = {node.name for node in snapshot.nodes}
    seated = {pod.uid for planned in plan.planned if planned.node for pod in planned.pods}
    pending = tuple(
        pod
        for pod in snapshot.pending
        if pod.uid in seated or why_not_demand(pod, pod.nominated_node in nodes)
    )
    return with_only_booked_requests(replace(snapshot, pending=pending))
