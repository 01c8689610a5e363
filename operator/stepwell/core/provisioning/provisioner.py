"""Finds room for pods down the ladder, buying what is missing.

1. Fill the nodes that exist or are on their way.
2. Give pods with rules about zones their zones, and those with rules about hosts a most-per-node.
3. Open nodes for the pods that only lower tiers fit, and fill their spare room.
4. Send the rest down the tiers, each up to its maximum.
5. Drop any planned node whose pods fit in the spare room that overflow opened.
6. Check every rule against the whole purchase, and plan again for the pods that break one.
"""

import math
from functools import partial
from itertools import chain

from stepwell.core.packing.solve import Packer, solve
from stepwell.core.provisioning.by_tier import drop_needless, pack
from stepwell.core.provisioning.domains import expected_templates
from stepwell.core.provisioning.followers import place_followers
from stepwell.core.provisioning.offerings import Offerings
from stepwell.core.provisioning.one_by_one import place
from stepwell.core.provisioning.partition import Partition, partition_of
from stepwell.core.provisioning.provisional import Provisional
from stepwell.core.provisioning.scope import Allow, Scope
from stepwell.core.provisioning.shares import Shares
from stepwell.core.scheduling.demand import Demand, count_unplaced
from stepwell.core.scheduling.ledger import Accept, Ledger, anywhere

# A maximum can leave a zone short, and the pods that this strands elsewhere are planned again.
_ROUNDS = 3
_LOWER_AIMS = 2  # the most times that a purchase under a NodeBudget starts over with fewer pods


class Provisioner:
    """Uses only the nodes that `accept` passes, and buys only the offerings that `allow` does."""

    def __init__(
        self,
        ledger: Ledger,
        offerings: Offerings,
        accept: Accept = anywhere,
        allow: Allow = lambda shape, offering: True,
        packer: Packer = solve,
    ) -> None:
        self.ledger = ledger
        self.offerings = offerings
        self.scope = Scope(ledger, offerings, accept, allow, start=len(ledger.infos))
        self._packer = packer

    def provision(self, demands: list[Demand]) -> None:
        self.fill(demands)
        if not (waiting := _waiting(demands)):
            return
        if not any(demand.shape.rules for demand in demands):
            self._buy(self.scope, waiting)
            return
        checkpoint = self.ledger.checkpoint()
        with_room = self._buy_with_rules(waiting, demands)
        if _waiting(with_room) and self.offerings.has_spent_a_budget():
            self._aim_lower(waiting, with_room, demands, checkpoint)

    def _aim_lower(
        self, waiting: list[Demand], with_room: list[Demand], demands: list[Demand], checkpoint: int
    ) -> None:
        """The solver spends a NodeBudget in any zone, and a spread can use only an even purchase.

        Asked for just as many pods as it found room for, it has to serve every zone.
        """
        best, fewest = waiting, count_unplaced(demands)
        for _ in range(_LOWER_AIMS):
            self.ledger.rollback(checkpoint)
            aim = _waiting(with_room)
            with_room = self._buy_with_rules(aim, demands)
            if count_unplaced(demands) < fewest:
                best, fewest = aim, count_unplaced(demands)
            if not _waiting(with_room):
                break
        if best is not aim:
            self.ledger.rollback(checkpoint)
            self._buy_with_rules(best, demands)

    def _buy_with_rules(self, waiting: list[Demand], demands: list[Demand]) -> list[Demand]:
        """Returns the pods that the first round found room for, whether or not they kept it."""
        provisional = Provisional(self.ledger, demands)
        first = with_room = self._buy_in_shares(waiting, demands, provisional)
        for _ in range(_ROUNDS - 1):
            if taken_back := _waiting(with_room):
                with_room = self._buy_in_shares(taken_back, demands, provisional)
        if waiting := [demand for demand in _waiting(demands) if demand.shape.wide_rules]:
            for demand in waiting:
                place(self.scope.afresh(), demand, demand.unplaced())
            self.take_back_rule_breakers(provisional)
        self.fill(demands)
        return first

    def take_back_rule_breakers(self, provisional: Provisional) -> None:
        """Unplan the pods that break a rule, and do not buy the nodes that this leaves empty."""
        provisional.take_back_rule_breakers()
        _drop_empty(self.ledger, self.scope.start)

    def fill(self, demands: list[Demand]) -> None:
        """Use room that is there already."""
        waiting = _waiting(demands)
        while waiting:
            placed = sum(map(self.scope.fill_any, waiting))
            # Pods just placed may be the ones that others want to be near.
            waiting = [d for d in waiting if placed and d.unplaced() and d.shape.affinity]

    def _buy_in_shares(
        self, waiting: list[Demand], demands: list[Demand], provisional: Provisional
    ) -> list[Demand]:
        """Returns the pods that found room. Any that break a rule there are unplaced again."""
        scope = self.scope.afresh()
        expected = expected_templates(scope, waiting)
        shares = Shares(scope, waiting)
        self.fill(shares.demands)
        self._buy(shares.scope(), _waiting(shares.demands))
        shares.hand_over()
        with_room = [demand.without_its_unplaced() for demand in demands]
        with self.ledger.topology.expecting(expected):
            provisional.take_back_rule_breakers()
        _drop_empty(self.ledger, self.scope.start)
        return with_room

    def _buy(self, scope: Scope, waiting: list[Demand]) -> None:
        ledger, checkpoint = self.ledger, self.ledger.checkpoint()
        partition = partition_of(scope, waiting)
        servable = [demand for demand in partition.independent if scope.open_tiers(demand)]
        self._buy_in_order(scope, waiting, partition, first=[])
        starved = _waiting(servable)
        if starved and (partition.affinity_groups or partition.constrained):
            # Constrained pods went first, and may have taken the only place that these could go.
            left = count_unplaced(waiting)
            ledger.rollback(checkpoint)
            self._buy_in_order(scope.afresh(), waiting, partition, first=starved)
            if count_unplaced(waiting) >= left:
                ledger.rollback(checkpoint)
                self._buy_in_order(scope.afresh(), waiting, partition, first=[])

    def _buy_in_order(
        self, scope: Scope, waiting: list[Demand], partition: Partition, first: list[Demand]
    ) -> None:
        pack(scope, first, self._packer)
        for affinity_group in partition.affinity_groups:
            place_followers(scope, affinity_group)
        # Those that need a lower tier go first, so that the others can fill what they leave.
        for demand in sorted(partition.constrained, key=partial(_depth, scope), reverse=True):
            place(scope, demand, demand.unplaced())
        has_placed_any = first or partition.affinity_groups or partition.constrained
        pack(scope.afresh() if has_placed_any else scope, partition.independent, self._packer)
        fixed = {demand.shape.key for demand in chain.from_iterable(partition.affinity_groups)}
        drop_needless(scope, {d.shape.key: d for d in waiting if d.shape.key not in fixed})
        self.fill(waiting)


def _waiting(demands: list[Demand]) -> list[Demand]:
    return [demand for demand in demands if demand.unplaced() and not demand.obstacle]


def _depth(scope: Scope, demand: Demand) -> float:
    """How far down the ladder the best tier that fits the demand is."""
    tiers = scope.ladder(demand)
    return tiers[0].rank.tier if tiers else -math.inf


def _drop_empty(ledger: Ledger, start: int) -> None:
    for info in ledger.planned_nodes(start):
        if not info.planned_pods:
            ledger.drop(info)
