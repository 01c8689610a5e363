"""Add and remove machines by name. A resize would leave the choice of victim to the cloud."""

import itertools
import time
from collections.abc import Sequence

from stepwell_providers.gcp import groups, names, rolls
from stepwell_providers.gcp.compute import BATCH, Compute
from stepwell_providers.gcp.errors import OperationFailed, Refused
from stepwell_providers.gcp.failures import failure
from stepwell_providers.gcp.groups import Member, Part
from stepwell_providers.gcp.names import Ref
from stepwell_providers.values import Failure, FailureCause, Order, Receipt


def launch(compute: Compute, group: str, order: Order) -> Receipt:
    parts = groups.read(compute, group)
    growing = {manager.name for manager in groups.growing(part.manager for part in parts)}
    targets = [part for part in parts if part.ref.name in growing]
    shares, failures = _share(order, targets)
    accepted = sum(len(share) for _, share in shares)
    present = {member.ref.name for part in parts for member in part.members}
    # As with an absolute target, whatever raised the size since the order was decided counts.
    room = order.target - sum(part.desired for part in parts)
    for part, share in shares:
        batches = (share[start : start + BATCH] for start in range(0, len(share), BATCH))
        unsent = [name for batch in batches if present.isdisjoint(batch) for name in batch]
        share = unsent[: max(room, 0)]
        zone = groups.zones(part.manager)[0] if len(targets) > 1 else ""
        if excess := share[max(part.maximum - part.desired, 0) :]:
            message = f"{part.ref.name} may hold at most {part.maximum} instances"
            failures.append(Failure(FailureCause.QUOTA, message, time.time(), zone))
            accepted, share = accepted - len(excess), share[: -len(excess)]
        try:
            compute.create_instances(part.ref, share)
            room -= len(share)
        except Refused as error:
            refusal = failure(error.code, str(error), time.time(), zone)
            if not isinstance(error, OperationFailed) and refusal.cause is not FailureCause.QUOTA:
                raise
            failures.append(refusal)
            accepted -= len(share)
    return Receipt(accepted, tuple(failures))


def _share(
    order: Order, targets: Sequence[Part]
) -> tuple[list[tuple[Part, list[str]]], list[Failure]]:
    """Name the order's machines and deal them out. Only the order decides, so a repeat agrees."""
    aims = groups.aims_at_zones(part.manager for part in targets)
    index = {groups.zones(part.manager)[0]: i for i, part in enumerate(targets)}
    shares: list[tuple[Part, list[str]]] = [(part, []) for part in targets]
    failures = []
    numbers, turns = itertools.count(), itertools.count(order.base)
    for zone, count in sorted(order.zones.items()):
        if aims and zone and zone not in index:
            message = f"the group has no instance group in {zone}"
            failures.append(Failure(FailureCause.MISCONFIGURED, message, time.time(), zone))
            continue
        for _ in range(count):
            chosen = index[zone] if aims and zone else next(turns) % len(shares)
            part, share = shares[chosen]
            share.append(groups.instance_name(part.manager, order.token, next(numbers)))
    return [(part, share) for part, share in shares if share], failures


def withdraw(compute: Compute, group: str, keep: Sequence[str], *, only_failed: bool) -> None:
    """Compute Engine cannot delete a name only if it is still empty.

    So each attempt, in each instance group, deletes straight after reading.
    """

    def unwanted(part: Part) -> list[Member]:
        given_up = (m for m in part.members if (m.has_failed if only_failed else m.unfilled))
        found = [member for member in given_up if names.provider_id(member.ref) not in keep]
        found.sort(key=lambda member: not member.has_failed)
        above_minimum = sum(member.wanted for member in part.members) - part.minimum
        return found[: max(above_minimum, 0)]

    def attempt(ref: Ref) -> None:
        part = groups.part(compute, compute.manager(ref))
        if not rolls.is_rolling(compute, [part]):
            compute.delete_instances(ref, [member.url for member in unwanted(part)], once=True)

    parts = groups.read(compute, group)
    if rolls.is_rolling(compute, parts):
        return  # it began after the caller's last reading, and the empty names may be its own
    for part in filter(unwanted, parts):
        compute.api.retrying.copy()(attempt, part.ref)


def terminate(compute: Compute, group: str, provider_ids: Sequence[str]) -> None:
    chosen = set(provider_ids)
    for part in groups.read(compute, group):
        members = [member for member in part.members if member.wanted]
        doomed = [member for member in members if names.provider_id(member.ref) in chosen]
        # Compute Engine does not hold a minimum itself. Replacing first survives a crash.
        short = max(part.minimum - len(members) + len(doomed), 0)
        present = {member.ref.name for member in part.members}
        successors = (groups.instance_name(part.manager, member.url) for member in doomed)
        fresh = [name for name in successors if name not in present]
        compute.create_instances(part.ref, fresh[:short])
        compute.delete_instances(part.ref, [member.url for member in doomed])
