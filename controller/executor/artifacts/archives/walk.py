"""Listing what an output artifact holds."""

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple


class Found(NamedTuple):
    """A file, a folder or a link, and its name in the artifact."""

    path: str
    name: str
    status: os.stat_result


def walk(path: str | os.PathLike[str], name: str) -> Iterator[Found]:
    """In the order of names. Links are not followed, and what is deleted meanwhile is left out."""
    levels = [iter([(os.fspath(path), name)])]
    while levels:
        if not (each := next(levels[-1], None)):
            levels.pop()
            continue
        try:
            found = Found(*each, os.lstat(each[0]))
        except FileNotFoundError:
            if len(levels) == 1:
                raise
            continue
        if stat.S_IFMT(found.status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            yield found
        if stat.S_ISDIR(found.status.st_mode):
            levels.append(_children(*each))


def _children(path: str, name: str) -> Iterator[tuple[str, str]]:
    return ((f"{path}/{child}", f"{name}/{child}") for child in sorted(os.listdir(path)))
