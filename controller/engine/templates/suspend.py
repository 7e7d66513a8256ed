"""Suspend templates: wait for a duration, or for someone to resume the node."""

import contextlib

import msgspec
from msgspec.structs import replace

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.nodes.outputs import output_value
from tiphys.controller.engine.scope.scope import Scope, template_scope
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs, Timer, Value
from tiphys.controller.model.events.workflow import NodeEdited
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.workflow import Parameter, Template
from tiphys.controller.model.state.workflow import Node


def begin(ctx: DecisionContext, node: Node) -> None:
    if halt(ctx, node):
        return
    template = ctx.template_of(node)
    scope = template_scope(ctx, node)
    assert template.suspend
    if text := scope.text(template.suspend.duration):
        ctx.set_timer(Rule.SUSPEND_DURATION, node.name, Timer.RESUME, node.started + duration(text, "suspend.duration"))
    before = node.prior_node.outputs if node.prior_node else ctx.state.supplied.get(node.name)
    supplied = before.parameters if before else ()
    if awaited := supplied or tuple(_awaited(scope, template, output) for output in template.outputs.parameters):
        ctx.change(Rule.SUSPEND_AWAITS_OUTPUTS, node, Phase.RUNNING, outputs=Outputs(awaited))


def _awaited(scope: Scope, template: Template, output: Parameter) -> Value:
    """In the shape that `argo resume` and `argo node set` look for."""
    if output.value_from is None:
        return output_value(scope, output, scope.text(output.value or ""))
    input_defaults = [each.default for each in template.inputs.parameters if each.name == output.name]
    default = next((each for each in [output.value_from.default, *input_defaults] if each is not None), None)
    source = {"supplied": {}} if default is None else {"supplied": {}, "default": scope.text(default)}
    return replace(output_value(scope, output, None), value_from=source)


def with_choices(inputs: tuple[Value, ...]) -> tuple[Value, ...]:
    """An input whose value is `{"enum": […]}` becomes a drop-down in Argo's UI."""

    def offer(value: Value) -> Value:
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            if choices := msgspec.json.decode(value.value or "", type=_Choices).enum:
                return replace(value, enum=choices, default=choices[0] if value.default is None else value.default)
        return value

    return tuple(map(offer, inputs))


class _Choices(msgspec.Struct):
    enum: list[str] = []


def halt(ctx: DecisionContext, node: Node) -> bool:
    if shutdown.shut_down(ctx.state, node.in_exit_handler):
        ctx.change(Rule.SUSPEND_SHUT_DOWN, node, Phase.FAILED, shutdown.stopped_message(ctx.state))
    elif shutdown.out_of_time(ctx.state, node.in_exit_handler):
        ctx.change(Rule.SUSPEND_DEADLINE, node, Phase.FAILED, shutdown.DEADLINE_MESSAGE)
    elif message := shutdown.lost_daemon(ctx.state, node.position):
        ctx.change(Rule.DAEMON_LOST, node, Phase.FAILED, message)
    return node.finished


def on_duration_over(ctx: DecisionContext, node: Node) -> None:
    _apply_edit(ctx, Rule.SUSPEND_ELAPSED, node, NodeEdited(node.name, Phase.SUCCEEDED))


def on_edited(ctx: DecisionContext, node: Node, edit: NodeEdited) -> None:
    _apply_edit(ctx, Rule.SUSPEND_EDITED, node, edit)


def _apply_edit(ctx: DecisionContext, rule: Rule, node: Node, edit: NodeEdited) -> None:
    values = []
    for output in node.outputs.parameters if node.outputs else ():
        default = (output.value_from or {}).get("default") if edit.phase is Phase.SUCCEEDED else None
        text = edit.supplied.get(output.name, default)
        values.append(output if text is None else replace(output, value=text, value_from=None))
    outputs = Outputs(tuple(values)) if values else None
    unset = next((value.name for value in values if value.value is None), None)
    if unset and rule is Rule.SUSPEND_ELAPSED:  # Whoever resumes one node may leave an output unset, as in Argo.
        message = f"raw output parameter '{unset}' has not been set and does not have a default value"
        ctx.change(Rule.SUSPEND_OUTPUT_UNSET, node, Phase.ERROR, message, outputs)
    else:
        ctx.change(rule, node, edit.phase, edit.message or node.message, outputs)
