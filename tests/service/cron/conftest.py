import contextlib

import pytest

from tests.service.cron.rig import Rig
from tests.store.logs import open_reader, open_writer
from tiphys.controller.audit.verify import VerifyScope, verify


@pytest.fixture
async def rigs(tmp_path):
    """Each has a log of its own, which must verify and be decided the same again, whatever the test did."""
    made = []
    async with contextlib.AsyncExitStack() as stack:

        async def another():
            writer = await stack.enter_async_context(open_writer(log := tmp_path / f"{len(made)}.db"))
            made.append(Rig(await stack.enter_async_context(open_reader(log)), writer))
            return made[-1]

        yield another
        for each in made:
            assert (await verify(each.reader, VerifyScope(redecide=True))).problems == []


@pytest.fixture
async def rig(rigs):
    return await rigs()
