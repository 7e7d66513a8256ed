"""Logs as earlier releases wrote them: `logs/N.sql` is a dump, and `logs/N.json` what `replay` printed for each run.

| N | Schema | Written by |
|---|---|---|
| 001, 002 | 3 | Builds before the first release, in schemas 1 and 2. The first release then migrated them |
| 004 | 3 | The first release |
| 005 to 007 | 4, 7, 7 | Builds after the first release |
| 008 | 7 | The current code |

They stand for logs that users have, so none is ever recorded again. For a new kind or format of event, add a story to
`stories.yaml` and run

    python -m tests.formats.recording

It adds one log of all the stories, and its exports. Do the same after a migration, or for a new field.
"""

import asyncio
import contextlib
import json
import sqlite3
import tempfile
from pathlib import Path

import yaml
from click.testing import CliRunner

from tests.formats.stories import PlayedStory, play_story
from tests.service.cron.recording import story
from tests.service.cron.rig import Rig
from tests.store.logs import open_reader, open_writer
from tiphys.controller.cli.commands.one_run import export, replay
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.service.workers.journal import Journal
from tiphys.store.records import Stream

LOGS = Path(__file__).with_name("logs")
EXPORTS = Path(__file__).with_name("exports")
STORIES = Path(__file__).with_name("stories.yaml")


def dumps(folder: Path = LOGS) -> list[Path]:
    return sorted(folder.glob("*.sql"))


def restore(dump: Path, log: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(log)
    connection.executescript(dump.read_text("utf-8"))
    return connection


def _output(command, *arguments) -> str:
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def replayed(log: Path, name: str):
    return json.loads(_output(replay.command, name, "-o", "json", "--log", log))


def as_known_then(today: dict, then: dict) -> dict:
    """Statuses by name, without the fields that have been added since. A node that is new stays."""
    return {name: cut_to(status, then.get(name)) for name, status in today.items()}


def cut_to(whole, part, keeps_keys=False):
    if isinstance(whole, dict) and isinstance(part, dict):
        return {key: cut_to(whole[key], part.get(key), key == "nodes") for key in whole if keeps_keys or key in part}
    if isinstance(whole, list) and isinstance(part, list) and len(whole) == len(part):
        return list(map(cut_to, whole, part))
    return whole


def exported(log: Path, *options: str) -> str:
    """A CronWorkflow's streams cannot be redacted."""
    with contextlib.closing(sqlite3.connect(log)) as connection:
        streams = connection.execute("SELECT key, origin FROM streams ORDER BY id").fetchall()
    keys = [key for key, origin in streams if not (options and origin == CRON_ORIGIN)]
    return "".join(_output(export.command, key, *options, "--log", log) for key in keys)


def record(logs: Path = LOGS, exports: Path = EXPORTS) -> Path:
    stem = f"{max((int(each.stem) for each in dumps(logs)), default=0) + 1:03}"
    runs = [play_story(name, story) for name, story in yaml.safe_load(STORIES.read_text("utf-8")).items()]
    with tempfile.TemporaryDirectory() as scratch:
        names = asyncio.run(_write(log := Path(scratch, "log.db"), runs))
        statuses = json.dumps({name: replayed(log, name) for name in names}, indent=1, ensure_ascii=False)
        for path, text in {
            logs / f"{stem}.sql": f"{_as_sql(log)}\n",
            logs / f"{stem}.json": f"{statuses}\n",
            exports / f"{stem}.jsonl": exported(log),
            exports / f"{stem}-redacted.jsonl": exported(log, "--redact"),
        }.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    return logs / f"{stem}.sql"


async def _write(log: Path, runs: list[PlayedStory]) -> list[str]:
    async with open_writer(log) as writer, open_reader(log) as reader:
        for run in runs:
            stream = Stream(run.state.workflow.uid, run.origin, run.state.workflow.namespace, run.state.workflow.name)
            await Journal(writer, stream, 0).append(run.log, run.state, close=run.state.finished)
        await story(Rig(reader, writer))
        return [info.stream.name for info in await reader.streams()]


def _as_sql(log: Path) -> str:
    with contextlib.closing(sqlite3.connect(log)) as connection:
        names = "journal_mode", "application_id", "user_version"  # A dump leaves these out.
        pragmas = [f"PRAGMA {name}={connection.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        return "\n".join([*pragmas, *connection.iterdump()])


if __name__ == "__main__":
    print(record())
