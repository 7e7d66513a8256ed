"""The parts of an index entry, as they are stored. A change to any needs a migration that empties the index."""

import struct
import sys
from array import array
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from tiphys.controller.model.phases import Phase

# An entry's numbers are these two, then the duration of each step that passed, then the digest of each one's inputs.
FINISHED, DURATION, FIRST_STEP = range(3)


class RunCause(Struct, frozen=True, gc=False):
    """A `Cause` whose kind may be one that only a later release knows."""

    kind: str
    subject: str
    node: str
    text: str


class Details(Struct, frozen=True, omit_defaults=True, gc=False):
    cause: RunCause | None = None
    fault: str = ""  # Why its events could not be indexed. It then has no layout.


class StepCount(Struct, frozen=True, array_like=True, gc=False):
    """How often a step ended each way in one run, after any retries. Each item of a loop counts."""

    step: str
    passed: int
    failed: int


class Layout(Struct, frozen=True, array_like=True):
    """Most runs of a pipeline have the same, so their numbers can be read as the columns of one table."""

    namespace: str
    series: str
    phase: Phase
    steps: tuple[StepCount, ...]  # In the order of their numbers.


class Failures(Struct, array_like=True, gc=False):
    """The attempts at one step of a run that failed of one cause. An entry's `exceptions` are a list of these."""

    step: str  # Empty for the workflow itself.
    kind: str
    subject: str
    text: str  # Of the first.
    attempts: int = 0  # There are none if the run failed outside its steps.
    lost: int = 0  # Their duration.
    usage: dict[str, int] = {}  # Their `resourcesDuration`.
    host: str = ""  # The Kubernetes node, if they all had the same.
    is_fatal: bool = False  # It is why the run failed.
    # Of the times that the step ran and its last failure was one of these:
    flaky: int = 0  # How many passed later in the run, on the same inputs.
    unresolved: list[int] = []  # The digests of the others' inputs.


_NO_DETAILS = Details()
_decode_details = msgspec.json.Decoder(Details).decode


def details_in(text: str) -> Details:
    return _decode_details(text) if text else _NO_DETAILS


def pack(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def unpack(packed: bytes | bytearray) -> "array[int]":
    numbers = array("q", packed)
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers
