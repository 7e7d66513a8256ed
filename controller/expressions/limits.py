"""The limits on one evaluation, and its only outside inputs: the time and a random seed.

Cost is counted in steps, never in seconds, so an expression passes or fails alike on every machine and in every replay.
A step is about a microsecond of work. The running evaluation is kept in a context variable because every function that
walks a value has to charge it.
"""

import random
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import TypeVar

from tiphys.controller.expressions.errors import Unsupported

MAX_SOURCE_LENGTH = 1 << 20
MAX_CEL_LENGTH = 4096
MAX_TOKENS = 10_000
MAX_OPERATIONS = 2_000  # operators, calls and operands; parsing their CEL is what takes time
MAX_NESTING = 150
MAX_STEPS = 400_000
MAX_STRING_LENGTH = 4 << 20
MAX_ITEMS = 200_000
CACHE_BYTES = 32 << 20

_ENTRY_BYTES = 1000
_DENSE_LENGTH = 16_000  # The limits on tokens keep a longer text from being all operators.
_SPARSE_GROWTH = 32

Parsed = TypeVar("Parsed")


class LimitExceeded(Unsupported):
    """Never absorbed, not even by functions that otherwise swallow errors."""


@dataclass
class Evaluation:
    """The step budget, the time and the random seed of one evaluation."""

    now: float = 0.0
    seed: str = ""
    steps_left: int = MAX_STEPS
    _charged: set[str] = field(default_factory=set)

    @cached_property
    def random(self) -> random.Random:
        return random.Random(self.seed.encode(errors="replace"))

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise LimitExceeded(f"evaluation takes more than the limit of {MAX_STEPS:,} steps")

    def spend_once(self, what: str, steps: int) -> None:
        """For work that a process-wide cache may spare: the count must not depend on that cache."""
        if what not in self._charged:
            self._charged.add(what)
            self.spend(steps)


_running: ContextVar[Evaluation | None] = ContextVar("evaluation", default=None)


@contextmanager
def metered(now: float = 0.0, seed: str = "", spent: Callable[[int], None] | None = None) -> Iterator[None]:
    """Runs the block as one evaluation. `spent` is called with the steps that it took, even if it fails."""
    evaluation = Evaluation(now, seed)
    token = _running.set(evaluation)
    try:
        yield
    finally:
        _running.reset(token)
        if spent:
            spent(MAX_STEPS - max(evaluation.steps_left, 0))


def running() -> Evaluation:
    return _running.get() or Evaluation()


def spend(steps: int) -> None:
    """Free outside an evaluation, where the engine itself formats values."""
    if evaluation := _running.get():
        evaluation.spend(steps)


def cached(parse: Callable[[str], Parsed], growth: int = 200, max_bytes: int = CACHE_BYTES) -> Callable[[str], Parsed]:
    """An LRU cache of parsed texts, bounded in bytes. A character of a short text is taken to need `growth` bytes."""
    known = OrderedDict[str, Parsed]()
    used = 0

    def size(source: str) -> int:
        return _ENTRY_BYTES + growth * min(len(source), _DENSE_LENGTH) + _SPARSE_GROWTH * len(source)

    @wraps(parse)
    def parse_once(source: str) -> Parsed:
        nonlocal used
        if source in known:
            known.move_to_end(source)
            return known[source]
        known[source] = parsed = parse(source)
        used += size(source)
        while used > max_bytes and len(known) > 1:
            used -= size(known.popitem(last=False)[0])
        return parsed

    return parse_once


def check_operations(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise LimitExceeded(f"longer than the limit of {MAX_OPERATIONS:,} operators and operands")


def check_source(source: str) -> None:
    if len(source) > MAX_SOURCE_LENGTH:
        raise LimitExceeded(f"longer than the limit of {MAX_SOURCE_LENGTH:,} characters")


def check_length(length: int) -> None:
    """Call it before building a string that can be much longer than its ingredients."""
    if length > MAX_STRING_LENGTH:
        raise LimitExceeded(f"a string would be longer than the limit of {MAX_STRING_LENGTH:,} characters")


def check_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise LimitExceeded(f"a list would be longer than the limit of {MAX_ITEMS:,} items")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitExceeded(f"nested more deeply than the limit of {MAX_NESTING} levels")
