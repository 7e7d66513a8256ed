import base64
import gzip
import json
import re

import pytest
from click.testing import CliRunner

from tests.audit.report import incidents
from tiphys.controller.cli.commands.one_run.report import command


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    incidents.stored(tmp_path / "log.db", incidents.marked_up())
    return lambda *arguments: CliRunner().invoke(command, [*arguments, "--log", "log.db"], catch_exceptions=False)


def test_the_page_holds_what_json_prints(report, tmp_path):
    assert report("w", "-o", "w.html").exit_code == 0
    page = (tmp_path / "w.html").read_text()
    packed = re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1]
    assert json.loads(gzip.decompress(base64.b64decode(packed))) == json.loads(report("w", "-o", "json").stdout)
    assert report("w", "-o", "-").stdout == page


def test_the_summary_for_previews_stays_text(report):
    page = report("w", "-o", "-").stdout
    assert "&lt;img src=x" in page
    assert r"\x1b[31m" in page
    assert not re.search("<img|\x1b|\u202e", page)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["w", "-o", "log.db"], "'log.db' is not FILE.html"),
        (["w", "-o", "nowhere/w.html"], "cannot write nowhere/w.html: No such file"),
        (["other", "-o", "w.html"], "other"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(report, tmp_path, arguments, words):
    log = (tmp_path / "log.db").read_bytes()
    result = report(*arguments)
    assert result.exit_code != 0
    assert words in result.stderr
    assert not list(tmp_path.glob("*.html"))
    assert (tmp_path / "log.db").read_bytes() == log
