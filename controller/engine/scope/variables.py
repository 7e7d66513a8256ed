"""The values of Argo's variables, worked out from the state when something reads them."""

import contextlib
import json
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.core.size_limits import check_aggregated, check_parsed
from tiphys.controller.engine.scope.variable_names import LastRetryVariable, StepVariable, WorkflowVariable
from tiphys.controller.engine.spec.loop_items import go_escaped
from tiphys.controller.engine.spec.references import Path, overlaps
from tiphys.controller.expressions.go import values
from tiphys.controller.model import names
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Value
from tiphys.controller.model.phases import NEVER_RAN, NodeType, Phase
from tiphys.controller.model.spec.workflow import Parameter, Parameters, Spec, Step
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.times import SECOND, rfc3339

Variables = dict[str, str | None]  # None is an output of a step that never ran.


class _NoItems(str):
    """The output of a loop in which no item made one. Argo has no such variable, so a default or `??` comes first."""


NO_ITEMS = _NoItems("[]")


class DeclaredDefault(str):
    """The default of an output whose step never ran, as it is written. It may have the workflow's variables in it."""


def fixed_workflow_variables(state: State, spec: Spec) -> Variables:
    """The `workflow.*` variables that do not change once the workflow has started."""
    workflow = state.workflow
    labels = workflow.labels | state.labels
    annotations = workflow.annotations | state.annotations
    created = datetime.fromisoformat(workflow.created).astimezone(UTC)
    parameters = [status_value(each, state.parameters.get(each.name, each.value)) for each in spec.arguments.parameters]
    found: dict[str, str | None] = {
        WorkflowVariable.NAME: workflow.name,
        WorkflowVariable.NAMESPACE: workflow.namespace,
        WorkflowVariable.UID: workflow.uid,
        WorkflowVariable.MAIN_ENTRYPOINT: spec.entrypoint,
        WorkflowVariable.SERVICE_ACCOUNT_NAME: spec.service_account_name,
        WorkflowVariable.CREATION_TIMESTAMP: workflow.created,
        "creationTimestamp.RFC3339": workflow.created,
        "creationTimestamp.s": str(int(created.timestamp())),
        "creationTimestamp.L": ".000",
        **{f"creationTimestamp.{code}": created.strftime(f"%{code}") for code in "BbmAadHIMSYypZz"},
    }
    for family, whole, by_key in (
        (WorkflowVariable.PARAMETERS, parameters_json(parameters), {p.name: p.value for p in parameters}),
        (WorkflowVariable.LABELS, values.to_json({**labels}), labels),
        (WorkflowVariable.ANNOTATIONS, values.to_json({**annotations}), annotations),
    ):
        found |= {family: whole, f"{family}.json": whole, **{f"{family}.{key}": by_key[key] for key in by_key}}
    if spec.priority is not None:
        found[WorkflowVariable.PRIORITY] = str(spec.priority)
    if scheduled := workflow.annotations.get(names.SCHEDULED_TIME_ANNOTATION):
        found[WorkflowVariable.SCHEDULED_TIME] = scheduled
    return {f"workflow.{name}": value for name, value in found.items()}


def changing_workflow_variables(state: State, path: Path) -> Variables:
    """The other `workflow.*` variables, as far as they are at, under or above `path`."""
    found: Variables = {}
    if overlaps(path, ("workflow", WorkflowVariable.STATUS)):
        found[f"workflow.{WorkflowVariable.STATUS}"] = (
            state.root.phase if state.root and state.root.finished else Phase.RUNNING
        )
    if overlaps(path, ("workflow", WorkflowVariable.DURATION)):
        found[f"workflow.{WorkflowVariable.DURATION}"] = f"{(state.time - (state.started or state.time)) / SECOND:f}"
    if overlaps(path, ("workflow", WorkflowVariable.FAILURES)):
        found[f"workflow.{WorkflowVariable.FAILURES}"] = _failures(state)
    if overlaps(path, ("workflow", WorkflowVariable.OUTPUTS)):
        found |= {f"workflow.outputs.parameters.{name}": value for name, value in state.global_outputs.items()}
        found |= {f"workflow.outputs.artifacts.{k}": to_json(v).decode() for k, v in state.global_artifacts.items()}
    return found


def _failures(state: State) -> str:
    """JSON inside a JSON string, quotes and all, because that is what Argo gives."""
    failures = [
        {
            "displayName": node.display_name,
            "message": node.message,
            "templateName": node.template,
            "phase": node.phase,
            "podName": state.pod_name(node.template, node.id),
            "finishedAt": rfc3339(node.finished_at or node.started),
        }
        for node in state.failed_nodes
    ]
    return json.dumps(go_escaped(to_json(failures or None).decode()), ensure_ascii=False)


def status_value(parameter: Parameter, value: str | None) -> Value:
    """The parameter as a node's status shows it."""
    enum = [str(option) for option in parameter.enum] if parameter.enum else None
    return Value(parameter.name, value, parameter.default, None, parameter.global_name, enum, parameter.description)


def parameters_json(parameters: Iterable[Value]) -> str:
    order = "name", "default", "value", "valueFrom", "globalName", "enum", "description"
    plain = [msgspec.to_builtins(parameter, enc_hook=str) for parameter in parameters]
    return go_escaped(to_json([{key: p[key] for key in order if key in p} for p in plain] or None).decode())


def last_retry_variables(attempt: Node | None, exit_code: str) -> Variables:
    seconds = (attempt.finished_at or attempt.started) // SECOND - attempt.started // SECOND if attempt else 0
    return {
        f"lastRetry.{LastRetryVariable.EXIT_CODE}": exit_code,
        f"lastRetry.{LastRetryVariable.STATUS}": attempt.phase if attempt else "",
        f"lastRetry.{LastRetryVariable.DURATION}": str(seconds),
        f"lastRetry.{LastRetryVariable.MESSAGE}": attempt.message if attempt else "",
    }


def step_variables(ctx: DecisionContext, boundary: Node, name: str) -> Variables:
    """`steps.NAME.*` or `tasks.NAME.*`; nothing if that step has not been reached."""
    compiled_template = ctx.compiled_spec.compiled_template_of(boundary)
    nodes = ctx.state.nodes
    if (step := compiled_template.steps.get(name)) is None:
        return {}
    prefix = f"{compiled_template.variable_prefix}.{name}"
    holder = boundary.name if compiled_template.template.dag else f"{boundary.name}[{compiled_template.group_of[name]}]"
    key = f"{holder}.{name}"
    node = nodes.get(key) or (nodes.get(holder) if step.loops and compiled_template.template.steps else None)
    if node is None:
        return {}
    if node.type not in (NodeType.STEP_GROUP, NodeType.TASK_GROUP):
        found = node_variables(prefix, node) | _outputs_never_made(ctx, boundary, step, prefix, node)
        # Argo stops a daemon only after its template's outputs have been read.
        was_stopped_early = node.rule == Rule.DAEMON_DONE and not (node.failed or boundary.finished)
        return found | {f"{prefix}.{StepVariable.STATUS}": Phase.RUNNING} if was_stopped_early else found
    if not node.finished:
        return node_variables(prefix, node)
    if key not in ctx.cache.step_variables:
        check_aggregated(node.members)
        declared = _declared_outputs(ctx, boundary, step).parameters
        ctx.cache.remember(key, node_variables(prefix, node) | _aggregates(prefix, node, name, declared))
    return ctx.cache.step_variables[key]


def node_variables(prefix: str, node: Node) -> Variables:
    last = node.members[-1] if node.type is NodeType.RETRY and node.members else node
    outputs = last.outputs
    found = {
        StepVariable.ID: last.id,
        StepVariable.STATUS: node.phase,
        StepVariable.STARTED_AT: rfc3339(last.started),
        StepVariable.FINISHED_AT: rfc3339(last.finished_at) if last.finished_at else None,
        StepVariable.HOST_NODE_NAME: last.host or None,
        StepVariable.IP: last.ip,
        StepVariable.EXIT_CODE: outputs.exit_code if outputs else None,
        StepVariable.RESULT: outputs.result if outputs else None,
        **{f"outputs.parameters.{output.name}": output.value for output in (outputs.parameters if outputs else ())},
        **{
            f"outputs.artifacts.{each['name']}": to_json(each).decode()
            for each in (outputs.artifacts if outputs else ())
        },
    }
    return {f"{prefix}.{name}": value for name, value in found.items() if value is not None}


def _declared_outputs(ctx: DecisionContext, boundary: Node, step: Step) -> Parameters:
    ref = step.template_ref
    workflow_template = (
        names.workflow_template_key(ref.name, ref.cluster_scope) if ref else boundary.position.workflow_template
    )
    named = ctx.compiled_spec.templates_in(workflow_template).get(ref.template if ref else step.template)
    called = ctx.compiled_spec.compiled_template_of(boundary).inlines.get(step.name) or named
    return called.template.outputs if called else Parameters()


def _outputs_never_made(ctx: DecisionContext, boundary: Node, step: Step, prefix: str, node: Node) -> Variables:
    if node.phase not in NEVER_RAN or node.outputs:  # A memoized resubmission skips pods, and keeps their outputs.
        return {}
    found: Variables = {f"{prefix}.outputs.result": NO_ITEMS if step.loops else None}
    if step.loops:
        found[f"{prefix}.outputs.parameters"] = NO_ITEMS
    declared = _declared_outputs(ctx, boundary, step)
    for output in declared.parameters:
        default = output.value_from.default if output.value_from else None
        found[f"{prefix}.outputs.parameters.{output.name}"] = default and DeclaredDefault(default)
    if boundary.type is NodeType.STEPS:  # As in Argo, a DAG gives them no such placeholder.
        found |= {f"{prefix}.outputs.artifacts.{artifact.name}": "{}" for artifact in declared.artifacts}
    return found


def _aggregates(prefix: str, group: Node, step: str, declared: list[Parameter]) -> Variables:
    """A loop's outputs are lists, in item order, over the items that succeeded."""
    items = {
        node.position.item.index: node for node in group.members if node.position.step == step and node.position.item
    }
    outputs = [node.outputs for _, node in sorted(items.items()) if not node.failed and node.outputs]
    results = [_as_json(output.result) for output in outputs if output.result is not None]
    maps = [{p.name: p.value or "" for p in output.parameters} for output in outputs if output.parameters]
    found: Variables = {
        f"{prefix}.outputs.result": go_escaped(f"[{','.join(results)}]"),
        f"{prefix}.outputs.parameters": values.to_json([{**each} for each in maps]),
    }
    if group.type is NodeType.STEP_GROUP and all(node.type is NodeType.SKIPPED for node in items.values()):
        found = dict.fromkeys(found, NO_ITEMS)
    for name in dict.fromkeys([*(output.name for output in declared), *(maps[0] if maps else ())]):
        texts = [each[name] for each in maps if name in each]
        found[f"{prefix}.outputs.parameters.{name}"] = _value_list(texts) if texts else NO_ITEMS
    return found


def _as_json(result: str) -> str:
    try:
        return msgspec.json.format(result, indent=-1)
    except (msgspec.DecodeError, RecursionError):
        return to_json(result).decode()


def _value_list(texts: list[str]) -> str:
    """If every value is a JSON list or map, they are nested as such; otherwise all are strings."""
    if all(text.lstrip().startswith(("[", "{")) for text in texts):
        check_parsed(texts)
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return values.to_json([msgspec.json.decode(text) for text in texts])
    return values.to_json([*texts])
