import asyncio
import contextlib
import os

import pytest
from click.testing import CliRunner

from tests.server.tenants import cluster_of_tenants, fill, serving
from tiphys.controller.cli.main import main
from tiphys.controller.server import limits


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch, tmp_path):
    for name in os.environ:
        if name.startswith("TIPHYS_"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


async def run(*arguments):
    """In a thread, since the server is on the test's own event loop."""
    return await asyncio.to_thread(CliRunner().invoke, main, list(map(str, arguments)), catch_exceptions=False)


class Commands:
    """The command line, over one log and a server of it."""

    def __init__(self, served):
        self.served = served

    async def locally(self, *arguments):
        return await run(*arguments, "--log", getattr(self.served.log, "url", self.served.log))

    async def by(self, who, *arguments):
        return await run(*arguments, "--server", self.served.url, "--token", f"token-of-{who}")

    async def same(self, *arguments):
        """Checks that someone who may see everything gets what the log itself gives."""
        local, remote = await self.locally(*arguments), await self.by("admin", *arguments)
        said = local.stderr.replace(str(self.served.log), "on the server")
        assert (remote.stderr, remote.stdout, remote.exit_code) == (said, local.stdout, local.exit_code), arguments
        return remote


@pytest.fixture
async def over(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BURST", 100_000)
    async with contextlib.AsyncExitStack() as stack:

        async def commands_over(log):
            return Commands(await stack.enter_async_context(serving(log, cluster_of_tenants(), tmp_path, monkeypatch)))

        yield commands_over


@pytest.fixture
async def tenants(over, tmp_path):
    await fill(log := tmp_path / "log.db")
    return await over(log)
