"""Pending pods that share a claim which has yet to be allocated.

Whichever is bound first takes the devices, and ties the others to its node. So the oldest is given
the claim, and the others an affinity for that pod.
"""

from collections.abc import Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from stepwell.core.model.devices import Claim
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
        names = {(shape.namespace, c.shared_as) for c in shape.device_claims if c.shared_as}
        if not names or why_not_demand(pod):
            yield pod
            continue
        shapes[shape.key] = shape
        yield replace(pod, shape=shared_out(shape.key, frozenset(n for _, n in names & held)))
        held |= names


def _shared_out(shape: Shape, followed: frozenset[str]) -> Shape:
    own = tuple(claim for claim in shape.device_claims if claim.shared_as not in followed)
    labels = {_label(claim.shared_as): "" for claim in own if claim.shared_as}
    near = (
        PodTerm(HOSTNAME, (Requirement(_label(name), "Exists", ()),), (shape.namespace,))
        for name in sorted(followed)
    )
    return replace(
        shape,
        device_claims=(*own, *(Claim((), shared_as=name) for name in sorted(followed))),
        labels={**shape.labels, **labels},
        affinity=(*shape.affinity, *near),
    )


def _label(claim: str) -> str:
    return f"the ResourceClaim {claim}"
