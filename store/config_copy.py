"""The copy of the controller's last good ConfigMap, which is kept with the log."""

import os
from pathlib import Path
from typing import NamedTuple, Protocol

from tiphys.store.errors import LogUnavailable


class Kept(NamedTuple):
    data: bytes
    version: int = 0  # The ConfigMap's resourceVersion, where there are several writers to put in order.


class ConfigCopy(Protocol):
    """Both methods raise `LogUnavailable`."""

    async def load(self) -> Kept | None:
        """None if there has never been one."""

    async def save(self, kept: Kept, newest_known: int) -> None:
        """A copy that another writer has made of a version after `newest_known` stays."""


class FileConfigCopy:
    """Beside a SQLite log, and so with one writer. It outlasts a log that is damaged."""

    def __init__(self, log: Path) -> None:
        self._path = Path(f"{log.resolve()}-settings.json")

    async def load(self) -> Kept | None:
        try:
            return Kept(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise LogUnavailable(f"cannot read {self._path}: {error.strerror}") from error

    async def save(self, kept: Kept, newest_known: int) -> None:
        draft = self._path.with_suffix(".draft")
        try:
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.write(kept.data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            raise LogUnavailable(f"cannot write {self._path}: {error.strerror}") from error
