"""`tiphys export`, and what redaction leaves."""

import json
import re

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from tests.audit.explain.helpers import played
from tests.audit.logs import append, story, timed
from tests.cli.invoking import answer, invoke
from tests.engine.nodes.test_adoption import adopted, retried
from tests.engine.simulator import simulate
from tiphys.controller.audit.redact import events as redact_events
from tiphys.controller.cli.params.select_workflow import load_history
from tiphys.controller.cli.sources.local import LocalSource
from tiphys.controller.model.events import recorded
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import Outputs, Value
from tiphys.controller.model.names import RECORDER_ORIGIN, node_id
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import Pod
from tiphys.store import open_log
from tiphys.store.export import lines_of

# Whatever a user would not want to pass on says SECRET.
SPEC = """
arguments: {parameters: [{name: token, value: SECRET1}, {name: status, value: SECRET2}]}
onExit: work
templates:
  - name: main
    dag:
      failFast: false
      tasks:
        - {name: keep, template: keep, hooks: {up: {template: work, expression: "'SECRET3' != ''"}}}
        - {name: never, template: work, depends: keep, when: "{{workflow.parameters.status}} == SECRET4"}
        - {name: odd, template: work, when: "{{='SECRET5' + workflow.parameters.token}} ==="}
        - name: each
          template: flaky
          depends: keep.Succeeded
          withItems: [SECRET6, {SECRET7: "(SECRET8)\\n"}]
          arguments: {parameters: [{name: text, value: "{{item}}"}]}
        - {name: made, template: make}
        - {name: ask, template: ask}
        - {name: after, template: work, depends: each}
  - name: keep
    metadata: {labels: {a: SECRET9}}
    annotations: {workflows.argoproj.io/display-name: "{{workflow.parameters.token}}"}
    script: {image: SECRET10, command: [sh], source: SECRET11, args: [SECRET12],
             env: [{name: SECRET13, value: SECRET14}]}
    outputs:
      parameters: [{name: out, globalName: "g-{{workflow.parameters.token}}",
                    valueFrom: {path: /SECRET15, default: SECRET16}}]
  - name: flaky
    inputs: {parameters: [{name: text, default: SECRET17, description: SECRET18}]}
    retryStrategy: {limit: 1, expression: "lastRetry.exitCode == '3' || lastRetry.message != 'SECRET19'"}
    container: {image: i, args: ["{{inputs.parameters.text}}"]}
  - name: make
    resource: {action: create, manifest: "{kind: Thing, data: SECRET20}",
               successCondition: a == SECRET21, failureCondition: a == SECRET22}
  - name: ask
    suspend: {}
    outputs: {parameters: [{name: answer, valueFrom: {supplied: {}}}]}
"""
WORLD = {
    "workflow": "wait 1; node w.ask Succeeded answer=SECRET23",
    "*.each(0:*)(0)": "delay SECRET24; stuck ErrImagePull SECRET25; evict SECRET26",
    "*.each(0:*)(1)": "run n1; gone",
    "*.each(1:*": "run; exit 3",
    "*.made": 'delay SECRET27; locate; act; show {"a": "SECRET22"}',
}

# The same, for what a workflow reads, fetches and stores.
STORING = """
arguments:
  parameters:
    - {name: lib, value: secret-1}
    - {name: read, valueFrom: {configMapKeyRef: {name: SECRET2, key: SECRET3}}}
workflowMetadata: {labelsFrom: {SECRET4: {expression: "'SECRET5'"}}}
volumeClaimTemplates: [{metadata: {name: SECRET6}, spec: {storageClassName: SECRET7}}, {metadata: {name: SECRET8}}]
podDisruptionBudget: {selector: {matchLabels: {a: SECRET9}}}
podSpecPatch: "{nodeName: SECRET10}"
podGC: {strategy: OnPodSuccess}
artifactGC: {strategy: OnWorkflowCompletion, serviceAccountName: SECRET11}
archiveLogs: true
settings: {pod_restarts: 1}
repository: {s3: {endpoint: SECRET12, bucket: SECRET13, keyFormat: "SECRET14/{{pod.name}}"}}
workflow_templates:
  namespaced/shared: {templates: [{name: t, container: {image: SECRET15}}]}
templates:
  - name: main
    dag:
      failFast: false
      tasks:
        - {name: early, templateRef: {name: shared, template: t}}
        - {name: late, templateRef: {name: "{{workflow.parameters.lib}}", template: t}}
        - {name: nothing, template: "{{='SECRET' + '16'}}"}
        - name: sourced
          template: echo
          arguments: {parameters: [{name: text, valueFrom: {configMapKeyRef: {name: SECRET17, key: k}}}]}
        - {name: store, template: store}
        - name: load
          template: unpack
          depends: store
          arguments: {artifacts: [{name: in, fromExpression: tasks.store.outputs.artifacts.out, subPath: SECRET18}]}
        - {name: lose, template: pack}
        - {name: hit, template: cached, arguments: {parameters: [{name: cache, value: SECRET19}]}}
        - {name: miss, template: cached, arguments: {parameters: [{name: cache, value: SECRET20}]}}
        - {name: ping, template: ping}
        - {name: list, template: list}
        - {name: set, template: set}
        - {name: db, template: serve}
        - {name: evicted, template: work}
  - name: store
    container: {image: i}
    inputs:
      artifacts:
        - {name: text, path: /SECRET21, raw: {data: SECRET22}}
        - {name: web, path: /w, http: {url: SECRET23, headers: [{name: SECRET24, value: SECRET25}]}}
        - {name: code, path: /c, git: {repo: SECRET26}}
    outputs: {artifacts: [{name: out, path: /SECRET27, globalName: "g-{{workflow.parameters.lib}}"}]}
  - name: cached
    inputs: {parameters: [{name: cache}]}
    memoize: {key: SECRET28, cache: {configMap: {name: "{{inputs.parameters.cache}}"}}}
    container: {image: i, args: [SECRET29]}
    outputs: {parameters: [{name: out, valueFrom: {path: /out}}]}
  - name: ping
    http:
      url: SECRET30
      body: SECRET31
      headers: [{name: SECRET32, value: SECRET33}]
      successCondition: "response.body == 'SECRET34' && request.headers != nil && response.statusCode == 200"
  - name: list
    data:
      source: {artifactPaths: {s3: {key: SECRET35}}}
      transformation: [{expression: "map(data, {# + 'SECRET36'})"}]
  - {name: set, containerSet: {containers: [{name: a, image: SECRET37}]}}
world:
  ReadConfigMap SECRET2: SECRET38
  ReadConfigMap SECRET17: SECRET39
  ReadTemplate namespaced/secret-1: {templates: [{name: t, container: {image: SECRET40}}]}
  ReadCache SECRET19: {created: 0, outputs: {result: SECRET41, artifacts: [{name: a, s3: {key: SECRET42}}]}}
  DeleteArtifacts: "!SECRET43"
  w.lose: run; lose out SECRET44; exit 0
  w.ping: print SECRET45; exit 0
  w.list: print ["SECRET46"]; exit 0
  w.evicted: evict SECRET47 | run; exit 0
volumeClaimGC: {strategy: OnWorkflowCompletion}
"""


def export_of(log, *arguments):
    path = log.with_name("export.jsonl")
    path.write_text(invoke(log, "export", *arguments).stdout)
    return path


@pytest.fixture
async def log(tmp_path):
    await append(tmp_path / "log.db", simulate(SPEC, WORLD, annotations={"a": "SECRET28"}).log)
    return tmp_path / "log.db"


@pytest.mark.parametrize(
    "command",
    [
        ["list"],
        ["replay", "w"],
        ["events", "ns/w"],
        ["events", "--where", 'host == "n1"'],
        ["explain", "uid-of-w"],
        ["export", "w"],
    ],
)
def test_commands_answer_from_an_export_as_from_the_log(log, command):
    expected = invoke(log, *command)
    assert (expected.exit_code, invoke(export_of(log, "w"), *command).output) == (0, expected.output)


def test_an_export_answers_to_the_workflows_annotation_unless_redacted(log):
    head = answer(log, "verify", "w")["head"]
    assert answer(export_of(log, "w"), "verify", "w", "--head", head, "--redecide")["ok"]
    assert "a chain of its own" in invoke(export_of(log, "w", "--redact"), "verify", "w", "--head", head).stderr


def test_an_export_can_be_piped(tiphys, log):
    assert "ns/w Error" in tiphys("replay", "w", "--log", "/dev/stdin", input=export_of(log, "w").read_text()).stdout


def test_a_run_refuses_an_export_as_its_log(tiphys, log):
    before = (export := export_of(log, "w")).read_bytes()
    template = {"name": "main", "container": {"image": "i", "command": ["true"]}}
    workflow = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "new"}}
    result = tiphys(
        "run", tiphys.file(workflow | {"spec": {"entrypoint": "main", "templates": [template]}}), "--log", export
    )
    assert (result.returncode, "it can only be read" in result.stderr, export.read_bytes()) == (1, True, before)


def test_events_that_do_not_fit_together_are_an_error(log):
    history = load_history(LocalSource(open_log(log)), "w")
    started = replace(history.records[1], seq=1)
    log.with_name("forged.jsonl").write_text("\n".join(lines_of(history.run.info, [started])))
    assert "do not fit together" in invoke(log.with_name("forged.jsonl"), "replay", "w").stderr


def test_redaction_leaves_no_value(log):
    whole = export_of(log, "w").read_text()
    assert [n for n in range(1, 29) if f"SECRET{n}" not in whole] == []
    text = export_of(log, "w", "--redact").read_text()
    assert "SECRET" not in text
    assert (id := node_id("w", "w.each(0:SECRET6)(0)").removeprefix("w-")) in whole
    assert id not in text


@pytest.mark.parametrize("sequel", ["none", "retry", "adoption"])
async def test_redaction_leaves_nothing_that_was_read_fetched_or_stored(tmp_path, sequel):
    spec = yaml.safe_load(STORING)
    run = played(spec, repository_ref={"configMap": "SECRET48"})
    assert [n for n in range(2, 49) if not re.search(rf"SECRET{n}\b", repr(run.log))] == []
    if sequel == "retry":
        run = retried(run, spec["world"], wiped=lambda node: node.failed)
    elif sequel == "adoption":
        run = adopted(run.state, spec["world"])
    await append(log := tmp_path / "log.db", run.log)
    text = (export := export_of(log, "w", "--redact")).read_text()
    assert re.findall(r"(?i).{0,40}(?:secret|10\.0\.0\.1).{0,3}", text) == []
    before, after = (answer(each, "replay", "w")["nodes"].values() for each in (log, export))
    assert [(n["name"], n["type"], n["phase"]) for n in after] == [(n["name"], n["type"], n["phase"]) for n in before]
    assert invoke(export, "report", "w", "-o", tmp_path / "page.html").exit_code == 0


def test_redaction_keeps_what_happened(log, tmp_path):
    export = export_of(log, "w", "--redact")
    before, after = (list(answer(each, "replay", "w")["nodes"].values()) for each in (log, export))
    assert [(n["phase"], n["startedAt"], len(n.get("children", []))) for n in after] == [
        (n["phase"], n["startedAt"], len(n.get("children", []))) for n in before
    ]
    messages = {node["name"]: node.get("message") for node in after}
    assert messages["w.each(0:redacted)(1)"] == "pod deleted"
    assert messages["w.each(1:redacted)(0)"] == "main: Error (exit code 3)"
    for name in ["", *messages]:
        assert invoke(export, "explain", "w", *filter(None, [name])).exit_code == 0
    assert invoke(export, "report", "w", "-o", tmp_path / "page.html").exit_code == 0
    assert answer(export, "verify")["ok"]
    assert json.loads(invoke(export, "export", "w").stdout.splitlines()[0])["redacted"]


async def test_a_recorded_workflow_is_redacted_too(tmp_path):
    item, outputs = "job(0:SECRET)", Outputs((Value("out", "SECRET"),))
    events = [
        story("1")[0],
        recorded.NodeSeen("job", "job", NodeType.STEPS, Phase.RUNNING, children=("job-7654321",)),
        recorded.PodSeen(item, "job-work-7654321", Pod("u", "Failed", host="n1", last_output="SECRET")),
        recorded.NodeSeen(item, "job-7654321", NodeType.POD, Phase.FAILED, "SECRET", item, outputs=outputs, host="n1"),
        recorded.PodRemoved(item, "job-work-7654321", "u"),
        recorded.WorkflowSeen(Phase.FAILED, "child 'job-7654321' failed", 1000, 2000, outputs=outputs),
        recorded.NodesWiped((item,)),
    ]
    await append(log := tmp_path / "log.db", timed(events), origin=RECORDER_ORIGIN)
    text = (export := export_of(log, "job", "--redact")).read_text()
    assert ("SECRET" in text, "7654321" in text) == (False, False)
    status = answer(export, "replay", "job", "--at", 6)
    [child] = status["nodes"]["job"]["children"]
    assert (status["nodes"][child]["hostNodeName"], status["message"]) == ("n1", f"child '{child}' failed")


def test_what_is_added_later_is_blanked():
    class Detail(msgspec.Struct):
        name: str

    class Later(e.Observation):
        node: str
        message: str
        detail: Detail
        pin: int
        more: tuple = ()
        anything: object = None
        phase: Phase = Phase.PENDING

    event = Later("n(0:SECRET)", "SECRET", Detail("SECRET"), 1234, ("SECRET",), {"SECRET": 1}, Phase.FAILED)
    blank = Later("n(0:redacted)", "[redacted]", Detail("[redacted]"), 0, (), {}, Phase.FAILED)
    assert redact_events._Redactor(story("1")).struct(event) == blank


def test_the_allow_list_names_only_fields_that_exist():
    assert [
        (kind, name)
        for kind, names in redact_events._ALLOWED.items()
        for name in names
        if name not in kind.__struct_fields__
    ] == []
