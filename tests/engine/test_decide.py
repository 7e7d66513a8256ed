"""The ways in which a workflow ends that no script of a transcript reaches."""

import pytest

from tests.engine.simulator import START, admitted, play
from tiphys.controller.engine.decide import Engine, fault_message
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksRefused
from tiphys.controller.model.events.operations import DeletePVC, OperationDone
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.state import fold

ONE_POD = "templates: [{name: main, container: {image: i}}]\n"
WITH_PVC = ONE_POD + "volumeClaimTemplates: [{metadata: {name: v}}]\n"


def started(spec, **admission):
    """An engine that has decided on the admission, with nothing answered yet."""
    workflow = admitted(spec, **admission)
    engine = Engine(fold.initial(e.Entry(1, START, workflow)))
    list(engine.decide(workflow, []))
    return engine


def submit(engine, observation):
    assert engine.observe(observation, engine.state.time)
    decisions = []
    list(engine.decide(observation, decisions))
    return [entry.event for entry in decisions]


def test_a_forbidden_workflow_ends_in_error_without_a_node():
    state = started(ONE_POD, errors=("workflowTemplateRef is required",), forbidden=True).state
    assert (state.phase, state.message, state.nodes) == (Phase.ERROR, "workflowTemplateRef is required", {})


def test_a_workflow_whose_semaphore_cannot_be_read_fails():
    engine = started(ONE_POD + "synchronization: {semaphores: [{configMapKeyRef: {name: c, key: k}}]}")
    (request,) = engine.state.lock_requests
    submit(engine, LocksRefused("", request, "no such ConfigMap"))
    assert engine.state.phase is Phase.FAILED
    assert engine.state.message == "Failed to acquire the synchronization lock. no such ConfigMap"


def test_the_last_abort_ends_a_workflow_whose_pod_is_still_stopping():
    engine = Engine(play(admitted(ONE_POD), {"w": "deaf; run", "workflow": "wait 1; abort out of memory"}).state)
    assert not engine.state.finished
    submit(engine, e.WorkflowAborted(e.AbortReason.FAULT, "its worker failed", is_last=True))
    assert engine.state.phase is Phase.ERROR and not engine.state.open_nodes


def test_only_terminate_ends_the_wait_for_an_operation():
    engine = started(WITH_PVC + "podDisruptionBudget: {minAvailable: 1}")
    submit(engine, e.WorkflowEdited(Controls(shutdown="Stop")))
    submit(engine, e.WorkflowEdited(Controls(shutdown="Stop", parallelism=1)))
    assert engine.state.ending and not engine.state.finished
    submit(engine, e.WorkflowEdited(Controls(shutdown="Terminate")))
    assert engine.state.phase is Phase.FAILED


@pytest.mark.parametrize(("strategy", "is_deleted"), [("OnWorkflowCompletion", True), ("OnWorkflowSuccess", False)])
def test_a_pvc_that_is_created_after_a_stop_follows_its_gc_strategy(strategy, is_deleted):
    engine = started(WITH_PVC + f"podDisruptionBudget: {{minAvailable: 1}}\nvolumeClaimGC: {{strategy: {strategy}}}")
    creation = min(engine.state.operations)
    submit(engine, e.WorkflowEdited(Controls(shutdown="Stop")))
    submit(engine, OperationDone("", creation))
    assert (DeletePVC("v", "w-v") in [each.operation for each in engine.state.operations.values()]) == is_deleted


def test_an_outdated_log_leaves_a_finished_workflow_its_outcome():
    engine = Engine(play(admitted(ONE_POD), {}).state)
    assert submit(engine, e.LogOutdated()) == []
    assert engine.state.outdated and engine.state.phase is Phase.SUCCEEDED


def test_a_fault_in_the_fold_is_raised_since_the_state_may_be_torn(monkeypatch):
    monkeypatch.setitem(fold._EVOLVE, e.NodeStarted, lambda state, event: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        started(ONE_POD)


def test_a_fault_is_named_by_the_error_inside_its_groups():
    error = ExceptionGroup("outer", [ExceptionGroup("inner", [KeyError("k")])])
    assert fault_message(error) == "internal error in Tiphys: KeyError: 'k'"


@pytest.mark.parametrize(
    ("observation", "rule"),
    [
        (e.WorkflowForbidden("m"), "workflow.forbidden"),
        (e.StatusRefused("m"), "workflow.status-refused"),
        (e.LogOutdated(), "workflow.log-outdated"),
    ],
)
def test_a_workflow_that_cannot_go_on_ends_in_error_without_its_exit_handler(observation, rule):
    engine = started("onExit: work\ntemplates: [{name: main, suspend: {}}]")
    last = submit(engine, observation)[-1]
    assert (type(last), last.phase, last.rule) == (e.WorkflowFinished, Phase.ERROR, rule)
    assert list(engine.state.nodes) == ["w"]
