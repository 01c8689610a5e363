"""What one search for savings tells the next. It is not stored: losing it only delays a saving."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from stepwell.core.model.disruption import Destination
from stepwell.core.model.resources import Resources

Filling = Mapping[str, int]  # one node's pods, by shape key


class Quote(NamedTuple):
    """The solver's nodes for a trade: none if it does not pay."""

    coming: tuple[str, ...] = ()  # offerings, by name
    fillings: tuple[Filling, ...] = ()


Quotes = Mapping[Hashable, Quote]


class Standing(NamedTuple):
    """A trade whose nodes are marked. It is proposed again, whatever the search finds."""

    going: Mapping[str, Destination]  # by the node's name
    coming: tuple[str, ...]  # offerings, by name
    fillings: Sequence[Filling]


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
