"""The provider contract, on EC2 Auto Scaling."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from stepwell_providers.aws import catalogue, created
from stepwell_providers.aws.adoption import locate
from stepwell_providers.aws.api import Api, ahead_of_polling, batches, side_by_side
from stepwell_providers.aws.asg import MOST_GROUPS, Asg, Asgs, not_found
from stepwell_providers.aws.drift import Drift
from stepwell_providers.aws.gaps import Gaps
from stepwell_providers.aws.instances import Instances
from stepwell_providers.aws.launching import Launcher
from stepwell_providers.aws.names import aws_part, group_id, instance_id, split_group_id
from stepwell_providers.aws.observing import Observer
from stepwell_providers.aws.prices import Prices
from stepwell_providers.aws.rolls import Rolls
from stepwell_providers.aws.shrinking import Shrinker
from stepwell_providers.aws.templates import Templates
from stepwell_providers.contract import CloudError, GroupSpec, Hooks, TellUser
from stepwell_providers.values import (
    CapacityType,
    Description,
    ErrorReason,
    Observation,
    Order,
    Price,
    Receipt,
)

_FRESH_SECONDS = 2  # how long an observation spares a synchronous launch its own reading


class AwsProvider:
    def __init__(self, hooks: Hooks) -> None:
        api = Api(hooks)
        self._gaps = Gaps()
        self._asgs = Asgs(api)
        self._templates = Templates(api, self._gaps)
        self._prices = Prices(api)
        self._instances = Instances(api, self._gaps)
        self._rolls = Rolls(self._asgs, self._gaps)
        self._drift = Drift(api, self._gaps)
        self._observer = Observer(self._asgs, self._gaps, self._instances, self._rolls, self._drift)
        self._launcher = Launcher(self._asgs, self._gaps, self._instances)
        self._shrinker = Shrinker(self._asgs, self._gaps, self._rolls)
        self._described: dict[str, Description] = {}
        self._observed: dict[str, tuple[float, Asg]] = {}  # with the time that the reading began
        self._changed_at: dict[str, float] = {}

    def describe(self, spec: GroupSpec) -> Description:
        aws = aws_part(spec)
        asg = locate(self._asgs, spec)
        _check(asg, spec)
        found, problems = self._priced(self._templates.describe(spec, asg), asg)
        self._rolls.ask(asg)
        self._drift.ask(asg)
        aims = len(asg.zones) == 1 or self._launcher.is_synchronous(asg)
        if not aims and set(found.zones) != set(asg.zones):
            problems.append(f"zones cannot be kept to: AWS launches in {', '.join(asg.zones)}")
        if aws.create:
            problems += created.held_back(asg, spec, aws.create)
        self._described[asg.id] = description = replace(
            found,
            aims_at_zones=aims,
            owned=aws.create is not None,
            degraded=(*found.degraded, *problems, *self._gaps.messages(asg.id, asg.region)),
        )
        return description

    def _priced(self, found: Description, asg: Asg) -> tuple[Description, list[str]]:
        region, types = asg.region, found.instance_types
        if found.capacity_type is not CapacityType.SPOT:
            prices, problems = self._prices.on_demand(region, types)
            return catalogue.priced(found, prices, {}), problems
        prices, problems = self._prices.spot(region, types, found.zones)
        on_demand: Mapping[str, Price] = catalogue.on_demand_prices(region, types)
        if asg.is_blended:
            on_demand, more = self._prices.on_demand(region, types)
            problems += more
        return catalogue.priced(found, prices, on_demand), problems

    def prepare(self, spec: GroupSpec) -> None:
        """Also lifts the scale-in protection of a past withdrawal, so call it now and then."""
        aws = aws_part(spec)
        if aws.create:
            catalogue.check_create(spec)
            self._templates.shapes(aws.region, spec.instance_types)
            asg = created.ensure(self._asgs, spec, aws.create)
        else:
            asg = locate(self._asgs, spec)
            _check(asg, spec)
        with self._changing(asg.id):
            self._shrinker.prepare(asg)

    def observe(self, groups: Sequence[str]) -> Mapping[str, Observation | CloudError]:
        names: defaultdict[str, list[str]] = defaultdict(list)
        for region, name in map(split_group_id, dict.fromkeys(groups)):
            names[region].append(name)
        reads = [(r, batch) for r in names for batch in batches(names[r], MOST_GROUPS)]
        answers: dict[str, Observation | CloudError] = {}
        outcomes = side_by_side(lambda read: self._observe_batch(*read), reads)
        for (region, batch), outcome in zip(reads, outcomes, strict=True):
            for name in batch:
                answers[group_id(region, name)] = (
                    outcome
                    if isinstance(outcome, CloudError)
                    else outcome.get(name) or not_found(region, name)
                )
        return answers

    def _observe_batch(
        self, region: str, names: Sequence[str]
    ) -> dict[str, Observation | CloudError]:
        began = time.monotonic()
        found = self._asgs.search(region, AutoScalingGroupNames=names)
        asgs = [asg for asg in found if not asg.deleting]
        self._observed.update({asg.id: (began, asg) for asg in asgs})
        self._instances.learn(region, asgs)
        busy = any(map(self._observer.needs_calls, asgs))
        outcomes = side_by_side(self._observe_one, asgs, threads=16 if busy else 1)
        return {asg.name: outcome for asg, outcome in zip(asgs, outcomes, strict=True)}

    def _observe_one(self, asg: Asg) -> Observation:
        described = self._described.get(asg.id)
        reserved = described is not None and described.capacity_type is CapacityType.RESERVED
        return self._observer.observe(asg, reserved=reserved)

    def launch(self, group: str, order: Order) -> Receipt:
        recent = self._recent_reading(group, order.base)
        allowed = self._described[group].zones if group in self._described else ()
        with self._changing(group), ahead_of_polling():
            asg = recent or self._asgs.read(group)
            zones = [zone for zone in asg.zones if zone in allowed] or asg.zones
            return self._launcher.launch(asg, order, zones, just_read=recent is None)

    def _recent_reading(self, group: str, size: int) -> Asg | None:
        """The last observation, if it shows this size and is too new to be worth repeating."""
        began, asg = self._observed.get(group, (0, None))
        since = max(self._changed_at.get(group, 0), time.monotonic() - _FRESH_SECONDS)
        return asg if asg and began > since and asg.size == size else None

    def withdraw(self, group: str, keep: Sequence[str] = (), *, only_failed: bool = False) -> None:
        if only_failed:
            return  # AWS tries a failed launch in another zone, so none has failed for good
        with self._changing(group), ahead_of_polling():
            asg = self._asgs.read(group)
            unlisted = {member.id for member in self._instances.unlisted(asg)}
            self._shrinker.withdraw(asg, {*map(instance_id, keep), *unlisted})

    def terminate(self, group: str, provider_ids: Sequence[str]) -> None:
        with self._changing(group), ahead_of_polling():
            self._shrinker.terminate(self._asgs.read(group), set(map(instance_id, provider_ids)))

    def release(self, spec: GroupSpec, *, delete: bool = False) -> None:
        with _unless_missing():
            asg = locate(self._asgs, spec)
            if delete and aws_part(spec).create:
                self._asgs.call(asg, "DeleteAutoScalingGroup", ForceDelete=True)
            else:
                self._shrinker.release(asg)
                self._launcher.release(asg)
            for part in (self._observer, self._instances, self._rolls, self._drift, self._launcher):
                part.forget(asg.id)
            for cache in (self._described, self._observed, self._changed_at):
                cache.pop(asg.id, None)

    @contextmanager
    def _changing(self, group: str) -> Iterator[None]:
        """No reading that began before this change ended may stand in for a new one."""
        try:
            yield
        finally:
            self._changed_at[group] = time.monotonic()


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except TellUser as error:
        if error.reason not in (
            ErrorReason.NOT_FOUND,
            ErrorReason.NOT_CREATED,
            ErrorReason.CONFLICT,
        ):
            raise


def _check(asg: Asg, spec: GroupSpec) -> None:
    """Refuse a group that Stepwell could not size."""
    _ = asg.weight  # raises if the group's size cannot be counted in machines
    if operator := asg.config.get("Operator", {}).get("Principal"):
        raise TellUser(
            ErrorReason.UNSUPPORTED, f"only {operator} may change Auto Scaling group {asg.name}"
        )
    if spec.zones and not set(spec.zones) & set(asg.zones):
        raise TellUser(
            ErrorReason.INVALID,
            f"zones: {asg.name} is in {', '.join(asg.zones)}, not in {', '.join(spec.zones)}",
        )
