"""Storing a large value once in a stream, wherever in later events it comes again.

A body is a JSON object, or a *delta*: a JSON array of pieces that are joined to give one. A piece is a string, or
`[seq, start, length]` for that many characters of an earlier event's *own text*. That is the event's body, or if it is
a delta too, its strings joined. Only text is compared, so a value is found inside any longer string or structure.

Streams share no values, so that each can be exported and removed alone.
"""

from collections.abc import Iterator
from typing import Annotated

import msgspec

# Of the format: a plain body that is shorter is never referred to.
LARGE = 2048
# A longer body is stored as it is, so that a delta which comes to more can be refused.
LONGEST = 1 << 28

_BLOCK = 64  # Any repeat of twice this length holds a whole block.
_MAX_SKIP = 16 * _BLOCK
_MIN_SAVING = 1024
_REMEMBERED = 8 << 20  # Characters, for one stream.
_INDEX_ENTRY_BYTES = 110  # Bytes in the index.

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Piece = str | tuple[_Count, _Count, _Count]
_decode = msgspec.json.Decoder(list[_Piece]).decode


class BadDelta(ValueError):
    """A delta is malformed, or refers to text that its stream does not have."""


def is_delta(body: str) -> bool:
    return body.startswith("[")


def _own_text(pieces: list[_Piece]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _pieces_of(body: str) -> list[_Piece]:
    try:
        return _decode(body)
    except msgspec.DecodeError as error:
        raise BadDelta(str(error)) from error


class Expander:
    """Turns deltas back into whole bodies. Give it a stream's bodies in order, from the first."""

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}

    def expand(self, seq: int, body: str) -> str:
        """Raises `BadDelta`."""
        if not is_delta(body):
            if len(body) >= LARGE:
                self._texts[seq] = body
            return body
        pieces = _pieces_of(body)
        if sum(len(piece) if isinstance(piece, str) else piece[2] for piece in pieces) > LONGEST:
            raise BadDelta(f"it comes to more than {LONGEST} characters")
        whole = "".join([piece if isinstance(piece, str) else self._quoted(*piece) for piece in pieces])
        self._texts[seq] = _own_text(pieces)
        return whole

    def _quoted(self, seq: int, start: int, length: int) -> str:
        if len(text := self._texts.get(seq, "")[start : start + length]) != length:
            raise BadDelta(f"it refers to text that event {seq} does not have")
        return text


class Compressor:
    """Turns bodies into deltas where that saves space.

    Give it a stream's bodies in order. If one that it has seen is not logged after all, start a new one.
    """

    __slots__ = ("_blocks", "_size", "_texts", "_unindexed")

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}  # The one that was referred to most recently is last.
        self._blocks: dict[int, int] = {}  # By a block's hash: its event's seq and its start, as one number.
        self._unindexed: list[int] = []  # Most streams have no second large event, and so never need the index.
        self._size = 0

    @property
    def memory(self) -> int:
        return self._size + len(self._blocks) * _INDEX_ENTRY_BYTES

    def recall(self, seq: int, stored: str) -> None:
        """A body that the log holds already."""
        if is_delta(stored):
            self._remember(seq, _own_text(_pieces_of(stored)))
        elif len(stored) >= LARGE:
            self._remember(seq, stored)

    def compress(self, seq: int, body: str) -> str:
        if not LARGE <= len(body) <= LONGEST:
            return body
        if self._texts:
            pieces = list(self._pieces(body))
            if len(delta := msgspec.json.encode(pieces).decode()) <= len(body) - _MIN_SAVING:
                self._remember(seq, _own_text(pieces))
                return delta
        self._remember(seq, body)
        return body

    def _remember(self, seq: int, text: str) -> None:
        if len(text) < 2 * _BLOCK:
            return
        self._texts[seq] = text = text[: _REMEMBERED // 2]
        self._unindexed.append(seq)
        self._size += len(text)
        if self._size > _REMEMBERED:
            for oldest in list(self._texts):
                if self._size > _REMEMBERED // 2:
                    self._size -= len(self._texts.pop(oldest))
            self._blocks, self._unindexed = {}, list(self._texts)

    def _index(self) -> None:
        """Of equal blocks the earliest counts, since the longest repeat starts there."""
        note = self._blocks.setdefault
        for seq in self._unindexed:
            text = self._texts[seq]
            base = seq * _REMEMBERED
            for start in range(0, len(text) - _BLOCK + 1, _BLOCK):
                note(hash(text[start : start + _BLOCK]), base + start)
        self._unindexed = []

    def _pieces(self, body: str) -> Iterator[_Piece]:
        self._index()
        done = 0
        while found := self._next_repeat(body, done):
            at, seq, start, length = found
            if at > done:
                yield body[done:at]
            yield seq, start, length
            self._texts[seq] = self._texts.pop(seq)
            done = at + length
        if done < len(body):
            yield body[done:]

    def _next_repeat(self, body: str, done: int) -> tuple[int, int, int, int] | None:
        """Its offset in the body, and the event, start and length of what it repeats.

        It tries one block's worth of offsets in a row, of which one must hit inside a repeat, and then skips ahead.
        The first lie across the end of the last repeat, to find the text that goes on where a similar one did not.
        """
        blocks = self._blocks
        first = max(done - _BLOCK + 1, 0)
        skip = -2 * _BLOCK
        while first <= len(body) - _BLOCK:
            for at in range(first, min(first + _BLOCK, len(body) - _BLOCK + 1)):
                if (position := blocks.get(hash(body[at : at + _BLOCK]))) is not None:
                    seq, start = divmod(position, _REMEMBERED)
                    text = self._texts[seq]
                    overlap = max(done - at, 0)
                    ahead = _same_after(body, at + overlap, text, start + overlap)
                    if ahead >= _BLOCK:
                        behind = _same_before(body, at, text, start, min(at - done, start)) - overlap
                        return at - behind, seq, start - behind, behind + overlap + ahead
            skip = min(skip + _BLOCK, _MAX_SKIP)
            first += _BLOCK + max(skip, 0)
        return None


def _same_after(body: str, at: int, text: str, start: int) -> int:
    """How many characters the two have in common from there on."""
    same, step, grows = 0, _BLOCK, True
    while step:
        part = text[start + same : start + same + step]
        if len(part) == step and body.startswith(part, at + same):
            same += step
        else:
            grows = False
        step = step * 2 if grows else step // 2
    return same


def _same_before(body: str, at: int, text: str, start: int, most: int) -> int:
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        if body.endswith(text[start - middle : start], 0, at):
            low = middle
        else:
            high = middle - 1
    return low
