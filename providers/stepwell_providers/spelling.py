"""Quotes what a user wrote, and guesses what they meant."""

import json
from collections.abc import Iterable
from difflib import get_close_matches


def quoted(text: str) -> str:
    """Cut short, and on one line."""
    return json.dumps(f"{text[:80]}..." if len(text) > 80 else text)


def nearest(word: str, choices: Iterable[str], *, cutoff: float) -> str | None:
    """`cutoff` is how alike the two must be, from 0 to 1. Case does not count."""
    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    found = get_close_matches(word[:100].strip().lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def suggestion(word: str, choices: Iterable[str], *, cutoff: float = 0.6) -> str:
    """The end of a message: the choice that the user probably meant, if any is near."""
    meant = nearest(word, choices, cutoff=cutoff)
    return f"; did you mean {meant}?" if meant else ""
