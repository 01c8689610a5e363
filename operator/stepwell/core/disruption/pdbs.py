"""What the PodDisruptionBudgets still allow, once this pass's drains are counted against them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from stepwell.core.model.causes import blockers
from stepwell.core.model.causes.blockers import Blocker
from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import Pod, PodDisruptionBudget
from stepwell.core.model.selectors import matches


class Pdbs:
    def __init__(self, pdbs: Iterable[PodDisruptionBudget], nodes: Iterable[Node]) -> None:
        self._nodes = nodes
        self._by_namespace: dict[str, list[PodDisruptionBudget]] = defaultdict(list)
        for pdb in pdbs:
            self._by_namespace[pdb.namespace].append(pdb)
        self._by_shape: dict[str, list[PodDisruptionBudget]] = {}
        self._spent: Counter[PodDisruptionBudget] = Counter()

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        """The Eviction API consults no budget for a pod that has not started."""
        shape = pod.shape
        if pod.starting or shape.namespace not in self._by_namespace:
            return []
        if shape.key not in self._by_shape:
            nearby = self._by_namespace[shape.namespace]
            self._by_shape[shape.key] = [b for b in nearby if matches(b.selector, shape.labels)]
        return self._by_shape[shape.key]

    def blocker(self, pod: Pod) -> Blocker | None:
        """An allowance of one is enough: the Eviction API then lets the pods go one by one."""
        pdbs = self.covering(pod)
        if len(pdbs) > 1:
            return blockers.TwoDisruptionBudgets(pod)
        for pdb in pdbs:
            is_exempt = pdb.evicts_unready and not pod.ready
            if pdb.allowed <= self._spent[pdb] and not is_exempt:
                if pdb.allowed > 0 or (pdb.allows_when_whole and self._drained[pdb] - {pod.node}):
                    return blockers.AllowanceTaken(pod, pdb.name)
                if pdb.allows_when_whole:
                    return blockers.AllowanceInUse(pod)
                return blockers.NoDisruptionAllowed(pod)
        return None

    def spend(self, node: Node) -> None:
        if self._by_namespace:
            for pod in node.evictable:
                self._spent.update(self.covering(pod))

    @cached_property
    def _drained(self) -> dict[PodDisruptionBudget, set[str]]:
        """The nodes from which each budget's pods are being evicted."""
        found = defaultdict(set)
        for node in (each for each in self._nodes if each.marks.is_draining):
            for pdb in (pdb for pod in node.pods for pdb in self.covering(pod)):
                found[pdb].add(node.name)
        return found
