"""A pod's shape, made once for all the pods that share it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stepwell.core.model.pods import HostPort, Placement, Pod, PodTerm, Shape, Spread
from stepwell.core.model.selectors import Alternatives, Labels, Requirement, Selector, Toleration
from stepwell.manifests import pod_wire as wire
from stepwell.manifests import selectors
from stepwell.manifests.device_claims import PodClaims
from stepwell.manifests.mounts import Mounts
from stepwell.manifests.requests import Millis, Resize, pod_requests
from stepwell_providers.values import ATTACHMENTS

H = TypeVar("H", bound=Hashable)

_SLACK = 2048  # entries that a pool may gain, beyond doubling, before it is swept


class Recipe(Struct, array_like=True, gc=False):
    """All that a shape is made from, and nothing that is particular to one pod."""

    namespace: str
    labels: Labels
    spec: wire.PodSpec
    admitted: bool
    default_requests: Millis
    resize: Resize
    mounts: Mounts
    prefer: str
    gang: str
    devices: PodClaims
    consumes: str


class Pool:
    """Shares equal values among pods. It forgets those of departed pods as it grows."""

    def __init__(self) -> None:
        self._shapes: dict[bytes, Shape] = {}
        self._values: dict[Any, Any] = {}
        self._limit = _SLACK

    def share(self, value: H) -> H:
        shared: H = self._values.setdefault(value, value)
        return shared

    def shape(self, recipe: Recipe) -> Shape:
        fingerprint = blake2b(msgspec.json.encode(recipe), digest_size=16).digest()
        shape = self._shapes.get(fingerprint)
        if shape is None:
            shape = make_shape(recipe)
            shape = self._shapes[fingerprint] = replace(
                shape, namespace=self.share(shape.namespace), placement=self.share(shape.placement)
            )
        return shape

    @property
    def crowded(self) -> bool:
        return len(self._shapes) + len(self._values) > self._limit

    def keep_only(self, pods: Iterable[Pod]) -> None:
        used: set[int] = set()
        for pod in pods:
            shape = pod.shape
            used.update(map(id, (shape, shape.namespace, shape.placement)))
            used.update(map(id, (pod.workload, pod.node, pod.scheduler_message)))
        self._shapes = {key: shape for key, shape in self._shapes.items() if id(shape) in used}
        self._values = {value: value for value in self._values if id(value) in used}
        self._limit = 2 * (len(self._shapes) + len(self._values)) + _SLACK


def make_shape(recipe: Recipe) -> Shape:
    spec, affinity = recipe.spec, recipe.spec.affinity or wire.Affinity()
    requests = pod_requests(spec, recipe.default_requests, recipe.resize)
    requests |= Counter(ATTACHMENTS + driver for driver in recipe.mounts.drivers)
    tolerations = {
        Toleration(t.key, t.operator or "Equal", t.value, t.effect) for t in spec.tolerations
    }
    preferred = filter(None, map(str.strip, recipe.prefer.split(",")))
    shape = Shape(
        namespace=recipe.namespace,
        requests=requests,
        labels=recipe.labels,
        placement=Placement(
            (*_node_terms(spec), *recipe.devices.where),
            recipe.mounts.where,
            tuple(sorted(tolerations)),
        ),
        host_ports=tuple(sorted(set(_host_ports(spec)))),
        affinity=_pod_terms(affinity.pod_affinity, recipe),
        anti_affinity=_pod_terms(affinity.pod_anti_affinity, recipe),
        spread=tuple(
            _spread(constraint, recipe.labels)
            for constraint in spec.topology_spread_constraints
            if constraint.when_unsatisfiable != "ScheduleAnyway"
        ),
        priority=spec.priority or 0,
        prefer=tuple(dict.fromkeys(preferred)),
        gang=recipe.gang and f"{recipe.namespace}/{recipe.gang}",
        shared_volumes=recipe.mounts.shared,
        device_claims=recipe.devices.claims,
        consumes=recipe.consumes and f"{recipe.namespace}/{recipe.consumes}",
    )
    problem = _unknown_feature(spec, shape) or recipe.mounts.problem or recipe.devices.problem
    return replace(shape, unjudgeable=problem)


def pod_selectors(shape: Shape) -> Iterator[Selector]:
    """Those that choose among other pods."""
    for term in shape.affinity + shape.anti_affinity:
        yield term.selector
    for constraint in shape.spread:
        yield constraint.selector


def _node_terms(spec: wire.PodSpec) -> Iterator[Alternatives]:
    if spec.node_selector:
        yield (selectors.equal_to(spec.node_selector),)
    if spec.affinity and spec.affinity.node_affinity and spec.affinity.node_affinity.required:
        yield selectors.node_selector(spec.affinity.node_affinity.required)
    if spec.node_name:
        yield selectors.named(spec.node_name)


def _host_ports(spec: wire.PodSpec) -> Iterator[HostPort]:
    for container in (*spec.containers, *(c for c in spec.init_containers if c.is_sidecar)):
        for port in container.ports:
            number = port.host_port or (port.container_port if spec.host_network else 0)
            if number > 0:
                yield HostPort(number, port.protocol or "TCP", port.host_ip or "0.0.0.0")


def _pod_terms(affinity: wire.PodAffinity | None, recipe: Recipe) -> tuple[PodTerm, ...]:
    if affinity is None:
        return ()
    # The API server merges the label keys in once, with the values that they had then.
    labels = {} if recipe.admitted else recipe.labels
    terms = []
    for term in affinity.required:
        keyed = (
            *_by_keys(term.match_label_keys, "In", labels),
            *_by_keys(term.mismatch_label_keys, "NotIn", labels),
        )
        others = term.namespace_selector
        terms.append(
            PodTerm(
                term.topology_key,
                selectors.label_selector(term.label_selector, keyed),
                tuple(sorted(term.namespaces)) or (() if others else (recipe.namespace,)),
                selectors.label_selector(others) if others else None,
            )
        )
    return tuple(terms)


def _spread(constraint: wire.Spread, labels: Labels) -> Spread:
    keyed = _by_keys(constraint.match_label_keys, "In", labels)
    return Spread(
        constraint.topology_key,
        selectors.label_selector(constraint.label_selector, keyed),
        constraint.max_skew,
        constraint.min_domains,
        honours_affinity=constraint.node_affinity_policy != "Ignore",
        honours_taints=constraint.node_taints_policy == "Honor",
    )


def _by_keys(keys: Iterable[str], operator: str, labels: Labels) -> list[Requirement]:
    return [Requirement(key, operator, (labels[key],)) for key in keys if key in labels]


def _unknown_feature(spec: wire.PodSpec, shape: Shape) -> str:
    if spec.workload_ref:
        return "it is in a Kubernetes Workload, whose policy Stepwell does not read"
    placement, unknown = shape.placement, "which Stepwell does not know"
    every = [
        *(term for terms in placement.nodes + placement.volumes for term in terms),
        *(term.namespace_selector or () for term in shape.affinity + shape.anti_affinity),
        *pod_selectors(shape),
    ]
    for key, operator, _ in (requirement for selector in every for requirement in selector):
        if operator not in selectors.OPERATORS:
            return f"it selects on {key} with the operator {operator}, {unknown}"
    for key, operator, _, _ in placement.tolerations:
        if operator not in ("Equal", "Exists"):
            return f"it tolerates {key} with the operator {operator}, {unknown}"
    for constraint in spec.topology_spread_constraints:
        if constraint.when_unsatisfiable not in ("DoNotSchedule", "ScheduleAnyway"):
            return f"it spreads with whenUnsatisfiable {constraint.when_unsatisfiable}, {unknown}"
    return ""
