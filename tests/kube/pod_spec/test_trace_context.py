"""What a pod is told of its trace."""

import json
import re

from tests.engine.simulator import admitted, simulate
from tiphys.controller.kube.config.environment import environment_in
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.schema import Config
from tiphys.controller.kube.pod_spec.base_spec import draft_of
from tiphys.controller.kube.pod_spec.manifest import manifest_for
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.trace_ids import SPAN_ID_ANNOTATION, TRACE_ID_ANNOTATION
from tiphys.controller.service.runtime import EffectRequest

ON = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4317", "OTEL_EXPORTER_OTLP_HEADERS": "key=hunter2"}
CONTAINER = {"image": "i", "command": ["true"]}


class _OneReplica(Options):
    is_replica = False


def pod_of(variables, request=1, **template):
    text = json.dumps({"templates": [{"name": "main", "container": CONTAINER} | template]})
    options = _OneReplica(None, Settings(), "", "", None, True, False, 0, 1, None, (), environment_in(variables))
    draft = draft_of(simulate(text).pod_requests["w"], Config(), options)
    return manifest_for(EffectRequest(admitted(text), "w", "w", request, print), draft, {}, options, Config().executor)


def traced(pod):
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
    found = {
        each["name"]: {v["name"]: v["value"] for v in each.get("env", ()) if v["name"].startswith("TRACE")}
        for each in containers
    }
    return {name: variables for name, variables in found.items() if variables}


def test_a_plain_pod_gains_two_variables_and_two_annotations_and_nothing_else():
    pod = pod_of(ON)
    annotations = pod["metadata"]["annotations"]
    parent = f"00-{annotations.pop(TRACE_ID_ANNOTATION)}-{annotations.pop(SPAN_ID_ANNOTATION)}-01"
    assert re.fullmatch("00-[0-9a-f]{32}-[0-9a-f]{16}-01", parent)
    assert traced(pod) == {"main": {"TRACEPARENT": parent, "TRACESTATE": "workflow=ns/w"}}
    del pod["spec"]["containers"][0]["env"][:2]
    assert pod == pod_of({})


def test_each_pod_has_a_span_of_its_own_in_the_one_trace():
    first, second = (pod_of(ON, request)["metadata"]["annotations"] for request in (1, 2))
    assert first[TRACE_ID_ANNOTATION] == second[TRACE_ID_ANNOTATION]
    assert first[SPAN_ID_ANNOTATION] != second[SPAN_ID_ANNOTATION]


def test_all_the_authors_containers_get_it_unless_they_have_their_own():
    own = {"name": "own", "env": [{"name": "TRACEPARENT", "value": "theirs"}]}
    pod = pod_of(
        ON, sidecars=[CONTAINER | {"name": "side"}], initContainers=[CONTAINER | own, CONTAINER | {"name": "a"}]
    )
    found = traced(pod)
    assert found.pop("own") == {"TRACEPARENT": "theirs"}
    assert found == dict.fromkeys(["main", "side", "a"], found["main"])
    assert not re.search("OTEL_|hunter2|collector", json.dumps(pod))


def test_a_step_is_told_when_its_run_is_not_sampled():
    assert traced(pod_of(ON | {"OTEL_TRACES_SAMPLER": "always_off"}))["main"]["TRACEPARENT"].endswith("-00")
