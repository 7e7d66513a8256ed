"""Kubernetes decides who sees what."""

import asyncio
import base64
import json

import pytest

from tests.server.kubernetes import READER, User
from tests.server.tenants import FOUNDED, HOUR, NOW, TENANTS, add_runs, bearer, note_ages, run_of, uid_of
from tiphys.controller.audit import lookup
from tiphys.controller.server.access import kubernetes
from tiphys.store import open_log

NIGHTLY = f"/runs/{uid_of('apple', 'nightly')}"


def add_user(served, who, *rights, name=None):
    served.kubernetes.users[f"token-of-{who}"] = User(name or who, {"apple": frozenset(rights)})


async def test_a_tenant_lists_its_own_runs_and_an_administrator_all(served):
    assert await served.names("apple") == ["apple/nightly", "apple/apple-good"]
    assert await served.names("apple", selector="team=quince") == []
    assert len(await served.names("admin")) == 4
    assert (await served.json("/stats", "apple"))["runs"] == 2
    assert [each["name"] for each in (await served.json("/namespaces", "apple"))["namespaces"]] == ["apple"]
    assert "the-servers-own" not in dict(served.kubernetes.requests)


async def test_pages_go_by_uid(served):
    first = await served.json("/runs", "admin", limit=3)
    rest = await served.json("/runs", "admin", limit=3, after=first["next"])
    assert (len(first["runs"]), len(rest["runs"]), rest["next"]) == (3, 1, None)
    assert (await served.get("/runs", "apple", after=uid_of("quince", "nightly"))).status_code == 404


@pytest.mark.parametrize(
    ("right", "of_run", "of_list"),
    [
        ("get workflows", 200, 403),
        ("get workflows=nightly", 200, 403),
        ("get workflows=other", 404, 403),
        ("list workflows", 404, 200),
    ],
)
async def test_a_run_takes_get_and_a_listing_takes_list(served, right, of_run, of_list):
    add_user(served, "some", right, "get namespaces")
    assert (await served.get(NIGHTLY, "some")).status_code == of_run
    assert (await served.get("/runs", "some", namespace="apple")).status_code == of_list


async def test_a_proxy_may_forward_the_token(served):
    answer = await served.client.get(f"/api/v1{NIGHTLY}", headers={"X-Forwarded-Access-Token": "token-of-apple"})
    assert answer.json()["name"] == "nightly"


async def test_a_revoked_token_stops_working_within_a_minute(served):
    assert kubernetes.CACHE_SECONDS + 10 + 25 < 60
    await served.json(NIGHTLY, "apple")
    del served.kubernetes.users["token-of-apple"]
    callers = served.app.state.server.authenticator._callers
    callers.expire(callers.timer() + kubernetes.CACHE_SECONDS)
    assert (await served.get(NIGHTLY, "apple")).status_code == 401


async def test_while_kubernetes_is_down_nobody_new_gets_in(served):
    served.kubernetes.is_down = True
    assert (await served.get(NIGHTLY, "apple")).status_code == 503
    served.kubernetes.is_down = False
    assert (await served.get(NIGHTLY, "apple")).status_code == 200


async def test_requests_that_come_together_ask_each_question_once(served):
    await served.json("/runs", "apple")
    asked = len(served.kubernetes.requests)
    await asyncio.gather(*(served.json("/runs", "apple") for _ in range(10)))
    assert len(served.kubernetes.requests) == asked


async def test_a_listing_does_not_keep_asking_about_namespaces_that_were_denied(served):
    def forget_answers():
        served.app.state.server.authenticator._callers.clear()

    own = await served.names("apple")
    user = served.kubernetes.users["token-of-apple"]
    other = next(word for word in TENANTS if word != "apple")
    user.rights = user.rights | {other: user.rights["apple"]}
    forget_answers()
    assert await served.names("apple") == own
    await served.json("/runs", "apple", namespace=other)
    assert len(await served.names("apple")) > len(own)
    del user.rights[other]
    forget_answers()
    assert await served.names("apple") == own


async def made_again(served):
    """An hour ago, with a run since."""
    served.kubernetes.namespaces["apple"] = NOW - HOUR
    await add_runs(served.log, run_of("pear", "fresh", 0, namespace="apple"))


async def assert_only_the_fresh_run_shows(served, who):
    assert await served.names(who) == ["apple/fresh"]
    assert (await served.get(NIGHTLY, who)).status_code == 404
    assert (await served.json("/stats", who, until="2100-01-01", since="2020-01-01"))["runs"] == 1


async def test_a_namespace_that_was_made_again_hides_its_predecessors_runs(served):
    await made_again(served)
    await assert_only_the_fresh_run_shows(served, "apple")
    assert len(await served.names("admin", namespace="apple")) == 3


async def test_the_controllers_note_dates_a_namespace_that_the_caller_may_not_read(served):
    add_user(served, "some", *READER)
    await note_ages(served.log, {"apple": FOUNDED})
    assert len(await served.names("some")) == 2
    await made_again(served)
    await note_ages(served.log, {"apple": NOW - HOUR})
    await assert_only_the_fresh_run_shows(served, "some")


async def test_a_stale_note_is_not_believed(served):
    add_user(served, "some", *READER)
    await note_ages(served.log, {"apple": FOUNDED}, checked=NOW - 2 * HOUR)
    await made_again(served)
    served.kubernetes.workflows["apple"] = [NOW]
    await assert_only_the_fresh_run_shows(served, "some")
    [namespace] = (await served.json("/namespaces", "some"))["namespaces"]
    assert "are not shown" in namespace["notice"]


async def test_a_stale_note_holds_if_something_in_the_namespace_is_older(served):
    await note_ages(served.log, {"apple": FOUNDED}, checked=NOW - HOUR)
    claims = base64.urlsafe_b64encode(json.dumps({"iat": (NOW - 2 * HOUR) // 1000 + 60}).encode()).decode()
    add_user(served, account := f"a.{claims}.b", *READER, name="system:serviceaccount:apple:reader")
    add_user(served, foreign := f"c.{claims}.d", *READER, name="system:serviceaccount:quince:reader")
    assert len(await served.names(account)) == 2
    assert await served.names(foreign) == []


async def test_false_tokens_do_not_lock_out_those_who_were_let_in(served):
    await served.json(NIGHTLY, "apple")
    statuses = [(await served.get(NIGHTLY, f"guess-{number}")).status_code for number in range(150)]
    assert {*statuses[:60]} == {401}
    assert 429 in statuses
    served.app.state.server.authenticator._callers.clear()
    assert (await served.client.get(f"/api/v1{NIGHTLY}", headers=bearer("apple"))).status_code == 200


async def test_a_client_that_keeps_trying_an_expired_token_locks_nobody_out(served):
    for _ in range(100):
        served.app.state.server.authenticator._rejected.clear()
        assert (await served.get(NIGHTLY, "expired")).status_code == 401
    assert (await served.get(NIGHTLY, "apple")).status_code == 200


async def test_a_fresh_note_does_not_outweigh_a_newer_namespace(served):
    await note_ages(served.log, {"apple": FOUNDED})
    await made_again(served)
    await assert_only_the_fresh_run_shows(served, "apple")


async def test_a_lock_that_another_namespace_holds_is_not_said_to_be_free(served):
    report = (await served.get(f"{NIGHTLY}/report", "apple")).text
    assert "held by workflow (in another namespace)" in report
    assert "held by nobody" not in report


async def test_a_suggestion_does_not_depend_on_the_names_of_others(served, monkeypatch):
    monkeypatch.setattr(lookup, "_NAMES_TO_COMPARE", 1)
    await add_runs(served.log, run_of("quince", "apple-a", 1))
    answer = await served.get("/streams/named", "apple", reference="apple-")
    assert answer.json()["message"].endswith("did you mean apple/apple-good?")


async def test_a_namespace_is_not_listed_for_its_predecessors_runs(served):
    served.kubernetes.namespaces["apple"] = NOW - HOUR
    assert (await served.json("/namespaces", "apple"))["namespaces"] == []
    await made_again(served)
    assert (await served.json("/namespaces", "apple"))["namespaces"] == [{"name": "apple", "notice": ""}]


async def test_a_head_cannot_test_a_guess_at_what_is_withheld(served):
    async with open_log(served.log).open_reader() as reader:
        info = await reader.stream(uid := uid_of("apple", "nightly"))
    heads = f"{info.version}:{info.head.hex()}", f"{info.version}:{'0' * 64}"
    right, wrong = [await served.get("/streams/checks", "apple", uid=uid, head=head) for head in heads]
    assert (right.status_code, right.text) == (403, wrong.text)
    assert not (await served.json("/streams/checks", "admin", uid=uid, head=heads[0]))["streams"][0].get("flaw")
