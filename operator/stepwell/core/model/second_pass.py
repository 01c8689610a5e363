"""The input of a second pass, for callers that buy nothing and want verdicts on nodes.

A pass that buys for pods looks for no savings. The operator looks in its next pass, once it has
ordered the nodes. A dry run and a command order none, so they set those pods aside.
"""

from msgspec.structs import replace

from stepwell.core.model.plan import Plan
from stepwell.core.model.snapshot import Snapshot


def without_the_pods_that_buy(snapshot: Snapshot, plan: Plan) -> Snapshot:
    buying = {pod.uid for planned in plan.planned if not planned.node for pod in planned.pods}
    booked = tuple(each for each in snapshot.requests if "Provisioned" in each.true_since)
    pending = tuple(pod for pod in snapshot.pending if pod.uid not in buying)
    return replace(snapshot, pending=pending, requests=booked)
