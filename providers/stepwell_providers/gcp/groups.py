"""Read the instance groups behind a group's ID, with their members."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from google.cloud import compute_v1 as gce

from stepwell_providers.contract import TellUser
from stepwell_providers.gcp import names
from stepwell_providers.gcp.compute import Compute
from stepwell_providers.gcp.names import Ref
from stepwell_providers.values import ErrorReason, MachineState

RETIRED = " Its zone has left the spec, and it goes once it is empty."  # ends a description

_LEAVING = ("DELETING", "ABANDONING")
_CREATING = ("CREATING", "CREATING_WITHOUT_RETRIES", "RECREATING")
_STOPPED = ("", "PENDING", "PENDING_STOP", "STOPPING", "STOPPED", "TERMINATED", "DEPROVISIONING")


@dataclass(frozen=True, slots=True)
class Member:
    """A name in an instance group, with or without a VM."""

    ref: Ref
    url: str
    vm_id: int
    action: str
    state: MachineState | None  # None while no working VM has the name
    template: str
    errors: tuple[tuple[str, str], ...]  # the last attempt's codes and messages

    @property
    def wanted(self) -> bool:
        """Whether it counts towards the target size."""
        return self.action not in _LEAVING

    @property
    def unfilled(self) -> bool:
        return self.wanted and self.state is None

    @property
    def has_failed(self) -> bool:
        return self.unfilled and bool(self.errors)

    @property
    def is_being_made(self) -> bool:
        return self.action in _CREATING

    @property
    def is_recreating(self) -> bool:
        return self.action == "RECREATING"


@dataclass(frozen=True)
class Part:
    """One instance group of a group."""

    ref: Ref
    manager: gce.InstanceGroupManager
    members: Sequence[Member]
    minimum: int
    maximum: int
    # The other instance groups in its zone that, by their names, may be of the same GKE pool.
    namesakes: Sequence[gce.InstanceGroupManager]

    @property
    def desired(self) -> int:
        # The size and the members are read a moment apart. The larger errs towards buying less.
        return max(self.manager.target_size, sum(member.wanted for member in self.members))

    @cached_property
    def templates(self) -> frozenset[Ref]:
        """Those that it makes new VMs from: its main one, and a canary if it has one."""
        urls = [version.instance_template for version in self.manager.versions]
        return frozenset(map(Ref.parse, urls or [self.manager.instance_template]))

    def has_drifted(self, member: Member) -> bool:
        return bool(member.template) and Ref.parse(member.template) not in self.templates


def zones(manager: gce.InstanceGroupManager) -> list[str]:
    ref = Ref.parse(manager.self_link)
    if not ref.regional:
        return [ref.location]
    return sorted(names.last_segment(each.zone) for each in manager.distribution_policy.zones)


def growing(managers: Iterable[gce.InstanceGroupManager]) -> list[gce.InstanceGroupManager]:
    """Those that new machines go to. Of two in a zone, as in a blue-green upgrade, the newer."""
    managers = sorted(managers, key=lambda manager: manager.creation_timestamp)
    current = [m for m in managers if not m.description.endswith(RETIRED)] or managers
    return sorted({tuple(zones(m)): m for m in current}.values(), key=zones)


def aims_at_zones(managers: Iterable[gce.InstanceGroupManager]) -> bool:
    return all(len(zones(manager)) == 1 for manager in growing(managers))


def instance_name(manager: gce.InstanceGroupManager, token: str, number: int = 0) -> str:
    return f"{_base_name(manager)}-{names.digest(token, 8)}-{number}"


def is_named_by_stepwell(manager: gce.InstanceGroupManager, member: Member) -> bool:
    return bool(re.fullmatch(rf"{_base_name(manager)}-[0-9a-f]{{8}}-[0-9]+", member.ref.name))


def _base_name(manager: gce.InstanceGroupManager) -> str:
    return manager.base_instance_name.partition("-#")[0][:48]


def by_place(refs: Iterable[Ref]) -> dict[Ref, list[str]]:
    """Names by zone or region, as one list call covers each."""
    places: dict[Ref, list[str]] = {}
    for ref in refs:
        places.setdefault(ref._replace(name=""), []).append(ref.name)
    return places


def list_like(
    compute: Compute, place: Ref, wanted: Iterable[str]
) -> list[gce.InstanceGroupManager]:
    """The instance groups of these names, their namesakes, and perhaps others."""
    return compute.managers(place, map(names.pool_prefix, wanted))


def read(compute: Compute, group: str) -> list[Part]:
    places = by_place(names.split_group_id(group)).items()
    listed = {place: list_like(compute, place, wanted) for place, wanted in places}
    return parts(compute, group, listed)


def parts(
    compute: Compute, group: str, listed: Mapping[Ref, Sequence[gce.InstanceGroupManager]]
) -> list[Part]:
    found = [
        part(compute, manager, listed[ref._replace(name="")])
        for ref in names.split_group_id(group)
        for manager in listed[ref._replace(name="")]
        if manager.name == ref.name
    ]
    if not found:
        raise TellUser(ErrorReason.NOT_FOUND, f"the instance group {group} does not exist")
    return found


def part(
    compute: Compute,
    manager: gce.InstanceGroupManager,
    neighbours: Iterable[gce.InstanceGroupManager] = (),
) -> Part:
    ref = Ref.parse(manager.self_link)
    members = [
        _member(instance)
        for instance in compute.members(manager)
        # A standby pool is no part of the target size, and a queued request has no URL yet.
        if instance.instance and instance.target_status not in ("STOPPED", "SUSPENDED")
    ]
    prefix = names.pool_prefix(ref.name)
    namesakes = [
        n for n in neighbours if n.name != ref.name and names.pool_prefix(n.name) == prefix
    ]
    return Part(ref, manager, members, *_bounds(compute, manager, ref), namesakes)


def _bounds(compute: Compute, manager: gce.InstanceGroupManager, ref: Ref) -> tuple[int, int]:
    # Only an autoscaler holds bounds, and it keeps them when it is switched off.
    if (policy := compute.autoscaling(manager)) is not None:
        return policy.min_num_replicas, policy.max_num_replicas
    return 0, 2000 if ref.regional or names.is_gke(ref.name) else 1000


def _member(instance: gce.ManagedInstance) -> Member:
    errors = tuple((error.code, error.message) for error in instance.last_attempt.errors.errors)
    return Member(
        ref=Ref.parse(instance.instance),
        url=instance.instance,
        vm_id=instance.id,
        action=instance.current_action,
        state=machine_state(
            instance.current_action, instance.instance_status, failing=bool(errors)
        ),
        template=instance.version.instance_template,
        errors=errors,
    )


def machine_state(action: str, status: str, *, failing: bool) -> MachineState | None:
    if action in _LEAVING:
        return MachineState.LEAVING if status else None
    if action in _CREATING:
        # A doomed attempt shows a VM for a moment too. Only from STAGING on has it its hardware.
        exists = status == "RUNNING" or (status == "STAGING" and not failing)
        return MachineState.LIVE if exists else None
    if action == "NONE" and status in _STOPPED:
        return None  # preempted or stopped, and the group has yet to notice
    return MachineState.LIVE
