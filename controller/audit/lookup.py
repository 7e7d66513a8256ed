"""From what a user calls a workflow to its stream."""

import difflib

from controller.audit.errors import Ambiguous, NotInLog
from store.reading import Reader
from store.records import StreamInfo

LATEST = "@latest"


async def runs_of(reader: Reader, reference: str) -> list[StreamInfo]:
    """Every run of the one workflow that a name, `namespace/name`, UID or `@latest` means, oldest first."""
    reference = reference.encode(errors="backslashreplace").decode()  # An argument may hold any bytes.
    if by_uid := await reader.stream(reference):
        return [by_uid]
    if reference == LATEST and (everything := await reader.streams()):
        return everything[-1:]
    namespace, _, name = reference.rpartition("/")
    runs = [run for run in await reader.named(name) if namespace in ("", run.stream.namespace)]
    if not runs:
        raise NotInLog(f"there is no workflow '{reference}' in the log {reader.path}{await _hint(reader, name)}")
    if len({run.stream.namespace for run in runs}) > 1:
        raise Ambiguous(runs)
    return runs


async def _hint(reader: Reader, name: str) -> str:
    """A `generateName` is the likeliest slip, and then a typing error."""
    namespaces = {info.stream.name: info.stream.namespace for info in await reader.streams()}
    generated = [known for known in namespaces if known.startswith(name)]
    near = (
        [name] if name in namespaces else generated[-1:] or difflib.get_close_matches(name, namespaces, n=1, cutoff=0.8)
    )
    return f"; did you mean {namespaces[near[0]]}/{near[0]}?" if near else ""
