"""Has a shrinking ReplicaSet delete the pods that Stepwell would otherwise have to evict.

It deletes its pods of lowest cost first: here those of the lowest tier and, within a tier, those
whose node is nearest to going. There are few grades, so that a cost is seldom written again.
"""

from collections import Counter
from collections.abc import Iterator

from stepwell.core.disruption import candidates
from stepwell.core.disruption.candidates import Candidate
from stepwell.core.model.plan import DeletionCost
from stepwell.core.provisioning.valuation import Valuation
from stepwell.core.scheduling.ledger import Ledger

# A node is one grade lower for each of these shares of its price that it wastes.
_WASTES = (0.15, 0.35)
_GOING = len(_WASTES) + 1
_GRADES = _GOING + 1
_STICKINESS = 0.08  # by this much more the waste must change to change a grade
_INT32 = 2**31


def deletion_costs(ledger: Ledger, valuation: Valuation) -> Iterator[DeletionCost]:
    nodes = [info.node for info in ledger.infos if info.node]
    replicas = Counter(pod.controller for node in nodes for pod in node.workloads)
    for candidate in candidates.in_service(ledger):
        if not candidate.state.writable:
            continue
        cost = _cost(candidate, _grade(candidate, valuation))
        for pod in candidate.node.workloads:
            has_a_choice = pod.owner_kind == "ReplicaSet" and replicas[pod.controller] > 1
            is_ours = pod.deletion_cost in (None, pod.our_deletion_cost)
            if has_a_choice and is_ours and (pod.deletion_cost or "0") != str(cost):
                yield DeletionCost(pod, cost)


def _grade(candidate: Candidate, valuation: Valuation) -> int:
    if candidate.status.marks.is_going:
        return _GOING
    waste = valuation.wasted_share(candidate.info)
    written = {pod.our_deletion_cost for pod in candidate.node.workloads}
    near_enough = range(_grade_of(waste - _STICKINESS), _grade_of(waste + _STICKINESS) + 1)
    unchanged = (grade for grade in near_enough if str(_cost(candidate, grade)) in written)
    return next(unchanged, _grade_of(waste))


def _grade_of(waste: float) -> int:
    return sum(waste >= each for each in _WASTES)


def _cost(candidate: Candidate, grade: int) -> int:
    return max(-_INT32, min(_INT32 - 1, candidate.state.group.priority * _GRADES - grade))
