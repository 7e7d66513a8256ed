"""ExpressionError, which callers see, and the internal Failure that becomes it."""

from collections.abc import Iterator
from contextlib import contextmanager

TOO_DEEP = "nested too deeply"
_MAX_QUOTED_LENGTH = 1000


class ExpressionError(Exception):
    """A condition or tag could not be parsed or evaluated. Its text is one line, meant for the workflow's author."""


class UnsupportedExpression(ExpressionError):
    """Tiphys lacks a function that it calls, or it is past a limit. Argo might have evaluated it."""


class Failure(Exception):
    """A reason, raised by code that does not know which source text it is working for."""

    def __init__(self, reason: str, position: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.position = position


class Unsupported(Failure):
    """A failure that becomes an `UnsupportedExpression`."""


def abridged(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


def explain(kind: str, source: str, failure: Failure) -> ExpressionError:
    location = "" if failure.position is None else f" at {_line_and_column(source, failure.position)}"
    reason = abridged(failure.reason, _MAX_QUOTED_LENGTH)
    message = f"Invalid {kind} '{abridged(source, _MAX_QUOTED_LENGTH)}': {reason}{location}"
    error = UnsupportedExpression if isinstance(failure, Unsupported) else ExpressionError
    return error(" ".join(message.splitlines()).encode(errors="replace").decode())


@contextmanager
def explained(kind: str, source: str) -> Iterator[None]:
    """Turn whatever goes wrong into an ExpressionError: no workflow's text may take a worker down."""
    try:
        yield
    except Failure as failure:
        raise explain(kind, source, failure) from None
    except RecursionError:
        raise explain(kind, source, Unsupported(TOO_DEEP)) from None
    except Exception as error:
        raise explain(kind, source, Failure(f"{type(error).__name__}: {error}")) from error


def _line_and_column(source: str, position: int) -> str:
    line = source.count("\n", 0, position) + 1
    column = position - source.rfind("\n", 0, position)
    return f"column {column}" if line == 1 else f"line {line}, column {column}"
