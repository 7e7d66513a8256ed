"""One run in the app: its addresses, live updates, what-if, and its changes."""

import re
from urllib.parse import quote

from playwright.sync_api import expect

from tests.audit.report import incidents
from tests.browser.checks import expect_explained, expect_phase, item
from tests.server import history
from tests.server.history import BROKEN, NIGHTS
from tests.server.kubernetes import READER, User
from tests.server.tenants import FOUNDED
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.state.fold import fold

RUN = f"/runs/data/{BROKEN}"


def test_an_address_names_a_node_by_its_name_its_id_or_its_pod(open_app):
    node = fold(history.night(NIGHTS - 1)).nodes[f"{BROKEN}.transform(4:4)"]
    page = open_app(f"{RUN}?uid=&node=&pod=&event=")
    expect_explained(page, "load(1)")
    for query in (f"node={quote(node.name)}", f"node={node.id}", f"uid=uid-{BROKEN}&pod={node.pod.name}"):
        page.goto(f"{RUN}?{query}")
        expect_explained(page, "transform(4:4)")
        expect(item(page, "#graph", "transform(4:4)")).to_be_in_viewport()
    page.goto(f"{RUN}?pod=gone&event=9999")
    expect(page.locator("#not-found")).to_have_text("This run has no pod “gone”. This run has no event “9999”.")
    expect_explained(page, "load(1)")


def test_a_node_at_an_event_has_an_address_and_back_goes_through_them(open_app):
    page = open_app(RUN)
    item(page, "#graph", "extract").click()
    for seq in ("30", "20", "8"):
        page.locator("#slider").fill(seq)
    expect(page).to_have_url(f"{RUN}?uid=uid-{BROKEN}&node={BROKEN}.extract&event=8")
    other = open_app(page.url)
    expect(other.locator("#explanation .headline")).to_contain_text("At event 8, extract was")
    page.go_back()
    expect_phase(page, "extract", "Succeeded")
    expect_explained(page, "extract")
    page.go_back()
    expect_explained(page, "load(1)")


def test_a_name_means_its_latest_run_and_what_is_hidden_looks_absent(open_app):
    page = open_app("/runs/ml/w")
    expect(page.locator("#cause")).to_contain_text("KeyError")
    page.get_by_role("link", name="Earlier run of this name").click()
    expect(page.locator("#cause")).to_contain_text("<img src=x")
    for address in ("/runs/finance/w", "/runs/ml/w?uid=uid-finance", "/runs/ml/never"):
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("There is no such run, or you may not see it.")


def test_a_run_is_live_until_it_ends_and_keeps_the_readers_place(open_app, site):
    site.served.kubernetes.users["token-of-liv"] = User("liv", {"live": READER | {"get namespaces"}})
    site.served.kubernetes.namespaces["live"] = FOUNDED
    log = history.placed(incidents.nightly(), "uid-live", "live", 1)
    changes = [entry for entry in log if isinstance(entry.event, e.NodeChanged)]
    extracting, loading = (
        next(each.seq for each in changes if name in each.event.node) for name in ("extract", "load")
    )
    site.append(log, 0, extracting)
    page = open_app("/runs/live/nightly-orders", who="liv")
    expect(page.locator("#live")).to_have_text("Live")
    expect(item(page, "#graph", "extract")).to_contain_text(re.compile(r"Running · (59m|\dh)"))  # It began an hour ago.
    site.append(log, extracting, loading)
    expect_phase(page, "load(0)", "Running")
    expect_explained(page, "load(0)")
    item(page, "#graph", "extract").click()
    page.locator("#slider").fill(str(extracting))
    site.append(log, loading, len(log))
    expect(page.locator("#cause")).to_contain_text("ran out of memory")
    expect(page.locator("#position")).to_contain_text(f"Event {extracting} of {len(log)}")
    expect(page.locator("#live")).to_be_hidden()
    expect_explained(page, "extract")
    assert page.title() == "nightly-orders · Failed · Tiphys"


def test_what_if_tries_an_edited_spec_and_offers_the_assumptions_that_it_needs(open_app, tmp_path):
    page = open_app(RUN)
    page.get_by_role("link", name="What if").click()
    spec, result = page.locator("#spec"), page.locator("#result")
    edited = spec.input_value().replace('lastRetry.exitCode == "75"', 'lastRetry.exitCode != "1"')
    spec.fill("kind: Workflow\nspec: @\n")
    page.get_by_role("button", name="Try it").click()
    expect(result.get_by_role("alert")).to_contain_text("spec:2: invalid YAML")
    assert spec.evaluate("area => area.value.slice(area.selectionStart, area.selectionEnd)") == "spec: @"
    spec.fill(edited)
    page.keyboard.press("Control+Enter")
    expect(result.locator(".headline")).to_have_text("How it would end is not known.")
    for step in ("load", "publish"):
        result.get_by_role("button", name="Assume").filter(has_text=step).click()
    expect(result.locator(".headline")).to_have_text("It would end as Succeeded.")
    expect(result.get_by_role("row").filter(has_text="publish")).to_contain_text("Omitted")
    page.screenshot(path=tmp_path / "what-if.png")
    result.get_by_role("link", name="event").click()
    expect(page.locator("#explanation .status")).to_contain_text("at #")
    page.go_back()
    expect(spec).to_have_value(edited)


def test_the_changes_of_a_run_are_beside_the_last_good_one(open_app):
    page = open_app(RUN)
    page.get_by_role("link", name="Changes").click()
    row = page.get_by_role("row").filter(has_text="batch-size").filter(has_not_text="script.source").first
    expect(row.locator("del, ins")).to_have_text(["1000", "50000"])
    page.goto("/runs/ml/w?view=diff")
    expect(page.locator(".empty")).to_contain_text("no success of the same pipeline")


def test_a_reader_who_may_not_see_output_is_told_so(open_app, site):
    site.served.kubernetes.users["token-of-cy"] = User("cy", {"data": {"get workflows", "get namespaces"}})
    page = open_app(RUN, who="cy")
    expect(page.locator("#cause")).to_contain_text("ran out of memory")
    expect(page.locator("#run-header")).to_contain_text("you may not get pods/log")
    expect(page.locator(".output")).to_have_count(0)
