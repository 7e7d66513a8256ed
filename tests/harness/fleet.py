"""Replicas of the controller on one PostgreSQL log, as processes that can be killed, paused and started again."""

import asyncio
import re
from pathlib import Path

import aiohttp

from tests.benchmarks.throughput import meters
from tests.harness.api import Api
from tests.harness.cluster import Cluster
from tests.harness.postgres import Postgres
from tests.harness.processes import Controller
from tiphys.controller.kube.shard_key import LEADER_SHARD, SHARDS


class Fleet:
    def __init__(self, cluster: Cluster, api: Api, folder: Path, server: Postgres, size: int) -> None:
        self.api, self.server, self.url = api, server, server.new_database()
        self.replicas = [Controller(cluster, folder / f"replica-{number}", self.url) for number in range(size)]

    def start(self) -> None:
        for replica in self.replicas:
            replica.start()

    def close(self) -> None:
        for replica in self.replicas:
            replica.close()

    def cpu_seconds(self, since: list[float] | None = None) -> list[float]:
        used = zip(self.replicas, since or [0] * len(self.replicas), strict=True)
        return [round(meters.cpu_seconds(each.process.pid) - before, 2) for each, before in used]

    async def holdings(self) -> dict[Controller, set[int]]:
        """Of those that run, as the log has it. The leader's include `LEADER_SHARD`."""
        names = {each: _name_of(each) for each in self.replicas if each.process.poll() is None}
        query = "SELECT number, holder FROM shards WHERE holder != ''"
        rows = (await asyncio.to_thread(self.server.sql, self.url, query)).split() if any(names.values()) else []
        held = [row.split("|") for row in rows]
        return {each: {int(number) for number, holder in held if holder == name} for each, name in names.items()}

    async def balanced(self, patience: float = 120) -> Controller:
        """Wait until those that run hold equal shares, and give the leader."""
        async with asyncio.timeout(patience):
            while True:
                holdings = await self.holdings()
                leaders = [each for each, shards in holdings.items() if LEADER_SHARD in shards]
                sizes = [len(shards - {LEADER_SHARD}) for shards in holdings.values()]
                if leaders and sum(sizes) == SHARDS and max(sizes) - min(sizes) <= 1:
                    return leaders[0]
                await asyncio.sleep(0.3)

    async def ready(self, patience: float = 120) -> None:
        """Wait until they also serve the shards that they hold."""
        await self.balanced(patience)
        async with asyncio.timeout(patience), aiohttp.ClientSession() as session:
            for replica in self.replicas:
                while True:
                    await asyncio.sleep(0.3)
                    async with session.get(f"http://127.0.0.1:{replica.health_port}/readyz") as answer:
                        if answer.ok:
                            break


def _name_of(replica: Controller) -> str:
    return ["", *re.findall(r"joined the replicas as ([-\w]+)", replica.stderr.read_text())][-1]
