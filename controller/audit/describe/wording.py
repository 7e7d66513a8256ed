"""Moved to `model.wording`."""

from tiphys.controller.model.wording import (
    MAX_MESSAGE_LENGTH,
    MAX_NAMED,
    MAX_VALUE_LENGTH,
    PHASE_VERBS,
    clipped,
    counted,
    format_duration,
    format_value,
    joined,
    listed,
    sentence,
)

__all__ = [
    "MAX_MESSAGE_LENGTH",
    "MAX_NAMED",
    "MAX_VALUE_LENGTH",
    "PHASE_VERBS",
    "clipped",
    "counted",
    "format_duration",
    "format_value",
    "joined",
    "listed",
    "sentence",
]
