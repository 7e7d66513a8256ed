"""How the graph and the timeline fold loops and attempts."""

from playwright.sync_api import expect

from tests.audit.report import incidents
from tests.audit.report.incidents import run_of, step
from tests.browser.checks import expect_explained, item


def test_every_failure_of_a_long_loop_is_shown_and_stays_in_view(visit):
    page = visit(incidents.failing_loop())
    failed = page.locator("#graph [aria-level='3'][data-phase=Failed]")
    labels = ["17: …0017.parquet", "93: …0093.parquet", "150: …0150.parquet"]
    expect(failed.locator(".label")).to_have_text(labels)
    expect(page.locator("#graph")).to_contain_text("3 of 200 failed")
    expect(page.locator("#tally .count")).to_have_text(["✕3 failed", "✓197 succeeded", "13 retries"])
    expect(page.locator("#cause .others")).to_contain_text("2 more failed")
    item(page, "#graph", "197 more").click()
    expect(item(page, "#graph", "197 more")).to_have_count(0)
    expect(failed).to_have_count(3)
    for each in failed.all():
        expect(each).to_be_in_viewport(ratio=0.9)
    page.locator("#cause .others").get_by_role("button", name="150:").click()
    expect(page.locator("#explanation h3")).to_contain_text("part-0150.parquet)(1)")


def test_distinct_parallel_steps_are_not_folded_though_a_loop_beside_them_is(visit):
    names = [f"check-{letter}" for letter in "abcdef"]
    page = visit(run_of({"steps": [[*map(step, names), step("each", withSequence={"count": 9})]]}))
    expect(page.locator("#graph .box .label")).to_have_text([*names, "each(0:0)", "each(1:1)", "7 more"])
    expect(page.locator("#graph")).to_contain_text("15 steps")


def test_items_that_are_maps_are_labelled_by_the_fields_that_differ(visit):
    items = [{"cluster": "production", "region": region, "tier": "gold"} for region in ("eu", "us")]
    page = visit(run_of({"steps": [[step("deploy", withItems=items)]]}))
    expect(page.locator("#graph .box .label")).to_have_text(["0: region:eu", "1: region:us"])


def test_many_attempts_show_the_last_and_count_as_one_step(visit):
    stubborn = {"name": "stubborn", "retryStrategy": {"limit": 25}, "container": {"image": "i"}}
    page = visit(run_of({"steps": [[step("load", "stubborn")]]}, {"*": "run; wait 1; exit 1"}, stubborn))
    expect_explained(page, "load(25)")
    expect(page.locator("#graph .box .label")).to_have_text(["24 earlier", "load(24)", "load(25)"])
    expect(page.locator("#tally .count")).to_have_text(["✕1 failed", "25 retries"])
