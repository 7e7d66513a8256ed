"""Keeping a stream as a compressed export, before it leaves the log."""

import gzip
import os
import re
from collections.abc import Sequence
from pathlib import Path

from store.errors import LogError
from store.exports import lines_of
from store.placing import make_folder, placed
from store.records import Record, StreamInfo


def archive(folder: Path, info: StreamInfo, records: Sequence[Record]) -> None:
    """Return once it is durable."""
    try:
        make_folder(folder)
        with placed(folder / _file_name(info), os.replace) as draft, gzip.open(draft, "wt", 6, "ascii") as file:
            file.writelines(f"{line}\n" for line in lines_of(info, records))
    except OSError as error:
        name = info.stream.full_name
        raise LogError(f"cannot export {name} to {folder}, so it stays in the log: {error.strerror}") from error


def _file_name(info: StreamInfo) -> str:
    """The head tells apart two streams of one UID, so a file is only ever replaced by its equal."""
    parts = info.stream.namespace, info.stream.name, info.stream.key, info.head.hex()[:16]
    return "_".join(re.sub(r"[^-.A-Za-z0-9]", "-", part)[:63] for part in parts) + ".jsonl.gz"
