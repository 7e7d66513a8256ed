"""Turning what can go wrong into one line and an exit code."""

import contextlib
from collections.abc import Iterator

import click

from controller.model.codec import UnreadableEvent
from store.errors import LogError


@contextlib.contextmanager
def in_one_line(*also: type[Exception]) -> Iterator[None]:
    """For the log's errors, and those named, however many task groups they have passed through."""
    expected = (LogError, UnreadableEvent, *also)
    try:
        yield
    except expected as error:
        raise click.ClickException(str(error)) from None
    except ExceptionGroup as group:
        found: Exception | None = group.subgroup(expected)
        while isinstance(found, ExceptionGroup):
            found = found.exceptions[0]
        if found is None:
            raise
        raise click.ClickException(str(found)) from None
