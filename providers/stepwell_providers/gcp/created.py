"""Groups that Stepwell creates and owns.

Each zone gets an instance group of its own, so that orders can aim at zones and zones can come and
go. All are regional, as only those take several machine types. Every resource has a name that
follows from the NodeGroup and is born with its mark, so whatever a crash leaves is found again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from google.cloud import compute_v1 as gce

from stepwell_providers.contract import GroupSpec, TellUser
from stepwell_providers.gcp import adopted, groups, names, templates
from stepwell_providers.gcp.compute import Compute, template_url
from stepwell_providers.gcp.errors import Refused, is_among
from stepwell_providers.gcp.names import Ref
from stepwell_providers.values import ErrorReason

# A change of template reaches new VMs only, and no VM is moved between zones.
_UPDATE_POLICY = {"type_": "OPPORTUNISTIC", "instance_redistribution_type": "NONE"}


class Created:
    def __init__(self, compute: Compute, spec: GroupSpec) -> None:
        self._compute = compute
        self._spec = spec
        self._stem = names.group_ref(spec)
        self._mark = f"Created by Stepwell for NodeGroup {spec.name} ({spec.uid})."

    def find(self) -> list[gce.InstanceGroupManager]:
        managers = self._compute.managers(self._stem, [self._stem.name])
        return [manager for manager in managers if self._owns(manager)]

    def prepare(self) -> None:
        zones = names.zones(self._spec)
        # With no zones named, there is one group and Compute Engine chooses its zones.
        wanted = {f"{self._stem.name}-{zone.rpartition('-')[2]}": [zone] for zone in zones}
        wanted = wanted or {self._stem.name: []}
        managers = {m.name: m for m in self._compute.managers(self._stem, [self._stem.name])}
        for name in wanted.keys() & managers.keys():
            self._require_own(managers[name])
        existing = self._templates()
        template = self._ensure_template(zones, existing)
        for name, its_zones in wanted.items():
            if name in managers:
                self._correct(managers[name], template)
            else:
                self._insert(name, its_zones, template)
        for name, manager in managers.items():
            if name not in wanted and self._owns(manager):
                self._retire(manager)
        self._sweep([t for t in existing if self._owns(t) and t.name != template.name])

    def delete(self) -> None:
        for manager in self.find():
            with _unless("notfound"):
                self._compute.delete_manager(Ref.parse(manager.self_link))
        for template in filter(self._owns, self._templates()):
            with _unless("notfound"):
                self._compute.delete_template(Ref.parse(template.self_link))

    def _owns(self, resource: gce.InstanceGroupManager | gce.InstanceTemplate) -> bool:
        return self._mark in resource.description

    def _require_own(self, resource: gce.InstanceGroupManager | gce.InstanceTemplate) -> None:
        if not self._owns(resource):
            raise TellUser(
                ErrorReason.CONFLICT,
                f"{Ref.parse(resource.self_link)} exists, but its description lacks "
                f"{self._mark!r}; put that back, or delete it",
            )

    def _templates(self) -> list[gce.InstanceTemplate]:
        place = self._stem._replace(kind="instanceTemplates")
        return self._compute.templates(place, self._stem.name)

    def _ensure_template(
        self, zones: Sequence[str], existing: Sequence[gce.InstanceTemplate]
    ) -> Ref:
        """The user's template if it fits the spec, else a copy that is named after its content."""
        gcp = names.gcp_part(self._spec)
        assert gcp.create is not None
        base_ref = names.base_template_ref(gcp, gcp.create.instance_template)
        base = self._compute.template(base_ref).properties
        # Any zone that offers a machine type can give its size.
        asked = zones or [f"{names.region(gcp)}-{letter}" for letter in "bca"]
        own, *types = (
            templates.machine_type(self._compute, gcp.project, asked, name)
            for name in (base.machine_type, *self._spec.instance_types)
        )
        derived = templates.derive(base, own, types or [own], self._spec)
        if derived is None:
            return base_ref
        content = names.digest(gce.InstanceProperties.to_json(derived, sort_keys=True), 8)
        ref = self._stem._replace(kind="instanceTemplates", name=f"{self._stem.name}-{content}")
        for template in existing:
            if template.name == ref.name:
                self._require_own(template)
                return ref
        copy = gce.InstanceTemplate(name=ref.name, description=self._mark, properties=derived)
        self._compute.insert_template(ref, copy)
        return ref

    def _insert(self, name: str, zones: Sequence[str], template: Ref) -> None:
        fields: dict[str, Any] = {
            "description": self._mark,
            "base_instance_name": self._stem.name,
            "target_size": 0,
            "instance_template": str(template),
            "update_policy": _UPDATE_POLICY,
            "distribution_policy": {
                "target_shape": "BALANCED",
                "zones": [{"zone": f"zones/{zone}"} for zone in zones],
            },
        }
        if len(self._spec.instance_types) > 1:
            fields["instance_flexibility_policy"] = _selections(self._spec.instance_types, [])
        self._compute.insert_manager(self._stem._replace(name=name), fields)

    def _correct(self, manager: gce.InstanceGroupManager, template: Ref) -> None:
        adopted.check(self._compute, manager)
        fields: dict[str, Any] = {}
        if Ref.parse(template_url(manager)) != template or len(manager.versions) > 1:
            fields["instance_template"] = str(template)
            fields["versions"] = [{"instance_template": str(template)}]
        if manager.update_policy.type_ == "PROACTIVE" or adopted.redistributes(manager):
            fields["update_policy"] = _UPDATE_POLICY
        if manager.description.endswith(groups.RETIRED):
            fields["description"] = manager.description.removesuffix(groups.RETIRED)
        selections = manager.instance_flexibility_policy.instance_selections
        if selections or len(self._spec.instance_types) > 1:
            types = self._spec.instance_types or (
                self._compute.template(template).properties.machine_type,
            )
            selected = {frozenset(each.machine_types) for each in selections.values()}
            if selected != {frozenset(types)}:
                fields["instance_flexibility_policy"] = _selections(types, list(selections))
        if fields:
            self._compute.patch_manager(manager, fields)

    def _retire(self, manager: gce.InstanceGroupManager) -> None:
        if not manager.target_size and not self._compute.members(manager):
            with _unless("notfound"):
                self._compute.delete_manager(Ref.parse(manager.self_link))
        elif not manager.description.endswith(groups.RETIRED):
            description = manager.description + groups.RETIRED
            self._compute.patch_manager(manager, {"description": description})

    def _sweep(self, old: Sequence[gce.InstanceTemplate]) -> None:
        """Delete earlier copies of the template, once no VM is left of them."""
        if not old:
            return
        used = set()
        for manager in self.find():
            members = self._compute.members(manager)
            urls = [template_url(manager), *(each.version.instance_template for each in members)]
            used |= {names.last_segment(url) for url in urls}
        for template in old:
            if template.name not in used:
                with _unless("notfound", "inusebyanotherresource"):
                    self._compute.delete_template(Ref.parse(template.self_link))


def _selections(types: Sequence[str], keys: Sequence[str]) -> dict[str, Any]:
    """The client cannot send the null that removes a selection, so each one is overwritten."""
    selection = {"machine_types": list(types)}
    return {"instance_selections": dict.fromkeys(keys or ["stepwell"], selection)}


@contextmanager
def _unless(*codes: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if not is_among(error.code, codes):
            raise
