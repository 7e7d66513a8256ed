"""How a reader's token reaches the server."""

from playwright.sync_api import expect

from tests.browser.checks import expect_explained, faint_text
from tests.browser.servers import local_site
from tests.server.history import BROKEN

RUN = f"/runs/data/{BROKEN}"


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_link_leads_through_one_paste_to_its_node_and_other_tabs_need_none(open_app, tmp_path):
    page = open_app(f"{RUN}?node=extract", who=None)
    for token, words in [("“quoted”", "That is not a token"), ("false", "token")]:
        sign_in(page, token)
        expect(page.get_by_role("alert")).to_contain_text(words)
    expect(page.get_by_label("Token")).to_have_value("")
    expect(page.get_by_role("button", name="Sign out")).to_be_hidden()
    page.screenshot(path=tmp_path / "sign-in.png")
    assert faint_text(page) == []
    sign_in(page, " Bearer token-of-ana ")
    expect_explained(page, "extract")
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    other = page.context.new_page()
    other.goto(RUN)
    expect_explained(other, "load(1)")
    other.get_by_role("button", name="Sign out").click()
    for each in (page, other):
        expect(each.get_by_label("Token")).to_be_visible()
        expect(each.locator("#report")).to_have_count(0)


def test_a_token_outlasts_its_tabs_only_if_asked_and_not_for_ever(open_app):
    page = open_app(RUN, who=None)
    context = page.context
    page.get_by_label("Remember").check()
    sign_in(page, "token-of-ana")
    expect_explained(page, "load(1)")
    page.close()
    (page := context.new_page()).goto(RUN)
    expect_explained(page, "load(1)")
    later = page.evaluate("Date.now()") / 1000 + 13 * 3600
    page.close()
    context.clock.set_system_time(later)
    (page := context.new_page()).goto(RUN)
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_behind_a_proxy_it_never_asks(open_app):
    page = open_app(RUN, who=None, extra_http_headers={"X-Forwarded-Access-Token": "token-of-ana"})
    expect_explained(page, "load(1)")
    expect(page.get_by_role("button", name="Sign out")).to_be_hidden()
    page.context.set_extra_http_headers({})
    page.get_by_role("link", name="Causes").click()
    expect(page.get_by_role("alert")).to_contain_text("Reload the page")
    expect(page.get_by_label("Token")).to_have_count(0)


def test_the_key_of_tiphys_ui_leaves_the_address_at_once(open_app, site):
    with local_site(site.served.log, "the-key") as url:
        page = open_app("/#key=the-key", who=None, url=url)
        assert page.url == f"{url}/"
        page.reload()
        expect(page.get_by_role("link", name=BROKEN)).to_be_visible()
        stranger = open_app("/", who=None, url=url)
        expect(stranger.locator("#sign-in")).to_contain_text("tiphys ui")
        stranger.goto("/#key=the-key")
        expect(stranger.get_by_role("link", name=BROKEN)).to_be_visible()
        assert stranger.url == f"{url}/"


def test_a_link_cannot_put_a_token_of_its_own_on_a_shared_server(open_app):
    page = open_app("/#key=token-of-admin", who=None)
    expect(page.get_by_label("Token")).to_be_visible()
    assert "#" not in page.url
