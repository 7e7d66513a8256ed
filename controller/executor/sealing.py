"""A report that may not fit a termination message, on its way through places that others can read or write.

It is compressed, and encrypted with a key that is used once. The termination message, which only the kubelet writes,
holds a receipt: the key, a digest, where the sealed report is, and how many WorkflowTaskResults may have been made.

    tiphys-receipt KEY DIGEST results|log COUNT.

In a log it is cut into numbered lines, each short enough that nothing else can be written into the middle of it:

    tiphys-sealed DIGEST INDEX TEXT.
"""

import hashlib
import re
import secrets
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_RESULT_BYTES = 1 << 20  # etcd takes 1.5 MiB.
_LINE_BYTES = 3968  # A pipe keeps a write of 4,096 whole.
_LONGEST_REPORT = 10 << 20
_NONCE = bytes(12)  # No key is used twice.
_RECEIPT = re.compile(r"tiphys-receipt ([0-9a-f]{32}) ([0-9a-f]{32}) (results|log) (\d)\.")


class Receipt(NamedTuple):
    key: str
    digest: str
    in_log: bool = True
    results: int = 0

    def __str__(self) -> str:
        return f"tiphys-receipt {self.key} {self.digest} {'log' if self.in_log else 'results'} {self.results}.\n"

    def result_name(self, index: int) -> str:
        """Nobody can know it beforehand, and so take it first."""
        return f"tiphys-{self.digest}-{index}"

    @property
    def result_names(self) -> list[str]:
        return [self.result_name(index) for index in range(self.results)]


def receipt_in(text: str) -> Receipt | None:
    found = _RECEIPT.search(text)
    return Receipt(found[1], found[2], found[3] == "log", int(found[4])) if found else None


def seal(report: bytes) -> tuple[Receipt, bytes]:
    key = secrets.token_bytes(16)
    sealed = b64encode(AESGCM(key).encrypt(_NONCE, zlib.compress(report, 1), None))
    return Receipt(key.hex(), _digest(sealed)), sealed


def is_whole(receipt: Receipt, sealed: bytes) -> bool:
    """Whoever can read the pod has the key, so only the digest shows that nobody else sealed it."""
    return _digest(sealed) == receipt.digest


def unseal(receipt: Receipt, sealed: bytes) -> str:
    """Empty if it is not what `seal` makes."""
    try:
        packed = AESGCM(bytes.fromhex(receipt.key)).decrypt(_NONCE, b64decode(sealed), None)
        return zlib.decompressobj().decompress(packed, _LONGEST_REPORT).decode(errors="replace")
    except (InvalidTag, ValueError, zlib.error):
        return ""


def result_texts(sealed: bytes) -> list[memoryview]:
    return [memoryview(sealed)[at : at + _RESULT_BYTES] for at in range(0, len(sealed), _RESULT_BYTES)]


def log_lines(receipt: Receipt, sealed: bytes) -> Iterator[bytes]:
    starts = enumerate(range(0, len(sealed), _LINE_BYTES))
    return (b"%s %d %s.\n" % (_line_start(receipt), index, sealed[at : at + _LINE_BYTES]) for index, at in starts)


def sealed_in_log(receipt: Receipt, log: bytes) -> bytes:
    lines = re.finditer(_line_start(receipt) + rb" (\d{1,9}) ([A-Za-z0-9+/=]+)\.", log)
    texts = {int(line[1]): line[2] for line in lines}
    return b"".join(texts[index] for index in sorted(texts))


def _line_start(receipt: Receipt) -> bytes:
    return f"tiphys-sealed {receipt.digest}".encode()


def _digest(sealed: bytes) -> str:
    return hashlib.sha256(sealed).hexdigest()[:32]
