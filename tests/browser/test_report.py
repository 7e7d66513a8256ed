import re

import pytest
from playwright.sync_api import expect

from tests.audit.report import incidents
from tests.browser.checks import LOW, NARROW, expect_explained, expect_phase, faint_text, item, scrolls_sideways
from tiphys.controller.model.events import workflow as e


def seq_of(log, kind, node):
    return next(entry.seq for entry in log if isinstance(entry.event, kind) and entry.event.node.endswith(node))


def test_the_root_cause_comes_first_and_a_click_explains_another_node(visit, tmp_path):
    page = visit(incidents.nightly(), viewport={"width": 1440, "height": 960})
    for words in ("Root cause", "ran out of memory", "OOMKilled", "7.9 GiB in memory", 'lastRetry.exitCode == "75"'):
        expect(page.locator("#cause")).to_contain_text(words)
    expect_explained(page, "load(1)")
    expect(item(page, "#graph", "load(1)")).to_be_in_viewport()
    page.screenshot(path=tmp_path / "report.png")  # What docs/how-to/report.png is a copy of.
    item(page, "#graph", "publish").click()
    expect_explained(page, "publish")
    expect(page.locator("#explanation")).to_contain_text("omitted")
    item(page, "#timeline", "extract").click()
    expect_explained(page, "extract")


def test_the_slider_moves_the_graph_and_the_timeline(visit):
    log = incidents.nightly()
    page = visit(log)
    expect_phase(page, "load(1)", "Failed")
    cursor = page.locator(".cursor").first
    at_the_end = cursor.get_attribute("style")
    page.locator("#slider").fill(str(seq_of(log, e.NodeChanged, "load(1)")))
    expect_phase(page, "load(1)", "Running")
    expect(cursor).not_to_have_attribute("style", at_the_end)
    page.locator("#slider").fill(str(seq_of(log, e.NodeStarted, "load(1)")))
    expect_phase(page, "load(1)", "Pending")
    page.keyboard.press("[")
    expect_phase(page, "load(1)", "Unstarted")
    page.get_by_role("button", name="Go to that moment").click()
    expect_phase(page, "load(1)", "Failed")


def test_keys_alone_find_open_and_explain(visit):
    page = visit(incidents.nightly())
    expect_explained(page, "load(1)")
    page.keyboard.press("/")
    page.keyboard.type("extract")
    for key, label in [("Enter", "extract"), ("ArrowDown", "transform"), ("ArrowRight", "transform(0:0)")]:
        page.keyboard.press(key)
        expect_explained(page, label)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(item(page, "#timeline", "transform(2:2)")).to_be_visible()
    for key in ("ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(item(page, "#graph", "transform")).to_have_attribute("aria-expanded", "false")


def test_markup_and_escapes_stay_text(visit):
    page = visit(incidents.marked_up())
    page.locator("#search").fill("onerror")
    for part in ("#cause", "#explanation", "#graph", "#timeline", "#matches"):
        expect(page.locator(part)).to_contain_text("<img src=x")
    expect(page.locator("#cause")).to_contain_text(r"<!--&lt;\u202e$data")
    expect(page.locator("#explanation")).to_contain_text("<b>host</b>")
    assert page.locator("img, b").count() == 0
    assert not re.search("[\x1b\u202e]", page.content())
    assert page.title() == "w · Failed · Tiphys"


def test_the_policy_lets_the_page_load_nothing(visit):
    page = visit(incidents.retried())
    assert page.evaluate("fetch('data:,text').then(() => 'loaded', () => 'refused')") == "refused"


def test_without_scripts_the_outcome_still_shows(visit):
    page = visit(incidents.nightly(), java_script_enabled=False)
    assert "OOMKilled" in page.locator("#summary").inner_text()


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    page = visit(incidents.retried(), color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 21)")
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(243, 244, 247)")


def test_a_workflow_that_started_no_node_has_a_page(visit):
    page = visit(incidents.nightly()[:1])
    expect(page.locator("#cause")).to_contain_text("Where it stands")
    expect(page.locator("#position")).to_contain_text("Event 1 of 1")


@pytest.mark.parametrize(
    ("shape", "culprit", "query", "found"),
    [
        (incidents.fan_out, "each(2500:2500)", "4321:", "each(4321:4321)"),
        (incidents.chain, "t2500", "t4999", "t4999"),
        (incidents.nested, "part(2:2)", "region(16: table(15: part(14:", "part(14:14)"),
    ],
)
def test_five_thousand_nodes_stay_usable(visit, tmp_path, shape, culprit, query, found):
    page = visit(shape(5000))
    expect(page.locator("#graph .culprit")).to_contain_text(culprit)
    expect(page.locator("#graph .culprit")).to_be_in_viewport()
    page.locator("#open-all").click()
    page.locator("#search").fill(query)
    page.keyboard.press("Enter")
    expect_explained(page, found)
    for view in ("#graph", "#timeline"):
        expect(page.locator(f"{view} [aria-selected=true]")).to_contain_text(found)
        expect(page.locator(f"{view} [aria-selected=true]")).to_be_in_viewport()
    assert page.locator("[role=treeitem]").count() < 200
    assert page.locator("#path .segment").count() < 2000
    assert (tmp_path / "report.html").stat().st_size < 3_000_000


def test_dragging_moves_the_graph_and_an_unsteady_click_still_selects(visit):
    page = visit(incidents.chain(60))

    def drag(label, by):
        box = item(page, "#graph", label).bounding_box()
        page.mouse.move(box["x"] + 50, box["y"] + 10)
        page.mouse.down()
        page.mouse.move(box["x"] + 50 + by, box["y"] + 10, steps=3)
        page.evaluate("new Promise(requestAnimationFrame)")
        page.mouse.up()

    expect(item(page, "#graph", "t29")).to_be_visible()
    drag("t29", 3)
    expect_explained(page, "t29")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert item(page, "#graph", "t24").count() == 0
    drag("t28", 600)
    expect(item(page, "#graph", "t24")).to_be_visible()
    expect_explained(page, "t29")


def test_the_graph_can_take_more_room_and_the_timeline_can_zoom(visit):
    page = visit(incidents.nightly())
    bar = item(page, "#timeline", "load(1)").locator(".stretch[data-phase=Failed]")
    expect(bar).to_be_visible()
    whole, height = bar.evaluate("bar => parseFloat(bar.style.width)"), page.locator("#graph").bounding_box()["height"]
    page.locator("#magnify").click()
    page.evaluate("new Promise(requestAnimationFrame)")
    assert bar.evaluate("bar => parseFloat(bar.style.width)") > 2 * whole
    page.locator("#enlarge").click()
    assert page.locator("#graph").bounding_box()["height"] > 1.5 * height


def test_the_critical_path_is_on_the_timeline(visit):
    page = visit(incidents.nightly())
    expect(page.locator("#stage-totals span")).to_have_text(["running 4m44s", "backoff 30s", "scheduling 27s"])
    expect(item(page, "#timeline", "load").locator(".segment[data-stage=backoff]")).to_be_visible()
    assert item(page, "#timeline", "publish").locator(".segment").count() == 0
    whole = page.locator("#path .segment[title^='extract: running']").bounding_box()
    own = item(page, "#timeline", "extract").locator(".segment[data-stage=running]").bounding_box()
    assert (whole["x"], whole["width"]) == (own["x"], own["width"])
    page.locator("#path .segment[title^='transform('][data-stage=running]").click()
    expect(page.locator("#explanation h3")).to_contain_text("transform(")
    expect(page.locator("#timeline [aria-selected=true] .segment")).to_have_count(2)


def test_a_late_event_does_not_squeeze_the_timeline(visit):
    log = incidents.nightly()
    page = visit([*log, e.Entry(len(log) + 1, log[-1].time + 86_400_000, e.WorkflowDeleted())])
    expect(page.locator("#axis span").nth(1)).to_have_text("1m")


def test_a_long_output_opens_at_its_end_with_its_tabs_and_without_colour_codes(visit):
    page = visit(incidents.long_output())
    for part in ("#cause", "#explanation"):
        output = page.locator(f"{part} .output")
        lines = output.text_content().split("\n")
        assert (lines[0], lines[-1]) == ("INFO\tbatch 0\tdone", "KeyError: 'customer'")
        box, text = output.bounding_box(), output.locator("div").bounding_box()
        assert text["y"] < box["y"]
        assert text["y"] + text["height"] <= box["y"] + box["height"]


def test_with_the_slider_moved_back_the_headline_is_of_that_moment(visit):
    log = incidents.nightly()
    page = visit(log)
    seq = seq_of(log, e.NodeChanged, "load(1)")
    page.locator("#slider").fill(str(seq))
    expect(page.locator("#explanation .badge")).to_contain_text("Running")
    expect(page.locator("#explanation .headline")).to_have_text(f"At event {seq}, load(1) was running.")
    expect(page.locator("#cause h2")).to_contain_text("later, at event")
    expect(page.locator("#cause .headline")).to_have_css("font-weight", "400")
    page.locator("#slider").fill(str(len(log)))
    expect(page.locator("#explanation .headline")).to_contain_text("failed after 1m45s")
    expect(page.locator("#cause h2")).to_have_text("Root cause")


@pytest.mark.parametrize(("colour_scheme", "viewport"), [("light", LOW), ("dark", NARROW)])
def test_the_slider_is_in_view_and_all_text_is_legible(visit, colour_scheme, viewport):
    page = visit(incidents.nightly(), color_scheme=colour_scheme, viewport=viewport)
    expect(page.locator("#slider")).to_be_in_viewport(ratio=1)
    expect_explained(page, "load(1)")
    assert faint_text(page) == []
    page.locator("#slider").fill("60")
    expect(page.locator("#explanation li.ahead").first).to_be_attached()
    assert faint_text(page) == []
    assert not scrolls_sideways(page)


def test_on_a_phone_the_explanation_of_a_chosen_node_comes_into_view(visit):
    page = visit(incidents.nightly(), viewport=NARROW)
    title = page.locator("#explanation h3")
    expect(title).not_to_be_in_viewport()
    item(page, "#graph", "load(0)").click()
    expect(title).to_have_text("load(0)")
    expect(title).to_be_in_viewport()
    assert item(page, "#graph", "load(0)").bounding_box()["y"] < page.locator("#explanation").bounding_box()["y"]
    page.get_by_role("button", name="Close", exact=True).click()
    expect(page.locator("#explanation")).to_have_css("position", "static")


def test_search_finds_what_a_step_printed(visit):
    page = visit(incidents.long_output())
    page.locator("#search").fill("keyerror customer")
    expect(page.get_by_role("option")).to_have_text(["✕loadKeyError: 'customer'"])


def test_a_hook_that_did_not_fire_is_drawn_found_and_explained(visit):
    page = visit(incidents.unfired_hook())
    expect_phase(page, "hooks.page-on-call", "NotFired")
    expect(page.locator("#tally")).to_have_text("✓2 succeeded")
    for query, label in [("digest-4f2a", "build"), ("page-on-call", "hooks.page-on-call")]:
        page.locator("#search").fill(query)
        page.keyboard.press("Enter")
        expect_explained(page, label)
    expect(page.locator("#explanation")).to_contain_text("its expression was false")


def test_the_address_keeps_the_node_and_the_event(visit):
    page = visit(incidents.nightly())
    item(page, "#graph", "extract").click()
    page.locator("#slider").fill("5")
    assert page.url.endswith("#node=nightly-orders.extract&event=5")
    page.go_back()
    expect(page.locator("#position")).not_to_contain_text("Event 5 ")
    expect_explained(page, "extract")
    page.go_back()
    expect_explained(page, "load(1)")
