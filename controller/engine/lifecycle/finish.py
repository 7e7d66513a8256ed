"""Finishing a workflow: its outcome, and the clean-up that comes before it is marked completed."""

import contextlib

from tiphys.controller.engine.causes.diagnose import Diagnosis
from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.pods import daemons
from tiphys.controller.engine.policies import garbage_collection, metrics, pvc_and_pdb, retry
from tiphys.controller.model.events.operations import CreatePDB, CreatePVC, DeletePVC, OperationRequested
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import WorkflowEnding, WorkflowFinished
from tiphys.controller.model.names import EXIT_HOOK, hook_name
from tiphys.controller.model.phases import UNSUCCESSFUL, Phase
from tiphys.controller.model.state.workflow import Node, State


def conclude(ctx: DecisionContext) -> None:
    """A workflow ends only when its root has, and every hook that it started."""
    state, root = ctx.state, ctx.state.root
    if state.ending and not _awaits_operations(state) and not state.finished:
        finish_at_once(ctx, Rule.WORKFLOW_CLEARED_AWAY, state.ending.phase, state.ending.message)
    if state.finished or state.ending or root is None or not root.settled or shutdown.paused(state):
        return
    if state.open_nodes:  # Daemons that no template encloses.
        daemons.stop_all(ctx, [node for node in state.open_nodes.values() if node.parent is None])
        return
    finish_workflow(ctx, *_outcome(ctx, root))


def _outcome(ctx: DecisionContext, root: Node) -> tuple[Rule, Phase, str]:
    state = ctx.state
    if root.failed and state.controls.shutdown:
        return Rule.WORKFLOW_SHUT_DOWN, root.phase, shutdown.stopped_message(state)
    exit_handler = state.nodes.get(hook_name(root.name, EXIT_HOOK))
    if exit_handler and nodes.could_not_start(exit_handler):
        message = f"error in exit template execution : {exit_handler.message}"
        return Rule.WORKFLOW_HOOK_INVALID, Phase.ERROR, message
    if broken := nodes.invalid_hook([root]):
        return Rule.WORKFLOW_HOOK_INVALID, Phase.ERROR, broken.message
    if nodes.could_not_start(root) and not retry.is_for_errors(ctx, root):
        return Rule.WORKFLOW_ROOT_FAILED, root.phase, f"error in entry template execution: {root.message}"
    if root.failed:
        return Rule.WORKFLOW_ROOT_FAILED, root.phase, root.message
    if exit_handler and exit_handler.failed:
        return Rule.WORKFLOW_EXIT_HANDLER_FAILED, exit_handler.phase, exit_handler.message
    return Rule.WORKFLOW_SUCCEEDED, Phase.SUCCEEDED, ""


def finish_workflow(ctx: DecisionContext, rule: Rule, phase: Phase, message: str) -> None:
    """Settle the outcome, and finish once the PVCs, the PDB and the artifacts are deleted.

    The outcome stands even if those operations fail.
    """
    operations = [*pvc_and_pdb.deletions(ctx, phase), *garbage_collection.artifact_deletions(ctx)]
    if operations or _awaits_operations(ctx.state):
        ctx.emit_cause(rule, WorkflowEnding(phase, message))
        for operation in operations:
            ctx.emit(Rule.HOUSEKEEPING_CLEAR_AWAY, OperationRequested(WORKFLOW, operation))
    else:
        finish_at_once(ctx, rule, phase, message)


def _awaits_operations(state: State) -> bool:
    """A halted workflow does not wait for its set-up, which a full quota could hold up for ever."""
    given_up = (CreatePVC, CreatePDB) if shutdown.halted(state, in_exit_handler=False) else ()
    return not all(isinstance(asked.operation, given_up) for asked in state.operations.values())


def on_late_pvc(ctx: DecisionContext, pvc: CreatePVC) -> None:
    """The PVC was still being created when the workflow's outcome was settled."""
    assert ctx.state.ending
    if pvc_and_pdb.deletes_pvcs(ctx, ctx.state.ending.phase):
        ctx.emit(Rule.HOUSEKEEPING_CLEAR_AWAY, OperationRequested(WORKFLOW, DeletePVC(pvc.volume, pvc.name)))
    conclude(ctx)


def finish_at_once(ctx: DecisionContext, rule: Rule, phase: Phase, message: str) -> None:
    """Finish without waiting for any operation."""
    metrics.emit_for_workflow(ctx, phase)
    garbage_collection.update_finalizer(ctx)
    garbage_collection.plan_clean_up(ctx, phase)
    ctx.emit(rule, finished(ctx.state, phase, message))


def finished(state: State, phase: Phase, message: str) -> WorkflowFinished:
    """With its root cause, unless it was admitted before statuses had one."""
    event = WorkflowFinished(phase, message)
    if phase in UNSUCCESSFUL and state.workflow.status_version > 2:
        with contextlib.suppress(Exception):  # A fault in the wording must not change the outcome.
            event.root_cause = Diagnosis(state).of_workflow(message).text
    return event


def on_log_outdated(ctx: DecisionContext) -> None:
    """Close an outdated log. Its nodes stay as they were last known, and a running workflow is adopted again."""
    if not ctx.state.finished:
        ctx.emit(Rule.WORKFLOW_LOG_OUTDATED, WorkflowFinished(Phase.ERROR, "this log has missed a part of its run"))
