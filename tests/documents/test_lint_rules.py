import re
from pathlib import Path

from tiphys.controller.documents.lint_rules import LintRule


def test_the_manual_lists_every_rule_and_no_other():
    page = (Path(__file__).parents[2] / "docs/reference/lint.md").read_text()
    assert sorted(re.findall(r"^\| `([a-z0-9-]+)` \|", page, re.M)) == sorted(LintRule)
