"""Spares a pass the work that the last one did on the very same values.

Core values never change in place, and are rebuilt only when their object does. So identity tells
that an answer still holds, at far less cost than equality.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")


class Memo:
    """Keeps only what its own pass asked for, so it never outgrows the cluster."""

    def __init__(self, earlier: "Memo | None" = None) -> None:
        # The arguments are kept too, so that their identities cannot pass to other values.
        self._answers: dict[Hashable, tuple[Any, object]] = {}
        self._earlier = earlier._answers if earlier else {}

    def __call__(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """The function must be pure, and nobody may change what it returns."""
        key = function, *map(id, arguments)
        known = self._earlier.get(key) or self._answers.get(key)
        if known is None:
            known = function(*arguments), arguments
        self._answers[key] = known
        answer: T = known[0]
        return answer

    def __eq__(self, other: object) -> bool:
        """No decision depends on what it holds."""
        return isinstance(other, Memo)
