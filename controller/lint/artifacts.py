"""Artifacts, wherever they are declared or passed."""

from typing import Any

from controller.lint.schema import REFUSED_STORES
from controller.model.artifacts import has_location, key_of


def is_located(written: dict[str, Any]) -> bool:
    """A key alone is enough: the repository gives the rest."""
    return bool(has_location(written) or key_of(written) or any(map(written.get, REFUSED_STORES)))
