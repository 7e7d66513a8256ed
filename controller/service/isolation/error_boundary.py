"""Keeping a fault to the one object that caused it. Users write whole objects, status and all."""

import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, ParamSpec

from tiphys.store.errors import LogError

P = ParamSpec("P")

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def error_boundary(what: str) -> Iterator[None]:
    """Log whatever the block raises, and go on. A fault of the log is not one object's, so that ends the process."""
    try:
        yield
    except* LogError:
        raise
    except* Exception:
        logger.exception("%s failed", what)


def with_error_boundary(task: Callable[P, Awaitable[None]]) -> Callable[P, Coroutine[Any, Any, None]]:
    """For a task that serves one object, in a group that serves them all."""

    @functools.wraps(task)
    async def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with error_boundary(task.__qualname__):
            await task(*args, **kwargs)

    return run
