import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.audit.report.incidents import stored
from tests.browser.servers import site_in
from tiphys.controller.audit.history import History
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.audit.report.page import page_of

expect.set_options(timeout=30_000)  # A worker process takes a while to start on a busy machine.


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


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with site_in(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture
def open_app(browser, site):
    """Opens an address of the app in a browser of its own, in which `who` has pasted a token.

    The test fails if a page throws, breaks its policy, asks another server, or puts a token in an address.
    """
    contexts, errors, requests = [], [], []

    def open_app(address, who="ana", url=site.served.url, **options):
        context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, "base_url": url} | options)
        contexts.append(context)
        context.on("weberror", lambda error: errors.append(error.error.stack))
        context.on("console", lambda message: "Policy" in message.text and errors.append(message.text))
        context.on("request", lambda request: requests.append(request.url.removeprefix(url)))
        if who:
            context.add_init_script(f"location.host && sessionStorage.setItem('tiphys-token', 'token-of-{who}')")
        page = context.new_page()
        page.goto(address)
        return page

    yield open_app
    for context in contexts:
        context.close()
    assert not errors
    assert [each for each in requests if not each.startswith("/") or "token-of" in each] == []
