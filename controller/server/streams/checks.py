"""The part of `tiphys verify` that needs a stream as it is stored."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import run_of
from tiphys.controller.audit.verify import replay_flaw
from tiphys.controller.client.messages import Check, Checks, hides_values
from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.dependencies import View
from tiphys.controller.server.errors import Forbidden
from tiphys.controller.server.streams.records import EVENTS_PER_REQUEST, chain_flaw, mask_records
from tiphys.store.errors import LogCorrupt, StreamRemoved
from tiphys.store.records import Head, IndexEntry, StreamInfo, genesis, link
from tiphys.store.verify import Flaw, first_flaw

_BAD_EVENT = re.compile(r"event (\d+) of .* is altered or missing", re.DOTALL)


class _Stored(NamedTuple):
    history: History
    entry: IndexEntry | None


async def check_streams(view: View, keys: Sequence[str], given: Head | None) -> Checks:
    """The head is told only of a stream that is asked about alone."""
    found: dict[str, _Stored | Check] = {}
    events = 0
    async with view.reader.snapshot():  # Or an entry could be that of a later version.
        infos = {row.info.stream.key: row.info for row in await view.reader.index.rows_of(keys)}
        for key in keys:
            if events >= EVENTS_PER_REQUEST:
                break
            found[key] = await _read(view, infos[key]) if key in infos else await _unreadable(view, key)
            events += infos[key].version if key in infos else 0
    for each in found.values():
        if given and isinstance(each, _Stored):
            await _require_sight_of(view, each.history, given)
    checks = await view.in_worker(_check_each, list(found.values()), given)
    if len(keys) == 1 and isinstance(stored := found[keys[0]], _Stored) and not checks[0].flaw:
        info = stored.history.run.info
        if not hides_values((await mask_records(view, info, stored.history.records)).withheld):
            return Checks([replace(checks[0], head=info.head.hex())])
    return Checks(checks)


async def _require_sight_of(view: View, history: History, given: Head) -> None:
    """Whether a head matches would tell the caller whether a guess at what is withheld is right."""
    if hides_values((await mask_records(view, history.run.info, history.records[: given.position])).withheld):
        raise Forbidden("that head covers output or lock holders that you may not see, so it is not checked")


async def _read(view: View, info: StreamInfo) -> _Stored | Check:
    try:
        history = History(await run_of(view.reader, info), await view.reader.read_unmasked(info))
    except StreamRemoved:
        return Check(info.stream.key, missing=True)
    except LogCorrupt as error:
        return _damaged(info, error)
    return _Stored(history, await view.reader.index.entry(info.stream.key))


async def _unreadable(view: View, key: str) -> Check:
    if await view.visibility.visible_keys(Right.LIST_WORKFLOWS, [key]):
        return Check(key, flaw="it is not checked, since you may not get it")
    return Check(key, missing=True)


def _damaged(info: StreamInfo, error: LogCorrupt) -> Check:
    flaw = chain_flaw(error) or "it is damaged; `tiphys verify --log` says how"
    if found := _BAD_EVENT.fullmatch(flaw):
        return Check(info.stream.key, info.version, flaw=f"event {found[1]} is altered or missing", seq=int(found[1]))
    return Check(info.stream.key, info.version, flaw=flaw)


def _check_each(found: list[_Stored | Check], given: Head | None) -> list[Check]:
    checks = []
    for each in found:
        if isinstance(each, _Stored):
            info = each.history.run.info
            flaw = _flaw_in(*each, given) or Flaw(None, "")
            each = Check(info.stream.key, info.version, flaw=flaw.message, seq=flaw.seq)
        checks.append(each)
    return checks


def _flaw_in(history: History, entry: IndexEntry | None, given: Head | None) -> Flaw | None:
    """Reading has checked the chain, so these hashes are the stored ones."""
    info = history.run.info
    if given:
        _, *hashes = itertools.accumulate(history.records, link, initial=genesis(info.stream))
        if flaw := first_flaw(info, list(zip(history.records, hashes, strict=True)), None, given):
            return flaw
    try:
        return replay_flaw(history, entry)
    except LogCorrupt as error:
        return Flaw(None, str(error))
