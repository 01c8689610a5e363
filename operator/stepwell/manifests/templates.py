"""Controllers' pod templates, as the pods that they would make."""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from stepwell.manifests.errors import BadObject, shown, within, wrong_type
from stepwell.manifests.pod_wire import (
    ClaimObject,
    ClaimSource,
    Ephemeral,
    PodObject,
    PodStatus,
    Volume,
)
from stepwell.manifests.requests import pod_requests
from stepwell.manifests.storage import check_claim_templates, claim_of
from stepwell.manifests.typos import check_pod
from stepwell.manifests.wire import Meta, Object, Owner, Source, Wire, as_mapping, decode

MOST_REPLICAS = 5_000_000  # in all. Kubernetes itself is tested to 150,000 pods.


class _DaemonSetSpec(Wire):
    template: PodObject


class _DaemonSet(Object, kw_only=True):
    spec: _DaemonSetSpec


class _PodTemplate(Object, kw_only=True):
    template: PodObject


def read_daemon_set(source: Source, *, strict: bool) -> PodObject | None:
    """Its template, checked now because it is shaped later. None if it is being deleted."""
    found = decode(source, _DaemonSet)
    meta, template = found.metadata, found.spec.template
    with within("spec.template"):
        _check(template, as_mapping(source)["spec"]["template"] if strict else None)
    if meta.deletion_timestamp:
        return None
    return _instance(template, meta.namespace or "default", meta.name, meta.name)


def read_pod_template(source: Source, *, strict: bool) -> PodObject:
    """Checked now because it is shaped later."""
    found = decode(source, _PodTemplate)
    with within("template"):
        _check(found.template, as_mapping(source)["template"] if strict else None)
    meta = found.metadata
    return _instance(found.template, meta.namespace or "default", meta.name, meta.name)


def _check(template: PodObject, as_written: Mapping[str, Any] | None) -> None:
    if as_written is not None:
        check_pod(as_written)
    pod_requests(template.spec, {})
    check_claim_templates(template.spec)


def check_count(count: object, so_far: int) -> None:
    if type(count) is not int or count < 0:
        raise BadObject(f"spec.replicas: {wrong_type(count, 'a whole number from 0')}")
    if so_far + count > MOST_REPLICAS:
        raise BadObject(f"spec.replicas: {shown(count)} makes over {MOST_REPLICAS:,} pods in all")


class Workload:
    def __init__(
        self,
        namespace: str,
        name: str,
        template: Mapping[str, Any],
        claim_templates: Iterable[Mapping[str, Any]],
    ) -> None:
        self._namespace, self._name = namespace, name
        with within("spec.template"):
            self._template = decode(template, PodObject)
            check_pod(template)
        self._claims: dict[str, ClaimObject] = {}
        for index, source in enumerate(claim_templates):
            with within(f"spec.volumeClaimTemplates[{index}]"):
                claim = decode(source, ClaimObject)
                claim_of(claim)
            self._claims[claim.metadata.name] = claim

    def pods(
        self, count: int, claims: Collection[str], pods: Container[str]
    ) -> Iterator[tuple[PodObject, int]]:
        """Each with how many it stands for, given the keys of the claims and pods that exist.

        A StatefulSet's replica whose claims outlived it goes back to them, so it stands alone.
        """
        returning = self._ordinals_with_claims(claims) if self._claims else []
        names = [f"{self._name}-{ordinal}" for ordinal in returning]
        names = [name for name in names if f"{self._namespace}/{name}" not in pods][:count]
        for name in names:
            yield self._pod(name, claims), 1
        yield self._pod(self._name, ()), count - len(names)

    def _ordinals_with_claims(self, claims: Iterable[str]) -> list[int]:
        stems = (re.escape(f"{self._namespace}/{claim}-{self._name}-") for claim in self._claims)
        pattern = re.compile(f"(?:{'|'.join(stems)})([0-9]{{1,9}})")
        return sorted({int(found[1]) for found in map(pattern.fullmatch, claims) if found})

    def _pod(self, name: str, claims: Container[str]) -> PodObject:
        volumes = [v for v in self._template.spec.volumes if v.name not in self._claims]
        for volume, template in self._claims.items():
            if f"{self._namespace}/{volume}-{name}" in claims:
                volumes.append(Volume(volume, ClaimSource(f"{volume}-{name}")))
            else:
                volumes.append(Volume(volume, ephemeral=Ephemeral(template)))
        pod = _instance(self._template, self._namespace, name, self._name)
        pod.spec = replace(pod.spec, volumes=tuple(volumes))
        return pod


def _instance(template: PodObject, namespace: str, name: str, workload: str) -> PodObject:
    meta = Meta(
        name=name,
        namespace=namespace,
        labels=template.metadata.labels,
        annotations=template.metadata.annotations,
        owner_references=(Owner(name=workload, controller=True),),
    )
    return replace(template, metadata=meta, status=PodStatus())
