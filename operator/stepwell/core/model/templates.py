"""The node that a group is expected to make.

In rising order of trust: the cloud's description, what real nodes showed, then `spec.node`.
Taints never come from a node, where they are as likely to be someone's passing whim.
"""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.model import learning
from stepwell.core.model import resources as r
from stepwell.core.model.devices import ExpectedDevices
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import Learned
from stepwell.core.model.node_settings import effective, own_labels, published
from stepwell.core.model.nodes import Node, Overrides, is_own_taint
from stepwell.core.model.pods import Shape
from stepwell.core.model.resources import Resources
from stepwell.core.model.selectors import INSTANCE_TYPE, Labels
from stepwell.core.model.startup_taints import is_startup_taint, is_status_taint
from stepwell_providers.values import CapacityType, Description, Price, Taint, Variant

# A taint that nobody declared is taken for a startup taint this long after the node is Ready.
UNDECLARED_TAINT_GRACE = 60
# Such a node's GPUs are claimed through DRA, and never show among its resources.
_DRA_LABELS = ("cloud.google.com/gke-nvidia-gpu-dra-driver", "nvidia.com/dra-kubelet-plugin")
# Enough to see past one odd node, and few enough to follow a change in the launch template.
_SAMPLE_SIZE = 5


class Template(Struct, frozen=True):
    """A group's next node. For a mixed group, what is sure whichever type the cloud launches."""

    allocatable: Resources
    labels: Labels
    taints: tuple[Taint, ...]
    gpus: int  # physical cards
    price: Price | None  # the most that it may cost
    on_demand_price: Price | None = None  # in a spot group, of a machine that is not spot
    static_pods: Shape | None = None  # all of them, as one
    types: Mapping[str, "Template"] = {}  # of a mixed group: each type's own
    awaited_devices: tuple[str, ...] = ()  # resources that a node shows once its slices have come

    def of_type(self, instance_type: str) -> "Template":
        return self.types.get(instance_type, self)

    def hourly(self, capacity_type: CapacityType | None = None) -> float | None:
        is_on_demand = capacity_type is CapacityType.ON_DEMAND
        price = self.on_demand_price if is_on_demand and self.on_demand_price else self.price
        return price.hourly if price else None


def template_of(group: Group, description: Description, learned: Learned | None = None) -> Template:
    group = with_known_sharing(group, description)
    learned = learning.still_true(learned, group, description)
    names = description.instance_types or ("",)
    types = {name: _of_type(group, description, learned, name) for name in names}
    first, *others = types.values()
    if not others:
        return first
    return replace(
        first,
        allocatable={
            name: min(each.allocatable[name] for each in types.values())
            for name in first.allocatable
            if all(name in each.allocatable for each in others)
        },
        labels={k: v for k, v in first.labels.items() if all(o.labels.get(k) == v for o in others)},
        gpus=min(each.gpus for each in types.values()),
        price=_price(group, description.price),
        on_demand_price=None,
        types=types,
    )


def with_devices(template: Template, expected: ExpectedDevices) -> Template:
    """A mixed group is sure of only what each of its types has."""

    def having(each: Template, devices: Resources) -> Template:
        shown = {name: n for name, n in each.allocatable.items() if name not in expected.lacking}
        allocatable = {**shown, **devices}
        return replace(each, allocatable=allocatable, awaited_devices=expected.awaited)

    first, *others = expected.by_type.values()
    least = {name: min(each.get(name, 0) for each in (first, *others)) for name in first}
    types = {name: having(each, expected.by_type[name]) for name, each in template.types.items()}
    return replace(having(template, {name: n for name, n in least.items() if n}), types=types)


def with_known_sharing(group: Group, description: Description) -> Group:
    """Where the cloud says that it shows each GPU several times, the spec need not."""
    if group.node.gpu_replicas > 1 or (replicas := learning.shown_per_gpu(description)) == 1:
        return group
    return replace(group, node=replace(group.node, gpu_replicas=replicas))


def _of_type(group: Group, description: Description, learned: Learned, name: str) -> Template:
    variant = description.variants.get(name) or Variant(price=description.price)
    allocatable = {**learning.size_of(name, group, description, learned), **group.node.allocatable}
    settings = effective(group, Overrides(), allocatable)
    labels = {**description.labels, **learned.labels, **variant.labels}
    if len(description.instance_types) > 1:
        labels[INSTANCE_TYPE] = name
    labels |= group.node.labels
    labels |= own_labels(group, group.node.tags, description.capacity_type)
    static = description.static_pods if learned.static_pods is None else learned.static_pods
    return Template(
        allocatable=allocatable | published(settings, allocatable),
        labels=labels,
        taints=_lasting_taints(group, description),
        gpus=settings.gpus,
        price=_price(group, variant.price),
        on_demand_price=_price(group, variant.on_demand_price),
        static_pods=Shape("kube-system", static) if static else None,
    )


def _price(group: Group, described: Price | None) -> Price | None:
    return described if group.hourly_price is None else Price(group.hourly_price, "spec")


def _lasting_taints(group: Group, description: Description) -> tuple[Taint, ...]:
    taints = {(t.key, t.effect): t for t in (*description.taints, *group.node.taints)}.values()
    return tuple(t for t in taints if not (is_startup_taint(t, group) or is_status_taint(t)))


def has_started(group: Group, template: Template, node: Node, now: float) -> bool:
    starting = any(is_startup_taint(taint, group) for taint in node.taints)
    if starting or not node.ready or not shows_accelerators(node, template):
        return False
    has_waited = now >= node.ready_changed + UNDECLARED_TAINT_GRACE
    return has_waited or not unexpected_taint(node, template)


def shows_accelerators(node: Node, template: Template) -> bool:
    """Device plugins and DRA drivers report some time after the node is Ready."""
    if template.awaited_devices and any(
        name not in node.allocatable for name in template.awaited_devices
    ):
        return False
    # A label is there before the slices, so it is enough only where none are expected.
    are_slices_due = _has_dra_accelerators(template.allocatable)
    return (
        not r.has_accelerator(learning.hardware(template.allocatable))
        or r.has_accelerator(learning.hardware(node.allocatable))
        or (_has_dra_accelerators(node.allocatable) if are_slices_due else uses_dra(node))
    )


def uses_dra(node: Node) -> bool:
    is_labelled = any(node.labels.get(key) == "true" for key in _DRA_LABELS)
    return is_labelled or _has_dra_accelerators(node.allocatable)


def _has_dra_accelerators(allocatable: Resources) -> bool:
    return any(name.startswith(r.ACCELERATOR_DEVICES) for name in allocatable)


def sample_nodes(description: Description, template: Template, *nodes: Node) -> list[Node]:
    """Of each instance type, the newest nodes that are like those the group would make now."""
    types, found = description.instance_types, []
    sampled: Counter[str | None] = Counter()
    for node in sorted(nodes, key=lambda node: (-node.created, node.name)):
        kind = node.labels.get(INSTANCE_TYPE)
        is_outdated = kind and types and kind not in types
        if not is_outdated and sampled[kind] < _SAMPLE_SIZE and shows_accelerators(node, template):
            found.append(node)
            sampled[kind] += 1
    return found


def unexpected_taint(node: Node, template: Template) -> Taint | None:
    """A taint that keeps pods off, and that is not the template's, Kubernetes' or Stepwell's."""
    for taint in node.taints:
        is_known = is_own_taint(taint) or taint.key.startswith("node.kubernetes.io/")
        is_harmless = taint.effect == "PreferNoSchedule" or is_status_taint(taint)
        if not (is_known or is_harmless or taint in template.taints):
            return taint
    return None
