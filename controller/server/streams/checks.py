"""The part of `tiphys verify` that needs a stream as it is stored."""

import itertools
import re
from collections.abc import Sequence

from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import run_of
from tiphys.controller.audit.verify import replay_flaw
from tiphys.controller.client.messages import Check, Checks, hides_values
from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.dependencies import View
from tiphys.controller.server.streams.records import EVENTS_PER_REQUEST, chain_flaw, mask_records
from tiphys.store.errors import LogCorrupt, StreamRemoved
from tiphys.store.records import Head, IndexEntry, StreamInfo, genesis, link
from tiphys.store.verify import Flaw, first_flaw

_BAD_EVENT = re.compile(r"event (\d+) of .* is altered or missing", re.DOTALL)


async def check_streams(view: View, keys: Sequence[str], given: Head | None) -> Checks:
    checks: list[Check] = []
    for key in keys:
        if sum(check.events for check in checks) >= EVENTS_PER_REQUEST:
            break
        checks.append(await _check(view, key, given))
    return Checks(checks)


async def _check(view: View, key: str, given: Head | None) -> Check:
    async with view.reader.snapshot():  # Or the entry could be that of a later version.
        if not (info := await view.reader.stream(key)):
            may_list = await view.visibility.visible_keys(Right.LIST_WORKFLOWS, [key])
            return (
                Check(key, flaw="it is not checked, since you may not get it") if may_list else Check(key, missing=True)
            )
        try:
            history = History(await run_of(view.reader, info), await view.reader.read_unmasked(info))
        except StreamRemoved:
            return Check(key, missing=True)
        except LogCorrupt as error:
            return _damaged(info, error)
        entry = await view.reader.index.entry(key)
    if flaw := await view.in_worker(_flaw_in, history, entry, given):
        return Check(key, info.version, flaw=flaw.message, seq=flaw.seq)
    withheld = (await mask_records(view, info, history.records)).withheld
    return Check(key, info.version, "" if hides_values(withheld) else info.head.hex())


def _damaged(info: StreamInfo, error: LogCorrupt) -> Check:
    flaw = chain_flaw(error) or "it is damaged; `tiphys verify --log` says how"
    if found := _BAD_EVENT.fullmatch(flaw):
        return Check(info.stream.key, info.version, flaw=f"event {found[1]} is altered or missing", seq=int(found[1]))
    return Check(info.stream.key, info.version, flaw=flaw)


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
