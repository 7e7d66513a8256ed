"""Phrases that several checks use."""

import difflib
from collections.abc import Collection

from tiphys.controller.expressions.errors import abridged

MOST_CANDIDATES = 100  # Comparing names is slow, and a large spec may have a fault in every step.
_LONGEST_NAME = 200


def quoted(text: object) -> str:
    return f"'{abridged(str(text), _LONGEST_NAME)}'"


def nearest(name: str, candidates: Collection[str], otherwise: str = "", likeness: float = 0.7) -> str:
    """A suggestion, if one of the candidates is close."""
    if len(candidates) > MOST_CANDIDATES or len(name) > _LONGEST_NAME:
        return otherwise
    by_spelling = {candidate.lower(): candidate for candidate in sorted(candidates)}
    close = difflib.get_close_matches(name.lower(), by_spelling, n=1, cutoff=likeness)
    return f"did you mean '{by_spelling[close[0]]}'?" if close else otherwise
