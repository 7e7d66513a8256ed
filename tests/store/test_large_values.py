"""A large value is stored once in a stream, and every command still sees it in full."""

import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cli.invoking import answer, invoke
from tests.engine.simulator import admitted, play
from tests.service.rig import Rig, until, workflow
from tests.store.ageing import AnyRig, age, names, problems
from tests.store.logs import open_reader, open_writer
from tiphys.controller.audit.search import EventQuery, search
from tiphys.controller.model.events import codec, deltas
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.deltas import Compressor, Expander
from tiphys.controller.service.workers.journal import Journal
from tiphys.controller.service.workers.quarantine import replayed
from tiphys.store.records import Record, Stream
from tiphys.store.sqlite.backup import copy_to_file

PARAMETER, ITEM = "{{inputs.parameters.p}}", "{{inputs.parameters.i}}"
STREAM = Stream("uid-of-w", "controller", "ns", "w")


def noise(size, seed=0):
    return base64.b64encode(random.Random(seed).randbytes(size * 3 // 4)).decode()


def fan_out(count, value, body, source="{{workflow.parameters.p}}", before=()):
    arguments = {"parameters": [{"name": "p", "value": source}, {"name": "i", "value": "{{item}}"}]}
    step = {"name": "s", "template": "one", "arguments": arguments, "withSequence": {"count": str(count)}}
    one = {"name": "one", "inputs": {"parameters": [{"name": "p"}, {"name": "i"}]}} | body
    templates = [{"name": "main", "steps": [*before, [step]]}, one]
    return {"arguments": {"parameters": [{"name": "p", "value": value}]}, "templates": templates}


def container(**fields):
    return {"container": {"image": "i", "command": ["c"], **fields}}


async def logged(log, spec, world=None):
    run = play(admitted(spec), world or {})
    async with open_writer(log) as writer:
        await Journal(writer, STREAM, 0).append(run.log, run.state, close=True)
    return run


async def test_a_parameter_of_100_kb_in_500_pods_logs_under_5_mib(log):
    run = await logged(log, fan_out(500, noise(100_000), container(args=[PARAMETER])))
    assert sum(isinstance(entry.event, e.PodRequested) for entry in run.log) == 500
    assert log.stat().st_size < 5 << 20


ROWS = json.dumps([{"id": n, "note": "the same words in every row of the table, " * 6, "é": "\n"} for n in range(340)])
SCRIPT = "".join(f"echo {ITEM} {noise(10_000, n)}\n" for n in range(10))
SHAPES = {
    "within longer strings": (noise(100_000), container(args=[f"{ITEM}-{PARAMETER}-{ITEM}", f"x{ITEM}{PARAMETER}"])),
    "in the environment": (noise(100_000), container(env=[{"name": "P", "value": f"{ITEM}:{PARAMETER}"}])),
    "one letter": ("x" * 100_000, container(args=[ITEM + PARAMETER])),
    "much like itself": (ROWS, container(args=[ITEM + PARAMETER])),
    "a script": ("", {"script": {"image": "i", "command": ["sh"], "source": SCRIPT}}),
    "many small values": ("", container(env=[{"name": f"V{n}", "value": noise(60, n)} for n in range(1000)])),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_each_further_pod_costs_little(log, shape):
    run = await logged(log, fan_out(40, *SHAPES[shape]))
    rig = Rig(log)
    assert [codec.encode(each.event) for each in rig.entries()] == [codec.encode(each.event) for each in run.log]
    assert run.state.phase == "Succeeded"
    assert rig.query("SELECT sum(length(body)) FROM events WHERE seq > 1")[0][0] < 40 * 4000


async def test_an_output_that_is_passed_on_is_stored_once(log):
    make = {"name": "make", "inline": {"script": {"image": "i", "command": ["sh"], "source": "make"}}}
    spec = fan_out(40, "", container(args=[ITEM + PARAMETER]), "{{steps.make.outputs.result}}", [[make]])
    await logged(log, spec, {"*.make": f"print {(value := noise(100_000))}; exit 0"})
    rig = Rig(log)
    assert sum(value in codec.encode(event) for event in rig.events(e.PodRequested)) == 40
    assert rig.query("SELECT sum(length(body)) FROM events")[0][0] < len(value) + 40 * 4000


async def test_a_restart_does_not_store_it_again(any_log):
    value, rig = noise(50_000), AnyRig(any_log)
    rig.runtime.exit_code = None
    async with rig.controller() as workers:
        workers.admit(workflow("a", "b", template="big", templates=[{"name": "big"} | container(args=[value])]))
        await until(lambda: rig.runtime.pods)
    async with open_reader(any_log) as reader:
        assert (await replayed(reader, await reader.stream("uid-of-w")))[1] > len(value)  # For the engine's limits.
    rig.runtime.exit_code = 0
    rig.runtime.end("w[0].a")
    await rig.run()
    assert [value in codec.encode(event) for event in rig.events(e.PodRequested)] == [True, True]
    assert rig.query("SELECT sum(length(body)) FROM events")[0][0] < len(value) * 1.2


async def test_every_command_works_on_such_a_stream(log, database, tmp_path):
    await logged(log, fan_out(3, value := noise(20_000), container(args=[ITEM + PARAMETER])))
    status, head = answer(log, "replay", "w"), answer(log, "verify", "w")["head"]
    assert json.dumps(status).count(value) == 3
    (export := tmp_path / "export.jsonl").write_text(invoke(log, "export", "w").stdout)
    await copy_to_file(log, backup := tmp_path / "backup.db")
    invoke(log, "migrate", "--to", database.url)
    for copy in log, export, backup, database:
        assert answer(copy, "replay", "w") == status
        assert answer(copy, "verify", "w", "--redecide", "--head", head)["ok"]
        found = answer(copy, "events", "--where", "kind == 'PodRequested'")
        assert [value in json.dumps(each) for each in found] == [True] * 3
    assert (export.read_text().count(value), json.loads(export.read_text().splitlines()[0])["format"]) == (1, 2)
    (redacted := tmp_path / "redacted.jsonl").write_text(invoke(log, "export", "w", "--redact").stdout)
    assert value[500:600] not in redacted.read_text() and problems(redacted) == []
    age(log, w=9)
    invoke(log, "prune", "--keep-for", "1d", "--export-to", tmp_path / "kept")
    assert (names(log), [answer(kept, "replay", "w") for kept in (tmp_path / "kept").iterdir()]) == ([], [status])


async def test_following_a_stream_finds_a_value_that_came_before_the_last_look(log):
    run = play(admitted(fan_out(2, value := noise(20_000), container(args=[PARAMETER]))), {})
    async with open_writer(log) as writer, open_reader(log) as reader:
        await (journal := Journal(writer, STREAM, 0)).append(run.log[:1], run.state)
        looks = search(reader, EventQuery(STREAM), follow=True)
        assert len(await anext(looks)) == 1
        await journal.append(run.log[1:], run.state, close=True)
        found = [each for look in [each async for each in looks] for each in look]
    assert [value in each.record.body for each in found if isinstance(each.event, e.PodRequested)] == [True, True]


VALUES = [noise(5000, 1), "ab" * 3000, 'é😀\\"' * 900, ROWS[:7000]]
SLICES = st.builds(lambda text, start, size: text[start:][:size], st.sampled_from(VALUES), *[st.integers(0, 5000)] * 2)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(SLICES | st.text(max_size=5), max_size=6), max_size=8), st.booleans())
def test_any_bodies_come_back_as_they_were(bodies, forgets):
    compressor, expander = Compressor(), Expander()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deltas, "_REMEMBERED", 9000 if forgets else deltas._REMEMBERED)
        for seq, parts in enumerate(bodies, 1):
            stored = compressor.compress(seq, body := "{" + "".join(parts))
            assert len(stored) <= len(body) and expander.expand(seq, stored) == body


@pytest.mark.parametrize("body", ["[[9,0,5]]", "[[1,-1,5]]", "[[1,0,99999]]", "[1]", f"[[1,0,{1 << 40}]]", "["])
def test_a_delta_that_makes_no_sense_is_named(body):
    first = Record(1, 0, "PodGone", 1, json.dumps({"node": "n" * 3000}))
    with pytest.raises(codec.UnreadableEvent, match="a PodGone event cannot be read"):
        list(codec.entries_of([first, Record(2, 0, "PodGone", 1, body)]))
