import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.audit.report.incidents import stored
from tiphys.controller.audit.history import History
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.audit.report.page import page_of


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the report of a log or a history. The test fails if the page throws, or asks for any other file."""
    file, pages, errors, requests = tmp_path / "report.html", [], [], []

    def visit(log, **options):
        history = log if isinstance(log, History) else stored(tmp_path / "log.db", log)
        file.write_text(page_of(report_of(history)), encoding="utf-8")
        page = browser.new_page(**{"viewport": {"width": 1440, "height": 900}} | options)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("requestfinished", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert not errors
    assert [url for url in requests if not url.startswith("blob:")] == [file.as_uri()]
