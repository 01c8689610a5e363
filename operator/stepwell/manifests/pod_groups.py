"""PodGroups: Kubernetes' own, the coscheduling plugin's and Volcano's."""

from typing import NamedTuple

from msgspec import field

from stepwell.manifests.wire import Int32, Source, Wire, decode


class _Gang(Wire):
    min_count: Int32 = 1


class _Policy(Wire):
    gang: _Gang | None = None


class _Topology(Wire):
    key: str


class _Constraints(Wire):
    topology: tuple[_Topology, ...] = ()


class _Spec(Wire):
    min_member: Int32 = 1
    # Only Kubernetes' own has these.
    scheduling_policy: _Policy = field(default_factory=_Policy)
    scheduling_constraints: _Constraints = field(default_factory=_Constraints)


class _Object(Wire):
    spec: _Spec = field(default_factory=_Spec)


class PodGroup(NamedTuple):
    min_member: int
    topology: tuple[str, ...]  # the labels that its nodes must share


def read_pod_group(source: Source) -> PodGroup:
    spec = decode(source, _Object).spec
    gang, topology = spec.scheduling_policy.gang, spec.scheduling_constraints.topology
    return PodGroup(
        gang.min_count if gang else spec.min_member, tuple(each.key for each in topology)
    )
