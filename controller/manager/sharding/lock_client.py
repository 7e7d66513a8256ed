"""One shard's claims to locks, which it posts on the board for the leader to grant.

As with one controller, a claim is made or ended only after the log says so, and a shard's next holder makes them all
again from the log. Until then they stand, so a replica's death frees no lock that a pod still uses.
"""

from functools import partial

import anyio
import msgspec
from msgspec import Struct

from tiphys.controller.manager.sharding.db_retry import patiently
from tiphys.controller.model.events.locks import LockRequest, LocksAwaited, LocksGranted, LocksRefused, LocksRequested
from tiphys.controller.service.lock_manager import LockRequester, Release
from tiphys.controller.service.runtime import Submit
from tiphys.store.capabilities import LockTable

POLL_SECONDS = 0.1
# With no limit in force, a running workflow's claim only serves a limit set later, so it waits for others to join it.
UNHURRIED_SECONDS = 1.0


class Posted(Struct):
    requester: LockRequester
    request: int
    asked: LocksRequested
    granted: bool


class Answer(Struct, omit_defaults=True):
    """It has one of these."""

    granted: LocksGranted | None = None
    awaited: LocksAwaited | None = None
    refused: LocksRefused | None = None


class Answers:
    """It listens for all of a replica's shards, and only while one of them waits."""

    def __init__(self, board: LockTable) -> None:
        self.board = board
        self._waiting: dict[str, Submit] = {}
        self._wanted = anyio.Event()

    def expect(self, key: str, submit: Submit) -> None:
        self._waiting[key] = submit
        self._wanted.set()

    def forget(self, key: str) -> None:
        self._waiting.pop(key, None)

    async def run(self) -> None:
        mark = 0
        while True:
            if not self._waiting:
                self._wanted = anyio.Event()
                await self._wanted.wait()
            await anyio.sleep(POLL_SECONDS)
            for notice in await patiently(partial(self.board.answered_since, mark)):
                mark = max(mark, notice.mark)
                if notice.key in self._waiting:
                    self._pass_on(notice.key, msgspec.json.decode(notice.answer, type=Answer))

    def _pass_on(self, key: str, answer: Answer) -> None:
        submit = self._waiting.pop(key) if answer.granted else self._waiting[key]
        if news := answer.granted or answer.awaited or answer.refused:
            submit(news)


class PostedClaims:
    def __init__(self, answers: Answers, shard: int) -> None:
        self._answers, self._shard = answers, shard
        self._unposted: dict[str, str | None] = {}
        self._opened, self._changed, self._urgent = anyio.Event(), anyio.Event(), anyio.Event()
        self._posted: set[str] = set()

    def open(self) -> None:
        self._opened.set()

    def claim(self, claim: LockRequest, requester: LockRequester, submit: Submit) -> Release:
        key, is_urgent = f"{requester.workflow}/{claim.request}", bool(claim.request)
        if not claim.granted:
            self._answers.expect(key, submit)
        body = msgspec.json.encode(Posted(requester, claim.request, claim.asked, claim.granted)).decode()
        self._change(key, body, is_urgent)
        return partial(self._release, key, is_urgent)

    def _release(self, key: str, is_urgent: bool) -> None:
        self._answers.forget(key)
        self._unposted.pop(key, None)
        if key in self._posted:
            self._change(key, None, is_urgent)

    def _change(self, key: str, body: str | None, is_urgent: bool) -> None:
        self._unposted[key] = body
        self._changed.set()
        if is_urgent:
            self._urgent.set()

    async def run(self) -> None:
        await self._opened.wait()
        await self._post(whole=True)
        while True:
            await self._changed.wait()
            with anyio.move_on_after(UNHURRIED_SECONDS):
                await self._urgent.wait()
            await self._post(whole=False)

    def abandon(self) -> None:
        """The shard has stopped. Its claims stay on the board, for its next holder."""
        for key in {*self._posted, *self._unposted}:
            self._answers.forget(key)

    async def _post(self, whole: bool) -> None:
        bodies, self._unposted, self._changed, self._urgent = self._unposted, {}, anyio.Event(), anyio.Event()
        for key, body in bodies.items():
            (self._posted.add if body else self._posted.discard)(key)
        if bodies or whole:
            await patiently(partial(self._answers.board.post, self._shard, bodies, whole))
