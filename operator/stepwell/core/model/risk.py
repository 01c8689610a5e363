"""What a group's interruptions add up to, and how that fades.

A pool is a group, or one zone of a group that can be aimed. Its weight is about the share of its
machines that the cloud has lately taken or warned about. The weight is stored with its time and
halves from there, so every deadline is known in advance and fading needs no write.

    calm --FLAGGED--> last in its tier, and no trade buys it --AVOIDED--> after every other tier
"""

import math
from typing import NamedTuple

from stepwell.core.model.memory import GroupMemory, Interruptions

HALF_LIFE = 30 * 60
FLAGGED, AVOIDED = 0.25, 0.5


class Risk(NamedTuple):
    zone: str  # empty for the whole group
    flagged_until: float = 0
    avoided_until: float = 0

    def level(self, now: float) -> int:
        """Zero for a calm pool, and one more for each doubling of its weight."""
        return max(0, math.ceil((self.flagged_until - now) / HALF_LIFE))


CALM = Risk("")


def weight_at(record: Interruptions, now: float) -> float:
    return record.weight * math.exp2(-max(0, now - record.at) / HALF_LIFE)


def has_a_pool_in_each_zone(memory: GroupMemory) -> bool:
    description = memory.description
    return bool(description and description.aims_at_zones and len(description.zones) > 1)


def risks_of(memory: GroupMemory) -> dict[str, Risk]:
    """By zone, for the pools that have a record."""
    risks = {
        record.zone: Risk(record.zone, _fades_to(FLAGGED, record), _fades_to(AVOIDED, record))
        for record in memory.interruptions
    }
    if "" in risks and has_a_pool_in_each_zone(memory):
        # One bad zone says nothing of the others, so the group is blamed only while two are.
        ends = sorted(risk.flagged_until for risk in risks.values() if risk.zone)
        two_flagged_until = ends[-2] if len(ends) > 1 else 0
        risks[""] = Risk(
            "",
            min(risks[""].flagged_until, two_flagged_until),
            min(risks[""].avoided_until, two_flagged_until),
        )
    return risks


def _fades_to(threshold: float, record: Interruptions) -> float:
    """When the weight falls to the threshold, or zero if it was never above it."""
    if record.weight <= threshold:
        return 0
    return record.at + HALF_LIFE * math.log2(record.weight / threshold)
