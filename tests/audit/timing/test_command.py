"""`tiphys explain --time`."""

import pytest

from tests.audit.report import incidents
from tests.audit.report.incidents import run_of, step, stored
from tests.cli.invoking import answer, invoke
from tests.formats.recording import EXPORTS


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.db"


def test_the_totals_come_first_and_then_the_steps(log):
    stored(log, incidents.nightly())
    assert invoke(log, "explain", "nightly-orders", "--time").stdout.splitlines() == [
        "data/nightly-orders took 5m41s, and spent 4m44s of that running.",
        "",
        "STAGE       TIME   SHARE",
        "scheduling  27.0s    8%   ██",
        "running     4m44s   83%   █████████████████████████",
        "backoff     30.0s    9%   ███",
        "",
        "Critical path:",
        "AT      TIME   STEP              STAGES",
        "+0.0s   52.0s  extract           scheduling 4.0s, running 48.0s",
        "+52.0s  1m29s  transform(10:10)  scheduling 5.0s, running 1m24s",
        "+2m21s  25.0s  load(0) (Failed)  scheduling 3.0s, running 22.0s",
        "+2m46s  30.0s  load              backoff 30.0s",
        "+3m16s  1m45s  load(1) (Failed)  scheduling 9.0s, running 1m36s",
        "+5m01s  20.0s  roll-back         scheduling 3.0s, running 17.0s",
        "+5m21s  20.0s  onExit            scheduling 3.0s, running 17.0s",
    ]


def test_one_node(log):
    stored(log, incidents.nightly())
    path = answer(log, "explain", "nightly-orders", "load", "--time")
    assert (path["node"], path["durationMs"], path["stagesMs"]["backoff"]) == ("nightly-orders.load", 160_000, 30_000)


def test_a_step_that_never_started_has_no_time(log):
    stored(log, run_of({"steps": [[step("a")], [step("b")]]}, {"*": "exit 1"}))
    result = invoke(log, "explain", "w", "b", "--time")
    assert (result.exit_code, "never started" in result.stderr) == (1, True)


def test_an_unfinished_run_lasts_until_now_but_its_export_does_not(log, tmp_path):
    stored(log, run_of({"container": {"image": "i"}}, {"w": "wait 5; run"}))
    (export := tmp_path / "export.jsonl").write_text(invoke(log, "export", "w").stdout)
    assert answer(export, "explain", "w", "--time")["durationMs"] == 5000
    assert answer(log, "explain", "w", "--time")["stagesMs"]["running"] > 365 * 86_400_000
    assert " so far, " in invoke(log, "explain", "w", "--time").stdout


def test_a_long_path_shows_its_longest_steps(log):
    stored(log, incidents.chain(120))
    text = invoke(log, "explain", "w", "--time").stdout
    assert ("t60 (Failed)" in text, "… and 21 shorter steps" in text) == (True, True)


def test_users_text_stays_text(log):
    stored(log, run_of({"steps": [[step("each", withItems=["\x1b[2J\u202e"])]]}))
    text = invoke(log, "explain", "w", "--time").stdout
    assert (r"[2J\u202e" in text, text.replace("\n", "").isprintable()) == (True, True)


@pytest.mark.parametrize("export", sorted(EXPORTS.glob("*.jsonl")), ids=lambda path: path.stem)
def test_the_parts_add_up_in_every_released_export(export):
    for run in answer(export, "list"):
        path = answer(export, "explain", run["uid"], "--time")
        durations = [segment["durationMs"] for segment in path["criticalPath"]]
        assert sum(durations) == sum(path["stagesMs"].values()) == path["durationMs"], run["name"]
