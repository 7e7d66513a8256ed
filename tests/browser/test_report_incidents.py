"""Reports of runs that are out of the ordinary."""

from playwright.sync_api import expect

from tests.audit.report import incidents
from tests.browser.checks import expect_explained, expect_phase, item


def test_what_a_manual_retry_wiped_is_still_there(visit):
    page = visit(incidents.retried())
    expect_phase(page, "undo", "Wiped")
    expect(item(page, "#timeline", "b").locator(".wiped[data-phase=Failed]")).to_be_visible()
    item(page, "#timeline", "b").click()
    page.get_by_role("button", name="Before the retry").click()
    expect_phase(page, "b", "Failed")
    expect(page.locator("#explanation")).to_contain_text("exit code 3")
    page.get_by_role("button", name="Latest").click()
    expect_phase(page, "b", "Succeeded")


def test_a_recorded_argo_run_tells_what_was_seen_from_what_is_inferred(visit, tmp_path):
    page = visit(incidents.recorded_from_argo(tmp_path / "recorded.db"))
    expect_explained(page, "b(1)")
    expect(page.locator("#cause .output")).to_have_text("disk full")
    expect(page.locator("#explanation [data-basis=observed]").first).to_contain_text("Argo shows w.b(1) as Failed")
    expect(page.locator("#explanation [data-basis=inferred]").first).to_contain_text("was not retried")
    page.locator("#search").fill("b.onExit")
    page.keyboard.press("Enter")
    expect(page.locator("#explanation")).to_contain_text("was not true when Argo looked")


def test_an_eviction_names_the_node_and_the_reason(visit):
    page = visit(incidents.evicted())
    expect_phase(page, "train", "Error")
    for words in ("was evicted", "worker-3 was being removed", "EvictionByEvictionAPI"):
        expect(page.locator("#cause .headline")).to_contain_text(words)
    expect(page.locator("#explanation")).to_contain_text("being deleted with 30s of grace")


def test_a_daemon_runs_while_the_steps_that_need_it_do(visit):
    page = visit(incidents.varied())
    expect(item(page, "#graph", "db")).to_contain_text("daemon")
    page.get_by_role("button", name="Go to that moment").click()
    expect_phase(page, "db", "Running")
    item(page, "#timeline", "db").click()
    expect(page.locator("#explanation .status")).to_contain_text("daemon")


def test_a_container_set_shows_its_containers_and_counts_as_one_step(visit):
    page = visit(incidents.varied())
    expect(item(page, "#graph", "ci")).to_contain_text("2 containers")
    expect_phase(page, "build", "Failed")
    item(page, "#graph", "build").click()
    expect(page.locator("#explanation")).to_contain_text("exit code 2")
    expect(page.locator("#tally .count").first).to_have_text("✕1 failed")
