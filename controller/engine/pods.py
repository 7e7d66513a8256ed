"""Pod nodes: asking for the pod, following it, and stopping it."""

from controller.engine import halting, retry
from controller.engine.errors import AUTHOR_ERRORS
from controller.engine.jobs import job_for
from controller.engine.outputs import exported
from controller.engine.pod_outcome import DELETED_MESSAGE, Outcome, failure_of, outcome_of
from controller.engine.quantities import duration
from controller.engine.scope import Scope, template_scope
from controller.engine.turn import Stage, Turn
from controller.model import names
from controller.model.events import Outputs, PodRefused, PodRequested, PodStopRequested, Timer, Value
from controller.model.phases import UNFINISHED, Phase
from controller.model.pods import MAIN, MAX_RESULT_BYTES, WAIT, Collected, Pod
from controller.model.state import Node
from controller.model.times import SECOND

_OUTPUTS_WAIT = 10 * SECOND
_TIMED_OUT_MESSAGE = "Pod was active on the node longer than the specified deadline"


def begin(turn: Turn, node: Node) -> None:
    name, adopted = (node.precedent.pod_name, node.precedent.pod_uid) if node.precedent else ("", "")
    if not adopted and node.precedent and node.precedent.phase is Phase.RUNNING:
        turn.change("precedent.pod-missing", node, Phase.ERROR, DELETED_MESSAGE)
        return
    if not adopted and halt(turn, node):
        return
    scope = template_scope(turn, node)
    timers = time_limits(turn, node, scope)
    stop_at = min((due for timer, due in timers.items() if timer is not Timer.PENDING_TIMEOUT), default=None)
    name = name or names.pod_name(turn.state.workflow.name, node.template, node.id)
    job = job_for(turn, node, scope, stop_at)
    turn.emit("precedent.pod-adopted" if adopted else "pod.request", PodRequested(node.name, name, job, adopted))
    for timer, due in timers.items():
        turn.set_timer("pod.time-limit", node.name, timer, due)
    if adopted:
        halt(turn, node)


def time_limits(turn: Turn, node: Node, scope: Scope) -> dict[Timer, int]:
    template = turn.program.routine_of(node).template
    timers = {
        timer: node.started + duration(scope.text(text), field)
        for timer, field, text in (
            (Timer.TIMEOUT, "timeout", template.timeout),
            (Timer.PENDING_TIMEOUT, "pendingTimeout", template.pending_timeout),
        )
        if text
    }
    if node.is_attempt and node.place.index and (end := retry.attempts_end(turn, node.caller)):
        timers[Timer.DEADLINE] = end
    return timers


def halt(turn: Turn, node: Node) -> bool:
    if halting.shut_down(turn.state, node.in_exit_handler):
        gap = "  " if node.pod or node.errand else " "  # Argo's two messages differ so, and people match on them.
        stop(
            turn,
            "pod.shut-down",
            node,
            Phase.FAILED,
            f"workflow shutdown with strategy:{gap}{turn.state.controls.shutdown}",
        )
    elif halting.out_of_time(turn.state, node.in_exit_handler):
        stop(turn, "pod.deadline", node, Phase.FAILED, halting.DEADLINE_MESSAGE)
    return node.finished


def stop(turn: Turn, rule: str, node: Node, phase: Phase, message: str, outputs: Outputs | None = None) -> None:
    """End the node now, and its pod as soon as may be."""
    if node.pod and not node.pod.gone and not (node.pod.latest and node.pod.latest.ended):
        turn.emit(rule, PodStopRequested(node.name))
    turn.change(rule, node, phase, message, outputs)


def refused(turn: Turn, node: Node, refusal: PodRefused) -> None:
    if refusal.transient:
        turn.change("pod.refused-for-now", node, Phase.PENDING, refusal.message)
    else:
        turn.change("pod.refused", node, Phase.ERROR, refusal.message)


def timer_fired(turn: Turn, node: Node, timer: Timer) -> None:
    if timer is Timer.OUTPUTS and node.pod and node.pod.latest:
        _finish(turn, node, failure_of(node.pod.latest))
    elif timer is Timer.DEADLINE:
        stop(turn, "pod.max-duration", node, Phase.FAILED, halting.DEADLINE_MESSAGE)
    elif node.phase is Phase.PENDING:
        stop(turn, "pod.timeout", node, Phase.FAILED, "timeout")
    elif timer is Timer.TIMEOUT:
        stop(turn, "pod.timeout", node, Phase.FAILED, _TIMED_OUT_MESSAGE)


def observed(turn: Turn, node: Node) -> None:
    assert node.pod
    outcome, pod = outcome_of(node.pod), node.pod.latest
    if outcome is None:
        return
    main = pod.exit_of(MAIN) if pod else None
    if outcome.phase not in UNFINISHED:
        if main and node.phase is Phase.PENDING:
            turn.change("pod.ran-unseen", node, Phase.RUNNING)  # So that hooks fire, whatever the watch skipped.
        turn.later(Stage.START, _finish, node, outcome)
        return
    if node.phase is Phase.PENDING or outcome.phase is Phase.RUNNING:
        turn.change(outcome.rule, node, outcome.phase, outcome.message)
    # If main could not even start its wrapper, the helper that waits for its outputs would wait for ever.
    if pod and main and main.code and not pod.ended and Timer.OUTPUTS not in turn.state.timers.get(node.name, ()):
        turn.set_timer("pod.awaits-outputs", node.name, Timer.OUTPUTS, turn.now + _OUTPUTS_WAIT)


def _finish(turn: Turn, node: Node, outcome: Outcome) -> None:
    pod = node.pod.latest if node.pod else None
    main = pod.exit_of(MAIN) if pod else None
    outputs = None
    if outcome.rule in ("pod.deleted", "pod.missing"):
        outputs = Outputs(exit_code=str(main.code)) if main and main.code else None
    elif pod and main:
        outputs, problem = _outputs(turn, node, pod, str(main.code))
        if problem and outcome.phase is Phase.SUCCEEDED:
            outcome = Outcome("pod.output-missing", Phase.ERROR, f"{WAIT}: Error (exit code 64): {problem}")
    if pod and pod.deletion_grace is None:
        stop(turn, outcome.rule, node, outcome.phase, outcome.message, outputs)
    else:
        turn.change(outcome.rule, node, outcome.phase, outcome.message, outputs)


def _outputs(turn: Turn, node: Node, pod: Pod, exit_code: str) -> tuple[Outputs, str]:
    """What the pod left, and what is wrong with it."""
    declared = turn.program.routine_of(node).template.outputs.parameters
    collected = pod.collected or Collected()
    values: list[Value] = []
    problems = [collected.lost] if collected.lost else []
    scope = template_scope(turn, node)
    for output in declared:
        try:
            source = output.value_from
            path = scope.text(source.path) if source else ""
            if source is None:
                text = scope.text(output.value or "")
            elif output.name in collected.parameters:
                text = collected.parameters[output.name]
            elif path in collected.files:
                text = collected.files[path].removesuffix("\n")
            elif source.default is not None and not collected.lost:
                text = scope.text(source.default).removesuffix("\n")
            else:
                problems.append(f"open {path}: {collected.unreadable.get(path, 'it was not collected')}")
                continue
            values.append(exported(scope, output, text))
        except AUTHOR_ERRORS as error:
            problems.append(str(error))
    result = None if collected.stdout is None else collected.stdout.removesuffix("\n")[-MAX_RESULT_BYTES:]
    return Outputs(tuple(values), result, exit_code), "; ".join(problems)
