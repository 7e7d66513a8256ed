"""Every export that a release has written opens whole today.

`exports/N.jsonl` holds the streams of `logs/N.sql`, and `exports/N-redacted.jsonl` its workflows, or some of them.
Neither is ever written again.
"""

import json

import pytest

from tests.cli.invoking import answer
from tests.formats.recording import EXPORTS, LOGS, as_known_then, exported, replayed, restore
from tiphys.controller.model.events import codec
from tiphys.store.export import FORMAT

WHOLE = sorted(EXPORTS.glob("???.jsonl"))


def lines_in(export):
    return [json.loads(line) for line in export.read_text().splitlines()]


@pytest.mark.parametrize("whole", WHOLE, ids=lambda path: path.stem)
def test_each_workflow_replays_as_it_did(whole):
    statuses = json.loads((LOGS / f"{whole.stem}.json").read_text("utf-8"))
    redacted = whole.with_stem(f"{whole.stem}-redacted")
    assert as_known_then({name: replayed(whole, name) for name in statuses}, statuses) == statuses
    assert answer(whole, "verify")["ok"]
    for run in answer(redacted, "list"):
        assert replayed(redacted, run["name"]).get("progress") == statuses[run["name"]].get("progress")
    assert answer(redacted, "verify", "--redecide")["skipped"]


def test_every_format_is_in_some_export():
    assert {line["format"] for each in WHOLE for line in lines_in(each) if "tiphys" in line} == set(
        range(1, FORMAT + 1)
    )


def test_the_newest_export_holds_every_kind_of_event():
    kinds = {(line["kind"], line["format"]) for line in lines_in(WHOLE[-1]) if "kind" in line}
    assert {(name, kind.FORMAT) for name, kind in codec.KINDS.items()} - kinds == set()


def test_what_is_written_today_is_the_newest_export(tmp_path):
    restore(LOGS / f"{WHOLE[-1].stem}.sql", log := tmp_path / "log.db").close()
    assert exported(log) == WHOLE[-1].read_text()
