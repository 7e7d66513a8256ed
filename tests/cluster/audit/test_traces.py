"""One whole trace of a run, though the controller is killed and the collector is away."""

import contextlib

from tests.cluster.faults import metric, said, until
from tests.cluster.workflows import by_name, in_turn, shell
from tests.harness.otlp import Receiver
from tiphys.controller.model.trace_ids import SPAN_ID_ANNOTATION, TRACE_ID_ANNOTATION


async def test_a_trace_is_whole_after_two_kills_and_an_outage(install, tmp_path):
    controller, space = install.controller, install.space
    cue = tmp_path / "cue"
    cue.mkdir()
    waits = shell("until [ -e /cue/go ]; do sleep 0.1; done")
    waits["container"]["volumeMounts"] = [{"name": "cue", "mountPath": "/cue", "readOnly": True}]
    tells = shell("echo $TRACEPARENT > /tmp/out; exit 3")
    tells["outputs"] = {"parameters": [{"name": "parent", "valueFrom": {"path": "/tmp/out"}}]}
    spec = in_turn(waits, tells, volumes=[{"name": "cue", "hostPath": {"path": str(cue)}}])

    with contextlib.closing(Receiver()) as collector:
        collector.is_down = True
        controller.environment |= collector.variables | {
            "OTEL_EXPORTER_OTLP_HEADERS": "authorization=hunter2",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "750",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        await install.start()
        await space.submit(spec)
        await space.node("s0", "Running")
        controller.kill()
        (cue / "go").touch()
        controller.restart()
        status = await space.outcome()
        await said(controller, "traces wait in the log")
        assert await metric(controller, "tiphys_traces_waiting") == 1
        controller.kill()
        collector.is_down = False
        controller.restart()
        await until(lambda: collector.named("workflow"))

    spans = {span.id: span for span in collector.spans}
    [root] = collector.named("workflow")
    workflow, pods = await space.get("Workflow", "w"), await space.pods()
    assert (status["phase"], root.attributes["cicd.pipeline.result"]) == ("Succeeded", "success")
    assert {span.trace_id for span in spans.values()} == {workflow["metadata"]["annotations"][TRACE_ID_ANNOTATION]}
    assert all(span.parent in spans for span in spans.values() if span is not root)
    assert sorted(span.attributes["node_id"] for span in collector.named("node")) == sorted(status["nodes"])
    for pod in pods:
        metadata = pod["metadata"]
        assert spans[metadata["annotations"][SPAN_ID_ANNOTATION]].attributes["k8s.pod.name"] == metadata["name"]
    assert sorted(len(pod["spec"].get("initContainers", ())) for pod in pods) == [0, 1]
    assert "hunter2" not in repr(pods)
    assert collector.headers["authorization"] == "hunter2"
    told = by_name(status)["s1"]
    _, trace_id, span_id, flags = told["outputs"]["parameters"][0]["value"].split("-")
    assert (trace_id, spans[span_id].attributes["node_id"], flags) == (root.trace_id, told["id"], "01")
