"""The leader's part in locks: the claims on the board go through the same queues as one controller's.

A grant is on the board before anyone acts on it, so the next leader finds every holder there.
"""

from functools import partial

import anyio
import msgspec

from tiphys.controller.kube.shard_key import LEADER_SHARD
from tiphys.controller.manager.sharding.db_retry import patiently
from tiphys.controller.manager.sharding.lock_client import POLL_SECONDS, Answer, Posted
from tiphys.controller.model.events.locks import LockRequest, LocksAwaited, LocksGranted, LocksRefused
from tiphys.controller.model.events.workflow import Observation
from tiphys.controller.service.lock_manager import LockManager, Release
from tiphys.store.capabilities import LockRow, LockTable


class Arbiter:
    def __init__(self, board: LockTable, locks: LockManager) -> None:
        self._board, self._locks = board, locks
        self._releases: dict[str, Release] = {}
        self._answers: dict[str, str] = {}
        self._unwritten: dict[str, str] = {}
        self._mark = 0

    async def run(self, all_posted: anyio.Event) -> None:
        """Nothing is granted until every shard has posted what it holds, as after a migration it has not."""
        is_open = False
        while True:
            may_open = all_posted.is_set()
            has_withdrawals = self._take_in(await patiently(partial(self._board.posted_since, self._mark)))
            if may_open and not is_open:
                is_open = True
                self._locks.open()
            answers, self._unwritten = self._unwritten, {}
            if answers or has_withdrawals:
                await patiently(partial(self._board.answer, LEADER_SHARD, answers, self._mark))
            await anyio.sleep(POLL_SECONDS)

    def _take_in(self, notices: list[LockRow]) -> bool:
        """Holders come first and withdrawals last, so that each grant is made knowing all."""
        self._mark = max([self._mark, *(notice.mark for notice in notices)])
        fresh = [
            (each, *_claim_in(each.body, each.answer))
            for each in notices
            if each.body and each.key not in self._releases
        ]
        for notice, posted, claim in sorted(fresh, key=lambda each: not each[2].granted):
            self._answers[notice.key] = notice.answer
            self._releases[notice.key] = self._locks.claim(claim, posted.requester, partial(self._answer, notice.key))
        withdrawn = [notice.key for notice in notices if notice.body is None]
        for key in withdrawn:
            if release := self._releases.pop(key, None):
                release()
                del self._answers[key]
        return bool(withdrawn)

    def _answer(self, key: str, news: Observation) -> None:
        answer = Answer(
            news if isinstance(news, LocksGranted) else None,
            news if isinstance(news, LocksAwaited) else None,
            news if isinstance(news, LocksRefused) else None,
        )
        if (text := msgspec.json.encode(answer).decode()) != self._answers[key]:
            self._answers[key] = self._unwritten[key] = text


def _claim_in(body: str, answer: str) -> tuple[Posted, LockRequest]:
    posted, answered = msgspec.json.decode(body, type=Posted), msgspec.json.decode(answer or "{}", type=Answer)
    return posted, LockRequest(posted.request, posted.asked, posted.granted or answered.granted is not None)
