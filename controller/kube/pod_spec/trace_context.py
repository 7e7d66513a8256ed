"""What tells a Workflow, its pods and their processes which trace they are in. The spans are sent later, from the log.

As in Argo, none of the controller's OTEL_* variables reaches a pod. They may hold its credentials.
"""

from tiphys.controller.kube.config.tracing import Tracing
from tiphys.controller.kube.pod_spec.base_spec import Draft
from tiphys.controller.model import trace_ids
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.pods import INIT, WAIT
from tiphys.controller.service.runtime import EffectRequest


def trace_annotations(workflow: WorkflowAdmitted, tracing: Tracing | None) -> dict[str, str]:
    return {trace_ids.TRACE_ID_ANNOTATION: f"{trace_ids.trace_id(workflow.uid):032x}"} if tracing else {}


def add_trace_context(draft: Draft, effect_request: EffectRequest, tracing: Tracing) -> dict[str, str]:
    """Give the author's containers the variables, and return the pod's annotations."""
    workflow = effect_request.workflow
    trace_id = trace_ids.trace_id(workflow.uid)
    span_id = f"{trace_ids.pod_span_id(workflow.uid, effect_request.request):016x}"
    variables = {
        "TRACEPARENT": f"00-{trace_id:032x}-{span_id}-{tracing.samples(trace_id):02x}",
        "TRACESTATE": trace_ids.trace_state(workflow.namespace, workflow.name),
    }
    for container in (*draft.spec["containers"], *draft.spec["initContainers"]):
        given = container.get("env") or []
        names = {each.get("name") for each in given}
        # An author who sets TRACEPARENT means another trace. Ours come first, so that theirs can say $(TRACEPARENT).
        if container["name"] not in (INIT, WAIT) and "TRACEPARENT" not in names:
            ours = [{"name": name, "value": value} for name, value in variables.items() if value and name not in names]
            container["env"] = [*ours, *given]
    return trace_annotations(workflow, tracing) | {trace_ids.SPAN_ID_ANNOTATION: span_id}
