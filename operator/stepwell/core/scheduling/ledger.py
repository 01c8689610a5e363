"""The one account of a pass's nodes and the pods planned on them. Changes can be rolled back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import attrgetter

from stepwell.core.model import resources as r
from stepwell.core.model.causes.obstacles import Obstacle
from stepwell.core.model.pods import Shape
from stepwell.core.model.selectors import Labels
from stepwell.core.scheduling import filters
from stepwell.core.scheduling.attachments import SharedAttachments
from stepwell.core.scheduling.capacity import FreeCapacity, Mask, Need, Scoring
from stepwell.core.scheduling.node_info import NodeInfo, Origin
from stepwell.core.scheduling.shortlist import Shortlist
from stepwell.core.scheduling.topology import Topology

Accept = Callable[[NodeInfo], bool]

_SCORED = (r.CPU, r.MEMORY)


def anywhere(info: NodeInfo) -> bool:
    return True


def nowhere(info: NodeInfo) -> bool:
    return False


class Ledger:
    def __init__(
        self, infos: list[NodeInfo], resources: Iterable[str], namespaces: Mapping[str, Labels]
    ) -> None:
        self.infos = infos
        self.resources = (*_SCORED, *sorted({*resources, r.NEURON_CORE}.difference(_SCORED)))
        self._unstated = [(name, r.unstated(name)) for name in self.resources]
        self.topology = Topology(infos, namespaces)
        self.placed: Counter[str] = Counter()  # by shape key
        self.bought: Counter[str] = Counter()  # by group
        self.bought_in: Counter[tuple[str, str]] = Counter()  # by group and zone
        self.unbooked: Counter[str] = Counter()  # by request: pods whose room others have taken
        self.work = 0  # searches made, so that callers can bound their effort without a clock
        self.solver_failure = ""  # if there was one, some planned nodes may be loosely packed
        self._undo: list[Callable[[], None]] = []
        self._homes: dict[str, dict[NodeInfo, None]] = defaultdict(dict)  # by shape key
        self._needs: dict[str, Need] = {}
        self._attachments = SharedAttachments()
        self._dropped: set[NodeInfo] = set()
        self._shortlist = Shortlist(infos, self.topology)
        self._free = FreeCapacity(len(self.resources))
        for info in infos:
            self._enter(info, self.vacancy(info))

    def vacancy(self, info: NodeInfo) -> list[int]:
        """What is left of each resource with nothing planned there."""
        has, used, most = info.allocatable.get, info.used.get, r.UNLIMITED
        left = [has(name, unstated) - used(name, 0) for name, unstated in self._unstated]
        within = -most <= min(left) and max(left) <= most  # what fits in 64 bits
        return left if within else [max(-most, min(n, most)) for n in left]

    def size_of(self, shape: Shape) -> tuple[int, ...]:
        return tuple(min(shape.requests.get(name, 0), r.UNLIMITED + 1) for name in self.resources)

    def planned_nodes(self, start: int = 0) -> list[NodeInfo]:
        infos = self.infos[start:]
        return [
            info for info in infos if info.origin is Origin.PLANNED and info not in self._dropped
        ]

    def homes(self, shape: Shape) -> list[NodeInfo]:
        """The nodes that such pods are planned on, in the ledger's order."""
        return sorted(self._homes[shape.key], key=attrgetter("index"))

    def is_open(self, info: NodeInfo) -> bool:
        return self._free.open[info.index]

    def load(self, info: NodeInfo) -> float:
        """From 0 for an empty node to 1 for a full one."""
        return 1 - self._free.free_share(info.index) / 2

    # Questions.

    def capacity(self, shape: Shape, info: NodeInfo) -> int:
        """How many more such pods the node has the resources for."""
        is_template = info.origin is Origin.TEMPLATE
        free = self.vacancy(info) if is_template else self._free.rows[info.index]
        if shape.shared_volumes:
            needed = self._attachments.needed(shape, info)
            free = list(free)
            for name, count in needed.items():
                free[self.resources.index(name)] -= count
            if any(free[self.resources.index(name)] < 0 for name in needed):
                return 0
        return max(0, min([free[column] // amount for column, amount in self._need(shape, info)]))

    def has_in_all(self, amounts: r.Resources) -> bool:
        """Whether the open nodes have this much CPU and memory free between them."""
        free = self._free
        rows = [row for row, is_open in zip(free.rows, free.open, strict=True) if is_open]
        return all(
            sum(max(0, row[column]) for row in rows) >= amounts.get(name, 0)
            for column, name in enumerate(_SCORED)
        )

    def obstacle(
        self, shape: Shape, info: NodeInfo, *, in_any_order: bool = False
    ) -> Obstacle | None:
        """Any obstacle but a lack of resources."""
        return filters.placement_obstacle(shape.placement, info) or self.topology.obstacle(
            shape, info, in_any_order=in_any_order
        )

    def keeps_its_rules(self, shape: Shape, info: NodeInfo) -> bool:
        """Whether a pod that is planned there could be the last of all to be scheduled."""
        self.topology.add(shape, info, -1)
        obstacle = self.topology.obstacle(shape, info)
        self.topology.add(shape, info, 1)
        return obstacle is None

    def with_room_for(self, shape: Shape) -> Iterator[NodeInfo]:
        """The open nodes that have the resources for one such pod, whatever else keeps it off."""
        return (self.infos[index] for index in self._free.with_room(self._requests(shape)))

    def candidates(
        self,
        shape: Shape,
        accept: Accept,
        *,
        scoring: Scoring = Scoring.NONE,
        among: Mask | None = None,
    ) -> Iterator[NodeInfo]:
        """The open nodes that fit one such pod, best first.

        `among` is for speed alone: it leaves out nodes that `accept` would refuse.
        """
        self.work += 1
        need = self._requests(shape)
        if self._free.has_few:
            infos = (self.infos[index] for index in self._free.search_few(need, scoring))
            yield from (info for info in infos if self._takes(shape, info, accept))
            return
        untried = self._shortlist.by_placement(shape.placement, among)
        while True:
            mask = self._shortlist.by_rules(shape, untried) if shape.rules else untried
            for index in self._free.search(need, scoring, mask):
                untried[index] = False
                if self._takes(shape, self.infos[index], accept):
                    yield self.infos[index]
                    if shape.wide_rules:
                        break  # a pod placed there may have closed its whole zone
            else:
                return

    def _takes(self, shape: Shape, info: NodeInfo, accept: Accept) -> bool:
        if filters.placement_obstacle(shape.placement, info):
            self._shortlist.note_misfit(shape.placement, info)
            return False
        if not accept(info) or self.topology.obstacle(shape, info):
            return False
        return self.capacity(shape, info) > 0

    # Changes.

    def fill(
        self,
        shape: Shape,
        count: int,
        accept: Accept = anywhere,
        *,
        scoring: Scoring = Scoring.NONE,
        among: Mask | None = None,
    ) -> int:
        """Plan up to `count` such pods wherever they fit. Returns how many."""
        left = count
        while left:
            before = left
            for info in self.candidates(shape, accept, scoring=scoring, among=among):
                left -= self.fill_node(shape, info, left)
                if not left:
                    break
            # A pod placed in one domain may let a spread go on in another.
            if left == before or not shape.spread:
                break
        return count - left

    def fill_node(
        self, shape: Shape, info: NodeInfo, count: int, *, in_any_order: bool = False
    ) -> int:
        """Plan up to `count` such pods on this node, as far as they fit. Returns how many."""
        most = min(count, self.capacity(shape, info))
        step = 1 if shape.has_inter_pod_rules else most
        placed = 0
        while placed < most and not self.obstacle(shape, info, in_any_order=in_any_order):
            self.place(shape, info, step)
            placed += step
        return placed

    def place(self, shape: Shape, info: NodeInfo, n: int) -> None:
        """Plan pods there without asking the filters. A negative `n` takes planned pods away."""
        self._place(shape, info, n)
        self._undo.append(partial(self._place, shape, info, -n))

    def reserve(self, shape: Shape, info: NodeInfo) -> None:
        """Keep room for a pod that is not demand. This is never rolled back."""
        self._free.take(info.index, self._need(shape, info), 1)
        self.topology.add(shape, info, 1)

    def buy(self, template: NodeInfo) -> NodeInfo:
        return self._add(template, self.vacancy(template))

    def buy_another(self, model: NodeInfo, shapes: list[Shape]) -> None:
        """Buy a twin of a planned node and its pods, which is far quicker than filling one."""
        info = self._add(model, list(self._free.rows[model.index]))
        info.planned_pods = dict(model.planned_pods)
        self._undo.append(partial(self._count_pods, info, shapes, -1))
        self._count_pods(info, shapes, 1)

    def drop(self, info: NodeInfo) -> None:
        """Do not buy this planned node after all. Pods planned there still count as placed."""
        self._count(info, -1)
        self._undo.append(partial(self._count, info, 1))

    def close(self, info: NodeInfo) -> None:
        """Plan no more pods there."""
        self._undo.append(partial(self._free.set_open, info.index, self.is_open(info)))
        self._free.set_open(info.index, False)

    def vacate(self, info: NodeInfo) -> None:
        """Close a node and count its pods as gone.

        A drain takes a while, so the node stays a domain of every spread that ignores taints. A
        pod that surges is still there when its successor is placed.
        """
        self.close(info)
        assert info.node
        for pod in (pod for pod in info.node.workloads if not pod.surge or not info.node.ready):
            self.topology.add(pod.shape, info, -1)
            self._undo.append(partial(self.topology.add, pod.shape, info, 1))
        self.topology.set_draining(info, True)
        self._undo.append(partial(self.topology.set_draining, info, False))

    def checkpoint(self) -> int:
        return len(self._undo)

    def rollback(self, checkpoint: int) -> None:
        while len(self._undo) > checkpoint:
            self._undo.pop()()

    def commit(self) -> None:
        """Give up rolling back. The undo log is a reference cycle, and keeps a whole pass alive."""
        self._undo.clear()

    def _place(self, shape: Shape, info: NodeInfo, n: int) -> None:
        key = shape.key
        self._free.take(info.index, self._need(shape, info), n)
        if shape.shared_volumes:
            for name, count in self._attachments.add(shape, info, n).items():
                self._free.take(info.index, ((self.resources.index(name), 1),), count)
        self.placed[key] = self.placed.get(key, 0) + n
        if planned := info.planned_pods.get(key, 0) + n:
            info.planned_pods[key] = planned
            self._homes[key][info] = None
        else:
            info.planned_pods.pop(key, None)
            self._homes[key].pop(info, None)
        self.topology.add(shape, info, n)

    def _add(self, like: NodeInfo, vacancy: list[int]) -> NodeInfo:
        info = like.copy(f"{like.group_name}#{len(self.infos)}", Origin.PLANNED)
        self._enter(info, vacancy)
        self.infos.append(info)
        self._count(info, 1)
        self._undo.append(self._unbuy)
        return info

    def _count_pods(self, info: NodeInfo, shapes: list[Shape], sign: int) -> None:
        for shape in shapes:
            n = sign * info.planned_pods[shape.key]
            self.placed[shape.key] += n
            if sign > 0:
                self._homes[shape.key][info] = None
            else:
                del self._homes[shape.key][info]
            if shape.shared_volumes:
                self._attachments.add(shape, info, n)
            self.topology.add(shape, info, n)

    def _count(self, info: NodeInfo, n: int) -> None:
        self.bought[info.group_name] += n
        self.bought_in[info.group_name, info.zone] += n
        self.topology.add_node(info, n)
        self._free.set_open(info.index, n > 0)
        if n > 0:
            self._dropped.discard(info)
        else:
            self._dropped.add(info)

    def _unbuy(self) -> None:
        info = self.infos.pop()
        self._count(info, -1)
        self._dropped.discard(info)
        self._free.pop()
        self._shortlist.forget_those_gone()

    def _enter(self, info: NodeInfo, vacancy: list[int]) -> None:
        info.index, has = len(self._free.rows), info.allocatable
        self._free.append(vacancy, has.get(r.CPU, 0), has.get(r.MEMORY, 0), info.usable)

    def _requests(self, shape: Shape) -> Need:
        """What the pod asks for, by column."""
        need = self._needs.get(shape.key)
        if need is None:
            need = tuple(pair for pair in enumerate(self.size_of(shape)) if pair[1])
            self._needs[shape.key] = need
        return need

    def _need(self, shape: Shape, info: NodeInfo) -> Need:
        """What the pod takes of this node, which may be more than it asks for."""
        need = self._requests(shape)
        if r.NEURON not in shape.requests or not (devices := info.allocatable.get(r.NEURON)):
            return need
        # Devices and cores are one pool: a whole device takes its cores with it.
        cores = shape.requests[r.NEURON] * (info.allocatable.get(r.NEURON_CORE, 0) // devices)
        pooled = Counter(dict(need)) + Counter({self.resources.index(r.NEURON_CORE): cores})
        return tuple(pooled.items())
