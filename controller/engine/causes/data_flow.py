"""Which steps' outputs a node was given. The spec may be one that was only recorded, so nothing in it is relied on."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tiphys.controller.engine.spec.references import Path, paths_read
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node, State

_MAX_SOURCES = 8
_MAX_HOPS = 64  # Each template that passes a value on is one.
_MAX_LOOKUPS = 2000  # For one node.
_MAX_RELAYS = 8
_ON_FAILURE = re.compile(r"([\w-]+)\.(?:Failed|Errored|AllFailed)")
_OWN_FIELDS = ("when", "withParam", "withItems", "withSequence")


@dataclass(frozen=True, slots=True)
class Source:
    use: str  # What it was for, such as "input size" or "`withParam`".
    producer: Node
    value: str | None  # None for an artifact, a loop's list, or an output that there was not.


class DataFlow:
    """Follows variables back through arguments, loops and templates' outputs, to the step that wrote them."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._lookups_left = 0
        self._awaited_failures: dict[Node, set[str]] = {}
        self._steps: dict[Node, dict[str, tuple[int | None, dict[str, Any]]]] = {}

    def sources_of(self, node: Node) -> list[Source]:
        found: dict[tuple[str, Node], Source] = {}
        self._lookups_left = _MAX_LOOKUPS
        for use, path, scope in self._reads(node):
            for producer, value in self._origins(path, scope, node.caller, _MAX_HOPS):
                found.setdefault((use, producer), Source(use, producer, value))
            if len(found) >= _MAX_SOURCES:
                break
        return list(found.values())

    def first_writer(self, source: Source) -> Node:
        """Where the value began, if its producer only passed on what it was given."""
        producer = source.producer
        for _ in range(_MAX_RELAYS):
            if not (source.value and any(each.value == source.value for each in producer.inputs)):
                break
            if not (same := [each for each in self.sources_of(producer) if each.value == source.value]):
                break
            producer = same[0].producer
        return producer

    def suspend_duration(self, node: Node) -> str:
        """As written. Empty if it waits to be resumed."""
        return str(_mapping(self._template_of(node).get("suspend")).get("duration") or "")

    def is_provided_for(self, node: Node) -> bool:
        """Whether it has a `continueOn`, or a task depends on its failure."""
        if (boundary := node.boundary) and boundary not in self._awaited_failures:
            depends = (str(step.get("depends")) for _, step in self._steps_in(boundary).values())
            self._awaited_failures[boundary] = {name for each in depends for name in _ON_FAILURE.findall(each)}
        is_awaited = boundary is not None and node.position.step in self._awaited_failures[boundary]
        return is_awaited or any(_mapping(self._step_of(node).get("continueOn")).values())

    def _reads(self, node: Node) -> Iterator[tuple[str, Path, Node | None]]:
        """Each variable with its use, and the Steps or DAG node in which it is looked up."""
        step = self._step_of(node.caller)
        scope = node.caller.boundary
        if (hook := node.caller.position.hook) and not scope:  # Its variables are its step's.
            owner = self._state.nodes.get(node.caller.position.hook_of)
            scope = owner.boundary if owner else None
        if hook and not node.pod:
            yield from (("expression", path, scope) for path in paths_read({"expression": step.get("expression")}))
        if node.type in (NodeType.STEPS, NodeType.DAG) and node.members:  # It failed over its own outputs.
            for output in _named(_mapping(self._template_of(node).get("outputs"))):
                yield from ((f"output {output.get('name')}", path, node) for path in _paths_of_output(output))
            return
        own = [(field, path) for field in _OWN_FIELDS for path in paths_read([step.get(field)])]
        # The message of a step that could not be planned says which field is at fault.
        if faulty := [(field, path) for field, path in own if field in node.message and not node.pod]:
            yield from ((f"`{field}`", path, scope) for field, path in faulty)
            return
        for argument in _named(_mapping(step.get("arguments"))):
            yield from ((f"input {argument.get('name')}", path, scope) for path in paths_read(argument))
        if not (node.pod or node.resource_action):
            yield from ((f"`{field}`", path, scope) for field, path in own)
        template = self._template_of(node)
        is_leaf = not (template.get("steps") or template.get("dag"))
        for path in paths_read(template if is_leaf else None):
            if path[:2] == ("workflow", "outputs"):
                yield ".".join(path), path, None

    def _origins(self, path: Path, scope: Node | None, reader: Node, hops: int) -> Iterator[tuple[Node, str | None]]:
        """Each hop gives the first of its variables that leads anywhere."""
        self._lookups_left -= 1
        if not hops or self._lookups_left < 0:
            return
        match path:
            case ("steps" | "tasks", name, "outputs" | "exitCode" | "ip" | "status", *_) if scope:
                if producer := self._member(scope, name):
                    yield from self._written_by(producer, path[2:], hops - 1)
            case ("inputs", "parameters" | "artifacts", name, *_) if scope:
                caller = scope.caller
                given = (each for each in _named(_mapping(self._step_of(caller).get("arguments"))))
                passed = paths_read([each for each in given if each.get("name") == name])
                yield from self._first_origins(passed, caller.boundary, caller, hops - 1)
            case ("item", *_):
                step = self._step_of(reader)
                listed = paths_read([step.get(field) for field in _OWN_FIELDS[1:]])
                item = reader.position.item
                for producer, _ in self._first_origins((p for p in listed if p[0] != "item"), scope, reader, hops - 1):
                    yield producer, item.json.strip('"') if item else None
            case ("workflow", "outputs", family, name) if (family, name) in self._exporters:
                yield self._exporters[family, name]

    def _first_origins(
        self, paths: Iterator[Path], scope: Node | None, reader: Node, hops: int
    ) -> Iterator[tuple[Node, str | None]]:
        origins = (origin for path in paths for origin in self._origins(path, scope, reader, hops))
        return itertools.islice(origins, 1)

    def _written_by(self, producer: Node, field: Path, hops: int) -> Iterator[tuple[Node, str | None]]:
        last = producer.members[-1] if producer.type is NodeType.RETRY and producer.members else producer
        value = None if last.position.item or producer.position.item else _value_in(last, field)
        if last.type in (NodeType.STEPS, NodeType.DAG) and not last.failed and field[2:]:
            declared = _named(_mapping(self._template_of(last).get("outputs")))
            paths = (path for each in declared if each.get("name") == field[2] for path in _paths_of_output(each))
            if inner := next(self._first_origins(paths, last, last, hops), None):
                yield inner[0], value
                return
        yield last if last.failed else producer, value

    def _member(self, boundary: Node, name: str) -> Node | None:
        """A looped step has no node of its own, so its first item stands for it."""
        if (listed := self._steps_in(boundary).get(name)) is None:
            return None
        holder = boundary.name if listed[0] is None else f"{boundary.name}[{listed[0]}]"
        group = self._state.nodes.get(holder)
        items = (each for each in (group.members if group else ()) if each.position.step == name)
        return self._state.nodes.get(f"{holder}.{name}") or next(items, None)

    def _step_of(self, node: Node) -> dict[str, Any]:
        """Or the hook, which has arguments as a step does."""
        if hook := node.position.hook:
            owner = self._state.nodes.get(node.position.hook_of)
            holder = self._step_of(owner) if owner and owner.boundary else _mapping(self._state.workflow.spec)
            return _mapping(_mapping(holder.get("hooks")).get(hook))
        return self._steps_in(node.boundary).get(node.position.step, (None, {}))[1] if node.boundary else {}

    def _steps_in(self, boundary: Node) -> dict[str, tuple[int | None, dict[str, Any]]]:
        """By name, each with its step group."""
        if boundary not in self._steps:
            template = self._template_of(boundary)
            groups = [*enumerate(_list(template.get("steps"))), (None, _mapping(template.get("dag")).get("tasks"))]
            self._steps[boundary] = {
                str(step.get("name")): (index, step) for index, group in groups for step in map(_mapping, _list(group))
            }
        return self._steps[boundary]

    def _template_of(self, node: Node) -> dict[str, Any]:
        state = self._state
        if not node.template:
            return _mapping(self._step_of(node.caller).get("inline"))
        if state.recorded and (state.recorded.nodes[node.name].scope or "").startswith(("namespaced/", "cluster/")):
            return {}
        library = node.position.workflow_template
        spec = state.workflow_templates.get(library) if library else state.workflow.spec
        templates = map(_mapping, _list(_mapping(spec).get("templates")))
        return next((each for each in templates if each.get("name") == node.template), {})

    @cached_property
    def _exporters(self) -> dict[tuple[str, str], tuple[Node, str | None]]:
        """Of each global output, the last step to set it."""
        ended = sorted((node for node in self._state.nodes.values() if node.outputs), key=lambda n: n.finished_at or 0)
        found: dict[tuple[str, str], tuple[Node, str | None]] = {}
        for node in ended:
            outputs = node.outputs or Outputs()
            found |= {("parameters", each.global_name): (node, each.value) for each in outputs.parameters}
            found |= {("artifacts", each.get("globalName", "")): (node, None) for each in outputs.artifacts}
        return found


def _value_in(node: Node, field: Path) -> str | None:
    outputs = node.outputs or Outputs()
    match field:
        case ("outputs", "result"):
            return outputs.result
        case ("outputs", "parameters", name):
            return next((each.value for each in outputs.parameters if each.name == name), None)
        case ("exitCode",):
            return outputs.exit_code
    return None


def _paths_of_output(output: dict[str, Any]) -> Iterator[Path]:
    return paths_read({key: output.get(key) for key in ("valueFrom", "from", "fromExpression")})


def _named(holder: dict[str, Any]) -> list[dict[str, Any]]:
    return [_mapping(each) for field in ("parameters", "artifacts") for each in _list(holder.get(field))]


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
