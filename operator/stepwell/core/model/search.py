"""What one search for savings tells the next. None of it is stored: losing it only delays."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from msgspec import Struct

from stepwell.core.model.disruption import Destination
from stepwell.core.model.resources import Resources

# For each trade that the solver has priced, the offerings to buy by name: none if it does not pay.
Quotes = Mapping[Hashable, tuple[str, ...]]


class Standing(NamedTuple):
    """A trade whose nodes are marked. It is proposed again, whatever the search finds."""

    going: Mapping[str, Destination]  # by the node's name
    coming: tuple[str, ...]  # offerings, by name
    fills_gaps: bool


class Stillness(NamedTuple):
    requested: Resources  # by the node's pods, when it was last looked at
    since: float


class Search(Struct, frozen=True):
    # A large cluster is examined a part at a time, in rounds.
    cursor: int = 0  # where the next pass goes on, or 0 if the round is over
    next_round_at: float = math.inf  # going by the parts examined so far
    quotes: Quotes = {}
    standing: tuple[Standing, ...] = ()
    stillness: Mapping[str, Stillness] = {}  # by node UID
