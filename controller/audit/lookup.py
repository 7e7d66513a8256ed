"""Finding the streams that a name, NAMESPACE/NAME, UID or `@latest` means."""

import difflib

from tiphys.controller.audit.errors import AmbiguousWorkflow, NotInLog
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.model.times import rfc3339
from tiphys.store.index.query import IndexQuery
from tiphys.store.interface import Reader
from tiphys.store.records import StreamInfo

LATEST = "@latest"
CRON_PREFIX = "cron:"

_NAMES_TO_COMPARE = 200  # Of the newest runs, and on each side of an unknown name.


async def find_streams(reader: Reader, reference: str) -> list[StreamInfo]:
    """Every run of the one workflow that a name, `namespace/name`, UID or `@latest` means, oldest first.

    Or every stream of a CronWorkflow, if no workflow has the name or it comes after `cron:`.
    """
    reference = reference.encode(errors="backslashreplace").decode()  # An argument may hold any bytes.
    if by_uid := await reader.stream(reference):
        return [by_uid]
    if reference == LATEST and (latest := await _newest(reader, 1, CRON_ORIGIN) or await _newest(reader, 1)):
        return latest
    wanted = reference.removeprefix(CRON_PREFIX)
    namespace, _, name = wanted.rpartition("/")
    named = [run for run in await reader.named(name) if namespace in ("", run.stream.namespace)]
    runs = _of_kind(named, cron=wanted != reference) or _of_kind(named, cron=True)
    if not runs:
        why = await _removal_note(reader, wanted) or await _did_you_mean(reader, name)
        raise NotInLog(f"there is no workflow '{reference}' in the log {reader.address}{why}")
    if len({run.stream.namespace for run in runs}) > 1:
        raise AmbiguousWorkflow(runs)
    return runs


async def _newest(reader: Reader, count: int, except_origin: str | None = None) -> list[StreamInfo]:
    """Oldest first."""
    rows = await reader.index.page(IndexQuery(except_origin=except_origin), None, count, newest_first=True)
    return [row.info for row in reversed(rows)]


def _of_kind(streams: list[StreamInfo], cron: bool) -> list[StreamInfo]:
    return [info for info in streams if (info.stream.origin == CRON_ORIGIN) == cron]


async def _removal_note(reader: Reader, reference: str) -> str:
    if removal := await reader.last_removal(reference):
        stream, time = removal
        return f": retention removed {stream.full_name} ({stream.key}) at {rfc3339(time)}"
    return ""


async def _did_you_mean(reader: Reader, name: str) -> str:
    """The likeliest mistakes are the wrong namespace, a `generateName` without its suffix, and a typing error."""
    alike = await reader.named_like(name, _NAMES_TO_COMPARE)
    namespaces = {info.stream.name: info.stream.namespace for info in await _newest(reader, _NAMES_TO_COMPARE) + alike}
    generated = [info.stream.name for info in alike if info.stream.name.startswith(name)]
    if name in namespaces:
        near = [name]
    else:
        near = generated[-1:] or difflib.get_close_matches(name, namespaces, n=1, cutoff=0.8)
    return f"; did you mean {namespaces[near[0]]}/{near[0]}?" if near else ""
