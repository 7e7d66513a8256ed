"""The routes that only the app uses, and its page."""

import pytest
import yaml

from tests.audit.report import incidents
from tests.engine.simulator import admitted, play
from tests.server import history
from tests.server.history import BROKEN, NIGHTS, placed
from tests.server.kubernetes import User
from tests.server.tenants import add_runs, bearer, serving
from tiphys.controller.documents.yaml_files import read_documents
from tiphys.controller.server.app_data.what_if import spec_json, what_if_json
from tiphys.controller.server.routes import one_run, pipelines

RUN = f"/runs/uid-{BROKEN}"
PIPELINE = "/pipelines/data/WorkflowTemplate/nightly-orders"


@pytest.fixture
async def served(tmp_path, monkeypatch):
    others = [placed(incidents.evicted(), f"uid-w-{age}", "ml", age) for age in (3, 2)]
    await add_runs(log := tmp_path / "log.db", *map(history.night, (8, 11, NIGHTS - 2, NIGHTS - 1)), *others)
    async with serving(log, history.cluster(), tmp_path, monkeypatch) as served:
        yield served


async def tried(served, spec, *assume):
    body = {"spec": spec, "assume": assume}
    return await served.client.post(f"/api/v1{RUN}/what-if", json=body, headers=bearer("ana"))


async def test_a_name_leads_to_its_runs_and_a_run_to_its_report(served):
    found = await served.json("/namespaces/ml/runs/w", "ana")
    assert [run["uid"] for run in found["runs"]] == ["uid-w-2", "uid-w-3"]
    for path in ("/namespaces/data/runs/w", "/namespaces/ml/runs/%00"):
        assert (await served.get(path, "ana")).status_code == 404
    answer = await served.get(f"{RUN}/report", "ana")
    assert (answer.headers["Content-Encoding"], answer.json()["head"]) == ("gzip", "")
    assert "ran out of memory" in answer.json()["cause"]
    plain = await served.client.get(answer.url, headers=bearer("ana") | {"Accept-Encoding": "identity"})
    assert ("Content-Encoding" in plain.headers, plain.json()) == (False, answer.json())


async def test_what_if_finds_no_change_without_an_edit_and_asks_what_the_log_cannot_say(served):
    spec = (await served.json(f"{RUN}/spec", "ana"))["spec"]
    same = (await tried(served, spec)).json()
    assert (same["supposed"], same["divergence"], same["notes"]) == (same["recorded"], None, [])
    assert not same["isEdited"]
    edited = spec.replace('lastRetry.exitCode == "75"', 'lastRetry.exitCode != "1"')
    open_ended = (await tried(served, edited)).json()
    assert open_ended["supposed"]["phase"] is None
    assert [each["node"] for each in open_ended["unknowns"]] == [f"{BROKEN}.load(2)"]
    settled = (await tried(served, edited, "load(2)=0", "publish=0", "nothing=0")).json()
    assert settled["supposed"]["phase"] == "Succeeded"
    assert {"node": f"{BROKEN}.publish", "recorded": "Omitted", "supposed": "Succeeded"} in settled["changes"]
    assert settled["notes"] == ["The assumption nothing=0 matches no node."]


async def test_what_if_says_what_is_wrong_with_its_input(served):
    spec = (await served.json(f"{RUN}/spec", "ana"))["spec"]
    for arguments, words in [
        (["a: 1\nb: [\n"], "spec:3: invalid YAML"),
        ([""], "holds no Workflow"),
        (["kind: Pod"], "Pod is not a Workflow"),
        ([spec.replace("template: loader", "template: lodaer")], "lodaer"),
        ([spec, "load"], "NODE=OUTCOME"),
        (["#" * (one_run.MAX_SPEC_LENGTH + 1)], "spec: String should have at most"),
    ]:
        answer = await tried(served, *arguments)
        assert (answer.status_code, words in answer.json()["message"]) == (400, True), answer.text


def test_the_spec_to_edit_reads_back_as_it_was_recorded(tmp_path):
    texts = [
        "y",
        "n",
        "1e3",
        "0o7",
        "1_000",
        ".inf",
        "",
        "a: b",
        "two\n  lines \n",
        "{{x}}",
        "2026-01-01",
        "\x1b",
        "<<",
    ]
    workflow = admitted({"templates": [{"name": "main", "container": {"image": "i", "args": texts}}]})
    stored = incidents.stored(tmp_path / "log.db", play(workflow, {}).log[:1])
    (document,) = read_documents(yaml.safe_load(spec_json(stored))["spec"].encode(), "spec")
    assert document.body["spec"] == workflow.spec


def test_a_number_that_yaml_reads_otherwise_is_no_edit(tmp_path):
    log = incidents.run_of({"dag": {"tasks": [incidents.step("each", withItems=[1.0, {"rate": 2.0}])]}})
    stored = incidents.stored(tmp_path / "log.db", log)
    spec = yaml.safe_load(spec_json(stored))["spec"]
    with_more = spec.replace("  templates:\n", "  templates:\n  - {name: spare, container: {image: i}}\n")
    answers = [yaml.safe_load(what_if_json(stored, each, [])) for each in (spec, with_more, spec.replace("2.0", "3.0"))]
    assert [(each["isEdited"], bool(each["divergence"])) for each in answers] == [
        (False, False),
        (True, False),
        (True, True),
    ]


def test_a_recorded_run_has_a_spec_and_says_why_no_edit_can_be_tried(tmp_path):
    answer = yaml.safe_load(spec_json(incidents.recorded_from_argo(tmp_path / "log.db")))
    assert "entrypoint:" in answer["spec"]
    assert "only recorded" in answer["whyNoWhatIf"]


async def test_a_diff_is_with_the_last_success_which_takes_the_right_to_list(served):
    diff = await served.json(f"{RUN}/diff", "ana")
    assert diff["before"]["name"] == f"nightly-orders-{NIGHTS - 2}"
    assert diff["parameters"] == [{"name": "batch-size", "before": "1000", "after": "50000"}]
    assert "no success of the same pipeline" in (await served.get("/runs/uid-w-2/diff", "ana")).json()["message"]
    served.kubernetes.users["token-of-cy"] = User("cy", {"data": {"get workflows", "get namespaces"}})
    assert (await served.get(f"{RUN}/diff", "cy")).status_code == 403
    assert (await served.json(f"{RUN}/diff", "cy", other="uid-nightly-orders-8"))["before"]["phase"] == "Failed"


async def test_the_grid_has_each_step_of_each_run_in_pages(served, monkeypatch):
    grid = await served.json(PIPELINE, "ana", limit=3)
    assert grid["steps"] == ["extract", "transform", "load", "publish", "onExit"]
    broken, _, flaky = (run["steps"] for run in grid["runs"])
    assert (broken["load"]["phase"], broken["load"]["node"]) == ("Failed", f"{BROKEN}.load(1)")
    assert (broken["publish"]["phase"], broken["publish"]["durationMs"]) == ("Omitted", None)
    assert (flaky["load"]["phase"], flaky["load"]["retries"], flaky["load"]["failed"]) == ("Succeeded", 1, 0)
    assert (flaky["transform"]["items"], flaky["transform"]["durationMs"]) == (6, (5 + 40 + 3 * 11) * 1000)
    older = await served.json(PIPELINE, "ana", after=grid["next"])
    assert ([run["name"] for run in older["runs"]], older["next"]) == (["nightly-orders-8"], None)
    monkeypatch.setattr(pipelines, "EVENTS_PER_PAGE", 1)
    short = await served.json(PIPELINE, "ana")
    assert (len(short["runs"]), short["next"]) == (1, f"uid-{BROKEN}")
    assert (await served.json("/pipelines/data/name/none", "ana"))["runs"] == []
    assert "one of WorkflowTemplate" in (await served.get("/pipelines/data/Job/x", "ana")).json()["message"]


async def test_every_view_has_the_same_page_which_says_whether_a_proxy_gives_the_token(served):
    pages = [await served.client.get(path) for path in ("/", "/runs/a/b", "/pipelines/a/b/c", "/causes")]
    assert {page.raise_for_status().text for page in pages} == {pages[0].text}
    assert 'data-access="token"' in pages[0].text
    for headers in (bearer("ana"), {"X-Forwarded-Access-Token": "token-of-ana"}):
        text = (await served.client.get("/", headers=headers)).text
        assert text == pages[0].text.replace('data-access="token"', 'data-access="proxy"')
    script = await served.client.get("/static/app.js")
    assert script.headers["Content-Type"].startswith("text/javascript")
    assert (await served.client.get(script.url, headers={"If-None-Match": script.headers["ETag"]})).status_code == 304
    assert (await served.client.get("/static/bundle.py")).status_code == 404
