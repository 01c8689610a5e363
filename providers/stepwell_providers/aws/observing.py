"""Turn groups into observations, asking for more only about a group that gives cause."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice

from stepwell_providers.aws.asg import Asg, Asgs, Member
from stepwell_providers.aws.drift import Drift, Sources
from stepwell_providers.aws.failures import FAILED, failed_launches
from stepwell_providers.aws.gaps import Gaps
from stepwell_providers.aws.instances import Instances
from stepwell_providers.aws.names import provider_id
from stepwell_providers.aws.rolls import Rolls
from stepwell_providers.contract import RetryLater, TellUser
from stepwell_providers.values import CapacityType, Failure, Machine, Observation

_RECENT = timedelta(minutes=15)
_MOST_FAILURES = 50  # the newest
_NO_FAILURES = "a failed launch is noticed only at provisionTimeout"


class Observer:
    def __init__(
        self, asgs: Asgs, gaps: Gaps, instances: Instances, rolls: Rolls, drift: Drift
    ) -> None:
        self._asgs = asgs
        self._gaps = gaps
        self._instances = instances
        self._rolls = rolls
        self._drift = drift
        self._last_failures: dict[str, tuple[Failure, ...]] = {}

    def needs_calls(self, asg: Asg) -> bool:
        try:
            return asg.desired > len(asg.live) or self._rolls.gives_cause(asg)
        except TellUser:  # its size cannot be counted, which `observe` reports of it alone
            return False

    def observe(self, asg: Asg, *, reserved: bool) -> Observation:
        """EC2 shows a machine under a billing reservation as on-demand, hence `reserved`."""
        asg = self._instances.with_unlisted(asg)
        steady = CapacityType.RESERVED if reserved else CapacityType.ON_DEMAND
        sources = self._drift.follow(asg)
        return Observation(
            desired=asg.desired,
            minimum=asg.minimum,
            maximum=asg.maximum,
            machines=tuple(self._machine(asg, each, steady, sources) for each in asg.members),
            failures=self._failures(asg),
            updating=self._rolls.follow(asg),
            rebalances=bool(asg.config.get("CapacityRebalance")),
            template=str(sources),
        )

    def forget(self, group: str) -> None:
        self._last_failures.pop(group, None)

    def _machine(self, asg: Asg, member: Member, steady: CapacityType, sources: Sources) -> Machine:
        capacity_type = launched_at = None
        if facts := self._instances.facts(asg, member):
            capacity_type = CapacityType.SPOT if facts.spot else steady
            # One from a warm pool may have been launched days before it was asked for.
            launched_at = None if asg.has_warm_pool else facts.launched_at
        return Machine(
            provider_id(member.zone, member.id),
            member.zone,
            member.state,
            capacity_type,
            launched_at,
            member.instance_type,
            sources.has_drifted(member),
        )

    def _failures(self, asg: Asg) -> tuple[Failure, ...]:
        if asg.desired <= len(asg.live):
            self.forget(asg.id)
            return ()
        with suppress(RetryLater):  # the sizes and machines are good without this news
            read = self._gaps.attempt(asg.id, _NO_FAILURES, lambda: self._read_failures(asg))
            self._last_failures[asg.id] = read or ()
        return self._last_failures.get(asg.id, ())

    def _read_failures(self, asg: Asg) -> tuple[Failure, ...]:
        since = datetime.now(UTC) - _RECENT
        filters = [
            {"Name": "Status", "Values": list(FAILED)},
            {"Name": "StartTimeLowerBound", "Values": [f"{since:%Y-%m-%dT%H:%M:%SZ}"]},
        ]
        activities = self._asgs.pages(
            asg,
            "DescribeScalingActivities",
            "Activities",
            Filters=filters,
            MaxRecords=_MOST_FAILURES,
        )
        return failed_launches(islice(activities, _MOST_FAILURES), asg.zones)
