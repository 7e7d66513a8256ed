"""Every PostgreSQL log that a release has written opens whole today. `recording_postgresql.py` says how to add one."""

import json

import pytest

from tests.cli.invoking import answer, invoke
from tests.formats.recording import as_known_then
from tests.formats.recording_postgresql import DUMPS, REMOVED, SOURCE
from tests.service.rig import workflow
from tests.store.ageing import AnyRig
from tests.store.logs import REJECTED, query
from tiphys.store.address import PostgresUrl
from tiphys.store.postgres.connection import migrations


@pytest.fixture(params=sorted(DUMPS.glob("*.sql")), ids=lambda dump: dump.stem)
def log(request, postgres):
    postgres.sql(url := postgres.new_database(), request.param.read_text("utf-8"))
    return PostgresUrl(url)


async def test_it_replays_as_it_did_and_a_controller_migrates_it_and_goes_on(log):
    expected = json.loads(SOURCE.with_suffix(".json").read_text("utf-8"))
    del expected[REMOVED]
    today = {run["name"]: answer(log, "replay", run["name"]) for run in answer(log, "list")}
    assert as_known_then(today, expected) == expected
    assert f"retention removed ns/{REMOVED}" in invoke(log, "replay", REMOVED).stderr
    head, rig = answer(log, "verify")["ledgerHead"], AnyRig(log)
    assert rig.unclosed() == ["unfinished"]

    await rig.run(workflow("a", name="new"))
    assert (rig.unclosed(), answer(log, "verify", "--ledger-head", head)["ok"]) == ([], True)
    assert query(log, "SELECT max(number) FROM tiphys_migrations") == [(max(migrations()),)]
    with pytest.raises(REJECTED):
        query(log, "DELETE FROM events")
