"""The leader's part in locks: the requests in the lock table go through the same queues as one controller's.

A grant is in the table before anyone acts on it, so the next leader finds every holder there.
"""

from functools import partial

import anyio
import msgspec

from tiphys.controller.kube.shard_key import LEADER_SHARD
from tiphys.controller.manager.sharding.db_retry import retry_while_unavailable
from tiphys.controller.manager.sharding.lock_client import POLL_SECONDS, LockAnswer, PostedRequest
from tiphys.controller.model.events.locks import LockRequest, LocksAwaited, LocksGranted, LocksRefused
from tiphys.controller.model.events.workflow import Observation
from tiphys.controller.service.lock_manager import LockService, Release
from tiphys.store.capabilities import LockRow, LockTable


class LockServer:
    """Passes every shard's lock requests to one `LockService`, and writes its answers back to the lock table."""

    def __init__(self, lock_table: LockTable, locks: LockService) -> None:
        self._lock_table = lock_table
        self._locks = locks
        self._releases: dict[str, Release] = {}
        self._answers: dict[str, str] = {}
        self._unwritten: dict[str, str] = {}
        self._mark = 0

    async def run(self, all_posted: anyio.Event) -> None:
        """Nothing is granted until every shard has posted what it holds, as after a migration it has not."""
        is_open = False
        while True:
            may_open = all_posted.is_set()
            has_withdrawals = self._apply(
                await retry_while_unavailable(partial(self._lock_table.posted_since, self._mark))
            )
            if may_open and not is_open:
                is_open = True
                self._locks.open()
            answers = self._unwritten
            self._unwritten = {}
            if answers or has_withdrawals:
                await retry_while_unavailable(partial(self._lock_table.answer, LEADER_SHARD, answers, self._mark))
            await anyio.sleep(POLL_SECONDS)

    def _apply(self, rows: list[LockRow]) -> bool:
        """Whether any was a withdrawal. Holders come first and withdrawals last, so that no grant overlooks one."""
        self._mark = max([self._mark, *(row.mark for row in rows)])
        new = [(row, _decode(row.body, row.answer)) for row in rows if row.body and row.key not in self._releases]
        for row, posted in sorted(new, key=lambda pair: not pair[1].granted):
            lock_request = LockRequest(posted.request, posted.asked, posted.granted)
            answer = partial(self._answer, row.key)
            self._answers[row.key] = row.answer
            self._releases[row.key] = self._locks.request(lock_request, posted.requester, answer)
        withdrawn = [row.key for row in rows if row.body is None]
        for key in withdrawn:
            if release := self._releases.pop(key, None):
                release()
                del self._answers[key]
        return bool(withdrawn)

    def _answer(self, key: str, observation: Observation) -> None:
        answer = LockAnswer(
            observation if isinstance(observation, LocksGranted) else None,
            observation if isinstance(observation, LocksAwaited) else None,
            observation if isinstance(observation, LocksRefused) else None,
        )
        if (text := msgspec.json.encode(answer).decode()) != self._answers[key]:
            self._answers[key] = self._unwritten[key] = text


def _decode(body: str, answer: str) -> PostedRequest:
    """A request counts as granted if an earlier leader said so, even if its shard has yet to log that."""
    posted = msgspec.json.decode(body, type=PostedRequest)
    if msgspec.json.decode(answer or "{}", type=LockAnswer).granted is not None:
        posted.granted = True
    return posted
