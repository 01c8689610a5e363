"""What a group's real nodes show of its next ones, and for how long that holds."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from stepwell.core.model import resources as r
from stepwell.core.model.groups import Group
from stepwell.core.model.memory import Learned
from stepwell.core.model.nodes import NO_LOAD_BALANCERS_LABEL, Node
from stepwell.core.model.resources import Resources
from stepwell.core.model.selectors import INSTANCE_TYPE
from stepwell_providers.values import Description

_NOTHING = Learned({}, {}, revision="")


def learn(group: Group, description: Description, earlier: Learned | None, *nodes: Node) -> Learned:
    """The least that these nodes have, and the labels that they share."""
    sizes = {}
    if len(description.instance_types) > 1:
        by_type = defaultdict(list)
        for node in nodes:
            by_type[node.labels.get(INSTANCE_TYPE, "")].append(node)
        # A type that has no node just now is as it was.
        if earlier and earlier.revision == _revision(group, description):
            sizes = dict(earlier.sizes)
        for name in sorted(by_type.keys() - {""}):
            sizes[name] = _least(
                by_type[name], description.sizes.get(name, description.allocatable)
            )
    return Learned(
        _least(nodes, description.allocatable),
        _shared_labels(nodes, description),
        _revision(group, description),
        sizes,
        _static_pods(nodes),
    )


def with_earlier(learned: Learned, earlier: Learned | None) -> Learned:
    """Keep what older nodes showed, where the sampled ones are too new to show it all yet."""
    if earlier is None or earlier.revision != learned.revision:
        return replace(learned, static_pods=learned.static_pods or None)
    return Learned(
        {**earlier.allocatable, **learned.allocatable},
        {**earlier.labels, **learned.labels},
        learned.revision,
        {name: {**earlier.sizes.get(name, {}), **size} for name, size in learned.sizes.items()},
        learned.static_pods or earlier.static_pods,
    )


def still_true(learned: Learned | None, group: Group, description: Description) -> Learned:
    """A new version of the launch template may resize a node, but its agents will come again.

    So the labels, extended resources and static pods that only real nodes showed are kept, as long
    as the instance types are the same.
    """
    if learned is None or not learned.revision.endswith(_hardware_revision(group, description)):
        return _NOTHING
    if learned.revision == _revision(group, description):
        return learned
    predicted = {*description.allocatable, *([r.GPU] if description.gpus else [])}
    return Learned(
        {k: n for k, n in learned.allocatable.items() if "/" in k and k not in predicted},
        {key: value for key, value in learned.labels.items() if key not in description.labels},
        learned.revision,
        static_pods=learned.static_pods,
    )


def size_of(
    instance_type: str, group: Group, description: Description, learned: Learned
) -> dict[str, int]:
    size = {**description.allocatable, **description.sizes.get(instance_type, {})}
    if r.GPU in size:
        size[r.GPU] = size[r.GPU] // shown_per_gpu(description) * group.node.gpu_replicas
    if len(description.instance_types) <= 1:
        return {**size, **learned.allocatable}
    if instance_type in learned.sizes:
        return {**size, **learned.sizes[instance_type]}
    return size | _by_other_types(size, description, learned.allocatable)


def _by_other_types(
    predicted: Resources, description: Description, shown: Resources
) -> dict[str, int]:
    """What a mixed group's nodes say of a type that has not come yet: mostly, only bad news."""
    size = {}
    for name, amount in shown.items():
        # Small nodes say nothing of a type that is predicted to be larger than the rest.
        is_smallest = predicted.get(name) == description.allocatable.get(name)
        if is_smallest and not r.is_accelerator(name):
            size[name] = min(amount, predicted.get(name, amount))
    # A pod limit that is predicted for all types alike is one setting of the whole group.
    if r.PODS in shown and len({each.get(r.PODS) for each in description.sizes.values()}) == 1:
        size[r.PODS] = shown[r.PODS]
    return size


def shown_per_gpu(description: Description) -> int:
    """How many times the cloud expects a node to show each of its GPUs."""
    shown = description.allocatable.get(r.GPU, 0)
    return max(1, shown // description.gpus) if description.gpus else 1


def hardware(resources: Resources) -> dict[str, int]:
    """Leaves out the zeros, and the resources that Stepwell itself publishes or makes up."""
    return {
        name: n
        for name, n in resources.items()
        if n and not (name in r.PUBLISHED or r.is_device(name))
    }


def _revision(group: Group, description: Description) -> str:
    return description.revision + _hardware_revision(group, description)


def _hardware_revision(group: Group, description: Description) -> str:
    return f"/{','.join(description.instance_types)}/{group.node.gpu_replicas}"


def _least(nodes: Sequence[Node], predicted: Resources) -> dict[str, int]:
    shown: dict[str, list[int]] = defaultdict(list)
    for node in nodes:
        for name, amount in hardware(node.allocatable).items():
            shown[name].append(amount)
    least = {name: min(amounts) for name, amounts in shown.items()}
    # A device that has failed on one node says nothing about the next.
    devices = (name for name in shown if r.is_accelerator(name))
    return least | {name: max(*shown[name], predicted.get(name, 0)) for name in devices}


def _shared_labels(nodes: Sequence[Node], description: Description) -> dict[str, str]:
    shared = set(nodes[0].labels.items()).intersection(*(node.labels.items() for node in nodes))
    ours = {key for node in nodes for key in node.marks.labels}
    return {
        key: value
        for key, value in sorted(shared)
        # A storage driver labels each node with the node's name.
        if key not in ours and value != nodes[0].name and not _varies(key, description)
    }


def _varies(key: str, description: Description) -> bool:
    """Whether the next node may differ in this label, though all so far agree."""
    if any(word in key for word in ("hostname", "zone", "stepwell.dev/", NO_LOAD_BALANCERS_LABEL)):
        return True
    is_by_type = any(key in variant.labels for variant in description.variants.values())
    return len(description.instance_types) > 1 and (is_by_type or "instance" in key)


def _static_pods(nodes: Sequence[Node]) -> Resources:
    """The least that they take of a node, so that one node's extra pod shrinks no template."""
    totals = (r.total(p.shape.requests for p in node.pods if p.is_static) for node in nodes)
    return min(filter(None, totals), key=lambda total: sorted(total.items()), default={})
