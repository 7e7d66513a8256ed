"""`tiphys verify` over a server. Only the server has the events as they are stored, so it checks their chain."""

from collections import deque
from collections.abc import AsyncIterator, Sequence

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import history_of
from tiphys.controller.audit.verify import Problem, VerifyResult, VerifyScope, decision_flaw
from tiphys.controller.client.errors import ServerUnusable
from tiphys.controller.client.listing import pages_at
from tiphys.controller.client.messages import STREAMS_PER_REQUEST, Check, Checks, hides_values
from tiphys.controller.client.reader import RemoteReader
from tiphys.store.records import Head, StreamInfo


async def verify(reader: RemoteReader, scope: VerifyScope) -> VerifyResult:
    """Without a reference, of every stream that the caller may list."""
    if scope.ledger_head:
        raise NotInLog("the ledger covers every namespace, so no server shows it; --ledger-head needs --log")
    result = VerifyResult()
    if scope.reference is None:
        async for page in pages_at(reader, "active", []):
            await _verify_each(reader, [row.info for row in page.streams], None, scope.redecide, result)
    else:
        *earlier, latest = await reader.find_streams(scope.reference)
        await _verify_each(reader, earlier, None, scope.redecide, result)
        checked = result.workflows
        result.head = await _verify_each(reader, [latest], scope.head, scope.redecide, result)
        if result.workflows == checked:
            raise NotInLog(f"{latest.stream.full_name} was removed from the log while it was being checked")
    return result


async def _verify_each(
    reader: RemoteReader, infos: Sequence[StreamInfo], given: Head | None, redecide: bool, result: VerifyResult
) -> Head | None:
    """Returns the head of the last, if the server tells it."""
    head = None
    async for info, check in _checks(reader, infos, given):
        if check.missing:  # Retention has removed it meanwhile.
            continue
        result.workflows += 1
        result.events += check.events
        head = Head(check.events, bytes.fromhex(check.head)) if check.head else None
        if check.flaw:
            result.problems.append(Problem(info.stream, check.seq, check.flaw))
        elif redecide:
            await _redecide(reader, info, result)
    return head


async def _checks(
    reader: RemoteReader, infos: Sequence[StreamInfo], given: Head | None
) -> AsyncIterator[tuple[StreamInfo, Check]]:
    waiting = deque(infos)
    while waiting:
        keys = [waiting[index].stream.key for index in range(min(len(waiting), STREAMS_PER_REQUEST))]
        query = [*(("uid", key) for key in keys), *([("head", str(given))] if given else [])]
        checks = (await reader.connection.get("streams/checks", Checks, query)).streams
        if not checks or [check.uid for check in checks] != keys[: len(checks)]:
            raise ServerUnusable(f"{reader.address} did not check the workflows that it was asked to")
        for check in checks:
            yield waiting.popleft(), check


async def _redecide(reader: RemoteReader, info: StreamInfo, result: VerifyResult) -> None:
    """Here, since the question is whether this release would decide the same, and not the server's."""
    if not (flaw := decision_flaw(await history_of(reader, info), result)):
        return
    if hides_values(reader.withheld[info.stream.key]):
        result.redecided -= 1
        result.skipped.append(Problem(info.stream, None, "the server withholds values that the rules read"))
    else:
        result.problems.append(Problem(info.stream, flaw.seq, flaw.message))
