"""The one way in which a rule says that the author's workflow cannot go on."""

from tiphys.controller.expressions.errors import ExpressionError


class SpecError(Exception):
    """Its message becomes a node's, so it names the field or the reference."""


AUTHOR_ERRORS = (SpecError, ExpressionError)
