"""The app's lists: runs, a pipeline, and causes."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.checks import NARROW, expect_explained, faint_text, scrolls_sideways
from tests.server.history import BROKEN, FLAKY_NIGHTS, NIGHTS

PIPELINE = "/pipelines/data/WorkflowTemplate/nightly-orders"


def test_runs_are_filtered_by_the_form_and_by_the_address_and_back_undoes_it(open_app):
    page = open_app("/?namespace=data&pipeline=&phase=&selector=&since=&until=")
    names = page.locator("td.name a")
    expect(names).to_have_count(NIGHTS)
    expect(page.get_by_role("row").filter(has_text=BROKEN)).to_contain_text("load(1) ran out of memory")
    expect(page.get_by_label("Namespace").locator("option")).to_have_text(["All", "data", "ml"])
    page.get_by_label("Phase").select_option("Failed or Error")
    expect(names).to_have_text([BROKEN, "nightly-orders-8"])
    page.get_by_label("Since").fill("3d")
    page.get_by_label("Labels").fill("team=orders")
    page.keyboard.press("Enter")
    expect(names).to_have_text([BROKEN])
    expect(page.get_by_label("Labels")).to_be_focused()
    assert page.url.endswith("/?namespace=data&phase=Failed&phase=Error&selector=team%3Dorders&since=3d")
    page.go_back()
    expect(names).to_have_count(2)
    expect(page.get_by_label("Since")).to_have_value("")
    names.first.click()
    expect_explained(page, "load(1)")
    page.go_back()
    expect(names).to_have_count(2)
    page.goto("/?pipeline=nightly-orders&until=550h")
    expect(names).to_have_text(["nightly-orders-0"])


def test_a_bad_or_forbidden_filter_says_so_and_can_be_mended(open_app):
    page = open_app("/?since=yesterday")
    expect(page.get_by_role("alert")).to_contain_text("'yesterday' is not a time")
    page.get_by_label("Since").fill("1s")
    page.get_by_label("Pipeline").fill("none")
    page.keyboard.press("Enter")
    expect(page.locator(".empty")).to_have_text("No run matches.")
    page.goto("/?namespace=finance")
    expect(page.get_by_role("alert")).to_contain_text("You may not list workflows in the namespace finance.")


def test_a_later_page_of_runs_has_an_address(open_app):
    page = open_app("/?namespace=data&after=uid-nightly-orders-2")
    expect(page.locator("td.name a")).to_have_text(["nightly-orders-1", "nightly-orders-0"])
    page.get_by_role("link", name="Newest").click()
    expect(page.locator("td.name a")).to_have_count(NIGHTS)


def test_a_pipeline_shows_its_history_its_flaky_steps_and_what_changed(open_app, tmp_path):
    page = open_app(PIPELINE, viewport={"width": 1280, "height": 1150})
    expect(page.locator(".grid tbody th")).to_have_text(["extract", "transform", "load", "publish", "onExit"])
    expect(page.locator(".grid .run")).to_have_count(NIGHTS)
    expect(page.locator(".grid [data-phase=Retried]")).to_have_count(len(FLAKY_NIGHTS))
    expect(page.locator(".grid td.trend div").nth(1)).to_have_attribute("title", re.compile("From 45s to 1m54s"))
    expect(page.get_by_label("Flaky steps").locator("> table td.name")).to_have_text(["load", "extract"])
    diff = page.locator(".diff")
    expect(diff.locator("thead a")).to_have_text([f"nightly-orders-{NIGHTS - 2}", BROKEN])
    script = diff.get_by_role("row").filter(has_text="script.source").first
    expect(script.locator("del")).to_have_text('rows = warehouse.stream("orders")')
    expect(script.locator("ins")).to_have_text('rows = warehouse.read_all("orders")')
    page.screenshot(path=tmp_path / "app.png")  # What docs/how-to/app.png is a copy of.
    page.locator(".grid .run").nth(8).click()
    expect(diff.locator("thead a")).to_have_text(["nightly-orders-7", "nightly-orders-8"])
    page.go_back()
    expect(diff.locator("thead a").last).to_have_text(BROKEN)
    page.get_by_role("link", name="extract in nightly-orders-8").click()
    expect_explained(page, "extract")
    page.goto(f"{PIPELINE}?after=uid-nightly-orders-3&run=uid-nightly-orders-8")
    expect(page.locator(".grid .run")).to_have_count(3)
    expect(diff.locator("thead a").last).to_have_text("nightly-orders-8")


def test_causes_are_grouped_over_the_namespaces_that_the_reader_may_see(open_app):
    page = open_app("/causes?namespace=&since=30d")
    evictions = page.get_by_role("row").filter(has_text="Kubernetes node · worker-3")
    expect(evictions.locator("[data-title='Runs failed']")).to_have_text("1")
    expect(page.locator("body")).not_to_contain_text("finance")
    page.get_by_role("row").filter(has_text="Out of memory").get_by_role("link", name=BROKEN).click()
    expect_explained(page, "load(1)")
    page.get_by_role("link", name="Pipelines").click()
    expect(page.locator("td.name a")).to_have_text(["nightly-orders"])
    everything = open_app("/causes", who="admin").get_by_role("row").filter(has_text="Kubernetes node · worker-3")
    expect(everything.locator("[data-title='Runs failed']")).to_have_text("2")


def test_a_namespaces_notice_is_shown(open_app):
    page = open_app("/", who="bo")
    expect(page.locator("#notices")).to_contain_text("ml: Runs from before")


def test_users_text_stays_text_in_every_view(open_app):
    page = open_app("/?namespace=ml")
    run = "/runs/ml/w?uid=uid-marked-up"
    for address in ("/?namespace=ml", run, f"{run}&view=diff&other=uid-evicted"):
        page.goto(address)
        expect(page.locator("#view")).to_contain_text("<img src=x")
        assert page.locator("#view img, #view b").count() == 0


@pytest.mark.parametrize(("colour_scheme", "viewport"), [("light", NARROW), ("dark", {"width": 1366, "height": 650})])
def test_every_view_is_legible_and_fits_the_window(open_app, tmp_path, colour_scheme, viewport):
    page = open_app("/", color_scheme=colour_scheme, viewport=viewport)
    views = {"runs": "/", "pipelines": "/pipelines", "pipeline": PIPELINE, "causes": "/causes"}
    for name, address in (
        views | {"what-if": f"/runs/data/{BROKEN}?view=what-if", "run": f"/runs/data/{BROKEN}"}
    ).items():
        page.goto(address)
        expect(page.locator("#view > :not([aria-busy]) .card:visible").first).to_be_visible()
        page.screenshot(path=tmp_path / f"{name}.png", full_page=name != "run")
        assert (name, faint_text(page), scrolls_sideways(page)) == (name, [], False)
    expect(page.locator("#slider")).to_be_in_viewport(ratio=1)
