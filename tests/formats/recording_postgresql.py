"""PostgreSQL logs as releases wrote them: `postgresql/N.sql` is a dump at schema N. None is ever recorded again.

After a migration, run

    python -m tests.formats.recording_postgresql

Each holds the workflows of `logs/001.sql`, with `REMOVED` taken by retention, and so replays to `logs/001.json`.
"""

import asyncio
import subprocess
import tempfile
from pathlib import Path

from tests.formats.recording import LOGS, restore
from tests.harness.postgres import Postgres, program
from tiphys.store import open_log
from tiphys.store.address import PostgresUrl
from tiphys.store.postgres import connection
from tiphys.store.postgres.migrate import migrate_log
from tiphys.store.retention import RetentionPolicy, prune

DUMPS = Path(__file__).with_name("postgresql")
SOURCE = LOGS / "001.sql"
REMOVED = "pods"


def dump_of(url: str) -> str:
    command = [program("pg_dump"), "--no-owner", "--no-privileges", url]
    lines = subprocess.check_output(command, encoding="utf-8").splitlines(keepends=True)
    return "".join(line for line in lines if line.strip() and not line.startswith(("--", "\\restrict", "\\unrestrict")))


def record(postgres: Postgres) -> Path:
    log = PostgresUrl(postgres.new_database())
    with tempfile.TemporaryDirectory() as scratch:
        restore(SOURCE, file := Path(scratch, "log.db")).close()
        asyncio.run(migrate_log(file, log, []))
    postgres.sql(log.url, f"UPDATE streams SET closed_at = milliseconds_now() WHERE closed AND name <> '{REMOVED}'")
    asyncio.run(prune(open_log(log), RetentionPolicy(keep_for=3600)))
    with (path := DUMPS / f"{max(connection.migrations()):03}.sql").open("x", encoding="utf-8") as dump:
        dump.write(dump_of(log.url))
    return path


if __name__ == "__main__":
    with Postgres() as server:
        print(record(server))
