"""Listing runs from their summaries."""

import pytest

from tests.audit.logs import record, story
from tests.store.logs import tamper
from tiphys.controller.audit.list_runs import run_of
from tiphys.controller.audit.runs.selection import RunSelection, select_runs
from tiphys.store.errors import LogCorrupt


async def test_only_an_unattended_local_run_is_interrupted(reader):
    await record(reader.address, story("6")[:3])
    await record(reader.address, story("7")[:3], story("8"), origin="local")
    assert [run.phase for run in await select_runs(reader, RunSelection())][5:] == ["Running", "Interrupted", "Failed"]


async def test_a_run_that_moved_on_while_being_listed_is_not_interrupted(reader):
    await record(reader.address, story("6")[:3], origin="local")
    earlier = await reader.stream("6")
    tamper(reader.address, "UPDATE streams SET closed = 1")
    assert (await run_of(reader, earlier)).phase == "Running"


async def test_a_damaged_summary_is_reported(reader):
    tamper(reader.address, "UPDATE streams SET summary = '{'")
    with pytest.raises(LogCorrupt, match="summary of default/job"):
        await select_runs(reader, RunSelection())
