"""Keeping a stream as a compressed export, before it leaves the log."""

import contextlib
import gzip
import os
import re
from collections.abc import AsyncIterable, Sequence
from pathlib import Path
from typing import TextIO

import anyio.to_thread

from tiphys.store.atomic_file import make_folder, placed
from tiphys.store.errors import LogError
from tiphys.store.export import event_line, header_line
from tiphys.store.records import Hashed, StreamInfo


async def archive(folder: Path, info: StreamInfo, format: int, parts: AsyncIterable[Sequence[Hashed]]) -> None:
    """Return once it is durable. It holds one part at a time, and leaves no file if one cannot be had."""
    try:
        with contextlib.ExitStack() as until_placed:
            file = await anyio.to_thread.run_sync(_open_draft, folder / _file_name(info), until_placed)
            await anyio.to_thread.run_sync(file.write, f"{header_line(info, format)}\n")
            async for part in parts:
                await anyio.to_thread.run_sync(file.writelines, (f"{event_line(*each)}\n" for each in part))
            await anyio.to_thread.run_sync(until_placed.close)
    except OSError as error:
        name = info.stream.full_name
        raise LogError(f"cannot export {name} to {folder}, so it stays in the log: {error.strerror}") from error


def _open_draft(target: Path, until_placed: contextlib.ExitStack) -> TextIO:
    make_folder(target.parent)
    draft = until_placed.enter_context(placed(target, os.replace))
    return until_placed.enter_context(gzip.open(draft, "wt", 6, "ascii"))


def _file_name(info: StreamInfo) -> str:
    """The head tells apart two streams of one UID, so a file is only ever replaced by its equal."""
    parts = info.stream.namespace, info.stream.name, info.stream.key, info.head.hex()[:16]
    return "_".join(re.sub(r"[^-.A-Za-z0-9]", "-", part)[:63] for part in parts) + ".jsonl.gz"
