"""The archive's tables, on both kinds of server."""

from datetime import UTC, datetime, timedelta

import pytest

from tiphys.controller.argo_database.rows import ArchivedWorkflow, OffloadedVersion
from tiphys.controller.service.runtime import RetryableError, TerminalError

NOW = datetime.now(UTC)
NAMES = "SELECT clustername, name FROM argo_archived_workflows ORDER BY clustername, name"


@pytest.fixture
async def tables_with(argo_database):
    opened = []

    def tables_with(**settings):
        opened.append(argo_database.persistence(**settings))
        return opened[-1]

    yield tables_with
    for each in opened:
        await each.database.close()


def run(name, days_ago=0, json="{}", **labels):
    ended = NOW - timedelta(days=days_ago)
    started = ended - timedelta(seconds=30)
    return ArchivedWorkflow(name, "ns", name, "", "Succeeded", started, started, ended, labels or {"a": "b"}, json)


async def test_a_retry_replaces_its_row_and_labels(argo_database, tables_with):
    tables = tables_with()
    await tables.archive(run("w", first="1"))
    await tables.archive(run("w", json='{"text": "\\u0000 \\\\u0000 😀 \'); --"}', second="2"))
    assert argo_database.rows(f"{NAMES}; SELECT name FROM argo_archived_workflows_labels") == ["default|w", "second"]
    (stored,) = argo_database.rows("SELECT workflow FROM argo_archived_workflows")
    nul = "ARGO_POSTGRES_NULL_REPLACEMENT" if argo_database.kind == "postgresql" else "\\u0000"
    assert stored == f'{{"text": "{nul} \\\\u0000 😀 \'); --"}}'
    assert await tables.last_success("", "ns", "second", "2") == ("w", 30)


async def test_the_ttl_covers_only_its_own_cluster(argo_database, tables_with):
    east, west = (tables_with(clusterName=name, archiveTTL="7d") for name in ("east", "west"))
    for tables in (east, west):
        await tables.archive(run("old", days_ago=8))
        await tables.archive(run("new", days_ago=6))
    assert await east.delete_expired("", "") == 1
    assert argo_database.rows(NAMES) == ["east|new", "west|new", "west|old"]


async def test_skip_migration_makes_no_table_and_argo_3s_schema_is_used_as_it_is(argo_database, tables_with):
    with pytest.raises(RetryableError, match="argo_archived_workflows"):
        await tables_with(skipMigration=True).archive(run("w"))
    await argo_database.make_tables_as_tiphys()
    older = (
        "ALTER TABLE argo_archived_workflows DROP COLUMN creationtimestamp; UPDATE schema_history SET schema_version"
    )
    argo_database.rows(f"{older} = 61")
    before = argo_database.schema()
    await tables_with().archive(run("w"))
    assert (argo_database.rows(NAMES), argo_database.schema()) == (["default|w"], before)
    argo_database.rows("UPDATE schema_history SET schema_version = 40")
    with pytest.raises(RetryableError, match="let Argo migrate it"):
        await tables_with().archive(run("w"))


async def test_a_row_that_can_never_be_stored_is_not_taken_for_an_outage(tables_with):
    tables = tables_with()
    with pytest.raises(TerminalError):
        await tables.archive(run("w" * 300))
    assert await tables.database.is_reachable()


async def test_offloaded_nodes_are_read_back_and_only_old_ones_are_deleted(argo_database, tables_with):
    tables = tables_with()
    old, new = (OffloadedVersion("ns", "uid", version) for version in ("old", "new"))
    for version in (old, new):
        await tables.save_nodes(version, '{"a": "é"}')
    argo_database.rows("UPDATE argo_workflows SET updatedat = '2001-01-01 00:00:00'")
    await tables.save_nodes(new, '{"a": "é"}')
    assert await tables.old_versions("", 300) == [old]
    await tables.delete_if_old([old, new], 300)
    assert await tables.read_nodes(new, 100) == '{"a": "é"}'
    with pytest.raises(TerminalError, match="no offloaded nodes"):
        await tables.read_nodes(old, 100)
