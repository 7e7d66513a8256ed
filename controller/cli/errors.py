"""Turning expected errors into a one-line message and exit code 1."""

import contextlib
from collections.abc import Iterator

import click

from tiphys.controller.cli.render.terminal import printable
from tiphys.controller.model.events.codec import UnreadableEvent
from tiphys.store.errors import LogError


@contextlib.contextmanager
def one_line_errors(*also: type[Exception]) -> Iterator[None]:
    """Covers the log's errors and the types in `also`, even inside nested exception groups."""
    try:
        yield
    except Exception as error:
        found = _first_expected(error, (LogError, UnreadableEvent, *also))
        if found is None:
            raise
        raise click.ClickException(printable(str(found))) from None


def _first_expected(error: Exception, expected: tuple[type[Exception], ...]) -> Exception | None:
    if isinstance(error, ExceptionGroup):
        return next(filter(None, (_first_expected(inner, expected) for inner in error.exceptions)), None)
    return error if isinstance(error, expected) else None
