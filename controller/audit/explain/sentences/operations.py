"""Sentences about operations: reading a WorkflowTemplate, ConfigMap or cache, and creating or deleting a PVC or PDB."""

from collections.abc import Iterator

from tiphys.controller.audit.describe.phrases import describe_operation, describe_workflow_template, request_of
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex
from tiphys.controller.model.events import operations
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.times import precise
from tiphys.controller.model.wording import MAX_NAMED, clipped, format_value, listed, sentence

_FAR_FUTURE = 1 << 47  # Anyone can edit a cache, and a date has only four digits for its year.


def requested_at(index: RunIndex, request: int) -> operations.Operation:
    event = index.entry_at(request).event
    assert isinstance(event, operations.OperationRequested)
    return event.operation


def awaited_by(event: e.Event) -> int | None:
    """The sequence number of the operation request that a queued step waits for."""
    return request_of(event.limiter) if isinstance(event, e.CallQueued) else None


def result_link(index: RunIndex, entry: e.Entry) -> Link:
    done = entry.event
    assert isinstance(done, operations.OperationDone)
    text = _result_sentence(requested_at(index, done.request), done)
    return Link(entry.seq, entry.time, done.node, "observed", sentence(text))


def _result_sentence(operation: operations.Operation, done: operations.OperationDone) -> str:
    if done.error:
        return f"The attempt to {describe_operation(operation)} failed: {clipped(done.error)}"
    match operation, done.answer:
        case operations.ReadTemplate(workflow_template), _:
            return f"Tiphys read {describe_workflow_template(workflow_template)}, and keeps to that copy"
        case operations.ReadConfigMap(name, key), None:
            return f"There was no key {key} in a ConfigMap {name} that is labelled for parameters"
        case operations.ReadConfigMap(name, key), value:
            return f"Key {key} of the ConfigMap {name} held {format_value(value)}"
        case operations.ReadCache(name, key), None:
            return f"The cache {name} had nothing under key {key}"
        case operations.ReadCache(name, key), {"created": int(created)} if 0 <= created < _FAR_FUTURE:
            return f"The cache {name} had an entry under key {key}, from {precise(created)}"
        case operations.ReadCache(name, key), _:
            return f"The cache {name} had a malformed entry under key {key}"
    return f"The request to {describe_operation(operation)} was carried out"


def workflow_wait(index: RunIndex) -> Link | None:
    """If only operations keep the workflow from starting its first node, or from ending."""
    state = index.state
    if not state.operations or (state.knows(state.workflow.name) and not state.ending):
        return None
    first = index.entry_at(min(state.operations))
    wanted = [describe_operation(each.operation) for each in state.operations.values()]
    stage = f"will end as {state.ending.phase}, but is" if state.ending else "has run no step yet, and is"
    text = f"The workflow {stage} waiting to {listed(wanted)}"
    return Link(first.seq, first.time, WORKFLOW, "inferred", sentence(text))


def read_for(index: RunIndex, name: str) -> Iterator[Link]:
    """The reads that a step had to wait for before it could start."""
    requests = filter(None, (awaited_by(entry.event) for entry in index.entries_about(name)))
    results = [index.operation_results[request] for request in requests if request in index.operation_results]
    return (result_link(index, entry) for entry in results[:MAX_NAMED])


def failures(index: RunIndex, name: str) -> Iterator[Link]:
    """Failed operations, which may change no outcome and so be on no chain. `WORKFLOW` gets those of all nodes."""
    results = index.all_of(name, operations.OperationDone) if name else index.operation_results.values()
    failed = [entry for entry in results if isinstance(entry.event, operations.OperationDone) and entry.event.error]
    return (result_link(index, entry) for entry in failed[:MAX_NAMED])
