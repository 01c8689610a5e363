"""A cluster as core values, passed through `decide` in virtual time."""

from itertools import count

from msgspec.structs import replace

from stepwell.core.decide import decide
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import Memory
from stepwell.core.model.nodes import Node, is_own_taint
from stepwell.core.model.plan import Launch
from stepwell.core.model.pods import Pod, Shape, Spread
from stepwell.core.model.selectors import Requirement
from stepwell.core.model.snapshot import Answer, CloudView, Snapshot
from stepwell_providers.values import (
    CapacityType,
    Description,
    Machine,
    Observation,
    Price,
    Receipt,
)

START = 1_800_000_000.0
ZONE = "topology.kubernetes.io/zone"
_serial = count()


def pods(app, n=1, cpu=1500, *, requests=None, shape=None, **fields):
    asked = {"cpu": cpu, "pods": 1, **(requests or {})}
    alike = Shape("default", asked, {"app": app}, **(shape or {}))
    fields = {"created": START, "unschedulable": True, "ready": True, **fields}
    names = (f"{app}-{next(_serial):06}" for _ in range(n))
    return [Pod(name, name, f"default/{app}", alike, **fields) for name in names]


def spread_over(key, app, **fields):
    """A `shape` for the app's own pods."""
    return {"spread": (Spread(key, (Requirement("app", "In", (app,)),), **fields),)}


class Scene:
    def __init__(self):
        self.now, self.memory = START, Memory()
        self.groups, self.clouds, self.nodes, self.pending, self.more = {}, {}, {}, [], {}

    def group(self, name, priority=0, *, price=0.1, cpu=2000, has=None, cloud=None, **spec):
        self.groups[name] = Group(name, **{"max_nodes": 100, "priority": priority, **spec})
        kind = {"spot": CapacityType.SPOT, "reserved": CapacityType.RESERVED}
        description = Description(
            **{
                "id": name,
                "name": name,
                "instance_types": ("type",),
                "zones": ("a",),
                "capacity_type": kind.get(name, CapacityType.ON_DEMAND),
                "allocatable": {"cpu": cpu, "memory": 2**33, "pods": 110, **(has or {})},
                "labels": {},
                "zone_labels": (ZONE,),
                "price": price and Price(price, "cloud"),
                "aims_at_zones": True,
                **(cloud or {}),
            }
        )
        self.clouds[name] = CloudView(description, Observation(0, 0, 1000))

    def edit(self, group, **fields):
        self.groups[group] = replace(self.groups[group], **fields)

    def view(self, group, **fields):
        self.clouds[group] = replace(self.clouds[group], **fields)

    def observe(self, group, **fields):
        seen = self.clouds[group].observation
        fields = {name: getattr(seen, name) for name in seen.__slots__} | fields
        self.view(group, observation=Observation(**fields))

    def machine(self, group, name, age=0, zone="a", **fields):
        seen = self.clouds[group].observation
        machine = Machine(f"test:///{name}", zone, launched_at=self.now - age, **fields)
        machines = (*seen.machines, machine)
        self.observe(group, machines=machines, desired=max(seen.desired, len(machines)))

    def node(self, group, name, running=(), *, age=3600, has=None, labels=None, **fields):
        if all(m.provider_id != f"test:///{name}" for m in self.clouds[group].observation.machines):
            self.machine(group, name, age)
        allocatable = {**self.clouds[group].description.allocatable, **(has or {})}
        born = {"created": self.now - age, "ready_changed": self.now - age}
        labels = {"kubernetes.io/hostname": name, ZONE: "a", **(labels or {})}
        self.nodes[name] = Node(name, name, f"test:///{name}", allocatable, labels, **born | fields)
        self.bind(name, running)

    def change(self, node, **fields):
        self.nodes[node] = replace(self.nodes[node], **fields)

    def bind(self, node, running):
        self.pending = [pod for pod in self.pending if pod not in running]
        bound = tuple(replace(pod, node=node, unschedulable=False) for pod in running)
        self.change(node, pods=self.nodes[node].pods + bound)

    def remove(self, group, node):
        seen, gone = self.clouds[group].observation, self.nodes.pop(node).provider_id
        machines = tuple(machine for machine in seen.machines if machine.provider_id != gone)
        self.observe(group, machines=machines, desired=len(machines))

    def answer(self, group, accepted, *failures):
        token = self.memory.groups[group].request.order.token
        self.view(group, answer=Answer(token, Receipt(accepted, failures)))

    def step(self, after=0):
        """One pass, with its changes to nodes made."""
        self.now += after
        snapshot = Snapshot(
            groups=tuple(self.groups.values()),
            nodes=tuple(self.nodes.values()),
            pending=tuple(self.pending),
            clouds=self.clouds,
            **self.more,
        )
        plan, self.memory = decide(snapshot, self.memory, self.now)
        for change in plan.node_changes:
            node = change.node
            labels = {k: v for k, v in {**node.labels, **change.labels}.items() if v is not None}
            taints = (*(t for t in node.taints if not is_own_taint(t)), *change.taints)
            self.change(
                node.name,
                marks=change.marks,
                labels=labels,
                taints=taints,
                cordoned=change.cordoned,
            )
        return plan

    def buys(self, after=0):
        changes = self.step(after).cloud.items()
        return {g: c.order.count for g, c in changes if isinstance(c, Launch) and not c.repeat}

    def phases(self, after=0):
        self.step(after)
        drains = {name: node.marks.drain for name, node in self.nodes.items()}
        return {name: drain.phase.value for name, drain in drains.items() if drain}

    def kept(self, after=0):
        return {kept.node: kept.reason for kept in self.step(after).kept}
