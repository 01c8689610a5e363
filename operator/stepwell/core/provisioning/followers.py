"""Places pods whose affinity ties them to a host, or to a zone that cannot be chosen beforehand.

A *follower* may only go beside its *anchor*, and a node that is full of anchors is of no use to it.
So a waiting anchor is placed only once a follower needs it, and on a node sized for its followers.
"""

import math
from collections.abc import Iterator

from stepwell.core.model.selectors import HOSTNAME
from stepwell.core.provisioning.offerings import Offering, Rank
from stepwell.core.provisioning.one_by_one import place, place_evenly
from stepwell.core.provisioning.relations import Relations
from stepwell.core.provisioning.scope import Scope
from stepwell.core.scheduling.demand import Demand, count_unplaced

# In one attempt at a family, the most anchors that are placed and taken back again.
_MOST_SETBACKS = 200
# Once a pass has searched the ledger so often, each family's first attempt stands.
_MOST_SEARCHES = 100_000


def place_followers(scope: Scope, family: list[Demand]) -> None:
    """If some are left over, each kind of node is tried for them all, and the best is kept."""
    ledger, checkpoint = scope.ledger, scope.ledger.checkpoint()
    best, fewest = scope, _Attempt(scope, family).run()
    if not fewest:
        return
    ledger.rollback(checkpoint)
    tiers = [tier for demand in family for tier in scope.ladder(demand)]
    ranked = [(tier.rank, offering) for tier in tiers for offering in tier.offerings]
    ranked.sort(key=lambda pair: (pair[0], pair[1].price))
    for offering in dict.fromkeys(offering for _, offering in ranked):
        if ledger.work > _MOST_SEARCHES:
            break
        narrowed = scope.only(offering)
        left = _Attempt(narrowed, family).run()
        if not left:
            return
        ledger.rollback(checkpoint)
        if left < fewest:
            best, fewest = narrowed, left
    _Attempt(best, family).run()


class _Attempt:
    def __init__(self, scope: Scope, family: list[Demand]) -> None:
        self._scope = scope
        self._ledger = scope.ledger
        relations = Relations(family, scope.ledger.topology)
        self._anchors = {each: relations.anchors(each) for each in family if each.shape.affinity}
        self._setbacks_left = _MOST_SETBACKS

    def run(self) -> int:
        """Followers take turns, so that none takes all of an anchor's room. Returns those left."""
        followed = {a for each, anchors in self._anchors.items() for a in anchors if a is not each}
        waiting = sorted(self._anchors, key=lambda follower: follower in followed)
        while waiting:
            waiting = [d for d in waiting if d.unplaced() and self._place_one(self._scope, [d])]
        return count_unplaced(self._anchors)

    def _place_one(self, scope: Scope, chain: list[Demand]) -> bool:
        """Places a pod of the chain's last demand, for which those before it are waiting."""
        demand = chain[-1]
        if place_evenly(scope, demand):
            return True
        anchors = [a for a in self._anchors.get(demand, ()) if a.unplaced() and a not in chain]
        for anchor in anchors:
            for where in _places_for(scope, anchor, demand):
                if self._setbacks_left <= 0:
                    break
                checkpoint = self._ledger.checkpoint()
                if self._place_one(where, [*chain, anchor]) and place(scope, demand, 1):
                    return True
                self._ledger.rollback(checkpoint)
                self._setbacks_left -= 1
        return bool(demand.shape.spread and place(scope, demand, 1))


def _places_for(scope: Scope, anchor: Demand, follower: Demand) -> Iterator[Scope]:
    """Spare room comes first only if there are anchors enough for one follower each."""
    followers_each = math.ceil(follower.unplaced() / anchor.unplaced())

    def reluctance(rank: Rank, offering: Offering) -> tuple[object, ...]:
        if all(term.topology_key != HOSTNAME for term in follower.shape.affinity):
            return rank, offering.price
        ledger = scope.ledger
        free, taken = scope.vacancy(offering.info), ledger.size_of(anchor.shape)
        needs = zip(free, taken, ledger.size_of(follower.shape), strict=True)
        held = min((has - used) // need for has, used, need in needs if need)
        held = min(held, ledger.topology.most_per_node(follower.shape) or follower.unplaced())
        cost = round(offering.price / max(1, held), 9)
        return max(0, followers_each - held), rank, cost, scope.offerings.crowding(offering)

    if followers_each == 1:
        yield scope.without_buying()
    ranked = [(tier.rank, each) for tier in scope.open_tiers(anchor) for each in tier.offerings]
    for _, offering in sorted(ranked, key=lambda pair: reluctance(*pair)):
        yield scope.new_nodes_of(offering)
    if followers_each > 1:
        yield scope.without_buying()
