"""A report that may not fit a termination message, on its way through places that others can read or write.

It is compressed, salted, and encrypted with a key that is its own hash. The termination message, which only the kubelet
writes, holds a receipt: the key, and a letter for where the sealed report is and how many WorkflowTaskResults may have
been made. The kubelet divides 12 KiB among a pod's containers, so the receipt's 24 bytes fit in a pod of 512.

    ~KEYLETTER

In a log it is cut into numbered lines, each short enough that nothing else can be written into the middle of it:

    tiphys-sealed DIGEST INDEX TEXT.
"""

import hashlib
import re
import secrets
import zlib
from base64 import b64decode, b64encode, urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_RESULT_BYTES = 1 << 20  # etcd takes 1.5 MiB.
_LINE_BYTES = 3968  # A pipe keeps a write of 4,096 whole.
_LONGEST_REPORT = 10 << 20
_NONCE = bytes(12)  # No key is used twice.
_KEY_BYTES = 16
_IN_LOG, _IN_RESULTS = "abcdefghijklmnop", "ABCDEFGHIJKLMNOP"  # By the number of results.
_RECEIPT = re.compile(r"~([-\w]{22})([a-pA-P])", re.ASCII)

NO_RECEIPT = "tiphys: the outputs are lost, as the termination message cannot be written"  # A line of the log.


class Receipt(NamedTuple):
    key: bytes
    in_log: bool = True
    results: int = 0

    def __str__(self) -> str:
        letter = (_IN_LOG if self.in_log else _IN_RESULTS)[self.results]
        return f"~{urlsafe_b64encode(self.key).decode().rstrip('=')}{letter}\n"

    @property
    def digest(self) -> str:
        """Names the sealed report in public."""
        return _hash(self.key).hex()

    def result_name(self, index: int) -> str:
        """Nobody can know it beforehand, and so take it first."""
        return f"tiphys-{self.digest}-{index}"

    @property
    def result_names(self) -> list[str]:
        return [self.result_name(index) for index in range(self.results)]


def receipt_in(text: str) -> Receipt | None:
    if not (found := _RECEIPT.search(text)):
        return None
    return Receipt(urlsafe_b64decode(f"{found[1]}=="), found[2] in _IN_LOG, _IN_LOG.index(found[2].lower()))


def seal(report: bytes) -> tuple[Receipt, bytes]:
    salted = secrets.token_bytes(_KEY_BYTES) + zlib.compress(report, 1)  # Or a guess at the report could be checked.
    key = _hash(salted)
    return Receipt(key), b64encode(AESGCM(key).encrypt(_NONCE, salted, None))


def unseal(receipt: Receipt, sealed: bytes) -> str | None:
    """None if it is not what the receipt was given for."""
    try:
        salted = AESGCM(receipt.key).decrypt(_NONCE, b64decode(sealed), None)
    except (InvalidTag, ValueError):
        return None
    if _hash(salted) != receipt.key:  # Whoever can read the pod has the key, and could seal something else with it.
        return None
    try:
        return zlib.decompressobj().decompress(salted[_KEY_BYTES:], _LONGEST_REPORT).decode(errors="replace")
    except zlib.error:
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


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_KEY_BYTES]
