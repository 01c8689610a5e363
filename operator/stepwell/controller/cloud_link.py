"""One NodeGroup's line to its cloud group: what was last read, and what is under way."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from stepwell.core.model.snapshot import Answer, CloudFault, CloudView, FaultKind
from stepwell_providers.contract import CloudError, GroupSpec, TellUser, Throttled
from stepwell_providers.values import Description, ErrorReason, Observation

log = structlog.get_logger()

_LONGEST_PAUSE = 15


class Prepared(NamedTuple):
    """The cloud group whose settings Stepwell has changed."""

    spec: GroupSpec
    cloud_id: str  # empty if it had yet to be created


@dataclass(slots=True, eq=False)
class CloudLink:
    """Written by jobs and read by passes, both under `CloudReads.lock`."""

    spec: GroupSpec
    loading_since: float
    description: Description | None = None
    observation: Observation | None = None
    answer: Answer | None = None
    # Why the latest call of each kind failed.
    describe_error: CloudFault | None = None
    observe_error: CloudFault | None = None
    prepare_error: CloudFault | None = None
    change_error: CloudFault | None = None

    cannot_terminate: str = ""  # why the cloud refused a termination, until one works

    describing: bool = False
    observing: bool = False
    changing: bool = False
    # Counts changes, so that a read which overlapped one is not taken for its result.
    epoch: int = 0
    describe_at: float = -math.inf
    observed_at: float = -math.inf
    prepare_at: float = -math.inf
    retry_at: float = -math.inf
    prepared: Prepared | None = None
    has_launched: bool = False
    detaching_since: dict[str, float] = field(default_factory=dict)

    def view(self) -> CloudView:
        read_fault = self.describe_error or self.observe_error
        if read_fault and read_fault.reason == ErrorReason.NOT_CREATED:
            read_fault = self.prepare_error or CloudFault(
                FaultKind.LOADING, read_fault.since, read_fault.reason
            )
        elif self.prepare_error and self.prepare_error.reason == ErrorReason.CONFLICT:
            read_fault = self.prepare_error
        elif not read_fault and not self.observation:
            read_fault = CloudFault(FaultKind.LOADING, self.loading_since)
        return CloudView(
            description=self.description,
            observation=self.observation,
            read_fault=read_fault,
            write_fault=self.change_error,
            unprepared=self.prepare_error.message if self.prepare_error else "",
            cannot_terminate=self.cannot_terminate,
            busy=self.changing,
            answer=self.answer,
        )

    def failed(self, error: Exception, earlier: CloudFault | None, now: float) -> CloudFault:
        """Log a failure once, and keep the time when its run began."""
        fault, reason = FaultKind.UNREACHABLE, ""
        if isinstance(error, TellUser):
            fault, reason = FaultKind.BROKEN, error.reason
        elif isinstance(error, Throttled):
            fault = FaultKind.THROTTLED
        if earlier and (earlier.kind, earlier.reason) == (fault, reason):
            return earlier
        if reason != ErrorReason.NOT_CREATED:
            unexpected = None if isinstance(error, CloudError) else error
            name = self.spec.name
            log.warning("cloud call failed", group=name, error=str(error), exc_info=unexpected)
        return CloudFault(fault, earlier.since if earlier else now, reason, str(error))


def pause(error: CloudFault, now: float) -> float:
    """Before the next try: short at first, and longer the longer the trouble lasts."""
    return min(max((now - error.since) / 2, 0.5), _LONGEST_PAUSE)
