"""The name under which the controller of a SQLite log holds its Lease."""

import hashlib
import os
import secrets
from pathlib import Path

from tiphys.store.sqlite.connection import translate_errors


def identity_of(log: Path) -> str:
    """Call it only with the log locked, which proves that whoever had this identity before has ended.

    The inode tells a copy of the folder from the original.
    """
    with translate_errors(log), _file_of(log).open("a+b") as file:
        file.seek(0)
        if not (token := file.read()):
            file.write(token := secrets.token_hex().encode())
        return _identity(token, file.fileno())


def known_identity(log: Path) -> str:
    """Empty if no controller has used the log. It writes nothing."""
    with translate_errors(log):
        if not _file_of(log).exists():
            return ""
        with _file_of(log).open("rb") as file:
            return _identity(token, file.fileno()) if (token := file.read()) else ""


def _file_of(log: Path) -> Path:
    return Path(f"{log.resolve()}-identity")


def _identity(token: bytes, descriptor: int) -> str:
    return f"tiphys-{hashlib.sha256(b'%b %d' % (token, os.fstat(descriptor).st_ino)).hexdigest()[:16]}"
