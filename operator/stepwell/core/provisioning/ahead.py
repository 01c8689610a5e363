"""Buys a larger size than the waiting pods need, where the next pods will fill it.

The smallest node for each trickle of pods is the cheapest only for now: a fleet of small nodes
strands more room, and merging them later costs evictions. No node is added, only exchanged.
"""

from collections.abc import Iterator, Mapping, Sequence

from stepwell.core.model.pods import Pod
from stepwell.core.model.resources import total
from stepwell.core.provisioning.offerings import Offering, Offerings
from stepwell.core.provisioning.valuation import Valuation
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.demand import Demand
from stepwell.core.scheduling.ledger import Ledger
from stepwell.core.scheduling.node_info import NodeInfo


class Lookahead:
    def __init__(
        self, ledger: Ledger, offerings: Offerings, demands: Sequence[Demand], expected: list[Pod]
    ) -> None:
        self._ledger = ledger
        self._offerings = offerings
        self._valuation = Valuation(offerings)
        self._demands: Mapping[str, Demand] = {demand.shape.key: demand for demand in demands}
        self._expected = expected

    def enlarge(self, planned: Sequence[NodeInfo]) -> None:
        """A purchase of many nodes is packed well as it is, but for its emptiest."""
        if exchangeable := list(filter(self._may_exchange, planned)):
            self._exchange(min(exchangeable, key=self._ledger.load))

    def _may_exchange(self, info: NodeInfo) -> bool:
        shapes = [self._demands[key].shape for key in info.planned_pods]
        return bool(shapes) and not any(shape.gang for shape in shapes)

    def _exchange(self, info: NodeInfo) -> None:
        ledger = self._ledger
        pods = {self._demands[key]: n for key, n in info.planned_pods.items()}
        start = ledger.checkpoint()
        for demand, n in pods.items():
            ledger.place(demand.shape, info, -n)
        ledger.drop(info)
        alike = list(self._alternatives(info, pods))
        own = next((each for each in alike if each.state is info.state), None)
        best = max(alike, key=lambda each: (self._earnings(each, pods), each is own), default=None)
        if own is None or best is None or best is own:
            ledger.rollback(start)
            return
        self._buy(best, pods)

    def _alternatives(self, info: NodeInfo, pods: Mapping[Demand, int]) -> Iterator[Offering]:
        """Its own offering, and those that are as good for its pods and in the same domains."""
        keys = {rule.topology_key for demand in pods for rule in demand.shape.wide_rules}
        found = [
            offering
            for offering in self._offerings.all
            if offering.info.zone == info.zone and not (offering.hoped_for or offering.last_failure)
            if all(offering.info.domain(key) == info.domain(key) for key in keys)
        ]
        for demand in pods:
            tiers = (tier.offerings for tier in self._offerings.tiers(demand, found))
            found = next((t for t in tiers if any(o.state is info.state for o in t)), [])
        return (offering for offering in found if offering.price)

    def _earnings(self, offering: Offering, pods: Mapping[Demand, int]) -> float:
        """The share of its price that it would earn, with the expected pods that fit."""
        ledger, start = self._ledger, self._ledger.checkpoint()
        info = self._buy(offering, pods)
        if info is None:
            ledger.rollback(start)
            return 0
        taken = [
            pod
            for pod in self._expected
            if self._would_come(pod, offering) and ledger.fill_node(pod.shape, info, 1)
        ]
        ledger.rollback(start)
        own = (demand.shape.requests for demand, n in pods.items() for _ in range(n))
        requests = total([*own, *(pod.shape.requests for pod in taken)])
        return round(self._valuation.value(requests, offering.state) / offering.price, 6)

    def _buy(self, offering: Offering, pods: Mapping[Demand, int]) -> NodeInfo | None:
        """None if the pods do not all fit."""
        ledger = self._ledger
        info = ledger.buy(offering.info)
        fit = all(ledger.fill_node(d.shape, info, n) == n for d, n in pods.items())
        return info if fit else None

    def _would_come(self, pod: Pod, offering: Offering) -> bool:
        """Whether a node of this tier is what would be bought for such a pod."""
        if filters.placement_obstacle(pod.shape.placement, offering.info):
            return False
        tiers = self._offerings.tiers(Demand(pod.shape, [pod], self._ledger, 0))
        return bool(tiers) and offering in tiers[0].offerings
