"""Encrypting a report that is too large for a termination message, as others can read or write where it goes instead.

It is compressed, salted, and encrypted with a key that is its own hash. The termination message, which only the kubelet
writes, holds a receipt: the key, and a letter for where the ciphertext is and how many WorkflowTaskResults may have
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
_MAX_REPORT_BYTES = 10 << 20
_NONCE = bytes(12)  # No key is used twice.
_KEY_BYTES = 16
# The receipt's letter, indexed by the number of WorkflowTaskResults.
_IN_LOG = "abcdefghijklmnop"
_IN_RESULTS = _IN_LOG.upper()
_RECEIPT = re.compile(r"~([-\w]{22})([a-pA-P])", re.ASCII)

NO_RECEIPT = "tiphys: the outputs are lost, as the termination message cannot be written"  # A line of the log.


class Receipt(NamedTuple):
    """What the termination message says of an encrypted report: its key, and where to fetch it."""

    key: bytes
    in_log: bool = True
    results: int = 0

    def __str__(self) -> str:
        letter = (_IN_LOG if self.in_log else _IN_RESULTS)[self.results]
        return f"~{urlsafe_b64encode(self.key).decode().rstrip('=')}{letter}\n"

    @property
    def digest(self) -> str:
        """Names the encrypted report without giving its key away."""
        return _hash(self.key).hex()

    def result_name(self, index: int) -> str:
        """Nobody can know it beforehand, and so take it first."""
        return f"tiphys-{self.digest}-{index}"

    @property
    def result_names(self) -> list[str]:
        return [self.result_name(index) for index in range(self.results)]


def find_receipt(text: str) -> Receipt | None:
    if not (found := _RECEIPT.search(text)):
        return None
    key, letter = found.groups()
    return Receipt(urlsafe_b64decode(f"{key}=="), in_log=letter in _IN_LOG, results=_IN_LOG.index(letter.lower()))


def encrypt(report: bytes) -> tuple[Receipt, bytes]:
    salted = secrets.token_bytes(_KEY_BYTES) + zlib.compress(report, 1)  # The salt stops a guess being checked.
    key = _hash(salted)
    return Receipt(key), b64encode(AESGCM(key).encrypt(_NONCE, salted, None))


def decrypt(receipt: Receipt, ciphertext: bytes) -> str | None:
    """None if it is not what the receipt was given for."""
    try:
        salted = AESGCM(receipt.key).decrypt(_NONCE, b64decode(ciphertext), None)
    except (InvalidTag, ValueError):
        return None
    if _hash(salted) != receipt.key:  # Whoever can read the pod has the key, and could encrypt something else with it.
        return None
    try:
        return zlib.decompressobj().decompress(salted[_KEY_BYTES:], _MAX_REPORT_BYTES).decode(errors="replace")
    except zlib.error:
        return ""


def result_texts(ciphertext: bytes) -> list[memoryview]:
    return [memoryview(ciphertext)[at : at + _RESULT_BYTES] for at in range(0, len(ciphertext), _RESULT_BYTES)]


def log_lines(receipt: Receipt, ciphertext: bytes) -> Iterator[bytes]:
    starts = enumerate(range(0, len(ciphertext), _LINE_BYTES))
    return (b"%s %d %s.\n" % (_line_start(receipt), index, ciphertext[at : at + _LINE_BYTES]) for index, at in starts)


def ciphertext_in_log(receipt: Receipt, log: bytes) -> bytes:
    lines = re.finditer(_line_start(receipt) + rb" (\d{1,9}) ([A-Za-z0-9+/=]+)\.", log)
    texts = {int(line[1]): line[2] for line in lines}
    return b"".join(texts[index] for index in sorted(texts))


def _line_start(receipt: Receipt) -> bytes:
    return f"tiphys-sealed {receipt.digest}".encode()


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_KEY_BYTES]
