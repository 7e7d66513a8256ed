"""The attempts that a run made at its steps, including those that `argo retry` has since wiped from its state."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.recorded import NodesWiped
from tiphys.controller.model.events.workflow import Entry, WorkflowRetried
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import EXECUTABLE, UNSUCCESSFUL, NodeType, Phase
from tiphys.controller.model.state.fold import evolve, initial
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.service.index.stored import RunCause
from tiphys.store.records import StreamInfo

_STEP_TYPES = EXECUTABLE - {NodeType.CONTAINER}  # A containerSet's pod stands for its members.
_ENDINGS = UNSUCCESSFUL | {Phase.SUCCEEDED}
# What of a spec bears on the work of its steps. The rest says where and when they run, and what is kept of them.
_DEFINING = ("templates", "templateDefaults", "arguments", "podSpecPatch", "volumes")

_encode = msgspec.json.Encoder(enc_hook=str, order="deterministic").encode


class Attempt(NamedTuple):
    step: str
    passed: bool
    started: int
    finished: int
    inputs: int  # A digest of the workflow's templates and parameters, and of the step's name and inputs.
    inputs_and_images: int
    cause: RunCause | None  # If it failed, and causes were asked for.
    usage: dict[str, int]
    host: str


def step_name(node: Node) -> str:
    """The same in every run, attempt and item of a loop. Outside the entrypoint, it starts with its template's name."""
    position = node.caller.position
    name = position.step or node.template or "(inline)"
    if position.hook:
        name = "onExit" if position.hook == EXIT_HOOK else f"hooks.{position.hook}"
        if owner := position.hook_of.rpartition("(")[0] if position.hook_of.endswith(")") else position.hook_of:
            name = f"{owner.rpartition('.')[2]}.{name}" if node.boundary else name
    boundary = node.boundary
    if boundary is None or not (boundary.boundary or boundary.caller.position.hook):
        return name
    return f"{boundary.template or boundary.position.step}/{name}"


class Attempts:
    """Gathers those of one stream."""

    def __init__(self, diagnose: Callable[[State, Node], RunCause] | None, info: StreamInfo | None = None) -> None:
        self.by_call: dict[str, list[Attempt]] = {}  # By the name of their Retry node, or else their own.
        self._diagnose = diagnose
        self._salt = info.stream.key if info and info.redacted else ""  # Redacted values all look the same.
        self._seen: set[tuple[str, Phase]] = set()

    def replay(self, entries: Iterable[Entry]) -> State:
        """Gathers the attempts that were wiped, and returns the last state."""
        stream = iter(entries)
        state = initial(next(stream))
        for entry in stream:
            if isinstance(entry.event, WorkflowRetried):
                self.add(state, state.nodes.values())
            elif isinstance(entry.event, NodesWiped):
                self.add(state, (state.nodes[name] for name in entry.event.nodes))
            evolve(state, entry)
        return state

    def add(self, state: State, nodes: Iterable[Node]) -> None:
        run = self._digest_of_run(state)
        for node in nodes:
            if node.type not in _STEP_TYPES or node.phase not in _ENDINGS or _was_cached(state, node):
                continue
            if not (node.is_kept and (node.name, node.phase) in self._seen):
                self._seen.add((node.name, node.phase))
                cause = self._diagnose(state, node) if self._diagnose and node.failed else None
                self.by_call.setdefault(node.caller.name, []).append(_attempt(node, run, cause))

    def _digest_of_run(self, state: State) -> bytes:
        spec: Any = state.workflow.spec
        defining = [spec.get(key) for key in _DEFINING] if isinstance(spec, dict) else None
        parts = self._salt, defining, state.workflow_templates, state.parameters
        try:
            return hashlib.sha256(_encode(parts)).digest()
        except TypeError:  # YAML allows keys that are not text, and so cannot be sorted until they are as in the log.
            return hashlib.sha256(_encode(to_plain(parts))).digest()


def _was_cached(state: State, node: Node) -> bool:
    if state.recorded:
        return "cached" in (state.recorded.nodes[node.name].flags or ())
    return node.is_cached


def _attempt(node: Node, run: bytes, cause: RunCause | None) -> Attempt:
    step = step_name(node)
    pod = node.pod.latest if node.pod else None
    item = node.caller.position.item
    values = [(each.name, each.value) for each in node.inputs]
    digest = hashlib.sha256(run + _encode((step, values, node.artifacts, item and item.json)))
    inputs = _number(digest.digest())
    digest.update(_encode(sorted(each.image_id for each in pod.containers if each.image_id) if pod else []))
    finished = node.started if node.finished_at is None else max(node.finished_at, node.started)
    usage = node.usage or (pod.usage if pod else {})
    return Attempt(
        step, not node.failed, node.started, finished, inputs, _number(digest.digest()), cause, usage, node.host
    )


def _number(digest: bytes) -> int:
    return int.from_bytes(digest[:8], signed=True)
