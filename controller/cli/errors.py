"""Turning what can go wrong into one line and an exit code."""

import contextlib
from collections.abc import Iterator

import click

from tiphys.controller.cli.render.terminal import printable
from tiphys.controller.model.events.codec import UnreadableEvent
from tiphys.store.errors import LogError


@contextlib.contextmanager
def in_one_line(*also: type[Exception]) -> Iterator[None]:
    """For the log's errors, and those named, however many task groups they have passed through."""
    try:
        yield
    except Exception as error:
        found = _first(error, (LogError, UnreadableEvent, *also))
        if found is None:
            raise
        raise click.ClickException(printable(str(found))) from None


def _first(error: Exception, expected: tuple[type[Exception], ...]) -> Exception | None:
    if isinstance(error, ExceptionGroup):
        return next(filter(None, (_first(inner, expected) for inner in error.exceptions)), None)
    return error if isinstance(error, expected) else None
