"""Every link in the manual, and every mention of a page elsewhere, leads to something."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("tests/**/*.md")])
SOURCES = [
    file
    for folder in ("controller", "store", "deploy", "grafana")
    for pattern in ("*.py", "*.yaml")
    for file in (ROOT / folder).rglob(pattern)
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(link, beside):
    path, _, anchor = link.partition("#")
    target = beside.parent / path if path else beside
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^) ]+)\)", prose(page))
    assert [link for link in links if not exists(link, page)] == []


def test_the_pages_that_messages_and_alerts_name_exist():
    named = {link for file in SOURCES for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text("utf-8"))}
    assert named and [link for link in named if not exists(link, ROOT / "README.md")] == []
