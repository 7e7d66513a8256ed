"""From the files, stdout and artifacts that a pod reported to its node's outputs."""

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import AUTHOR_ERRORS
from tiphys.controller.engine.nodes.outputs import output_value
from tiphys.controller.engine.pods import http_data
from tiphys.controller.engine.pods.outcome import PodOutcome
from tiphys.controller.engine.scope.scope import output_path, template_scope
from tiphys.controller.model.artifacts import shortened
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs, Timer, Value
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import MAIN, MAX_RESULT_BYTES, WAIT, CollectedOutputs, Pod
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

_MAX_UPLOAD_WAIT = 120 * SECOND
_TOO_LARGE = "larger than"  # Such a file was written, so its default would be a wrong result.


def waits_longer(ctx: DecisionContext, node: Node, pod: Pod, timer: Timer) -> bool:
    """Whether to keep waiting for a failed step's outputs. If its wrapper ran, `wait` may still be sending them."""
    main = pod.exit_of(MAIN)
    may_be_sending = timer is Timer.OUTPUTS and not pod.unread and main is not None and main.reason != "StartError"
    if may_be_sending:
        ctx.set_timer(Rule.POD_AWAITS_OUTPUTS, node.name, Timer.HAND_OVER, ctx.now + _MAX_UPLOAD_WAIT)
    return may_be_sending or bool(pod.unread)


def with_outputs(ctx: DecisionContext, node: Node, outcome: PodOutcome, pod: Pod) -> tuple[PodOutcome, Outputs | None]:
    """A step that succeeded is an error after all if an output is missing."""
    assert node.pod
    collected = pod.collected or CollectedOutputs(lost=pod.unread and f"cannot read the outputs from {pod.unread}")
    main = pod.exit_of(MAIN)
    succeeded = outcome.phase is Phase.SUCCEEDED
    if succeeded and not collected.lost and not node.pod.adopted:
        try:
            if verdict := http_data.result_of(ctx, node, collected):
                return verdict
        except AUTHOR_ERRORS as error:
            return PodOutcome(Rule.TASK_INVALID, Phase.ERROR, str(error)), None
    if node.type is NodeType.HTTP and main and main.code:  # There was no response.
        phase = Phase.FAILED if outcome.phase is Phase.FAILED else Phase.ERROR
        return PodOutcome(Rule.HTTP_UNANSWERED, phase, main.message or outcome.message), None
    values, problems = _parameters(ctx, node, collected)
    problems += [f"artifact {name}: {reason}" for name, reason in collected.unsaved.items()]
    if problems and succeeded:
        message = f"{WAIT}: Error (exit code 64): {'; '.join(problems)}"
        outcome = PodOutcome(Rule.POD_OUTPUT_MISSING, Phase.ERROR, message)
    repository = ctx.state.workflow.repository
    saved = tuple(shortened(each, repository) for each in node.pod.to_save if each["name"] in collected.saved)
    result = None if collected.stdout is None else collected.stdout.removesuffix("\n")[-MAX_RESULT_BYTES:]
    return outcome, Outputs(values, result, str(main.code) if main else None, saved or collected.artifacts)


def _parameters(ctx: DecisionContext, node: Node, collected: CollectedOutputs) -> tuple[tuple[Value, ...], list[str]]:
    values: list[Value] = []
    problems = [collected.lost] if collected.lost else []
    declared = ctx.template_of(node).outputs.parameters
    scope = template_scope(ctx, node)
    for output in declared:
        try:
            source = output.value_from
            path = output_path(scope, "parameters", output.name)
            if source is None:
                text = scope.text(output.value or "")
            elif output.name in collected.parameters:
                text = collected.parameters[output.name]
            elif path in collected.files:
                text = collected.files[path].removesuffix("\n")
            elif (
                source.default is not None
                and not collected.lost
                and _TOO_LARGE not in collected.unreadable.get(path, "")
            ):
                text = scope.text(source.default).removesuffix("\n")
            else:
                problems.append(f"open {path}: {collected.unreadable.get(path, 'it was not collected')}")
                continue
            values.append(output_value(scope, output, text))
        except AUTHOR_ERRORS as error:
            problems.append(str(error))
    return tuple(values), problems
