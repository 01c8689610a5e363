"""The kinds of value in a spec. Each is checked here and, by its schema, in the API server."""

import math
import re
from datetime import UTC, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from stepwell.core.model.groups import Share
from stepwell.manifests import quantity
from stepwell.manifests.errors import shown
from stepwell_providers.quantity import MAX_LENGTH, PATTERN
from stepwell_providers.spelling import suggestion

MOST_RATE = 1000
MOST_SLOTS = 100_000

_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = rf"^({_DNS_LABEL}([.]{_DNS_LABEL})*/)?{_WORD}$"
_KEY_LENGTH = 253 + 1 + 63
_SPELLING = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_KEY_SPELLING = f"an optional prefix such as example.com/, then {_SPELLING}"

_GO_SPAN = r"([0-9]{1,9}(?:[.][0-9]*)?|[.][0-9]+)(ms|s|m|h)"
_GO_DURATION = rf"0|(?:{_GO_SPAN})+"
# A spec takes the plainer of those, so that the API server's check is cheap.
_SPAN = r"([0-9]{1,6}(?:[.][0-9]{1,6})?)(ms|s|m|h)"
_DURATION = rf"^(0|({_SPAN}){{1,4}})$"
_NEVER = "Never"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PERCENT = r"^(100|[0-9]{1,2})%$"


def check_word(text: str, noun: str) -> str:
    """For what becomes a label's value, or the last part of its key."""
    if not re.fullmatch(_WORD, text):
        raise ValueError(f"{shown(text)} is not a valid {noun}; use {_SPELLING}")
    return text


def seconds(duration: object) -> float:
    """Of a duration as Go writes it, in hours down to milliseconds."""
    if isinstance(duration, str | int) and re.fullmatch(_GO_DURATION, text := str(duration)):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_GO_SPAN, text))
    raise _not_a_duration(duration)


def seconds_or_never(duration: str) -> float:
    return math.inf if duration == _NEVER else seconds(duration)


def _not_a_duration(value: object) -> ValueError:
    return ValueError(f"{shown(value)} is not a duration; write it as 90s, 10m, 1h30m or 48h")


def share(value: object) -> Share:
    if isinstance(value, str) and re.fullmatch(_PERCENT, value):
        return Share(int(value[:-1]), percent=True)
    if type(value) is int and value >= 0:
        return Share(value)
    raise ValueError(f"{shown(value)} is neither a number of nodes nor a percentage up to 100%")


def _key(text: str) -> str:
    if len(text.rpartition("/")[0]) > 253 or not re.fullmatch(_KEY, text):
        raise ValueError(f"{shown(text)} is not a valid key; use {_KEY_SPELLING}")
    return text


def _duration(value: object) -> object:
    if not (isinstance(value, str | int) and re.fullmatch(_DURATION, str(value))):
        raise _not_a_duration(value)
    return value


def _positive_duration(value: object) -> object:
    if not seconds(_duration(value)):
        raise ValueError(f"{shown(value)} must be longer than 0")
    return value


def _duration_or_never(value: object) -> object:
    try:
        return value if value == _NEVER else _positive_duration(value)
    except ValueError as error:
        raise ValueError(f"{error}; {_NEVER} turns it off") from None


def _share(value: object) -> object:
    share(value)
    return value


def _quantity(value: object) -> object:
    quantity.parse_millis(value)
    return value


def _storable(number: int) -> int:
    if abs(number) >= 2**63:
        raise ValueError(f"{shown(number)} is more than Kubernetes can store")
    return number


def _cron(line: str) -> str:
    problem = "write five fields: minute, hour, day of month, month and day of week"
    if len(line.split()) == 5:
        try:
            if next(CronSim(line, datetime(2000, 1, 1, tzinfo=UTC)), None):
                return line
            problem = "it never fires"
        except CronSimError as error:
            problem = str(error).lower()
            problem += " (a range cannot wrap: write FRI-MON as 5,6,0,1)" * ("-of-week" in problem)
    raise ValueError(f"{shown(line)} is not a valid cron line; {problem}")


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        # An abbreviation is one letter away from another zone's, and is no slip of the hand.
        places = [zone for zone in available_timezones() if "/" in zone or zone == name.upper()]
        mend = suggestion(name, places) or "; use a name such as Europe/Paris"
        raise ValueError(f"{shown(name)} is not a time zone{mend}") from None
    return name


def _schema(**keywords: Any) -> WithJsonSchema:
    return WithJsonSchema(keywords)


def _rule(rule: str, message: str) -> dict[str, Any]:
    return {"x-kubernetes-validations": [{"rule": rule, "message": message}]}


_INT_OR_STRING: dict[str, Any] = {"x-kubernetes-int-or-string": True}
# The only way for a CRD to take 1.5 as well as 2 and "1500m". Bounds apply by the value's type.
UNTYPED: dict[str, Any] = {"x-kubernetes-preserve-unknown-fields": True}
_VALID_KEYS = Field(
    max_length=256,
    json_schema_extra=_rule(f"self.all(k, k.matches('{_KEY}'))", f"a key is {_KEY_SPELLING}"),
)

Integer = Annotated[int, AfterValidator(_storable)]
# Nodes that are bought whatever the demand. Twenty times the most that Kubernetes supports.
Floor = Annotated[int, Field(ge=0, le=100_000)]
Count = Annotated[int, Field(ge=0), AfterValidator(_storable)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
# Far above any machine's, and low enough that the sum of a fleet's stays finite.
HourlyPrice = Annotated[Dollars, Field(le=10**9)]
Rate = Annotated[float, Field(ge=1, le=MOST_RATE, allow_inf_nan=False)]
Key = Annotated[
    str, AfterValidator(_key), _schema(type="string", pattern=_KEY, maxLength=_KEY_LENGTH)
]
Tag = Annotated[
    str,
    AfterValidator(lambda text: check_word(text, "tag")),
    _schema(type="string", pattern=f"^{_WORD}$"),
]
LabelValue = Annotated[
    str,
    AfterValidator(lambda text: text and check_word(text, "value")),
    _schema(type="string", pattern=f"^({_WORD})?$", maxLength=63),
]
LabelMap = Annotated[dict[Key, LabelValue], _VALID_KEYS]
Quantity = Annotated[
    str | int | float,
    PlainValidator(_quantity),
    _schema(**UNTYPED, pattern=PATTERN, maxLength=MAX_LENGTH, minimum=0),
]
ResourceList = Annotated[dict[Key, Quantity], Field(max_length=256)]
Duration = Annotated[
    str | int,
    PlainValidator(_duration),
    _schema(**_INT_OR_STRING, pattern=_DURATION, minimum=0, maximum=0),
]
PositiveDuration = Annotated[
    str,
    PlainValidator(_positive_duration),
    _schema(
        type="string",
        pattern=_DURATION,
        maxLength=64,
        **_rule("self.matches('[1-9]')", "must be longer than 0"),
    ),
]
DurationOrNever = Annotated[
    str,
    PlainValidator(_duration_or_never),
    _schema(
        type="string",
        pattern=f"^{_NEVER}$|{_DURATION}",
        maxLength=64,
        **_rule(f"self == '{_NEVER}' || self.matches('[1-9]')", "must be longer than 0"),
    ),
]
CountOrPercent = Annotated[
    str | int, PlainValidator(_share), _schema(**_INT_OR_STRING, pattern=_PERCENT, minimum=0)
]
Cron = Annotated[str, Field(max_length=256), AfterValidator(_cron)]
TimeZone = Annotated[str, Field(max_length=64), AfterValidator(_time_zone)]
