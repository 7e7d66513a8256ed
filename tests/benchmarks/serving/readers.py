"""People who read the app, in a process of their own so that their CPU can be counted."""

import asyncio
import contextlib
import multiprocessing
import random
import statistics
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from multiprocessing.connection import Connection

import aiohttp

from tests.harness.api import Object

IDENTITY = "uid", "namespace", "name"


@dataclass
class Visits:
    """The requests that Chromium made for the list, and for the run `example`."""

    url: str
    of_list: list[str]
    of_run: list[str]
    example: Object
    pause: float  # The mean of the seconds between a reader's pages.

    def of(self, run: Object) -> list[str]:
        requests = self.of_run
        for field in IDENTITY:
            requests = [each.replace(self.example[field], run[field]) for each in requests]
        return requests


class _Tally:
    def __init__(self) -> None:
        self.statuses: Counter[int] = Counter()
        self.page_seconds: list[float] = []

    def figures(self) -> Object:
        seconds = sorted(self.page_seconds) or [0.0]
        return {
            "pages": len(self.page_seconds),
            "page_seconds_median": round(statistics.median(seconds), 2),
            "page_seconds_p95": round(seconds[len(seconds) * 95 // 100], 2),
            "statuses": dict(self.statuses),
        }


async def _read(visits: Visits, token: str, rng: random.Random, tally: _Tally) -> None:
    """Opens the list, then one of the runs in it, and so on."""
    await asyncio.sleep(rng.uniform(0, visits.pause))
    async with aiohttp.ClientSession(visits.url, headers={"Authorization": f"Bearer {token}"}) as http:

        async def open_page(requests: list[str]) -> list[Object]:
            began, runs = time.monotonic(), []
            for request in requests:
                async with http.get(request, ssl=False) as reply:
                    await reply.read()
                    tally.statuses[reply.status] += 1
                    if reply.ok and reply.url.path == "/api/v1/runs":
                        runs = (await reply.json())["runs"]
            tally.page_seconds.append(time.monotonic() - began)
            await asyncio.sleep(rng.uniform(0.5, 1.5) * visits.pause)
            return runs

        while True:
            if runs := await open_page(visits.of_list):
                await open_page(visits.of(rng.choice(runs)))


async def _read_until_told(visits: Visits, tokens: list[str], pipe: Connection) -> None:
    tally = _Tally()
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_read(visits, token, random.Random(n), tally)) for n, token in enumerate(tokens)]
        await asyncio.sleep(2 * visits.pause)  # By then each has opened a page.
        pipe.send("reading")
        await asyncio.to_thread(pipe.recv)
        for task in tasks:
            task.cancel()
    pipe.send(tally.figures())


def _main(visits: Visits, tokens: list[str], pipe: Connection) -> None:
    asyncio.run(_read_until_told(visits, tokens, pipe))


@dataclass
class Readers:
    pid: int
    _pipe: Connection

    async def stop(self) -> Object:
        self._pipe.send("stop")
        return await asyncio.to_thread(self._pipe.recv)


@contextlib.asynccontextmanager
async def reading(visits: Visits, tokens: list[str]) -> AsyncIterator[Readers]:
    """One reader for each token."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_main, args=(visits, tokens, theirs))
    process.start()
    theirs.close()  # Or its failure would leave us waiting.
    try:
        await asyncio.to_thread(ours.recv)
        yield Readers(process.pid, ours)
    finally:
        process.kill()
        process.join()
