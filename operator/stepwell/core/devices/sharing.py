"""Pods that share a claim, whose devices must count once.

Of pending pods, whichever is bound first takes the devices, and ties the others to its node. So the
oldest is given the claim, and the others an affinity for that pod.
"""

from collections.abc import Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from stepwell.core.model.devices import Claim
from stepwell.core.model.nodes import Node
from stepwell.core.model.pending import why_not_demand
from stepwell.core.model.pods import Pod, PodTerm, Shape
from stepwell.core.model.selectors import HOSTNAME, Requirement


def with_one_holder_each(pending: Iterable[Pod]) -> Iterator[Pod]:
    """`pending` has the oldest first."""
    held: set[tuple[str, str]] = set()
    shapes: dict[str, Shape] = {}
    shared_out = cache(lambda key, followed: _shared_out(shapes[key], followed))
    for pod in pending:
        shape = pod.shape
        names = _shared_names(shape)
        if not names or why_not_demand(pod):
            yield pod
            continue
        shapes[shape.key] = shape
        yield replace(pod, shape=shared_out(shape.key, frozenset(n for _, n in names & held)))
        held |= names


def with_one_holder_on(node: Node) -> Node:
    """Of the running pods that share a claim, only the first is left to hold its devices."""
    held: set[tuple[str, str]] = set()
    pods = []
    for pod in node.pods:
        names = _shared_names(pod.shape)
        followed = frozenset(name for _, name in names & held)
        pods.append(replace(pod, shape=_following(pod.shape, followed)) if followed else pod)
        held |= names
    return replace(node, pods=tuple(pods))


def shares_a_claim(shape: Shape) -> bool:
    return any(claim.shared_as for claim in shape.device_claims)


def _shared_names(shape: Shape) -> set[tuple[str, str]]:
    return {(shape.namespace, c.shared_as) for c in shape.device_claims if c.shared_as}


def _following(shape: Shape, followed: frozenset[str]) -> Shape:
    """The claims that another pod holds ask for nothing more."""
    own = (claim for claim in shape.device_claims if claim.shared_as not in followed)
    return replace(shape, device_claims=(*own, *(Claim((), shared_as=n) for n in sorted(followed))))


def _shared_out(shape: Shape, followed: frozenset[str]) -> Shape:
    held = {name for _, name in _shared_names(shape)} - followed
    labels = {_label(name): "" for name in sorted(held)}
    near = (
        PodTerm(HOSTNAME, (Requirement(_label(name), "Exists", ()),), (shape.namespace,))
        for name in sorted(followed)
    )
    return replace(
        _following(shape, followed),
        labels={**shape.labels, **labels},
        affinity=(*shape.affinity, *near),
    )


def _label(claim: str) -> str:
    return f"the ResourceClaim {claim}"
