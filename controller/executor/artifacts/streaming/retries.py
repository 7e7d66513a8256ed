"""Repeating a transfer whose connection broke."""

import time
from collections.abc import Callable
from typing import TypeVar

from tiphys.controller.executor.artifacts.errors import ConnectionBroke, TransferError

Result = TypeVar("Result")

_PAUSES = (0.1, 0.5, 1, 2, 4, 8)  # Seconds before each further try.


def repeated(transfer: Callable[[], Result]) -> Result:
    """Each try is from the start, since the content may have changed meanwhile."""
    for pause in _PAUSES:
        try:
            return transfer()
        except ConnectionBroke:
            time.sleep(pause)
    try:
        return transfer()
    except ConnectionBroke as error:
        raise TransferError(str(error)) from error  # So that no caller starts over.
