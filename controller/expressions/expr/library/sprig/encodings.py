"""Sprig's encodings, digests and slash-separated paths."""

import base64
import hashlib
import posixpath
import uuid
import zlib
from collections.abc import Callable

from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.expr.library.conversions import from_base64, to_base64
from tiphys.controller.expressions.go.values import from_bytes, to_bytes
from tiphys.controller.expressions.limits import running, spend

FUNCTIONS = Library("sprig.", nil_is_zero=True)


def _of_bytes(convert: Callable[[bytes], str], bytes_per_step: int = 128) -> Callable[[str], str]:
    def apply(text: str) -> str:
        spend(2 + len(text) // bytes_per_step)
        return convert(to_bytes(text))

    return apply


FUNCTIONS.add("b64enc", to_base64)
FUNCTIONS.add("b64dec", from_base64)
FUNCTIONS.add("b32enc", _of_bytes(lambda data: base64.b32encode(data).decode(), 4))
FUNCTIONS.add("b32dec", _of_bytes(lambda data: from_bytes(base64.b32decode(data)), 4))
FUNCTIONS.add("sha1sum", _of_bytes(lambda data: hashlib.sha1(data, usedforsecurity=False).hexdigest()))
FUNCTIONS.add("sha256sum", _of_bytes(lambda data: hashlib.sha256(data).hexdigest()))
FUNCTIONS.add("sha512sum", _of_bytes(lambda data: hashlib.sha512(data).hexdigest()))
FUNCTIONS.add("adler32sum", _of_bytes(lambda data: str(zlib.adler32(data))))


@FUNCTIONS.define("uuidv4")
def _uuid() -> str:
    spend(10)
    return str(uuid.UUID(int=running().random.getrandbits(128), version=4))


@FUNCTIONS.define("clean osClean")
def _clean(path: str) -> str:
    spend(len(path) // 32)
    # POSIX lets two leading slashes stand, and Go does not.
    return posixpath.normpath("/" + path.lstrip("/") if path.startswith("/") else path)


@FUNCTIONS.define("base osBase")
def _base(path: str) -> str:
    return posixpath.basename(path.rstrip("/")) or ("/" if path else ".")


@FUNCTIONS.define("dir osDir")
def _directory(path: str) -> str:
    return _clean(posixpath.dirname(path))


@FUNCTIONS.define("ext osExt")
def _extension(path: str) -> str:
    _, dot, extension = posixpath.basename(path).rpartition(".")
    return dot + extension if dot else ""


@FUNCTIONS.define("isAbs osIsAbs")
def _is_absolute(path: str) -> bool:
    return path.startswith("/")
