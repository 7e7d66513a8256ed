"""Checks a DAG's dependencies: that they parse, name tasks that exist, and have no cycle."""

import graphlib
import re
from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.engine.spec.dag_graph import depends_of
from tiphys.controller.expressions.depends import RESULTS, Term
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, TemplateSite
from tiphys.controller.lint.analysis.task_order import TaskOrder
from tiphys.controller.model.spec.workflow import Task

_NAME = r"[a-zA-Z0-9][-a-zA-Z0-9]*+"
_TERM = rf"{_NAME}(?:\.(?:{'|'.join(RESULTS)}))?"
# Nearly every `depends` is a flat run of terms, and the full parser takes fifty times as long to say so.
_FLAT_DEPENDS = re.compile(rf"{_TERM}(?: *(?:&&|\|\|) *{_TERM}){{0,100}}")
_TERMS = re.compile(rf"({_NAME})(?:\.(\w+))?")
_SURELY_WITHIN_LIMITS = 100
_ABOUT_ITEMS = ("AnySucceeded", "AllFailed")


class DagCheck:
    """Checks one DAG template as it is constructed. `task_order` is None if there are `findings`."""

    def __init__(self, spec_index: SpecIndex, site: TemplateSite) -> None:
        self._spec_index = spec_index
        self._site = site
        self._direct: dict[str, set[str]] = {}
        self._order: list[str] = []
        self.findings = list(self._check())
        self.task_order = None if self.findings else TaskOrder(self._direct, self._order)

    def _check(self) -> Iterator[Finding]:
        site = self._site
        dag = self._site.template.dag
        assert dag
        if not dag.tasks:
            yield Finding(LintRule.MISSING_FIELD, (*site.where, "dag", "tasks"), "a DAG needs a task", "add one")
        uses_depends = any(task.depends for task in dag.tasks)
        for index, task in enumerate(dag.tasks):
            where = (*site.where, "dag", "tasks", index)
            yield from _check_style(task, where, uses_depends)
            yield from self._check_task(task, (*where, "depends" if task.depends.strip() else "dependencies"))
        targets = [] if OPEN in dag.target else dag.target.split()
        for target in targets:
            if target not in site.calls_by_name:
                fix = did_you_mean(target, site.calls_by_name, "name a task of this DAG")
                message = f"{quoted(target)} is not a task"
                yield Finding(LintRule.UNKNOWN_TASK, (*site.where, "dag", "target"), message, fix)
        try:
            graph = {name: sorted(dependencies) for name, dependencies in self._direct.items()}
            self._order = list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            path = " -> ".join(cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-3:]])
            message = f"dependency cycle: {path}"
            yield Finding(LintRule.CYCLE, site.calls_by_name[cycle[0]].where, message, "remove one dependency")

    def _check_task(self, task: Task, where: FieldPath) -> Iterator[Finding]:
        named = self._site.calls_by_name
        direct = self._direct.setdefault(task.name, set())
        if any(OPEN in text for text in (task.depends, *task.dependencies)):
            message = "among a task's dependencies, a tag other than a workflow parameter is not supported by Tiphys"
            yield self._spec_index.refusal_if_reachable(LintRule.UNSUPPORTED, where, message, "name the tasks")
            return
        try:
            terms = _terms(task)
        except ExpressionError as error:
            fix = f"combine tasks with &&, || and !; their results are {', '.join(RESULTS)}"
            # Argo's validation looks at the terms, but not at what joins them.
            written = _TERMS.findall(task.depends)
            is_admitted = written and all(name in named and result in ("", *RESULTS) for name, result in written)
            report = self._spec_index.error_if_reachable if is_admitted else self._spec_index.refusal_if_reachable
            yield report(LintRule.INVALID_CONDITION, where, str(error), fix)
            return
        for name, result in terms:
            if name not in named:
                fix = did_you_mean(name, named, "name a task of this DAG")
                yield Finding(LintRule.UNKNOWN_TASK, where, f"dependency {quoted(name)} is not defined", fix)
                continue
            direct.add(name)
            if result in _ABOUT_ITEMS and not named[name].step.loops:
                message = f"{result} is about a loop's items, and {quoted(name)} is not a loop"
                yield Finding(LintRule.INVALID_CONDITION, where, message, "use Succeeded or Failed")


def _terms(task: Task) -> list[Term]:
    if not (source := task.depends.strip()):
        if len(task.dependencies) > _SURELY_WITHIN_LIMITS:
            depends_of(task)  # Raises if there are too many.
        return [(name, None) for name in task.dependencies]
    if _FLAT_DEPENDS.fullmatch(source):
        return [(name, result or None) for name, result in _TERMS.findall(source)]
    depends = depends_of(task)
    return list(depends.terms) if depends else []


def _check_style(task: Task, where: FieldPath, uses_depends: bool) -> Iterator[Finding]:
    if task.name[:1].isdigit() and (uses_depends or task.dependencies):
        message = "a task's name cannot begin with a digit where there are dependencies"
        yield Finding(LintRule.INVALID_NAME, (*where, "name"), message, "start it with a letter")
    if uses_depends and task.dependencies:
        message = "one DAG cannot use both depends and dependencies"
        fix = f"write depends: {quoted(' && '.join(task.dependencies))}"
        yield Finding(LintRule.CONFLICTING_FIELDS, (*where, "dependencies"), message, fix)
    if uses_depends and task.continue_on:
        message = "a DAG that uses depends cannot use continueOn"
        fix = f"have the tasks after it depend on '{task.name} || {task.name}.Failed'"
        yield Finding(LintRule.CONFLICTING_FIELDS, (*where, "continueOn"), message, fix)
