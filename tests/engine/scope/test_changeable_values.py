"""Expressions that are random or read the clock: which uses share a value, and which must differ."""

import json
from datetime import datetime

import pytest

from tests.engine.simulator import simulate
from tiphys.controller.engine.scope.scope import MAX_EXPRESSIONS
from tiphys.controller.model.phases import Phase

UUID = "{{=sprig.uuidv4()}}"
NOW = "{{=now().UnixMilli()}}"


def echo(*arguments, name="echo", **fields):
    return {"name": name, "container": {"image": "i", "args": list(arguments)}, **fields}


def parameters(**values):
    return {"parameters": [{"name": name, "value": value} for name, value in values.items()]}


def said(run):
    return [request.spec["containers"][0]["args"] for request in run.pod_requests.values()]


def passing(*steps):
    called = echo("{{inputs.parameters.p}}", inputs={"parameters": [{"name": "p"}]})
    return {"templates": [{"name": "main", "steps": [[{"template": "echo", **each} for each in steps]]}, called]}


def chain(template, **values):
    steps = [[{"name": name, "template": "echo"}] for name in "ab"]
    return {"arguments": parameters(**values), "templates": [{"name": "main", "steps": steps}, template]}


def test_parallel_steps_draw_their_own_values():
    first, second = said(simulate(passing(*({"name": name, "arguments": parameters(p=UUID)} for name in "ab"))))
    assert first != second


def test_inputs_draw_their_own_values():
    main = echo("{{inputs.parameters.a}}", "{{inputs.parameters.b}}", name="main", inputs=parameters(a=UUID, b=UUID))
    ((first, second),) = said(simulate({"templates": [main]}))
    assert first != second


def test_items_share_only_the_values_that_do_not_read_them():
    text = f"{UUID} {UUID} {{{{=item[:0] + sprig.randAlpha(12)}}}}"
    spec = passing({"name": "a", "withItems": ["x", "y"], "arguments": parameters(p=text)}) | {"parallelism": 1}
    first, second = (argument.split() for (argument,) in said(simulate(spec, {"*": "run; wait 5; exit 0"})))
    assert first[:2] == second[:2]
    assert len({*first, *second}) == 4


def test_a_workflows_parameter_has_one_value_for_every_step():
    names = ("long", "id", "other", "time", "late")
    values = {"long": "{{=workflow.parameters.id + sprig.randAlpha(4)}}", "id": UUID, "other": UUID, "time": NOW}
    template = echo(*(f"{{{{workflow.parameters.{name}}}}}" for name in names))
    run = simulate(chain(template, **values, late=UUID + " {{node.name}}"), {"*": "run; wait 5; exit 0"})
    first, second = said(run)
    assert first[:4] == second[:4]
    assert first[0].startswith(first[1]) and first[1] != first[2]
    assert int(first[3]) // 1000 == datetime.fromisoformat(run.state.workflow.created).timestamp()
    assert [first[4][36:], second[4]] == [" w[0].a", first[4][:36] + " w[1].b"]


def test_workflows_of_one_second_draw_different_values():
    spec = chain(echo("{{workflow.parameters.id}}", "{{workflow.parameters.time}}"), id=UUID, time=NOW)
    first, second = (said(simulate(spec, name=name))[0] for name in ("one", "two"))
    assert first[0] != second[0] and first[1] != second[1]


@pytest.mark.parametrize("tag", [UUID, NOW])
def test_an_outputs_path_is_collected_where_the_step_was_told_to_write(tag):
    outputs = {
        "parameters": [{"name": "p", "valueFrom": {"path": f"/p{tag}"}}],
        "artifacts": [{"name": "a", "path": f"/a{tag}", "s3": {"endpoint": "e", "bucket": "b", "key": "k"}}],
    }
    spec = {"templates": [echo("{{outputs.parameters.p.path}}", "{{outputs.artifacts.a.path}}", name="main")]}
    spec["templates"][0]["outputs"] = outputs
    request = simulate(spec).pod_requests["w"]
    file, artifact = request.spec["containers"][0]["args"]
    assert (request.output_paths, request.artifacts[0]["path"]) == ((file,), artifact)
    run = simulate(spec, {"w": "run; wait 5; exit 0"})
    assert [each.value for each in run.state.nodes["w"].outputs.parameters] == [f"{file} {artifact}"]


def test_no_field_faults_the_engine_by_being_random():
    volume = {"name": "RANDOM", "emptyDir": {}}
    locks = {"mutexes": [{"name": "RANDOM"}]}
    memoize = {"key": "RANDOM", "cache": {"configMap": {"name": "c"}}}
    main = echo("RANDOM", name="main", volumes=[volume], synchronization=locks, memoize=memoize, retryStrategy={})
    spec = {"templates": [main], "synchronization": locks, "podMetadata": {"labels": {"RANDOM": "RANDOM"}}}
    run = simulate(json.loads(json.dumps(spec).replace("RANDOM", "{{=lower(sprig.randAlpha(8))}}")))
    assert run.state.phase is Phase.SUCCEEDED


def test_what_is_outside_the_templates_has_one_value_for_every_step():
    shared = {"container": {"env": [{"name": "RUN", "value": f"{UUID} {NOW}"}]}}
    spec = chain(echo(UUID)) | {"templateDefaults": shared, "podMetadata": {"labels": {"run": UUID}}}
    requests = simulate(spec, {"*": "run; wait 5; exit 0"}).pod_requests.values()
    main = [each.spec["containers"][0] for each in requests]
    ((variable,), (label,)) = {each["env"][0]["value"] for each in main}, {each.labels["run"] for each in requests}
    assert len({variable[:36], label, *(each["args"][0] for each in main)}) == 4


def test_a_parameter_that_also_reads_the_workflows_status_waits_for_it():
    late = "{{=workflow.status + string(now().Year())}}"
    templates = [echo(name="main"), echo("{{workflow.parameters.p}}")]
    run = simulate({"arguments": parameters(p=late), "onExit": "echo", "templates": templates}, {"w": "exit 1"})
    assert said(run)[1] == ["Failed2023"]


def test_the_parameters_together_have_one_limit_on_expressions():
    run = simulate(chain(echo(), **{f"p{number}": NOW for number in range(MAX_EXPRESSIONS + 1)}))
    assert (run.state.phase, run.state.nodes) == (Phase.ERROR, {})


def test_one_that_fails_stays_as_it_was_written():
    failing = "{{=now().Add(duration(workflow.name))}}"
    spec = chain(echo("{{workflow.parameters.p}}"), p=failing) | {"podMetadata": {"annotations": {"a": failing}}}
    run = simulate(spec)
    assert (said(run)[0], run.pod_requests["w[0].a"].annotations["a"]) == ([failing], failing)


def test_items_that_wait_for_a_lock_still_share_a_value_beside_a_global_output():
    outputs = {"parameters": [{"name": "o", "globalName": "g", "valueFrom": {"path": "/o"}}]}
    inputs = {"parameters": [{"name": "first"}, {"name": "both"}]}
    locked = echo("{{inputs.parameters.both}}", inputs=inputs, synchronization={"mutexes": [{"name": "m"}]})
    given = parameters(first=UUID, both=UUID + "{{workflow.outputs.parameters.g}}")
    loop = {"name": "l", "template": "echo", "withItems": [1, 2, 3], "arguments": given}
    main = {"name": "main", "steps": [[{"name": "a", "template": "exports"}], [loop]]}
    run = simulate({"templates": [main, locked, echo("x", name="exports", outputs=outputs)]}, {})
    values = [each.spec["containers"][0]["args"][0] for name, each in run.pod_requests.items() if ".l(" in name]
    assert (len(values), len(set(values))) == (3, 1)
