"""Parts of the findings' messages: quoted text, and "did you mean" suggestions."""

import difflib
from collections.abc import Collection

from tiphys.controller.expressions.errors import abridged

MAX_CANDIDATES = 100  # Comparing names is slow, and a large spec may have an error in every step.
_MAX_NAME_LENGTH = 200


def quoted(text: object) -> str:
    return f"'{abridged(str(text), _MAX_NAME_LENGTH)}'"


def did_you_mean(name: str, candidates: Collection[str], otherwise: str = "", min_similarity: float = 0.7) -> str:
    """A suggestion, if one of the candidates is spelt like `name`."""
    if len(candidates) > MAX_CANDIDATES or len(name) > _MAX_NAME_LENGTH:
        return otherwise
    by_spelling = {candidate.lower(): candidate for candidate in sorted(candidates)}
    close = difflib.get_close_matches(name.lower(), by_spelling, n=1, cutoff=min_similarity)
    return f"did you mean '{by_spelling[close[0]]}'?" if close else otherwise
