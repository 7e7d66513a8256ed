"""The errors by which a rule says that the workflow's author made a mistake."""

from tiphys.controller.expressions.errors import ExpressionError


class SpecError(Exception):
    """The spec cannot be run as written. The message becomes a node's, so it names the field or the reference."""


class AbsentOutput(SpecError):
    """Text reads an output of a step that never ran, and that has no default."""


AUTHOR_ERRORS = (SpecError, ExpressionError)
