"""The counts behind the rules about other pods: the pods in each domain, and the domains."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import NamedTuple

from stepwell.core.model.nodes import DRAIN_TAINT
from stepwell.core.model.pods import Placement, Shape, Spread
from stepwell.core.model.selectors import untolerated
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell_providers.values import Taint

NO_DOMAIN = 2**31  # the pods in the emptiest domain, where there is none


class Eligibility(NamedTuple):
    """Which nodes a spread counts. Most spreads of a cluster agree on that."""

    topology_key: str
    required_keys: frozenset[str]
    placement: Placement  # only the parts that the spread honours
    honours_taints: bool

    @staticmethod
    def of(shape: Shape, spread: Spread) -> "Eligibility":
        honoured = Placement(
            shape.placement.nodes if spread.honours_affinity else (),
            tolerations=shape.placement.tolerations if spread.honours_taints else (),
        )
        keys = frozenset(each.topology_key for each in shape.spread)
        return Eligibility(spread.topology_key, keys, honoured, spread.honours_taints)


class Domains:
    """The domains that the eligible nodes make."""

    def __init__(self, eligibility: Eligibility, draining: Container[NodeInfo]) -> None:
        self._eligibility = eligibility
        self._draining = draining
        self._of_node: dict[NodeInfo, str] = {}
        self.nodes: Counter[str] = Counter()
        self.version = 0  # rises whenever a domain comes or goes

    def of(self, info: NodeInfo) -> str | None:
        """None for a node that is not eligible."""
        if (domain := self._of_node.get(info)) is not None:
            return domain
        key, required_keys, placement, honours_taints = self._eligibility
        taints = (*info.taints, Taint(DRAIN_TAINT)) if info in self._draining else info.taints
        if (
            any(info.domain(each) is None for each in required_keys)
            or not filters.selects(placement, info)
            or (honours_taints and untolerated(taints, placement.tolerations))
        ):
            return None
        return info.domain(key)

    def add(self, info: NodeInfo) -> None:
        if (domain := self.of(info)) is not None:
            self._of_node[info] = domain
            if domain not in self.nodes:
                self.version += 1
            self.nodes[domain] += 1

    def remove(self, info: NodeInfo) -> None:
        if (domain := self._of_node.pop(info, None)) is not None:
            self.nodes[domain] -= 1
            if not self.nodes[domain]:
                del self.nodes[domain]
                self.version += 1


@dataclass(slots=True, eq=False)
class TopologyGroup:
    """How many pods of some kind each domain holds."""

    topology_key: str
    selects: Callable[[Shape], bool]
    # Only for a spread, where empty domains count and terminating pods do not.
    domains: Domains | None = None
    pods: dict[str, int] = field(default_factory=dict)  # without zeros
    _fewest: tuple[int, int] | None = None  # with the version of the domains that it holds for

    def add_pods(self, info: NodeInfo, n: int) -> None:
        domain = self.domains.of(info) if self.domains else info.domain(self.topology_key)
        if domain is not None:
            if total := self.pods.pop(domain, 0) + n:
                self.pods[domain] = total
            self._fewest = None

    def beside(self, info: NodeInfo) -> int:
        """The pods in this node's domain, with those that it would bring."""
        brought = sum(map(self.selects, info.daemons)) if info.origin is Origin.TEMPLATE else 0
        domain = info.domain(self.topology_key)
        return 0 if domain is None else self.pods.get(domain, 0) + brought

    def fewest(self) -> int:
        """The pods in the emptiest domain of a spread."""
        assert self.domains
        nodes, version = self.domains.nodes, self.domains.version
        if len(self.pods) < len(nodes):
            return 0
        if self._fewest is None or self._fewest[1] != version:
            self._fewest = min((self.pods.get(d, 0) for d in nodes), default=NO_DOMAIN), version
        return self._fewest[0]
