"""kube-scheduler's filters that look at other pods: host ports, pod affinity and spread.

Pods are only counted for a rule once a pod that has the rule is asked about, so a cluster without
such rules pays nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from stepwell.core.model.causes import obstacles
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.pods import HostPort, PodTerm, Shape, Spread
from stepwell.core.model.selectors import HOSTNAME, Labels, Selector, matches
from stepwell.core.scheduling.label_index import ByLabels, BySelector
from stepwell.core.scheduling.node_info import NodeInfo
from stepwell.core.scheduling.topology_groups import Domains, Eligibility, TopologyGroup


class Topology:
    def __init__(self, infos: list[NodeInfo], namespaces: Mapping[str, Labels]) -> None:
        self._namespaces = namespaces
        self._infos = dict.fromkeys(infos)
        self._ports: dict[NodeInfo, Counter[HostPort]] = defaultdict(Counter)
        self._repels: dict[PodTerm, Counter[str]] = {}  # where the pods with each term are
        self._repelling_terms: BySelector[PodTerm] = BySelector()
        # By shape key: how many terms `_repels` had when last asked, and those that select it.
        self._repelled: dict[str, tuple[int, list[PodTerm]]] = {}
        self._groups: dict[Hashable, TopologyGroup] = {}
        self._groups_by_selector: BySelector[TopologyGroup] = BySelector()
        self._spread_groups: dict[str, list[TopologyGroup]] = {}  # by shape key
        self._domains: dict[Eligibility, Domains] = {}
        self._draining: set[NodeInfo] = set()
        self._shapes: ByLabels[Shape] = ByLabels()
        self._watchers: dict[str, list[TopologyGroup]] = {}  # by the key of a shape they count
        self._where: dict[str, Counter[NodeInfo]] = defaultdict(Counter)  # pods, by shape key
        self._terminating: ByLabels[tuple[Shape, NodeInfo]] | None = None  # until pods are indexed
        self._unindexed: list[tuple[Shape, NodeInfo, int]] = []
        self._expected: Collection[NodeInfo] = ()
        self._expected_domains: dict[Domains, set[str]] = {}
        for info in infos:
            if info.node:
                for pod in info.node.repellers:
                    self._add_repeller(pod.shape, info, 1)
            for daemon in info.daemons:
                self.add(daemon, info, 1)

    @contextmanager
    def expecting(self, templates: Collection[NodeInfo]) -> Iterator[None]:
        """Count the zones of nodes that are about to be bought as empty domains of a spread."""
        self._expected = templates
        self._expected_domains.clear()
        try:
            yield
        finally:
            self._expected = ()
            self._expected_domains.clear()

    def add_node(self, info: NodeInfo, n: int) -> None:
        """`n` is 1, or -1 to take it back."""
        if n > 0:
            self._infos[info] = None
            for domains in self._domains.values():
                domains.add(info)
        for daemon in info.daemons:
            self.add(daemon, info, n)
        if n < 0:
            del self._infos[info]
            for domains in self._domains.values():
                domains.remove(info)

    def set_draining(self, info: NodeInfo, is_draining: bool) -> None:
        """A drain's taint takes a node out of the spreads that honour taints."""
        if is_draining:
            self._draining.add(info)
        else:
            self._draining.discard(info)
        for domains in self._domains.values():
            domains.remove(info)
            domains.add(info)

    def add(self, shape: Shape, info: NodeInfo, n: int) -> None:
        """Count `n` more such pods on the node. A negative `n` takes pods away."""
        if shape.anti_affinity or shape.host_ports:
            self._add_repeller(shape, info, n)
        if self._terminating is None:
            self._unindexed.append((shape, info, n))
        else:
            self._index(shape, info, n)

    def _index(self, shape: Shape, info: NodeInfo, n: int) -> None:
        for group in self._watch(shape):
            group.add_pods(info, n)
        self._where[shape.key][info] += n

    def obstacle(
        self, shape: Shape, info: NodeInfo, *, in_any_order: bool = False
    ) -> Obstacle | None:
        """With `in_any_order`, leave out the rules that pods yet to be placed could satisfy."""
        repelling = self._repelling(shape) if self._repels else ()
        if not repelling and not shape.has_inter_pod_rules:
            return None
        if info.possible_zones:
            rules = (*repelling, *shape.rules)
            if any(rule.topology_key in info.possible_zones[0] for rule in rules):
                return obstacles.Unaimed()
        clash = self._anti_affinity_obstacle(shape, info, repelling)
        clash = clash or self._port_obstacle(shape, info)
        if clash or in_any_order:
            return clash
        return self._affinity_obstacle(shape, info) or self._spread_obstacle(shape, info)

    def decisive_domains(self, shape: Shape) -> Iterator[tuple[str, list[str], bool]]:
        """Yields a topology key, some domains, and whether the pod needs them or is kept out."""
        groups = [self._term_group(term.topology_key, shape.affinity) for term in shape.affinity]
        if groups and (any(group.pods for group in groups) or not groups[0].selects(shape)):
            yield from ((group.topology_key, list(group.pods), True) for group in groups)
        for term in shape.anti_affinity:
            if (key := term.topology_key) != HOSTNAME:
                yield key, list(self._term_group(key, (term,)).pods), False
        for spread, group in zip(shape.spread, self._spreads_of(shape), strict=True):
            if spread.topology_key != HOSTNAME:
                most = group.fewest() + spread.max_skew
                own = 1 if shape.spread_counts(spread, shape) else 0
                full = [domain for domain, pods in group.pods.items() if pods + own > most]
                yield group.topology_key, full, False

    def fewest(self, shape: Shape, spread: Spread) -> int:
        """The pods in the emptiest domain of one of the shape's spreads."""
        return self._spreads_of(shape)[shape.spread.index(spread)].fewest()

    def count_domains(self, shape: Shape, spread: Spread) -> int:
        return len(self._domains_of(shape, spread).nodes)

    def term_selects(self, term: PodTerm, shape: Shape) -> bool:
        """Whether a term of the pod being placed selects pods of this shape.

        The scheduler also tries its namespace selector on no labels at all, so one made of NotIn
        and DoesNotExist covers every namespace. It does not do so for the pods that have a node.
        """
        if term.namespace_selector is not None and matches(term.namespace_selector, {}):
            return matches(term.selector, shape.labels)
        return self._selects_as_written(term, shape)

    def most_per_node(self, shape: Shape) -> int | None:
        """How many such pods one node may take, while some other node has none."""
        host_terms = (term for term in shape.anti_affinity if term.topology_key == HOSTNAME)
        if shape.host_ports or any(self.term_selects(term, shape) for term in host_terms):
            return 1
        return min((spread.max_skew for spread in shape.own_host_spreads), default=None)

    def _selects_as_written(self, term: PodTerm, shape: Shape) -> bool:
        in_scope = shape.namespace in term.namespaces
        if not in_scope and term.namespace_selector is not None:
            named = {"kubernetes.io/metadata.name": shape.namespace}
            labels = {**named, **self._namespaces.get(shape.namespace, {})}
            in_scope = matches(term.namespace_selector, labels)
        return in_scope and matches(term.selector, shape.labels)

    def _anti_affinity_obstacle(
        self, shape: Shape, info: NodeInfo, repelling: Iterable[PodTerm]
    ) -> Obstacle | None:
        for term in repelling:
            domain = info.domain(term.topology_key)
            if domain is not None and self._repels[term][domain] > 0:
                return obstacles.OthersAntiAffinity(term.topology_key)
        for term in shape.anti_affinity:
            if self._term_group(term.topology_key, (term,)).beside(info):
                return obstacles.OwnAntiAffinity(term.topology_key)
        return None

    def _port_obstacle(self, shape: Shape, info: NodeInfo) -> Obstacle | None:
        if not shape.host_ports:
            return None
        taken = [port for port, n in self._ports.get(info, {}).items() if n > 0]
        taken += [port for daemon in info.daemons for port in daemon.host_ports]
        for port in shape.host_ports:
            if any(map(port.clashes, taken)):
                return obstacles.HostPortTaken(port.port)
        return None

    def _affinity_obstacle(self, shape: Shape, info: NodeInfo) -> Obstacle | None:
        terms = shape.affinity
        for term in terms:
            if info.domain(term.topology_key) is None:
                return obstacles.NoAffinityLabel(term.topology_key)
        groups = [self._term_group(term.topology_key, terms) for term in terms]
        lonely = [group for group in groups if not group.beside(info)]
        # The first of a set of pods that want each other may go anywhere.
        if not lonely or (lonely[0].selects(shape) and not any(group.pods for group in groups)):
            return None
        held = [claim for claim in shape.device_claims if claim.is_held_by_another]
        if held and lonely[0].topology_key == HOSTNAME:
            return obstacles.ApartFromSharedClaim(held[0].shared_as)
        return obstacles.NoAffinityMatch(lonely[0].topology_key)

    def _spread_obstacle(self, shape: Shape, info: NodeInfo) -> Obstacle | None:
        for spread, group in zip(shape.spread, self._spreads_of(shape), strict=True):
            key, domains = spread.topology_key, group.domains
            assert domains
            if (domain := info.domain(key)) is None:
                return obstacles.NoSpreadLabel(key)
            has_empty_domain = domain not in domains.nodes or (
                key != HOSTNAME and not self._expected_in(domains) <= domains.nodes.keys()
            )
            has_too_few_domains = len(domains.nodes) < spread.min_domains
            fewest = 0 if has_empty_domain or has_too_few_domains else group.fewest()
            excess = group.beside(info) - fewest - spread.max_skew
            if excess > 0 or (excess == 0 and matches(spread.selector, shape.labels)):
                if domains.nodes and has_too_few_domains:
                    return obstacles.TooFewDomains(key, spread.min_domains)
                return obstacles.SpreadBroken(key, spread.max_skew)
        return None

    def _expected_in(self, domains: Domains) -> set[str]:
        if domains not in self._expected_domains:
            self._expected_domains[domains] = set(filter(None, map(domains.of, self._expected)))
        return self._expected_domains[domains]

    def _term_group(self, key: str, terms: tuple[PodTerm, ...]) -> TopologyGroup:
        """Counts the pods that all of `terms` select, as the scheduler does for affinity."""
        return self._groups.get((key, terms)) or self._start(
            (key, terms),
            terms[0].selector,
            TopologyGroup(key, lambda other: all(self.term_selects(t, other) for t in terms)),
        )

    def _spreads_of(self, shape: Shape) -> list[TopologyGroup]:
        groups = self._spread_groups.get(shape.key)
        if groups is None:
            groups = [self._spread_group(shape, spread) for spread in shape.spread]
            self._spread_groups[shape.key] = groups
        return groups

    def _spread_group(self, shape: Shape, spread: Spread) -> TopologyGroup:
        domains = self._domains_of(shape, spread)
        identity = domains, shape.namespace, spread.selector
        return self._groups.get(identity) or self._start(
            identity,
            spread.selector,
            TopologyGroup(spread.topology_key, partial(shape.spread_counts, spread), domains),
        )

    def _domains_of(self, shape: Shape, spread: Spread) -> Domains:
        eligibility = Eligibility.of(shape, spread)
        domains = self._domains.get(eligibility)
        if domains is None:
            domains = self._domains[eligibility] = Domains(eligibility, self._draining)
            for info in self._infos:
                domains.add(info)
        return domains

    def _start(self, identity: Hashable, selector: Selector, group: TopologyGroup) -> TopologyGroup:
        terminating = self._index_pods()
        for shape in filter(group.selects, self._shapes.candidates(selector)):
            self._watchers[shape.key].append(group)
            for info, n in self._where[shape.key].items():
                group.add_pods(info, n)
        if group.domains is None:  # a spread does not count terminating pods
            for shape, info in terminating.candidates(selector):
                if group.selects(shape):
                    group.add_pods(info, 1)
        self._groups[identity] = group
        self._groups_by_selector.add(selector, group)
        return group

    def _index_pods(self) -> ByLabels[tuple[Shape, NodeInfo]]:
        """Index every pod, the first time that a rule needs that. Returns the terminating ones."""
        if self._terminating is None:
            self._terminating = ByLabels()
            for info in self._infos:
                for pod in info.bound_pods:
                    if pod.terminating:
                        self._terminating.add(pod.shape.labels, (pod.shape, info))
                    else:
                        self._index(pod.shape, info, 1)
            for change in self._unindexed:
                self._index(*change)
        return self._terminating

    def _watch(self, shape: Shape) -> list[TopologyGroup]:
        watchers = self._watchers.get(shape.key)
        if watchers is None:
            self._shapes.add(shape.labels, shape)
            candidates = self._groups_by_selector.candidates(shape.labels)
            watchers = self._watchers[shape.key] = [g for g in candidates if g.selects(shape)]
        return watchers

    def _add_repeller(self, shape: Shape, info: NodeInfo, n: int) -> None:
        for port in shape.host_ports:
            self._ports[info][port] += n
        for term in shape.anti_affinity:
            if (domain := info.domain(term.topology_key)) is not None:
                if term not in self._repels:
                    self._repels[term] = Counter()
                    self._repelling_terms.add(term.selector, term)
                self._repels[term][domain] += n

    def _repelling(self, shape: Shape) -> list[PodTerm]:
        known, terms = self._repelled.get(shape.key, (0, []))
        if known < len(self._repels):
            candidates = self._repelling_terms.candidates(shape.labels)
            terms = [term for term in candidates if self._selects_as_written(term, shape)]
            self._repelled[shape.key] = len(self._repels), terms
        return terms
