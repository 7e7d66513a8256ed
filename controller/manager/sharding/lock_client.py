"""One shard's lock requests, which it posts in the log's lock table for the leader to grant.

As with one controller, a request is made or released only after the log says so, and a shard's next holder posts them
all again from the log. Until then they stand, so a replica's death frees no lock that a pod still uses.
"""

from functools import partial

import anyio
import msgspec
from msgspec import Struct, field

from tiphys.controller.manager.sharding.db_retry import retry_while_unavailable
from tiphys.controller.model.events.locks import LockRequest, LocksAwaited, LocksGranted, LocksRefused, LocksRequested
from tiphys.controller.service.lock_manager import LockRequester, Release
from tiphys.controller.service.runtime import Submit
from tiphys.store.capabilities import LockTable

POLL_SECONDS = 0.1
# With no parallelism limit in force, a running workflow's request only serves a limit set later, so it is batched.
BATCH_SECONDS = 1.0


class PostedRequest(Struct):
    """The body of a row in the lock table. Replicas of different releases read it, so its stored names are fixed."""

    requester: LockRequester = field(name="claimant")
    request: int
    asked: LocksRequested
    granted: bool


class LockAnswer(Struct, omit_defaults=True):
    """The leader's answer in a row of the lock table. Exactly one field is set."""

    granted: LocksGranted | None = None
    awaited: LocksAwaited | None = None
    refused: LocksRefused | None = None


class AnswerPoller:
    """Polls for the leader's answers on behalf of all of a replica's shards, and only while one of them waits."""

    def __init__(self, lock_table: LockTable) -> None:
        self.lock_table = lock_table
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
            for row in await retry_while_unavailable(partial(self.lock_table.answered_since, mark)):
                mark = max(mark, row.mark)
                if row.key in self._waiting:
                    self._deliver(row.key, msgspec.json.decode(row.answer, type=LockAnswer))

    def _deliver(self, key: str, answer: LockAnswer) -> None:
        submit = self._waiting.pop(key) if answer.granted else self._waiting[key]
        if observation := answer.granted or answer.awaited or answer.refused:
            submit(observation)


class LockClient:
    """The `LockService` of one shard. `run` posts its requests in batches, the first of which replaces all earlier."""

    def __init__(self, answers: AnswerPoller, shard: int) -> None:
        self._answers = answers
        self._shard = shard
        self._unposted: dict[str, str | None] = {}  # Bodies by key. None withdraws a request.
        self._opened = anyio.Event()
        self._changed = anyio.Event()
        self._urgent = anyio.Event()
        self._posted: set[str] = set()

    def open(self) -> None:
        self._opened.set()

    def request(self, lock_request: LockRequest, requester: LockRequester, submit: Submit) -> Release:
        key = f"{requester.workflow}/{lock_request.request}"
        is_urgent = bool(lock_request.request)  # Request 0 only counts a workflow as running.
        if not lock_request.granted:
            self._answers.expect(key, submit)
        body = msgspec.json.encode(
            PostedRequest(requester, lock_request.request, lock_request.asked, lock_request.granted)
        ).decode()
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
            with anyio.move_on_after(BATCH_SECONDS):
                await self._urgent.wait()
            await self._post(whole=False)

    def abandon(self) -> None:
        """The shard has stopped. Its requests stay in the table, for its next holder."""
        for key in {*self._posted, *self._unposted}:
            self._answers.forget(key)

    async def _post(self, whole: bool) -> None:
        bodies = self._unposted
        self._unposted = {}
        self._changed = anyio.Event()
        self._urgent = anyio.Event()
        for key, body in bodies.items():
            if body:
                self._posted.add(key)
            else:
                self._posted.discard(key)
        if bodies or whole:
            await retry_while_unavailable(partial(self._answers.lock_table.post, self._shard, bodies, whole))
