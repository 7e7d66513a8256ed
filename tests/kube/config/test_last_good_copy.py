"""The copy of the last good ConfigMap, which a sole controller and replicas keep alike."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.formats.recording import LOGS, restore
from tests.simulation.clock import run_virtually
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.store.capabilities import SavedConfig
from tiphys.store.errors import LogUnavailable
from tiphys.store.postgres.config_copy import PostgresConfigCopy
from tiphys.store.postgres.connection import open_pool
from tiphys.store.postgres.migrate import migrate_log
from tiphys.store.sqlite.config_copy import FileConfigCopy

STRICT = {"workflowRestrictions": "templateReferencing: Strict"}


@pytest.fixture
async def shared(database):
    async with open_pool(database) as pool:
        yield PostgresConfigCopy(pool, database)


@pytest.fixture
async def copy(any_log):
    if isinstance(any_log, Path):
        yield FileConfigCopy(any_log)
    else:
        async with open_pool(any_log) as pool:
            yield PostgresConfigCopy(pool, any_log)


async def show(config_watcher, data, version):
    found = {"metadata": {"resourceVersion": str(version)}, "data": data}
    await config_watcher.changed(json.dumps(found).encode(), removed=False)


async def started(copy, data=None, version=1):
    await (config_watcher := ConfigWatcher("settings")).keep_copy_in(copy)
    if data is not None:
        await show(config_watcher, data, version)
    await config_watcher.listed()
    return config_watcher


def is_strict(config_watcher):
    return config_watcher.read.is_set() and config_watcher.now.workflow_restrictions.template_referencing == "Strict"


@pytest.mark.parametrize("now", [None, {"parallelism": "many"}], ids=["deleted", "broken"])
async def test_one_that_starts_later_has_the_guards_until_a_good_config_map_lifts_them(copy, now):
    await started(copy, STRICT)
    assert is_strict(await started(copy, now, 2))
    await started(copy, {}, 3)
    assert (later := await started(copy, now, 4)).read.is_set() and not is_strict(later)


async def test_a_damaged_copy_is_not_taken_for_no_guards(copy):
    await copy.save(SavedConfig(b'{"workflowRestr\xff'), 0)
    waiting = await started(copy)
    assert not waiting.read.is_set()
    await show(waiting, STRICT, 1)
    assert is_strict(waiting) and is_strict(await started(copy))


async def test_a_replica_that_lags_does_not_put_back_an_older_one(shared):
    lagging = await started(shared, {}, 1)
    await started(shared, STRICT, 3)
    await show(lagging, {"parallelism": "2"}, 2)
    assert is_strict(await started(shared))


async def test_a_restored_cluster_with_lower_versions_is_followed(shared):
    await started(shared, {}, 1000)
    await started(shared, STRICT, 5)
    assert is_strict(await started(shared))


async def test_it_moves_to_postgresql_with_the_log(tmp_path, database, shared):
    restore(LOGS / "001.sql", log := tmp_path / "log.db").close()
    await started(FileConfigCopy(log), STRICT)
    await migrate_log(log, database, [])
    assert is_strict(await started(shared))


def test_while_it_is_out_of_reach_changes_apply_and_a_start_waits(tmp_path):
    class Unreliable(FileConfigCopy):
        is_away = False

        async def load(self):
            if self.is_away:
                raise LogUnavailable("away")
            return await super().load()

        async def save(self, kept, newest_known):
            if self.is_away:
                raise LogUnavailable("away")
            await super().save(kept, newest_known)

    async def story():
        running = await started(copy := Unreliable(tmp_path / "log.db"), {})
        retrying, copy.is_away = asyncio.create_task(running.retry_saves()), True
        await show(running, {"parallelism": "2"}, 2)
        await show(running, STRICT, 3)
        starting = asyncio.create_task(started(copy, STRICT | {"parallelism": "many"}, 4))
        await asyncio.sleep(60)
        assert is_strict(running) and not starting.done()
        copy.is_away = False
        await asyncio.sleep(60)
        assert is_strict(await starting) and is_strict(await started(copy))
        retrying.cancel()

    run_virtually(story())
