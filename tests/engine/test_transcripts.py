"""Each case in `transcripts/` is a title, a spec, what the world does, and the decisions that follow.

    === title
    the spec; its entrypoint is `main`, and the simulator's stock templates need no declaring
    world: {node: script}
    ---
    seconds  what was decided  [rule]

After a change of rules, run with TIPHYS_REWRITE=1 and review the diff.
"""

import os
import re
from pathlib import Path

import pytest
import yaml

from tests.engine.simulator import START, simulate
from tiphys.controller.model.artifacts import location_of
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_json, to_plain
from tiphys.controller.model.events.locks import LocksRequested
from tiphys.controller.model.events.operations import OperationRequested
from tiphys.controller.model.events.values import Outputs, Settings
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.times import SECOND

FOLDER = Path(__file__).with_name("transcripts")
CASE = re.compile(r"^=== (?P<title>[^\n]*)\n(?P<given>.*?)^---\n(?P<then>.*?)\n*(?=^=== |\Z)", re.M | re.S)
CASES = [(path, case["title"]) for path in sorted(FOLDER.glob("*.txt")) for case in CASE.finditer(path.read_text())]

# What every pod does would drown the rest.
ROUTINE = {"pod.running", "pod.request", "resource.located", "resource.acted", "resource.waiting", "workflow.admitted"}
ROUTINE_STOP = "pod.stopping"  # It is shown only in the file on stopping.


@pytest.mark.parametrize(("path", "title"), CASES, ids=[f"{path.stem}: {title}" for path, title in CASES])
def test_transcript(path, title):
    text = path.read_text()
    (case,) = (case for case in CASE.finditer(text) if case["title"] == title)
    spec = yaml.safe_load(case["given"])
    admission = {
        field: spec.pop(field) for field in ("annotations", "workflow_templates", "repository") if field in spec
    }
    admission["settings"] = Settings(**spec.pop("settings", {}))
    run = simulate(spec, spec.pop("world", None), **admission)
    shown = [each for each in run.log if path.stem == "stopping" or getattr(each.event, "rule", "") != ROUTINE_STOP]
    transcript = "\n".join(filter(None, map(line, shown)))
    if os.environ.get("TIPHYS_REWRITE"):
        rest = text[case.end() :]
        path.write_text(text[: case.start("then")] + transcript + (f"\n\n{rest}" if rest else "\n"))
    else:
        assert transcript == case["then"]


def line(entry: e.Entry) -> str:
    event, moment = entry.event, f"{(entry.time - START) / SECOND:<3g}"
    if isinstance(event, e.WorkflowEdited):
        return f"{moment} > edited to {to_json(event.controls).decode()}"
    if not isinstance(event, e.Decision) or event.rule in ROUTINE:
        return ""
    return f"{moment} {' '.join(filter(None, words(event)))}  [{event.rule}]"


def words(event: e.Decision) -> list[str]:
    match event:
        case e.NodeStarted(node, type=kind, phase=phase, position=position):
            phase = "" if phase in (Phase.PENDING, Phase.RUNNING) else phase
            usual_edge = position.after in ((), (position.parent,))
            after = "" if usual_edge else f"after {', '.join(position.after)}"
            kind = "" if kind is NodeType.SKIPPED else kind
            return [
                "+",
                node,
                kind,
                phase,
                after,
                values(event.inputs),
                locations(event.artifacts),
                quoted(event.message),
            ]
        case e.NodeChanged(node, phase, message, outputs):
            outputs = outputs or Outputs()
            result = "" if outputs.result is None else f"result={outputs.result}"
            code = "" if outputs.exit_code in (None, "0") else f"exitCode={outputs.exit_code}"
            return [
                " ",
                node,
                phase,
                values(outputs.parameters),
                locations(outputs.artifacts),
                result,
                code,
                quoted(message),
            ]
        case e.NodeInputsChanged(node, inputs, artifacts):
            return [" ", node, "now has", values(inputs), locations(artifacts)]
        case e.ConditionEvaluated(node, subject):
            verdict = quoted(event.error) or to_json(event.result).decode()
            return ["?", node, subject, to_json(event.inputs).decode(), "->", verdict]
        case e.ResourceJudged(node, outcome, clauses=clauses):
            return ["?", node, ", ".join(f"{clause.text}: {clause.holds}" for clause in clauses), "->", outcome]
        case e.ResourceRequested(node, action):
            return [" ", node, "asks for", to_json(action).decode()]
        case e.WorkflowFinished(phase, message):
            return ["workflow", phase, quoted(message)]
    return [" ", other_words(event)]


def other_words(event: e.Decision) -> str:
    match event:
        case e.CallQueued(call, limiter):
            return f"{call.node} waits for {limiter or 'the workflow'}"
        case e.CallDropped(node):
            return f"{node} is dropped"
        case e.PodStopRequested(node, phase):
            return f"{node} has its pod stopped" + (f", and will end as {phase}" if phase else "")
        case e.TimerSet(node, timer, due):
            return f"{node or 'the workflow'} sets {timer} for {(due - START) / SECOND:g}"
        case e.GlobalOutputSet(name, value):
            return f"global {name}={value}"
        case OperationRequested(node, operation):
            return f"{node or 'the workflow'} asks for {to_json(operation).decode()}"
        case LocksRequested(node, locks):
            return f"{node or 'the workflow'} asks for {', '.join(map(str, locks))}"
    fields = {name: value for name, value in to_plain(event).items() if name not in ("cause", "rule", "job")}
    return f"{event.KIND} {to_json(fields).decode()}" if fields else event.KIND


def locations(artifacts) -> str:
    return " ".join(f"{each['name']}@{to_json(location_of(each)).decode()}" for each in artifacts)


def values(parameters) -> str:
    return " ".join(f"{parameter.name}={parameter.value}" for parameter in parameters)


def quoted(message: str) -> str:
    return message and f"«{message}»"
