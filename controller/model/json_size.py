"""How much memory JSON takes once it is decoded, known before it is. `[{},{},…]` takes 25 times its length."""

import re
from typing import Any

import msgspec

DEFAULT_MEMORY_LIMIT = 4 << 30  # The shipped Deployment's.
MAX_DECODED_BYTES = 256 << 20

_MEMBER_BYTES = 48
_CONTAINER_BYTES = 128
_FEW_MEMBERS = 100  # Among so few, it matters little whether some are only commas in a string.
_SHORT = 4096
_CHUNK = 1 << 20
_BACKSLASH = ord("\\")
_WIDE_ESCAPE = re.compile(rb"\\u[dD][89abAB]")


def text_size(text: str) -> int:
    """One character beyond ASCII can make every other take four bytes."""
    return len(text) if text.isascii() else 4 * len(text)


def decoded_size(json: bytes) -> int:
    """An estimate, which is the same on every machine."""
    members, containers = _punctuation(json) if len(json) < _SHORT else (_FEW_MEMBERS, 1)
    if members + containers > _FEW_MEMBERS:
        members, containers = _outside_strings(json)
    is_narrow = json.isascii() and not (_BACKSLASH in json and _WIDE_ESCAPE.search(json))
    return len(json) * (1 if is_narrow else 4) + members * _MEMBER_BYTES + containers * _CONTAINER_BYTES


def check_decodable(json: bytes, what: str) -> None:
    """Raises ValueError."""
    if decoded_size(json) > MAX_DECODED_BYTES:
        raise ValueError(f"{what} would take more than the limit of {MAX_DECODED_BYTES >> 20} MiB of memory to read")


def size_of(value: Any) -> int:
    return decoded_size(msgspec.json.encode(value, enc_hook=str))


def _punctuation(json: bytes) -> tuple[int, int]:
    return json.count(b","), json.count(b"{") + json.count(b"[")


def _outside_strings(json: bytes) -> tuple[int, int]:
    if _BACKSLASH in json:
        json = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    members = containers = in_string = 0
    for start in range(0, len(json), _CHUNK):
        pieces = json[start : start + _CHUNK].split(b'"')
        more_members, more_containers = _punctuation(b"".join(pieces[in_string::2]))
        members += more_members
        containers += more_containers
        in_string = (in_string + len(pieces) - 1) % 2
    return members, containers
