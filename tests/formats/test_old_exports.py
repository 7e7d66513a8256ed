"""Every export that a release has written opens whole today.

`exports/N.jsonl` is in format N, and is never written again. It holds the workflows of `logs/001.sql`, and
`exports/N-redacted.jsonl` one of them.
"""

import json
from pathlib import Path

import pytest

from store.exports import FORMAT
from tests.cli.invoking import answer, invoke
from tests.formats.recording import LOGS, as_known_then, replayed, restore

EXPORTS = Path(__file__).with_name("exports")
STATUSES = json.loads((LOGS / "001.json").read_text("utf-8"))


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_each_workflow_replays_as_it_did(format):
    whole, redacted = EXPORTS / f"{format:03}.jsonl", EXPORTS / f"{format:03}-redacted.jsonl"
    today = {run["name"]: replayed(whole, run["name"]) for run in answer(whole, "list")}
    assert as_known_then(today, STATUSES) == STATUSES
    assert replayed(redacted, "pods")["progress"] == STATUSES["pods"]["progress"]
    assert answer(whole, "verify")["ok"]
    assert answer(redacted, "verify", "--redecide")["skipped"]


def test_what_is_written_today_is_the_latest_format(tmp_path):
    restore(LOGS / "001.sql", log := tmp_path / "log.db").close()
    written = "".join(invoke(log, "export", name).stdout for name in STATUSES)
    assert written == (EXPORTS / f"{FORMAT:03}.jsonl").read_text()
