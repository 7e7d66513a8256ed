"""Sentences about chores: what was read, made or deleted, and who waits for it."""

from collections.abc import Iterator

from tiphys.controller.audit.describe.parts import operation_in_words, request_of, workflow_template_in_words
from tiphys.controller.audit.explain.decisions.index import Chronicle
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences.wording import MOST_NAMED, clipped, listed, sentence, shown
from tiphys.controller.model.events import operations as c
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.times import precise

_FAR_FUTURE = 1 << 47  # Anyone can edit a cache, and a date has only four digits for its year.


def asked_at(chronicle: Chronicle, request: int) -> c.Operation:
    event = chronicle.at(request).event
    assert isinstance(event, c.OperationRequested)
    return event.operation


def awaited_by(event: e.Event) -> int | None:
    """The request that a queued call waits for."""
    return request_of(event.limiter) if isinstance(event, e.CallQueued) else None


def answer(chronicle: Chronicle, entry: e.Entry) -> Link:
    done = entry.event
    assert isinstance(done, c.OperationDone)
    return Link(entry.seq, entry.time, done.node, "observed", sentence(_found(asked_at(chronicle, done.request), done)))


def _found(operation: c.Operation, done: c.OperationDone) -> str:
    if done.error:
        return f"The attempt to {operation_in_words(operation)} failed: {clipped(done.error)}"
    match operation, done.answer:
        case c.ReadTemplate(workflow_template), _:
            return f"Tiphys read {workflow_template_in_words(workflow_template)}, and keeps to that copy"
        case c.ReadConfigMap(name, key), None:
            return f"There was no key {key} in a ConfigMap {name} that is labelled for parameters"
        case c.ReadConfigMap(name, key), value:
            return f"Key {key} of the ConfigMap {name} held {shown(value)}"
        case c.ReadCache(name, key), None:
            return f"The cache {name} had nothing under key {key}"
        case c.ReadCache(name, key), {"created": int(created)} if 0 <= created < _FAR_FUTURE:
            return f"The cache {name} had an entry under key {key}, from {precise(created)}"
        case c.ReadCache(name, key), _:
            return f"The cache {name} had a malformed entry under key {key}"
    return f"The request to {operation_in_words(operation)} was carried out"


def workflow_wait(chronicle: Chronicle) -> Link | None:
    """If only chores keep the workflow from its first node, or from its end."""
    state = chronicle.state
    if not state.operations or (state.knows(state.workflow.name) and not state.ending):
        return None
    first, wanted = (
        chronicle.at(min(state.operations)),
        [operation_in_words(each.operation) for each in state.operations.values()],
    )
    stage = f"will end as {state.ending.phase}, but is" if state.ending else "has run no step yet, and is"
    text = f"The workflow {stage} waiting to {listed(wanted)}"
    return Link(first.seq, first.time, WORKFLOW, "inferred", sentence(text))


def read_for(chronicle: Chronicle, name: str) -> Iterator[Link]:
    """What a call had to wait for before it could start."""
    requests = filter(None, (awaited_by(entry.event) for entry in chronicle.about(name)))
    answers = [chronicle.answers[request] for request in requests if request in chronicle.answers]
    return (answer(chronicle, entry) for entry in answers[:MOST_NAMED])


def failures(chronicle: Chronicle, name: str) -> Iterator[Link]:
    """Some change no outcome, so nothing else would tell of them. Under the workflow are those of all its nodes."""
    answers = chronicle.all_of(name, c.OperationDone) if name else chronicle.answers.values()
    failed = [entry for entry in answers if isinstance(entry.event, c.OperationDone) and entry.event.error]
    return (answer(chronicle, entry) for entry in failed[:MOST_NAMED])
