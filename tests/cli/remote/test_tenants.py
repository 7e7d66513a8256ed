"""What the commands say to someone who may see only a part of the log."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.cli.remote.conftest import run
from tests.server.kubernetes import READER, User
from tests.server.tenants import PRIVATE_KEY, add_runs, fill, run_of, uid_of
from tests.store.logs import open_writer
from tiphys.controller.client.reader import RemoteReader
from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events.locks import Lock, LockKind, LocksAwaited, LocksRequested
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.state.fold import fold
from tiphys.controller.server.routes import streams
from tiphys.controller.service.workers.journal import Journal
from tiphys.store import open_log
from tiphys.store.records import Stream

EVERY_COMMAND = [
    ["list"],
    ["stats"],
    ["events"],
    ["verify", "--redecide"],
    ["what-if", "--all"],
    ["trace", "nightly", "--dry-run"],
    *([command, "nightly"] for command in ("explain", "replay", "report", "what-if", "diff", "export", "verify")),
]


def add_user(tenants, without):
    rights = {"apple": READER - {without} | {"get namespaces"}}
    tenants.served.kubernetes.users["token-of-some"] = User("some", rights)


async def test_no_command_shows_the_other_tenant(tenants):
    for line in EVERY_COMMAND:
        result = await tenants.by("apple", *line, "-o", "json")
        assert result.exit_code == 0, result.output
        assert "quince" not in result.output and PRIVATE_KEY not in result.output, line
    theirs, nobodys = [await tenants.by("apple", "explain", f"{word}/{word}-good") for word in ("quince", "banana")]
    assert theirs.output.replace("quince", "banana") == nobodys.output
    assert (await tenants.by("apple", "list", "-n", "quince")).output == (
        "Error: you may not list workflows in the namespace quince\n"
    )


async def test_answers_do_not_depend_on_how_much_the_others_have_run(over, tmp_path):
    await add_runs(busy := tmp_path / "busy.db", *(run_of("quince", f"run-{each}", 9) for each in range(3)))
    answers = []
    for log in busy, tmp_path / "quiet.db":
        await fill(log)
        served = (await over(log)).served
        query = {"until": "2999-01-01", "since": "2000-01-01", "uid": uid_of("apple", "nightly"), "limit": 1}
        routes = "selected", "statistics", "by-uid", "last-success", "records", "checks"
        found = [await served.json(f"/streams/{route}", "apple", **query) for route in routes]
        found.append(await served.json("/streams/active", "apple"))
        answers.append([each | {"now": None} for each in found])
    assert answers[0] == answers[1]


async def test_withheld_output_is_pointed_out(tenants):
    add_user(tenants, without="get pods/log")
    assert "output-of-apple" in (await tenants.by("apple", "explain", "nightly")).stdout
    for line in ["explain", "nightly"], ["events", "-o", "json"]:
        result = await tenants.by("some", *line)
        assert "output-of" not in result.stdout
        assert result.stderr == "Steps' output is left out, since you may not get pods/log in apple.\n"


async def test_an_export_says_what_it_lacks_and_is_still_a_log(tenants, tmp_path):
    add_user(tenants, without="get pods/log")
    for who, withheld in ("admin", ["signingKey"]), ("some", ["lockHolders", "output", "signingKey"]):
        result = await tenants.by(who, "export", "apple/nightly")
        assert json.loads(result.stdout.partition("\n")[0])["withheld"] == withheld
        assert "private key, so this export has a hash chain of its own" in result.stderr
        (file := tmp_path / "run.jsonl").write_text(result.stdout)
        explained = await run("explain", "nightly", "--log", file)
        assert explained.stdout == (await tenants.by(who, "explain", "apple/nightly")).stdout != ""


async def test_verify_checks_the_original_and_gives_no_hash_of_what_is_withheld(tenants):
    add_user(tenants, without="get pods/log")
    head = json.loads((await tenants.locally("verify", "apple/nightly", "-o", "json")).stdout)["head"]
    assert (await tenants.by("some", "verify", "nightly", "--head", head)).exit_code == 1
    found = json.loads((await tenants.by("some", "verify", "nightly", "-o", "json")).stdout)
    assert (found["ok"], found["head"]) == (True, None)
    refused = await tenants.by("admin", "verify", "--ledger-head", head)
    assert (refused.exit_code, "--ledger-head needs --log" in refused.stderr) == (1, True)


async def test_someone_who_may_only_get(tenants):
    add_user(tenants, without="list workflows")
    assert (await tenants.by("some", "diff", "nightly", "apple-good")).exit_code == 0
    assert "you may not list workflows in the namespace apple" in (await tenants.by("some", "diff", "nightly")).stderr


async def test_someone_who_may_only_list(tenants):
    add_user(tenants, without="get workflows")
    assert "nightly" in (await tenants.by("some", "list")).stdout
    events, verified = await tenants.by("some", "events", "-o", "json"), await tenants.by("some", "verify")
    assert (events.stdout, "that you may not get" in events.stderr) == ("[]\n", True)
    assert (verified.exit_code, verified.stdout.count("you may not get it")) == (1, 2)


async def test_an_empty_namespace_does_not_select_all(tenants):
    assert (await tenants.by("admin", "list", "-n", "")).output == "Error: the namespace's name is empty\n"


async def test_a_listing_outlasts_the_removal_of_the_run_that_it_goes_on_from(tenants, monkeypatch):
    monkeypatch.setattr(streams, "STREAMS_PER_PAGE", 2)
    expected = (await tenants.locally("list")).stdout
    streams_at = RemoteReader.streams_at
    removed = []

    async def after_retention(self, route, query):
        if (after := dict(query)["after"]) and not removed:
            async with open_log(tenants.served.log).open_remover(dry_run=False) as remover:
                removed.extend(await remover.remove([await remover.reader.stream(after)]))
        return await streams_at(self, route, query)

    monkeypatch.setattr(RemoteReader, "streams_at", after_retention)
    assert ((await tenants.by("admin", "list")).stdout, len(removed)) == (expected, 1)


@pytest.mark.parametrize("workflow", [["live"], ["--since=90m"]])
async def test_following_gives_each_event_once(tenants, tiphys, workflow):
    entries = run_of("apple", "live", 1)
    stream = Stream(uid_of("apple", "live"), CONTROLLER_ORIGIN, "apple", "live")
    tiphys.environment |= {"TIPHYS_SERVER": tenants.served.url, "TIPHYS_TOKEN": "token-of-apple"}

    async def next_events(count):
        lines = [await asyncio.wait_for(asyncio.to_thread(process.stdout.readline), 30) for _ in range(count)]
        return [json.loads(line)["seq"] for line in lines]

    async with open_writer(tenants.served.log) as writer:
        journal = Journal(writer, stream, 0)
        await journal.append(entries[:3], fold(entries[:3]))
        process = tiphys.start("events", *workflow, "--follow", "-o", "json")
        assert await next_events(3) == [1, 2, 3]
        await journal.append(entries[3:], fold(entries), close=True)
    assert await next_events(len(entries) - 3) == [entry.seq for entry in entries[3:]]
    if workflow == ["live"]:
        assert (await asyncio.to_thread(process.communicate, timeout=60), process.returncode) == (("", ""), 0)
    else:
        await add_runs(
            tenants.served.log, run_of("quince", "theirs", 0, fails=False), ours := run_of("apple", "next", 1)
        )
        assert await next_events(len(ours)) == [entry.seq for entry in ours]


@pytest.mark.parametrize("status", [200, 403])
async def test_a_servers_text_stays_text(status):
    hostile = "\x1b[2J\x9b\u202e\nnext"
    summary = json.dumps({"phase": "Failed", "message": hostile, "started": 1, "finished": 2, "nodes": 1})
    row = dict.fromkeys(["uid", "origin", "namespace", "name"], hostile) | {
        "events": 1,
        "closed": True,
        "summary": summary,
    }

    async def answer(request):
        body = {"message": hostile, "streams": [row], "canGrow": True, "now": "2026-01-01T00:00:00Z"}
        if request.path.endswith("/records"):
            body["streams"] = [{"uid": hostile, "damage": hostile}]
        if request.path.endswith("/checks"):
            body["streams"] = [{"uid": hostile, "flaw": hostile}]
        return web.json_response(body, status=status)

    await (runner := web.ServerRunner(web.Server(answer))).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        for line in ["list"], ["explain", "w"], ["events"], ["verify"]:
            result = await run(*line, "--server", f"http://127.0.0.1:{runner.addresses[0][1]}", "--token", "secret")
            assert r"\x1b[2J\x9b\u202e\nnext" in result.output and result.output.replace("\n", "").isprintable()
    finally:
        await runner.cleanup()


async def test_a_withheld_value_is_not_taken_for_a_changed_rule(tenants):
    """Without their holders, its two waits are the same, and the engine ignores the second."""
    played = run_of("apple", "waits", 1)
    request = next(entry for entry in played if isinstance(entry.event, LocksRequested))
    log = played[: request.seq]
    engine = Engine(fold(log))
    for holder in "quince/a", "quince/b":
        wait = LocksAwaited("", request.seq, Lock(LockKind.MUTEX, "apple", "m"), 1, 1, (holder,))
        decisions = []
        log.append(engine.observe(wait, request.time))
        list(engine.decide(wait, decisions))
        log += decisions
    await add_runs(tenants.served.log, log)
    assert "decides the same" in (await tenants.by("admin", "verify", "waits", "--redecide")).stdout
    verified = await tenants.by("apple", "verify", "waits", "--redecide")
    assert (verified.exit_code, "not decided again, since the server withholds" in verified.stdout) == (0, True)
    assert "Without what the server withholds" in (await tenants.by("apple", "what-if", "waits")).stdout


@pytest.mark.parametrize(
    "path",
    [
        "records?uid=a&skip=1&skip=2",
        "records?uid=a&last=0",
        "by-uid?" + "&".join(["uid=a"] * 51),
        "by-uid?uid=%00",
        "named?reference=%00",
        "checks?uid=a&head=1:x",
        "active?since=99999999999999999999",
        "statistics?sortBy=x",
    ],
)
async def test_a_bad_request_is_refused(tenants, path):
    assert (await tenants.served.get(f"/streams/{path}", "apple")).status_code == 400
