"""DeviceClasses, ResourceClaims and their templates, and what a pod claims through them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import field

from stepwell.core.model.devices import ALL, Claim, Constraint, DeviceClass, DeviceId, DeviceRequest
from stepwell.core.model.selectors import Alternatives
from stepwell.manifests.device_selectors import flaw_in
from stepwell.manifests.errors import BadObject
from stepwell.manifests.kinds import Kind
from stepwell.manifests.pod_wire import PodObject, PodResourceClaim, Positive
from stepwell.manifests.selectors import NodeSelector, node_selector
from stepwell.manifests.wire import Object, Source, Wire, as_mapping, decode
from stepwell_providers.spelling import suggestion

_MOST_REQUESTS, _MOST_ALTERNATIVES = 32, 8  # as in the API
_OF_A_REQUEST = (
    "deviceClassName",
    "selectors",
    "allocationMode",
    "count",
    "tolerations",
    "capacity",
)
# What each part of a claim may have, by the key that it is under.
_FIELDS = {
    "template": ("metadata", "spec"),
    "spec": ("devices",),
    "devices": ("requests", "constraints", "config"),
    "requests": ("name", "exactly", "firstAvailable"),
    "exactly": (*_OF_A_REQUEST, "adminAccess"),
    "firstAvailable": (*_OF_A_REQUEST, "name"),
    "constraints": ("requests", "matchAttribute", "distinctAttribute"),
}


class _Cel(Wire):
    expression: str


class _Selector(Wire):
    cel: _Cel


class _Exact(Wire, kw_only=True):
    name: str = ""
    device_class_name: str
    selectors: tuple[_Selector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: Positive = 1
    admin_access: bool = False
    capacity: Wire | None = None


class _Request(Wire):
    name: str
    exactly: _Exact | None = None
    first_available: tuple[_Exact, ...] = ()


class _Constraint(Wire):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Devices(Wire):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[_Constraint, ...] = ()


class ClaimSpec(Wire):
    devices: _Devices = field(default_factory=_Devices)


class _Result(Wire):
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class _Results(Wire):
    results: tuple[_Result, ...] = ()


class _Allocation(Wire):
    devices: _Results = field(default_factory=_Results)
    node_selector: NodeSelector | None = None


class _Status(Wire):
    allocation: _Allocation | None = None


class _ClaimObject(Object):
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: _Status = field(default_factory=_Status)


class _TemplateObject(Object, kw_only=True):
    spec: _ClaimObject


class _ClassSpec(Wire):
    selectors: tuple[_Selector, ...] = ()
    extended_resource_name: str = ""


class _ClassObject(Object):
    spec: _ClassSpec = field(default_factory=_ClassSpec)


class ResourceClaim(NamedTuple):
    spec: ClaimSpec
    devices: tuple[DeviceId, ...] = ()  # that it has been given
    # None until it is allocated. Then the nodes that its pods are tied to, if they are.
    where: tuple[Alternatives, ...] | None = None


class PodClaims(NamedTuple):
    claims: tuple[Claim, ...] = ()
    where: tuple[Alternatives, ...] = ()
    problem: str = ""


NO_CLAIMS = PodClaims()


class _Unjudgeable(Exception):
    pass


def dependency(kind: Kind, key: str) -> str:
    """The name under which a pod says that it has read an object. All the classes are one."""
    return f"{kind.kind}:{key if kind.namespaced else ''}"


def read_class(source: Source) -> DeviceClass:
    spec = decode(source, _ClassObject).spec
    return DeviceClass(_expressions(spec.selectors), spec.extended_resource_name)


def read_template(source: Source, *, strict: bool) -> ResourceClaim:
    if strict:
        _refuse_unknown_fields(as_mapping(source).get("spec"), "spec", "template")
    return ResourceClaim(decode(source, _TemplateObject).spec.spec)


def read_claim(source: Source, *, strict: bool) -> ResourceClaim:
    if strict:
        _refuse_unknown_fields(as_mapping(source).get("spec"), "spec", "spec")
    found = decode(source, _ClaimObject)
    if (allocation := found.status.allocation) is None:
        return ResourceClaim(found.spec)
    taken = (each for each in allocation.devices.results if not each.admin_access)
    where = (node_selector(allocation.node_selector),) if allocation.node_selector else ()
    return ResourceClaim(found.spec, tuple((e.driver, e.pool, e.device) for e in taken), where)


def _refuse_unknown_fields(value: object, path: str, part: str) -> None:
    """In a file, a slip in a field's name would drop a selector or the whole claim."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            _refuse_unknown_fields(item, f"{path}[{index}]", part)
    elif isinstance(value, dict) and (known := _FIELDS.get(part)):
        for key, inner in value.items():
            if key not in known:
                hint = suggestion(str(key), known) or f"; expected {', '.join(known)}"
                raise BadObject(f"{path}.{key}: unknown field{hint}")
            _refuse_unknown_fields(inner, f"{path}.{key}", key)


def _expressions(selectors: tuple[_Selector, ...]) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in selectors)


class DeviceClaims(NamedTuple):
    """Views of the inventory's objects. The namespaced ones are by namespace/name."""

    classes: Mapping[str, DeviceClass]
    claims: Mapping[str, ResourceClaim]
    templates: Mapping[str, ResourceClaim]

    def claims_of(self, pod: PodObject, read: list[str], *, is_bound: bool) -> PodClaims:
        """Appends to `read` whatever the answer depends on."""
        claims, where = [], list[Alternatives]()
        read.append(dependency(Kind.DEVICE_CLASS, ""))
        try:
            for entry in pod.spec.resource_claims:
                found = self._find(pod, entry, read)
                if found.where is not None and not is_bound:
                    where += found.where
                else:
                    claims.append(self._claim(found.spec.devices, entry.resource_claim_name))
        except _Unjudgeable as error:
            return PodClaims(problem=f"its device claim cannot be judged: {error}")
        return PodClaims(tuple(claim for claim in claims if claim.requests), tuple(where))

    def _find(self, pod: PodObject, entry: PodResourceClaim, read: list[str]) -> ResourceClaim:
        """The claim that a template has made outlives any change to that template."""
        namespace, template = pod.metadata.namespace, entry.resource_claim_template_name
        made = (
            s.resource_claim_name
            for s in pod.status.resource_claim_statuses
            if s.name == entry.name
        )
        if name := entry.resource_claim_name or next(made, ""):
            read.append(dependency(Kind.RESOURCE_CLAIM, f"{namespace}/{name}"))
            if found := self.claims.get(f"{namespace}/{name}"):
                return found
        if not template:
            raise _Unjudgeable(f"the ResourceClaim {name or entry.name} is missing")
        read.append(dependency(Kind.RESOURCE_CLAIM_TEMPLATE, f"{namespace}/{template}"))
        if found := self.templates.get(f"{namespace}/{template}"):
            return found
        raise _Unjudgeable(f"the ResourceClaimTemplate {template} is missing")

    def _claim(self, wire: _Devices, shared_as: str) -> Claim:
        constraints = tuple(
            Constraint(c.match_attribute or c.distinct_attribute, c.requests, not c.match_attribute)
            for c in wire.constraints
        )
        if not all(each.attribute for each in constraints):
            raise _Unjudgeable("it has a constraint of a kind that Stepwell does not know")
        if len(wire.requests) > _MOST_REQUESTS:
            raise _Unjudgeable(f"it has over {_MOST_REQUESTS} requests")
        return Claim(tuple(map(self._alternatives, wire.requests)), constraints, shared_as)

    def _alternatives(self, wire: _Request) -> tuple[DeviceRequest, ...]:
        if wire.exactly:
            return (self._request(wire.name, wire.exactly),)
        if not 0 < len(wire.first_available) <= _MOST_ALTERNATIVES:
            raise _Unjudgeable(f"{wire.name} needs `exactly`, or up to 8 under `firstAvailable`")
        if any(each.allocation_mode == "All" for each in wire.first_available):
            # Kubernetes 1.34 often fails to allocate these, though the devices are free.
            raise _Unjudgeable("Stepwell does not model `All` under `firstAvailable`")
        return tuple(self._request(f"{wire.name}/{e.name}", e) for e in wire.first_available)

    def _request(self, name: str, wire: _Exact) -> DeviceRequest:
        if (device_class := self.classes.get(wire.device_class_name)) is None:
            raise _Unjudgeable(f"the DeviceClass {wire.device_class_name} is missing")
        if wire.allocation_mode not in ("ExactCount", "All"):
            raise _Unjudgeable(f"Stepwell does not know the allocationMode {wire.allocation_mode}")
        if wire.admin_access or wire.capacity:
            feature = "adminAccess" if wire.admin_access else "consumable capacity"
            raise _Unjudgeable(f"Stepwell does not model {feature}")
        selectors = (*device_class.selectors, *_expressions(wire.selectors))
        if flaw := next(filter(None, map(flaw_in, selectors)), ""):
            raise _Unjudgeable(f"a selector of {name} is of no use, as {flaw}")
        count = ALL if wire.allocation_mode == "All" else wire.count
        return DeviceRequest(name, wire.device_class_name, selectors, count)
