"""What an eviction costs, and how long a saving must have been there to be worth it.

Waste that has lasted long is likely to last, and waste that has just appeared is often gone again
before a move could pay. So large savings are taken at once, and small ones in a quiet cluster.
"""

import math
from collections.abc import Iterable

from stepwell.core.model.pods import Pod

# Each eviction costs this many USD, and what the pod is worth for this many hours.
_FOR_ANY_POD, HOURS_OF_ITS_VALUE = 0.005, 1 / 6
# A move that pays for its evictions within this many hours waits no longer than any other.
_QUICK_PAYBACK = 1 / 3
LONGEST_WAIT = 36  # in usual waits: six hours by default


def price_of(pods: Iterable[Pod], value: float = 0) -> float:
    """In USD. `value` is what the pods are worth together, in USD an hour."""
    weights = [dearness(pod) for pod in pods]
    return sum(weights) * (_FOR_ANY_POD + HOURS_OF_ITS_VALUE * value / len(weights))


def waits_within_a_tier(price: float, saving: float) -> float:
    """In multiples of `scaleDown.after`. The pods may soon change, and the saving with them."""
    return min(LONGEST_WAIT, _slowness(price, saving) ** 2)


def waits_to_move_back(price: float, saving: float) -> float:
    """In multiples of `moveBackAfter`. A higher tier stays cheaper whatever the pods do."""
    return _slowness(price, saving)


def _slowness(price: float, saving: float) -> float:
    payback = price / saving if saving > 0 else math.inf
    return max(1, min(LONGEST_WAIT, payback / _QUICK_PAYBACK))


def dearness(pod: Pod) -> float:
    """1 for most pods. Each factor of a thousand in priority or deletion cost adds 1."""
    return 1 + (_digits(pod.shape.priority) + _digits(pod.users_deletion_cost)) / 3


def _digits(number: int) -> float:
    return math.log10(1 + max(0, number))
