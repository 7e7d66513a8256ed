"""Logs as earlier releases wrote them: `logs/N.sql` is a dump, and `logs/N.json` what `replay` printed for each run.

They stand for logs that users have, so none is ever recorded again. For a new kind or format of event, add a story to
`stories.yaml` and run

    python -m tests.formats.recording

It adds one log, of the stories that hold something which no log has yet. After a migration, or for a new field, name
the stories as arguments.
"""

import asyncio
import contextlib
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

import yaml
from click.testing import CliRunner

from controller.cli import replay
from controller.service.journal import Journal
from store.records import Stream
from store.writing import open_writer
from tests.formats.telling import Told, told

LOGS = Path(__file__).with_name("logs")
STORIES = Path(__file__).with_name("stories.yaml")


def dumps(folder: Path = LOGS) -> list[Path]:
    return sorted(folder.glob("*.sql"))


def restore(dump: Path, log: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(log)
    connection.executescript(dump.read_text("utf-8"))
    return connection


def kinds_recorded(folder: Path = LOGS) -> set[tuple[str, int]]:
    found = set()
    for dump in dumps(folder):
        with contextlib.closing(restore(dump, ":memory:")) as connection:
            found.update(connection.execute("SELECT kind, format FROM events"))
    return found


def replayed(log: Path, name: str):
    result = CliRunner().invoke(replay.command, [name, "-o", "json", "--log", str(log)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def as_known_then(today: dict, then: dict) -> dict:
    """Statuses by name, without the fields that have been added since. A node that is new stays."""
    return {name: cut_to(status, then.get(name)) for name, status in today.items()}


def cut_to(whole, part, keeps_keys=False):
    if isinstance(whole, dict) and isinstance(part, dict):
        return {key: cut_to(whole[key], part.get(key), key == "nodes") for key in whole if keeps_keys or key in part}
    if isinstance(whole, list) and isinstance(part, list) and len(whole) == len(part):
        return list(map(cut_to, whole, part))
    return whole


def record(names: list[str], folder: Path = LOGS) -> Path | None:
    if not (runs := _chosen(names, kinds_recorded(folder))):
        return None
    dump = folder / f"{max((int(each.stem) for each in dumps(folder)), default=0) + 1:03}.sql"
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log.db")
        asyncio.run(_write(log, runs))
        statuses = json.dumps({name: replayed(log, name) for name in runs}, indent=1, ensure_ascii=False)
        for path, text in ((dump, _as_sql(log)), (dump.with_suffix(".json"), statuses)):
            with path.open("x", encoding="utf-8") as file:
                print(text, file=file)
    return dump


def _chosen(names: list[str], recorded: set[tuple[str, int]]) -> dict[str, Told]:
    stories, runs = yaml.safe_load(STORIES.read_text("utf-8")), {}
    for name in names or stories:
        run = told(name, stories[name])
        if names or {(type(entry.event).__name__, entry.event.FORMAT) for entry in run.log} - recorded:
            runs[run.state.workflow.name] = run
    return runs


async def _write(log: Path, runs: dict[str, Told]) -> None:
    async with open_writer(log) as writer:
        for run in runs.values():
            stream = Stream(run.state.workflow.uid, run.origin, run.state.workflow.namespace, run.state.workflow.name)
            await Journal(writer, stream, 0).append(run.log, run.state, close=run.state.finished)


def _as_sql(log: Path) -> str:
    with contextlib.closing(sqlite3.connect(log)) as connection:
        names = "journal_mode", "application_id", "user_version"  # A dump leaves these out.
        pragmas = [f"PRAGMA {name}={connection.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        return "\n".join([*pragmas, *connection.iterdump()])


if __name__ == "__main__":
    print(record(sys.argv[1:]) or "every event of every story is of a kind that some log holds")
