"""The steps whose inputs or outcome differ between two runs."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tiphys.controller.audit.describe.phrases import describe_location
from tiphys.controller.audit.diff.changes import Change, Comparer
from tiphys.controller.audit.diff.images import changed_images
from tiphys.controller.audit.diff.run_facts import RunFacts, by_name, mapping
from tiphys.controller.audit.diff.step_pairs import Step, StepPair
from tiphys.controller.engine.causes.data_flow import DataFlow
from tiphys.controller.model import artifacts
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.model.phases import EXECUTABLE, NEVER_RAN, NodeType
from tiphys.controller.model.state.workflow import Node

_GLOBAL = re.compile(
    r"""workflow\.(parameters|labels|annotations|outputs\.parameters)(?:\.([\w./-]+)|\[\\?["']([^"'\\]+))"""
)
_TAG = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_VARIABLE = re.compile(r"\b(?:workflow|inputs|steps|tasks|item|pod|node)\b(?:\.[\w-]+|\[[^\]]*\])*")
_DIFFERS_IN_EVERY_RUN = re.compile(
    r"""workflow\.(name|uid|duration|scheduledTime|creationTimestamp(\.\w+)?) | pod\.name | node\.name
    | (steps|tasks)[.\[].*\.(id|ip|startedAt|finishedAt|hostNodeName)""",
    re.VERBOSE,
)


class InputChange(Struct, frozen=True):
    """The fields of these three are part of the JSON output."""

    name: str
    before: Any
    after: Any
    source: str = ""  # The earlier step whose output made the difference.


class Outcome(Struct, frozen=True, rename="camel"):
    phase: str
    exit_code: str | None
    message: str
    attempts: int
    cached: bool


class StepDifference(Struct, frozen=True, rename="camel"):
    step: str
    node: str  # Its full name, in the later run if that has it.
    inputs: list[InputChange]
    outputs: list[Change]
    before: Outcome | None  # None if that run has no such step.
    after: Outcome | None
    outcome_differs: bool


def step_differences(comparer: Comparer, pairs: list[StepPair]) -> list[StepDifference]:
    """In the order of `pairs`. A Steps or DAG node is among them only if no step within it accounts for it."""
    finder = _DifferenceFinder(comparer, pairs)
    found = [(pair, difference) for pair in pairs if (difference := finder.difference_of(pair))]
    differing = (step.node for pair, difference in found if difference.outcome_differs for step in pair if step)
    accounted_for = {above.name for node in differing if not node.position.hook for above in _ancestors(node)}
    return [
        difference
        for (old, new), difference in found
        if not (old and new and _has_members(old) and _has_members(new) and _is_in(accounted_for, old, new))
    ]


class _DifferenceFinder:
    """Takes the pairs in order, since it learns from each which values the later ones may have been given."""

    def __init__(self, comparer: Comparer, pairs: list[StepPair]) -> None:
        self._comparer = comparer
        self._before, self._after = comparer.before, comparer.after
        self._data_flow = DataFlow(self._after.state)
        self._changed_producers: dict[Node, str] = {}
        self._producers: dict[tuple[str, str], str] = {}  # By the two values of an output.
        self._saved = [_saved_artifacts(pairs, side) for side in range(2)]
        self._template_changes: dict[tuple[int, int], list[Change]] = {}
        self._comparable = {
            step.node for old, new in pairs if old and new and _ran(old) and _ran(new) for step in (old, new)
        }

    def difference_of(self, pair: StepPair) -> StepDifference | None:
        old, new = pair
        step = new or old
        assert step
        if not (old and new):
            return self._only_in_one(step, pair)
        self._learn_equivalents(old, new)
        both_ran = _ran(old) and _ran(new)
        inputs = list(self._input_changes(old, new)) if both_ran and not _has_members(new) else []
        outputs = list(self._output_changes(old, new)) if both_ran else []
        before, after = _outcome_of(old), _outcome_of(new)
        is_settled = old.node.finished and new.node.finished
        differs = is_settled and (before.phase != after.phase or _exit_codes_differ(before, after))
        ran_otherwise = (
            is_settled and not _has_members(new) and (before.attempts, before.cached) != (after.attempts, after.cached)
        )
        if inputs or differs or ran_otherwise:
            return StepDifference(step.path, step.node.name, inputs, outputs, before, after, differs)
        return None

    def _only_in_one(self, step: Step, pair: StepPair) -> StepDifference | None:
        """It is left out if what encloses it is missing too, or if an unfinished run may yet get to it."""
        other = self._before if pair.after else self._after
        enclosing = next((each.caller for each in _ancestors(step.node) if each.type is not NodeType.STEP_GROUP), None)
        if not other.state.finished or (enclosing and enclosing not in self._comparable):
            return None
        before, after = (_outcome_of(each) if each else None for each in pair)
        return StepDifference(step.path, step.node.name, [], [], before, after, outcome_differs=True)

    def _learn_equivalents(self, old: Step, new: Step) -> None:
        """An argument such as `{{workflow.creationTimestamp.d}}` differs in every run, wherever it is passed on."""
        sources = _sources_of(self._before, old), _sources_of(self._after, new)
        values = _parameters(old.last), _parameters(new.last)
        for name, source in sources[0].items():
            before, after = (each.get(name) for each in values)
            if before and after and source == sources[1].get(name) and _differs_in_every_run(source):
                self._comparer.treat_as_equal(before, after)

    def _input_changes(self, old: Step, new: Step) -> Iterator[InputChange]:
        comparer = self._comparer
        given = self._inputs_of(self._before, old, 0), self._inputs_of(self._after, new, 1)
        for name in given[0] | given[1]:
            before, after = given[0].get(name), given[1].get(name)
            if not comparer.is_same(before, after):
                yield InputChange(name, before, after, self._producer_of(new, name, before, after))
        templates = self._before.template_of(old.last), self._after.template_of(new.last)
        if (key := (id(templates[0]), id(templates[1]))) not in self._template_changes and all(templates):
            self._template_changes[key] = list(comparer.changes(*templates, "template"))
        changes = self._template_changes[key] if all(templates) else []
        yield from (InputChange(change.name, change.before, change.after) for change in changes)
        for container, one, other in changed_images(self._before, self._after, old, new):
            if one.digest and other.digest:
                yield InputChange(f"image of {container}", str(one), str(other))

    def _producer_of(self, new: Step, name: str, before: object, after: object) -> str:
        """By the value or, if that is only a part of the argument, by the spec."""
        if found := self._producers.get((str(before), str(after))):
            return found
        sources = self._data_flow.sources_of(new.last) if self._changed_producers else []
        used = (each.producer for each in sources if each.use == name.replace("parameter", "input", 1))
        return next(filter(None, map(self._changed_producers.get, used)), "")

    def _inputs_of(self, run: RunFacts, step: Step, side: int) -> dict[str, Any]:
        inputs: dict[str, Any] = {f"parameter {name}": value for name, value in _parameters(step.last).items()}
        if not inputs and not step.node.template:  # An inline template reads the item itself.
            inputs["item"] = step.item
        # The recorder logs no input artifacts.
        for artifact in () if self._before.is_recorded or self._after.is_recorded else step.last.artifacts:
            inputs[f"artifact {artifact.get('name')}"] = _origin_of(artifact, self._saved[side])
        return inputs | dict(_globals_read(run, step.last))

    def _output_changes(self, old: Step, new: Step) -> Iterator[Change]:
        before, after = _outputs(old.node), _outputs(new.node)
        for name in before:
            if name in after and not self._comparer.is_same(before[name], after[name]):
                if not _has_members(new):
                    self._producers.setdefault((str(before[name]), str(after[name])), new.path)
                    self._changed_producers[new.node] = new.path
                yield Change(name, before[name], after[name])


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def _is_in(names: set[str], *steps: Step) -> bool:
    return any(step.node.name in names for step in steps)


def _ran(step: Step) -> bool:
    return step.last.type is not NodeType.SKIPPED and step.node.phase not in NEVER_RAN


def _has_members(step: Step) -> bool:
    return step.last.type not in EXECUTABLE and step.last.type is not NodeType.SKIPPED


def _outcome_of(step: Step) -> Outcome:
    outputs = step.last.outputs or Outputs()
    message = step.last.message or step.node.message
    return Outcome(step.node.phase, outputs.exit_code, message, step.attempts, step.node.is_cached)


def _exit_codes_differ(before: Outcome, after: Outcome) -> bool:
    """A cache hit has none, and neither has a pod that never started."""
    return (before.exit_code or "0") != (after.exit_code or "0")


def _parameters(node: Node) -> dict[str, str | None]:
    return {value.name: value.value for value in node.inputs}


def _outputs(node: Node) -> dict[str, str | None]:
    outputs = node.outputs or Outputs()
    values = {f"parameter {value.name}": value.value for value in outputs.parameters}
    return values if outputs.result is None else values | {"result": outputs.result}


def _sources_of(run: RunFacts, step: Step) -> dict[str, Any]:
    """The text from which each of its parameters got its value."""
    declared = by_name(mapping(run.template_of(step.node).get("inputs")).get("parameters"))
    given = by_name(mapping(run.step_of(step.node).get("arguments")).get("parameters"))
    given = given if step.node.boundary else run.arguments
    return {name: each.get("value", each.get("default")) for name, each in (declared | given).items()}


def _differs_in_every_run(source: Any) -> bool:
    tags = _TAG.findall(source) if isinstance(source, str) else []
    variables = (variable for tag in tags for variable in _VARIABLE.findall(tag))
    return bool(tags) and all(map(_DIFFERS_IN_EVERY_RUN.fullmatch, variables))


def _globals_read(run: RunFacts, node: Node) -> Iterator[tuple[str, Any]]:
    """The `workflow.*` variables that its template names, which are inputs as much as its parameters are."""
    state = run.state
    families: dict[str, dict[str, Any]] = {
        "parameters": run.parameters,
        "labels": state.workflow.labels | state.labels,
        "annotations": state.workflow.annotations | state.annotations,
        "outputs.parameters": state.global_outputs,
    }
    for family, dotted, quoted in _GLOBAL.findall(json.dumps(run.template_of(node))):
        yield f"workflow.{family}.{dotted or quoted}", families[family].get(dotted or quoted)


def _saved_artifacts(pairs: list[StepPair], side: int) -> dict[str, str]:
    """For each key, the output that was saved there. It reads the same in both runs, which a key seldom does."""
    saved: dict[str, str] = {}
    for pair in pairs:
        if (step := pair[side]) and not _has_members(step):
            for artifact in (step.node.outputs or Outputs()).artifacts:
                producer = (pair.after or step).path
                saved.setdefault(artifacts.key_of(artifact), f"the output {artifact.get('name')} of {producer}")
    return saved


def _origin_of(artifact: artifacts.Artifact, saved: dict[str, str]) -> str | None:
    kind = artifacts.kind_of(artifact)
    if kind == "raw":
        return str(artifact[kind].get("data"))
    if kind == "git":
        revision = artifact[kind].get("revision") or artifact[kind].get("branch") or ""
        return f"{describe_location(artifact)} {revision}".strip()
    key = head = artifacts.key_of(artifact)
    while head and head not in saved:
        head = head.rpartition("/")[0]
    return saved[head] + key.removeprefix(head) if head else describe_location(artifact) if kind else None
