"""The copy of the last good ConfigMap, as a file beside a SQLite log."""

import os
from pathlib import Path

from tiphys.store.capabilities import ConfigCopy, SavedConfig
from tiphys.store.errors import LogUnavailable


class FileConfigCopy(ConfigCopy):
    """It has one writer, so it needs no version. It survives the quarantine of a damaged log."""

    def __init__(self, log: Path) -> None:
        self._path = Path(f"{log.resolve()}-settings.json")

    async def load(self) -> SavedConfig | None:
        try:
            return SavedConfig(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise LogUnavailable(f"cannot read {self._path}: {error.strerror}") from error

    async def save(self, saved: SavedConfig, newest_known: int) -> None:
        draft = self._path.with_suffix(".draft")
        try:
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.write(saved.data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            raise LogUnavailable(f"cannot write {self._path}: {error.strerror}") from error
