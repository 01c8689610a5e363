"""Gives pods, nodes and groups the resources that stand for their claims and devices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from stepwell.core.devices import catalogue, plugins
from stepwell.core.devices.outlook import Outlook, outlook_of
from stepwell.core.devices.pools import Extended, Pools, driver_resource
from stepwell.core.devices.selection import Selection
from stepwell.core.devices.sharing import shares_a_claim, with_one_holder_each, with_one_holder_on
from stepwell.core.devices.stock import Stock, stock_by_node, untouched
from stepwell.core.model.devices import Device, Dra, ExpectedDevices
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import GroupMemory, Memory
from stepwell.core.model.nodes import Node
from stepwell.core.model.pods import DaemonSet, Pod, Shape
from stepwell.core.model.provider_ids import NodeIndex
from stepwell.core.model.resources import GPU, NEURON, total
from stepwell.core.model.snapshot import Snapshot

_BY_CLASS = "deviceclass.resource.kubernetes.io/"
_STAYS = "its device claim is shared, or does more than count devices"


def as_resources(
    snapshot: Snapshot, dra: Dra, memory: Memory, now: float
) -> tuple[Snapshot, Memory]:
    stocks = stock_by_node(dra)
    remote = stocks.pop("", Stock())
    outlooks = dict(_outlooks(snapshot, dra, memory, stocks, now))
    pending = tuple(with_one_holder_each(snapshot.pending))
    nodes = [_counting_once(node, stocks) for node in snapshot.nodes]
    bound = (pod for node in nodes for pod in node.pods)
    shapes = {id(pod.shape): pod.shape for pods in (pending, bound) for pod in pods}
    shapes |= {id(each.shape): each.shape for each in snapshot.daemon_sets}
    translator = _Translator(dra, shapes.values(), stocks, remote, outlooks.values())
    waiting = {id(pod.shape): pod.shape for pod in pending}.values()
    claiming = [shape for shape in waiting if shape.device_claims]
    requested = {name for shape in waiting for name in shape.requests}
    snapshot = replace(
        snapshot,
        nodes=tuple(translator.node(node, stocks.get(node.name, Stock())) for node in nodes),
        pending=tuple(map(translator.pod, pending)),
        daemon_sets=tuple(map(translator.daemon_set, snapshot.daemon_sets)),
        expected_devices={
            group.name: translator.expected(group, outlook, claiming, requested)
            for group in snapshot.groups
            if (outlook := outlooks.get(group.name))
        },
    )
    learned = {name: outlook.memory for name, outlook in outlooks.items()}
    return snapshot, replace(memory, groups={**memory.groups, **learned})


def _counting_once(node: Node, stocks: Mapping[str, Stock]) -> Node:
    is_shared = node.name in stocks and any(shares_a_claim(pod.shape) for pod in node.pods)
    return with_one_holder_on(node) if is_shared else node


def _outlooks(
    snapshot: Snapshot, dra: Dra, memory: Memory, stocks: Mapping[str, Stock], now: float
) -> Iterator[tuple[str, Outlook]]:
    index = NodeIndex(snapshot.nodes)
    for group in snapshot.groups:
        view, known = snapshot.clouds.get(group.name), memory.groups.get(group.name, GroupMemory())
        if not group.invalid and (description := (view and view.description) or known.description):
            machines = view.observation.machines if view and view.observation else ()
            nodes = filter(None, map(index.node_of, machines))
            members = [(node, stocks.get(node.name, Stock())) for node in nodes]
            yield group.name, outlook_of(group, description, known, members, dra, now)


def _extended(dra: Dra, shapes: Sequence[Shape]) -> dict[str, Extended]:
    """Those that pods request."""
    known = {}
    if any(shape.device_claims for shape in shapes):
        for name, driver in ((GPU, catalogue.NVIDIA), (NEURON, catalogue.NEURON)):
            known[name] = Extended((f"device.driver == '{driver}'",), is_served=False)
    for class_name, each in dra.classes.items():
        for name in filter(None, (_BY_CLASS + class_name, each.extended_resource)):
            known[name] = Extended(each.selectors, is_served=True)
    requested = {name for shape in shapes for name in shape.requests}
    return {name: known[name] for name in sorted(known.keys() & requested)}


class _Translator:
    def __init__(
        self,
        dra: Dra,
        shapes: Iterable[Shape],
        stocks: Mapping[str, Stock],
        remote: Stock,
        outlooks: Iterable[Outlook],
    ) -> None:
        shapes, outlooks = list(shapes), list(outlooks)
        claim_sets = {shape.device_claims for shape in shapes if shape.device_claims}
        extended = _extended(dra, shapes)
        requests = (r for cs in claim_sets for c in cs for options in c.requests for r in options)
        self._selection = Selection(
            dra, [*(r.selectors for r in requests), *(e.selectors for e in extended.values())]
        )
        real = {device for stock in stocks.values() for device in stock.devices}
        expected = _all_of(each.expected for each in outlooks)
        self._selection.examine(real, set(remote.devices), expected)
        every = real | expected | _all_of(each.foretold for each in outlooks)
        self._classes = dra.classes
        self._pools = Pools(claim_sets, extended, every, self._selection.selected_by)
        # By a shape's identity, and whether its pod is bound.
        self._shapes = {
            (id(shape), is_bound): self._shape(shape, is_bound=is_bound)
            for shape in shapes
            if shape.device_claims or not extended.keys().isdisjoint(shape.requests)
            for is_bound in (False, True)
        }

    def _shape(self, shape: Shape, *, is_bound: bool) -> Shape:
        claims = shape.device_claims
        # Pods of several such shapes are packed only roughly, and a move must be sure of its room.
        stays = is_bound and any(claim.shared_as or not claim.only_counts for claim in claims)
        problem = shape.unjudgeable or self._selection.problem(claims) or (_STAYS if stays else "")
        needs = self._pools.needs(claims, shape.requests)
        return replace(shape, requests={**shape.requests, **needs}, unjudgeable=problem)

    def pod(self, pod: Pod) -> Pod:
        shape = self._shapes.get((id(pod.shape), bool(pod.node)))
        return replace(pod, shape=shape) if shape else pod

    def daemon_set(self, daemon_set: DaemonSet) -> DaemonSet:
        shape = self._shapes.get((id(daemon_set.shape), False))
        return replace(daemon_set, shape=shape) if shape else daemon_set

    def node(self, node: Node, stock: Stock) -> Node:
        """Most nodes have no devices, and must stay the values that they are."""
        if self._shapes and any((id(pod.shape), True) in self._shapes for pod in node.pods):
            node = replace(node, pods=tuple(map(self.pod, node.pods)))
            used = total(pod.shape.requests for pod in node.pods)
        else:
            used = {}
        offered = self._pools.offered(stock, node.allocatable, used)
        return replace(node, allocatable={**node.allocatable, **offered}) if offered else node

    def expected(
        self, group: Group, outlook: Outlook, claiming: list[Shape], requested: set[str]
    ) -> ExpectedDevices:
        """`claiming` and `requested` are of the pending pods."""

        def offered(devices: Mapping[str, tuple[Device, ...]]) -> dict[str, dict[str, int]]:
            return {
                name: self._pools.offered(untouched(each), outlook.templates[name].allocatable, {})
                for name, each in devices.items()
            }

        def fits(shape: Shape, by_type: Mapping[str, Mapping[str, int]]) -> bool:
            needs = self._pools.needs(shape.device_claims, {}).items()
            return all(has.get(name, 0) >= n for has in by_type.values() for name, n in needs)

        no_plugin, is_declared = outlook.memory.no_plugin, bool(group.node.devices)
        by_type, foretold = offered(outlook.expected), offered(outlook.foretold)
        lacking = plugins.resources_lacking(no_plugin, group, self._classes.values())

        # Learning mends a wrong catalogue, so that is worth a word only if it lets a pod down.
        is_let_down = any(fits(shape, foretold) and not fits(shape, by_type) for shape in claiming)
        devices = _all_of([outlook.expected])
        remarks = chain(
            [outlook.surprise] if is_declared or is_let_down else [],
            (self._selection.doubt(shape.device_claims, devices) for shape in claiming),
            plugins.remarks(no_plugin, lacking, requested),
        )

        # A node that may have only a device plugin must not wait for slices that no pod wants.
        served = (shape for shape in claiming if fits(shape, by_type))
        due = {name for shape in served for name in self._pools.needs(shape.device_claims, {})}
        due.update(map(driver_resource, no_plugin.drivers if no_plugin else ()))
        drivers = set.intersection(*({d.driver for d in e} for e in outlook.expected.values()))
        resources = map(driver_resource, sorted(drivers))
        return ExpectedDevices(
            by_type,
            awaited=tuple(name for name in resources if is_declared or name in due),
            lacking=lacking,
            mismatch=next(filter(None, remarks), ""),
        )


def _all_of(by_types: Iterable[Mapping[str, tuple[Device, ...]]]) -> set[Device]:
    return {device for by_type in by_types for each in by_type.values() for device in each}
