"""Fill one order by LaunchInstances, which takes one zone and 100 machines a call.

AWS replays its first answer to a token, even an answer that only says "try again". So each part
of an order has a series of tokens, and moves to the next only after such an answer. Every process
derives the same series and reads the same answers, so none can buy a part twice.
"""

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stepwell_providers.aws.api import Reply, side_by_side
from stepwell_providers.aws.asg import Asg, Asgs, Member
from stepwell_providers.aws.failures import (
    cause_of,
    is_passing,
    is_throttling,
    is_zonal,
    most_telling,
)
from stepwell_providers.aws.gaps import is_lasting
from stepwell_providers.contract import CloudError, RetryLater, TellUser, Throttled
from stepwell_providers.values import ErrorReason, Failure, FailureCause, Order

_MOST_MACHINES = 100  # in one call
_TOKENS_AT_ONCE = 2  # further ones wait until the caller repeats the order


class Refused(Exception):
    """AWS turned down synchronous launches, and no call is left in doubt."""

    def __init__(self, error: CloudError) -> None:
        self.error = error


class _Ask(NamedTuple):
    zone: str
    machines: int
    seed: str  # of its tokens


@dataclass
class _Progress:
    tokens_spent: int = 0
    launched: list[Member] = field(default_factory=list)
    shortfall: str | None = None  # AWS's words; set, if only to "", once its answer is final


class Purchase:
    """After an error, `fill` carries on from where it stopped."""

    def __init__(self, asgs: Asgs, asg: Asg, order: Order) -> None:
        self.order = order
        self._asgs = asgs
        self._asg = asg
        self._progress: defaultdict[_Ask, _Progress] = defaultdict(_Progress)

    @property
    def launched(self) -> list[Member]:
        return [member for progress in self._progress.values() for member in progress.launched]

    def fill(
        self, aimed: Counter[str], anywhere: int, zones: Sequence[str]
    ) -> tuple[int, list[Failure]]:
        """Ask all zones at once; what may go anywhere then moves on to those that still deliver."""
        got: Counter[str] = Counter()
        errors: dict[str, str] = {}
        wanted = aimed.total() + anywhere
        asked = aimed + _spread(anywhere, zones, self.order.base)
        for turn in range(len(zones)):
            delivered, failed = self._ask(_cut(asked, f"{self.order.token}/{turn}"))
            got += delivered
            errors |= failed
            left = anywhere - (got - aimed).total()
            others = [zone for zone in zones if zone not in errors]
            if left <= 0 or not others or not all(map(is_zonal, errors.values())):
                break
            asked = _spread(left, others, self.order.base)
        if got.total() >= wanted:
            return got.total(), []
        some_zone_works = not errors.keys() >= {*zones, *aimed}
        now = time.time()
        return got.total(), [
            Failure(
                cause_of(words), words, now, zone if some_zone_works and is_zonal(words) else ""
            )
            for zone, words in errors.items()
        ]

    def _ask(self, asks: Sequence[_Ask]) -> tuple[Counter[str], dict[str, str]]:
        """Machines by zone, and AWS's words for each zone that fell short."""
        parts = [(ask, self._progress[ask]) for ask in asks]
        unanswered = [(ask, progress) for ask, progress in parts if progress.shortfall is None]
        outcomes = side_by_side(lambda part: self._pursue(*part), unanswered)
        self._raise_worst([each for each in outcomes if isinstance(each, CloudError)])
        delivered: Counter[str] = Counter()
        errors = {}
        for ask, progress in parts:
            delivered[ask.zone] += len(progress.launched)
            if progress.shortfall:
                errors[ask.zone] = progress.shortfall
        return delivered, errors

    def _pursue(self, ask: _Ask, progress: _Progress) -> None:
        for _ in range(_TOKENS_AT_ONCE):
            launched, words = self._send(ask, progress)
            if not launched and cause_of(words) is FailureCause.FORBIDDEN:
                raise TellUser(ErrorReason.FORBIDDEN, words)
            progress.tokens_spent += 1
            progress.launched += launched
            if len(progress.launched) >= ask.machines:
                progress.shortfall = ""
                return
            if not is_passing(words):
                progress.shortfall = words or "AWS launched too few machines and gave no reason"
                return
            if is_throttling(words):
                self._asgs.api.slow_down(self._asg.region)
        raise Throttled(words) if is_throttling(words) else RetryLater(words)

    def _send(self, ask: _Ask, progress: _Progress) -> tuple[list[Member], str]:
        reply = self._asgs.call(
            self._asg,
            "LaunchInstances",
            RequestedCapacity=(ask.machines - len(progress.launched)) * self._asg.weight,
            AvailabilityZones=[ask.zone],
            ClientToken=_token(ask.seed, progress.tokens_spent),
            RetryStrategy="none",
        )
        launched = [
            Member(instance_id, ask.zone, "Pending", instance_type=each.get("InstanceType", ""))
            for each in reply.get("Instances", ())
            for instance_id in each.get("InstanceIds", ())
        ]
        return launched, most_telling(map(_words, reply.get("Errors", ())))

    def _raise_worst(self, errors: Sequence[CloudError]) -> None:
        if not errors:
            return
        doubtful = [e for e in errors if isinstance(e, RetryLater) and not is_lasting(e)]
        if not doubtful:
            raise Refused(errors[0])
        if not self.launched and all(isinstance(error, Throttled) for error in doubtful):
            raise doubtful[0]
        raise RetryLater(str(doubtful[0])) from doubtful[0]


def _words(error: Reply) -> str:
    return ": ".join(filter(None, map(error.get, ("ErrorCode", "ErrorMessage"))))


def _spread(count: int, zones: Sequence[str], start: int) -> Counter[str]:
    """Evenly, starting further on as the group grows, so that small orders take turns."""
    return Counter(zones[(start + index) % len(zones)] for index in range(count))


def _cut(asked: Mapping[str, int], seed: str) -> list[_Ask]:
    return [
        _Ask(zone, min(count - done, _MOST_MACHINES), f"{seed}/{zone}/{done}")
        for zone, count in asked.items()
        for done in range(0, count, _MOST_MACHINES)
    ]


def _token(seed: str, spent: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{seed}/{spent}" if spent else seed))
