"""Follows a group's order from intent to machines, or to a back-off.

    intent --answer--> accepted --listed by the cloud--> (done)
       '--no answer: observed, then sent again with the same token

Whatever the cloud then desires but lacks is *unfilled*, whoever asked for it. It counts as
upcoming until it fails or expires; then it is withdrawn, and the pods move down the ladder. A
failure in one zone costs only that zone's part, and nothing is withdrawn from a group that its
owner is rolling.
"""

import dataclasses
import math
from collections.abc import Iterator

from msgspec.structs import replace

from stepwell.core.model.groups import Group
from stepwell.core.model.memory import GroupMemory, OpenOrder, Unfilled
from stepwell.core.model.snapshot import CloudFault, CloudView, FaultKind
from stepwell.core.model.text import duration
from stepwell_providers.values import (
    ErrorReason,
    Failure,
    FailureCause,
    Observation,
    Order,
    Receipt,
)

# A failure is remembered this long past its back-off, to double the next and to probe first.
FORGET_AFTER = 6 * 3600
# A cloud that cannot be reached is waited for this long. One that throttles gets provisionTimeout.
PATIENCE = 30
# A cloud that has failed in one zone gets this long to bring a machine from another.
OTHER_ZONES_PATIENCE = 30
# How long a cloud's listing may lag its own answer.
LISTING_LAG = 60
# Falling back waits for the withdrawal, so that both groups do not deliver, but only this long.
WITHDRAWAL_GRACE = 15
# A failure counts from just before our own order, or well before a gap that we merely noticed.
CLOCK_SKEW, _NOTICE_LAG = 5, 120


def follow(
    group: Group, view: CloudView, memory: GroupMemory, now: float
) -> tuple[GroupMemory, list[Failure]]:
    """Fold what the cloud has said into memory. Returns the failures that are news."""
    failures: list[Failure] = []
    ordered_at = memory.request.at if memory.request else None
    if memory.request:
        opened, failures = _follow_order(group, view, memory.request, now)
        # The cloud's history will list the failures that its answer has just named.
        latest = max([memory.last_failure_at, *(failure.at for failure in failures)])
        memory = replace(memory, request=opened, last_failure_at=latest)
        failures = _as_final(failures, memory)
    if view.observation:
        memory, late = _follow_unfilled(group, view.observation, memory, ordered_at, now)
        failures += late
    if any(backoff.until + FORGET_AFTER <= now for backoff in memory.backoffs):
        kept = tuple(b for b in memory.backoffs if b.until + FORGET_AFTER > now)
        memory = replace(memory, backoffs=kept)
    return memory, failures


def _follow_order(
    group: Group, view: CloudView, opened: OpenOrder, now: float
) -> tuple[OpenOrder | None, list[Failure]]:
    """Returns None for an order that is over."""
    failures: list[Failure] = []
    if opened.accepted is None and view.answer and view.answer.token == opened.order.token:
        receipt = view.answer.receipt
        if receipt is None:
            return None, []
        opened = replace(opened, accepted=receipt.accepted, answered_at=now)
        failures = _shortfall(opened.order, receipt, now)
    if view.read_fault or view.observation is None:
        return opened, failures  # only a read can tell what it bought
    if opened.answered_at is None:
        return _follow_unanswered(group, view, view.observation, opened, now)
    is_listed = view.observation.size >= promised_size(opened)
    if is_listed or now >= opened.answered_at + LISTING_LAG:
        return None, failures
    return opened, failures


def _shortfall(order: Order, receipt: Receipt, now: float) -> list[Failure]:
    if receipt.accepted < order.count and not receipt.failures:
        return [Failure(FailureCause.UNKNOWN, "the cloud launched fewer than asked", now)]
    return list(receipt.failures)


def _follow_unanswered(
    group: Group, view: CloudView, seen: Observation, opened: OpenOrder, now: float
) -> tuple[OpenOrder | None, list[Failure]]:
    if view.busy:
        return opened, []
    if seen.size >= opened.order.target:
        return None, []  # only the answer was lost
    # The fresh read is the proof that the call bought nothing unseen.
    if failure := _failure_of_call(group, view.write_fault, opened, now):
        return None, [failure]
    return opened, []


def _failure_of_call(
    group: Group, fault: CloudFault | None, opened: OpenOrder, now: float
) -> Failure | None:
    if fault and fault.kind is FaultKind.BROKEN:
        is_forbidden = fault.reason == ErrorReason.FORBIDDEN
        cause = FailureCause.FORBIDDEN if is_forbidden else FailureCause.MISCONFIGURED
        return Failure(cause, fault.message, now)
    if fault and fault.kind is FaultKind.UNREACHABLE and now >= fault.since + PATIENCE:
        return Failure(FailureCause.UNKNOWN, fault.message, now)
    if now >= opened.at + group.scale_up.provision_timeout:
        return _silence(group, now)
    return None


def _silence(group: Group, now: float) -> Failure:
    waited = duration(group.scale_up.provision_timeout)
    return Failure(FailureCause.SILENT, f"no machine came within {waited}", now)


def _follow_unfilled(
    group: Group, seen: Observation, memory: GroupMemory, ordered_at: float | None, now: float
) -> tuple[GroupMemory, list[Failure]]:
    if seen.desired <= seen.live:
        return (replace(memory, unfilled=None) if memory.unfilled else memory), []
    since = now if ordered_at is None else ordered_at
    unfilled = replace(memory.unfilled or Unfilled(since, since), machines=seen.desired - seen.live)
    if ordered_at is not None:
        unfilled = replace(unfilled, ordered=True)
    if unfilled.in_part and not seen.failed:  # the failed machines have been withdrawn
        unfilled = replace(unfilled, given_up_at=None, in_part=False)
    if unfilled.given_up_at is not None and not unfilled.in_part:
        return replace(memory, unfilled=unfilled), []
    failures = _new_failures(seen, unfilled, memory.last_failure_at)
    latest = max([memory.last_failure_at, *(failure.at for failure in failures)])
    if now >= unfilled.moved_at + group.scale_up.provision_timeout:
        unfilled = replace(unfilled, given_up_at=now, in_part=False)
        failures = _as_final(failures, memory) or [_silence(group, now)]
    elif seen.failed is None:
        unfilled, failures = _follow_retries(seen, unfilled, failures, memory, now)
    elif failures:
        unfilled = replace(unfilled, given_up_at=now, in_part=True)
        failures = _as_final(failures, memory)
    return replace(memory, unfilled=unfilled, last_failure_at=latest), failures


def _follow_retries(
    seen: Observation, unfilled: Unfilled, failures: list[Failure], memory: GroupMemory, now: float
) -> tuple[Unfilled, list[Failure]]:
    """For a cloud that tries another zone after a failure: wait while one is left that may work."""
    if failures:
        failed_in = {failure.zone: now for failure in failures} | dict(unfilled.failed_in)
        unfilled = replace(unfilled, failed_in=failed_in)
    if not unfilled.failed_in:
        return unfilled, []
    zones = memory.description.zones if memory.description else ()
    is_hopeless = "" in unfilled.failed_in or unfilled.failed_in.keys() >= set(zones)
    if not is_hopeless and now < _retries_end(unfilled):
        return unfilled, failures
    # The group has failed as a whole, though its latest failure may not be news.
    known = failures or seen.failures
    latest = max(known, key=lambda failure: failure.at, default=None)
    cause = latest or Failure(FailureCause.UNKNOWN, "no other zone delivered", now)
    of_the_group = [failure for failure in failures if not failure.zone]
    return replace(unfilled, given_up_at=now), of_the_group or [dataclasses.replace(cause, zone="")]


def _retries_end(unfilled: Unfilled) -> float:
    return max(unfilled.moved_at, *unfilled.failed_in.values()) + OTHER_ZONES_PATIENCE


def _as_final(failures: list[Failure], memory: GroupMemory) -> list[Failure]:
    """Where a new order could not avoid the zone that failed, the whole group has failed."""
    if memory.description and memory.description.aims_at_zones:
        return failures
    return [dataclasses.replace(failure, zone="") for failure in failures]


def _new_failures(seen: Observation, unfilled: Unfilled, known_until: float) -> list[Failure]:
    earliest = unfilled.since - (CLOCK_SKEW if unfilled.ordered else _NOTICE_LAG)
    return [each for each in seen.failures if each.at > known_until and each.at >= earliest]


def promised_size(opened: OpenOrder | None) -> int:
    """The size that the open order takes its group to, or 0 if no order is open."""
    if opened is None:
        return 0
    order = opened.order
    return order.target if opened.accepted is None else order.base + opened.accepted


def _given_up(seen: Observation, memory: GroupMemory) -> int:
    """How many of the machines that the group lacks are no longer expected."""
    unfilled, lacking = memory.unfilled, seen.size - seen.live
    if not unfilled or unfilled.given_up_at is None:
        return 0
    return min(seen.failed or 0, lacking) if unfilled.in_part else lacking


def withdrawable(seen: Observation, memory: GroupMemory) -> int:
    """How many given-up machines can be cancelled without passing the cloud group's minimum."""
    if seen.updating:
        return 0  # they may be the surge of its owner's update
    return max(0, min(_given_up(seen, memory), seen.desired - seen.minimum))


def awaits_withdrawal(seen: Observation, memory: GroupMemory, now: float) -> bool:
    given_up_at = memory.unfilled.given_up_at if memory.unfilled else None
    return bool(withdrawable(seen, memory)) and now < (given_up_at or 0) + WITHDRAWAL_GRACE


def awaited(group: Group, seen: Observation, memory: GroupMemory, now: float) -> int:
    """How many machines that do not exist yet are still expected."""
    opened, beyond = memory.request, 0
    if opened and now < opened.at + group.scale_up.provision_timeout:
        beyond = max(0, promised_size(opened) - seen.size)
    in_withdrawal = withdrawable(seen, memory) if awaits_withdrawal(seen, memory, now) else 0
    return beyond + seen.size - seen.live - _given_up(seen, memory) + in_withdrawal


def deadlines(group: Group, view: CloudView, memory: GroupMemory) -> Iterator[float]:
    """Every time at which something above changes with no word from the cloud."""
    timeout = group.scale_up.provision_timeout
    if opened := memory.request:
        yield opened.at + timeout
        yield math.inf if opened.answered_at is None else opened.answered_at + LISTING_LAG
    if unfilled := memory.unfilled:
        if unfilled.given_up_at is not None:
            yield unfilled.given_up_at + WITHDRAWAL_GRACE
        elif unfilled.failed_in:
            yield _retries_end(unfilled)
        if unfilled.is_awaited:
            yield unfilled.moved_at + timeout
    for fault in (view.read_fault, view.write_fault):
        if fault:
            yield from (fault.since + PATIENCE, fault.since + timeout)
