"""Substituting `{{...}}` variables and expressions, as they are seen from one point in a workflow."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import AUTHOR_ERRORS, AbsentOutput, SpecError
from tiphys.controller.engine.scope import variables
from tiphys.controller.engine.scope.variables import Variables
from tiphys.controller.engine.spec.changeable import creation_seconds, is_changeable, mark_of, tag_for
from tiphys.controller.engine.spec.loop_items import item_variables
from tiphys.controller.engine.spec.references import Path
from tiphys.controller.expressions.errors import ExpressionError, UnsupportedExpression
from tiphys.controller.expressions.expr.expression import Expression, parse_expr
from tiphys.controller.expressions.go.values import Value, to_text
from tiphys.controller.expressions.tags import OPEN, replace_tags
from tiphys.controller.model.events import values
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.events.values import Item, NodePosition
from tiphys.controller.model.json_size import text_size
from tiphys.controller.model.phases import WITH_POD, NodeType
from tiphys.controller.model.spec.workflow import Template
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

MAX_EXPRESSIONS = 2000  # For one node: each is metered, and this bounds their sum.
MAX_TAGS = 200_000

_MEMBERS = ("steps", "tasks")
_SET_LATER = ("item", "retries", "lastRetry", "pod")  # An expression that reads one waits for it, even with `??`.
_READS_DATA = re.compile(r"(?<![\w.])(steps|tasks|item)\b")
_EXPANSIONS = 3
_CALLERS = (NodeType.STEPS, NodeType.DAG)


@dataclass(slots=True)
class Scope:
    """Resolves variables for one node, within limits on their cost. Its methods raise `AUTHOR_ERRORS`.

    A name is looked up in the workflow's variables, `own`, the steps or tasks of `boundary`, and the `outer` scope.
    What is no variable stays as it is written, and so does an expression that fails, except in a step or task.
    """

    ctx: DecisionContext
    own: Variables = field(default_factory=dict)
    boundary: Node | None = None
    outer: "Scope | None" = None
    holder: "Scope | None" = None  # Of the step that holds an inline template. Argo substitutes its variables first.
    inputs: tuple[values.Value, ...] | None = None  # For `{{inputs.parameters}}`, which is costly and seldom read.
    shares_tags: bool = False  # The text may be a manifest for another workflow, with expressions of its own.
    read: Variables = field(default_factory=dict)  # For the log.
    failed: dict[str, str] = field(default_factory=dict)  # The error of each expression that stays as it is written.
    seed: str = ""  # Scopes with one seed draw the same random values, but for those that read `item`.
    seconds: float | None = None  # The time that expressions see, if it is not the present.
    _draws: int = 0
    _tags: int = 0
    _expressions: int = 0
    _depth: int = 0  # How many values, one inside another, are having their own variables substituted.

    @property
    def _is_of_a_step(self) -> bool:
        return self.boundary is not None

    def plus(self, more: Variables) -> "Scope":
        """A copy with more variables, and with fresh limits and an empty `read`."""
        return replace(self, own=self.own | more, read={}, failed={}, _tags=0, _expressions=0)

    def seeded(self, seed: str) -> "Scope":
        return replace(self, seed=seed, _draws=0)

    def fixed_text(self, text: str, seed: str, seconds: float) -> str:
        """With values for only the expressions that are random or read the clock. They follow from the arguments."""
        if not is_changeable(text):
            return text
        scope = replace(self.plus({}).seeded(seed), seconds=seconds)

        def resolve(tag: str) -> str | None:
            written = tag_for(tag[1:]) if tag.startswith("=") else ""
            return value if is_changeable(written) and (value := scope.lenient_text(written)) != written else None

        return replace_tags(text, resolve)

    def under(self, paths: Iterable[Path]) -> Variables:
        """Every variable at or under one of the paths."""
        found: Variables = {}
        for path in paths:
            name = ".".join(path)
            for key, value in self._context(path).items():
                if key == name or key.startswith(name + "."):
                    found[key] = self._expanded(value) if key.startswith("workflow.param") else value
        return found

    def _context(self, path: Path) -> Variables:
        """At least every variable at or under `path`."""
        found = self.own
        if path[0] == "workflow":
            changing = variables.changing_workflow_variables(self.ctx.state, path)
            return self.ctx.cache.workflow_variables | changing | found
        if path == ("inputs", "parameters") and self.inputs is not None:
            found = found | {"inputs.parameters": variables.parameters_json(self.inputs)}
        if path[0] in _MEMBERS and self.boundary:
            steps = path[1:2] or self.ctx.compiled_spec.compiled_template_of(self.boundary).steps
            members = (self._step_variables(self.boundary, step) for step in steps)
            found = {name: self._settled(value) for member in members for name, value in member.items()} | found
        if self.outer:
            found = self.outer._context(path) | found
        if self.holder is None:
            return found
        around = self.holder._context(path)
        return around | found if path[0] in _MEMBERS and path[2:] else found | around

    def _step_variables(self, boundary: Node, name: str) -> Variables:
        """A step whose name has variables is also found by what that comes to."""
        steps = self.ctx.compiled_spec.compiled_template_of(boundary).steps
        if name in steps:
            return variables.step_variables(self.ctx, boundary, name)
        names = (each for each in steps if OPEN in each and Scope(self.ctx, self.own).lenient_text(each) == name)
        found = variables.step_variables(self.ctx, boundary, written := next(names, name))
        return {key.replace(written, name, 1): value for key, value in found.items()}

    def _settled(self, value: str | None) -> str | None:
        return Scope(self.ctx).lenient_text(value) if isinstance(value, variables.DeclaredDefault) else value

    def for_expression_field(self) -> "Scope":
        """An `expression` field is not substituted, so there an inline template's own variables come first."""
        return replace(self, outer=self.holder, holder=None) if self.holder else self

    def value_of(self, name: str) -> str:
        """Of a variable that must exist."""
        if (value := self._resolve(name)) is None:
            raise SpecError(f"Unable to resolve: {name!r}")
        return value

    def evaluate(self, expression: Expression, inputs: Variables) -> Value:
        self._expressions += 1
        if self._expressions > MAX_EXPRESSIONS:
            raise SpecError(f"one node may evaluate at most {MAX_EXPRESSIONS} expressions")
        if mark := mark_of(expression.source):
            seed, now = self.ctx.state.workflow.uid + mark, creation_seconds(self.ctx.state.workflow)
        else:
            seed = self._next_seed(expression) if expression.is_random else ""
            now = self.ctx.now / SECOND if self.seconds is None else self.seconds
        required = {".".join(path) for path in expression.required_paths}
        absent = {name for name, value in inputs.items() if value is variables.NO_ITEMS and name not in required}
        # Expressions tell values apart by their exact types, and a phase or a spec's text is a subclass of str.
        inputs = {
            name: None if value is None or name in absent else str(value)
            for name, value in inputs.items()
            if not (name in absent and name.rpartition(".")[0] in inputs)  # It would hide the list of all parameters.
        }
        return expression.evaluate(inputs, now=now, seed=seed, spent=self._evaluated)

    def _next_seed(self, expression: Expression) -> str:
        state = self.ctx.state
        if self.seed and not any(path[0] == "item" for path in expression.paths):
            self._draws += 1
            return f"{state.workflow.uid}/{self.seed}/{self._draws}"
        self.ctx.draws += 1
        return f"{state.workflow.uid}/{state.version}/{self.ctx.draws}"

    def _evaluated(self, steps: int) -> None:
        self.ctx.budget.evaluated(steps)

    def substitute(self, value: Any) -> Any:
        """Plain data with its variables substituted. Other tags, such as Go templates, stay as they are."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.substitute(item) for key, item in value.items()}
        return [self.substitute(item) for item in value] if isinstance(value, list) else value

    def text(self, text: str) -> str:
        if OPEN not in text:
            return str(text)
        return self._metered(replace_tags(text, self._replacement))

    def _replacement(self, tag: str) -> str | None:
        """Variables in an item or in a step's output are left for the template that is called, as in Argo."""
        value = self._resolve(tag)
        return value if self._is_of_a_step and _READS_DATA.search(tag) else self._expanded(value)

    def _metered(self, text: str) -> str:
        self.ctx.budget.spend(text_size(text))
        return text

    def argument(self, text: str) -> str | None:
        """None, if all that it passes on is an output of a step that never ran."""
        name = text[2:-2].strip() if text.startswith(OPEN) else ""
        if name.startswith(_MEMBERS) and self._context(tuple(name.split("."))).get(name, "") is None:
            return None
        return self.text(text)

    def lenient_text(self, text: str) -> str:
        """Replace what can be replaced, in text that may be data rather than the author's."""
        return str(self._expanded(text))

    def _expanded(self, value: str | None) -> str | None:
        """Argo substitutes in several passes, so a parameter's value may itself hold variables."""
        if value is None or self._depth == _EXPANSIONS or OPEN not in value:
            return value

        def resolve(tag: str) -> str | None:
            with contextlib.suppress(*AUTHOR_ERRORS):
                return self._expanded(self._resolve(tag))
            if tag.startswith("="):  # The failure may have been a costly one.
                self._expressions += MAX_EXPRESSIONS // 4
            return None

        spent = self._expressions
        self._depth += 1
        try:
            return self._metered(replace_tags(value, resolve))
        finally:
            self._depth -= 1
            if not self._depth:  # Nested values share one allowance, or their costs would multiply.
                self._expressions = spent

    def _resolve(self, tag: str) -> str | None:
        self._tags += 1
        if self._tags > MAX_TAGS:
            raise SpecError(f"one node may replace at most {MAX_TAGS} tags")
        if tag.startswith("="):
            return self._resolve_expression(tag[1:])
        path = tuple(tag.split("."))
        context = self._context(path)
        if tag not in context:
            if (path[0] in _MEMBERS and len(path) > 2) or (path[0] == "item" and "item" in context):
                raise SpecError(f"failed to resolve {{{{{tag}}}}}")
            return None
        self.read[tag] = context[tag]
        if context[tag] is None:
            raise AbsentOutput(f"unable to substitute {{{{{tag}}}}}: absent optional, since the step did not run")
        return context[tag]

    def _resolve_expression(self, source: str) -> str | None:
        must_succeed = self._is_of_a_step
        try:
            expression = parse_expr(source)
            if self._is_for_later(expression):
                return None
            inputs = self.under(expression.paths)
            missing = [path for path in expression.required_paths if not self.under([path])]
            if missing and self.shares_tags:
                return None
            if step_output := next((path for path in missing if path[0] in _MEMBERS and must_succeed), None):
                raise SpecError(f"failed to evaluate expression {source!r}: {'.'.join(step_output)} is missing")
            must_succeed = must_succeed and not missing  # The template that the step calls may have the variable.
            self.read |= inputs
            if (value := self.evaluate(expression, inputs)) is None:
                raise ExpressionError(f"failed to evaluate expression {source!r}: the result is nil")
        except ExpressionError as error:
            if must_succeed or isinstance(error, UnsupportedExpression):
                raise
            if mark := mark_of(source):
                return tag_for(source.removeprefix(mark))  # As the author wrote it.
            self.failed[source] = str(error)
            return None
        return to_text(value)

    def _is_for_later(self, expression: Expression) -> bool:
        return any(path[0] in _SET_LATER and not self.under([path[:1]]) for path in expression.paths)


def call_scope(
    ctx: DecisionContext, node: str, node_id: str, position: NodePosition, name: str, template: Template
) -> Scope:
    """A template's variables before its inputs are bound. `name` is empty for an inline template."""
    nodes = ctx.state.nodes
    parent, boundary = nodes.get(position.parent), nodes.get(position.boundary)
    retry = parent if parent and parent.type is NodeType.RETRY else None
    caller, caller_position = (retry.name, retry.position) if retry else (node, position)
    own: Variables = {"node.name": caller}
    if boundary and position.step:
        start = len(boundary.name) if boundary.type is NodeType.DAG else len(caller_position.parent)
        own[f"{ctx.compiled_spec.compiled_template_of(boundary).variable_prefix}.name"] = caller[start + 1 :]
    else:  # Argo calls the entrypoint and hooks as steps that have no name.
        own["steps.name"] = ""
    if template.node_type in WITH_POD and node_id:
        own["pod.name"] = ctx.state.pod_name(name, node_id)
    if retry:
        last = retry.members[position.index - 1] if position.index else None
        own["retries"] = str(position.index)
        own |= variables.last_retry_variables(last, (last and last.outputs and last.outputs.exit_code) or "0")
    holder = step_scope(ctx, boundary, caller_position.item) if boundary and not name else None
    # Argo stores a WorkflowTemplate's inline templates before it substitutes anything, but not those of a loop.
    is_stored = position.workflow_template and not caller_position.item
    return Scope(ctx, own, outer=holder) if is_stored else Scope(ctx, own, holder=holder)


def input_variables(inputs: Iterable[values.Value]) -> Variables:
    return {f"inputs.parameters.{value.name}": value.value for value in inputs}


def template_scope(ctx: DecisionContext, node: Node) -> Scope:
    """The variables inside the template that `node` runs."""
    template = ctx.template_of(node)
    scope = call_scope(ctx, node.name, node.id, node.position, node.template, template)
    scope.own |= input_variables(node.inputs)
    scope.inputs = node.inputs
    scope.shares_tags = template.resource is not None
    for artifact in node.artifacts:
        name = f"inputs.artifacts.{artifact['name']}"
        if node.type in _CALLERS:
            scope.own[name] = to_json(artifact).decode()
        else:
            scope.own[f"{name}.path"] = artifact.get("path", "")
    set_output_paths(scope, node, template, node.pod.requested_at if node.pod else ctx.now)
    if node.type in _CALLERS:
        scope.boundary = node
    return scope


def set_output_paths(scope: Scope, node: Node, template: Template, requested_at: int) -> None:
    """A path is the same in the step's command as when its file is collected, even if it is random."""
    for family, name, path in (
        *(("parameters", each.name, each.value_from.path) for each in template.outputs.parameters if each.value_from),
        *(("artifacts", each.name, each.path) for each in template.outputs.artifacts),
    ):
        if path or family == "artifacts":
            variable = f"outputs.{family}.{name}.path"
            scope.own[variable] = scope.fixed_text(path, f"{node.name}/{variable}", requested_at / SECOND)


def output_path(scope: Scope, family: str, name: str) -> str:
    return scope.text(scope.own.get(f"outputs.{family}.{name}.path") or "")


def step_scope(ctx: DecisionContext, boundary: Node, item: Item | None) -> Scope:
    """The variables that a step or task of `boundary` sees."""
    scope = template_scope(ctx, boundary)
    return scope.plus(item_variables(item)) if item else scope
