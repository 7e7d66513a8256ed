"""Whatever calls a template: the entrypoint, steps, tasks and hooks, with their arguments and loops."""

import functools
from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import Finding, Location, Report, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import nearest, quoted
from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.spec.loop_items import MAX_ITEMS, items_of
from tiphys.controller.engine.spec.quantities import integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import CallSite, HookSite, SpecIndex, TemplateSite, at
from tiphys.controller.lint.checks.names import NODE_NAME, check_names, check_parameter_names
from tiphys.controller.lint.checks.templates.artifacts import is_located
from tiphys.controller.lint.checks.templates.common import check_quantity
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.spec.workflow import Hook, Parameter, Parameters, Sequence, Step

UNDEFINED_WORKFLOW_TEMPLATE = LintRule.UNDEFINED_TEMPLATE

_ARGUMENT_SOURCES = ("configMapKeyRef", "event", "supplied")
_OUTPUT_ONLY_SOURCES = ("path", "jsonPath", "parameter", "expression")


def check_calls(spec_index: SpecIndex) -> Iterator[Finding]:
    calls = _Calls(spec_index)
    yield from calls.workflow()
    for site in spec_index.sites:
        yield from check_names(((use.where, use.step.name) for use in site.uses), NODE_NAME, site.body == "steps")
        for use in site.uses:
            yield from calls.step(use)
    for hook in spec_index.hooks:
        yield from calls.hook(hook)


class _Calls:
    def __init__(self, spec_index: SpecIndex) -> None:
        self._spec_index = spec_index
        self._required = functools.cache(self._required_inputs)
        # With a reference, the templates and some arguments are in another document.
        self._is_reference = bool(spec_index.written.get("workflowTemplateRef"))

    def workflow(self) -> Iterator[Finding]:
        spec_index, spec, where = self._spec_index, self._spec_index.spec, self._spec_index.where
        values_come_later = spec_index.is_workflow_template or self._is_reference
        yield from self._arguments(spec.arguments.parameters, where, None if values_come_later else LintRule.MISSING_ARGUMENT)
        if self._is_reference:
            if not at(spec_index.written, ("workflowTemplateRef", "name")):
                yield Finding(LintRule.MISSING_FIELD, (*where, "workflowTemplateRef", "name"), "a name is required", "add it")
            if spec.templates:
                message = "a workflow with workflowTemplateRef cannot have templates"
                yield Finding(LintRule.CONFLICTING_FIELDS, (*where, "templates"), message, "remove one of the two")
        elif spec.entrypoint:
            given = None if spec_index.is_workflow_template else spec.arguments
            yield from self._call(Finding, spec_index, spec.entrypoint, given, (*where, "entrypoint"))
        elif not spec_index.is_workflow_template:
            yield Finding(LintRule.MISSING_FIELD, (*where, "entrypoint"), "an entrypoint is required", "name a template")

    def step(self, use: CallSite) -> Iterator[Finding]:
        step, where = use.step, use.where
        yield from self._arguments(step.arguments.parameters, where, LintRule.MISSING_FIELD)
        if step.loops:
            yield from self._loop(use)
        if OPEN in step.name:
            message = "Argo replaces the tags in a step's name; Tiphys leaves them in the node's name"
            yield warning(LintRule.TAG_IN_STEP_NAME, (*where, "name"), message, "use a fixed name")
        if use.inline and (step.template or step.template_ref):
            other = "template" if step.template else "templateRef"
            message = f"a step with both {other} and inline is not supported by Tiphys"
            yield self._spec_index.fault(LintRule.UNSUPPORTED, (*where, other), message, f"remove {other}, as Argo ignores it")
        elif step.template_ref:
            yield from self._reference(Finding, step, step.arguments, where)
        elif use.inline:
            yield from self._inputs(Finding, use.inline, step.arguments, where)
        else:
            yield from self._call(Finding, self._spec_index, step.template, step.arguments, (*where, "template"))

    def hook(self, site: HookSite) -> Iterator[Finding]:
        spec_index, hook, where = self._spec_index, site.hook, site.where
        if site.name != EXIT_HOOK and not hook.expression:
            report: Report = spec_index.fault if site.use and site.use.site.body == "dag" else Finding
            message = "a hook other than 'exit' needs an expression"
            yield report(LintRule.MISSING_FIELD, (*where, "expression"), message, "say when it should run")
        inherits = site.name == EXIT_HOOK and not (hook.arguments.parameters or hook.arguments.artifacts)
        unknown = inherits and (spec_index.host.is_workflow_template or self._is_reference)
        given = None if unknown else spec_index.host.spec.arguments if inherits else hook.arguments
        if hook.template_ref:
            yield from self._reference(spec_index.fault, hook, given, where)
        elif not self._is_reference:
            field = where if where[-1] == "onExit" else (*where, "template")
            yield from self._call(spec_index.fault, spec_index, hook.template, given, field)

    def _reference(
        self, report: Report, caller: Step | Hook, given: Parameters | None, owner: Location
    ) -> Iterator[Finding]:
        ref, where = caller.template_ref, (*owner, "templateRef")
        assert ref
        if caller.template:
            yield report(LintRule.CONFLICTING_FIELDS, owner, "template cannot be given with templateRef", "remove one")
        if missing := "name" if not ref.name else "" if ref.template else "template":
            yield report(LintRule.MISSING_FIELD, (*where, missing), f"a {missing} is required", "add it")
        elif isinstance(shelf := self._spec_index.shelf_of(ref), str):
            yield report(LintRule.UNDEFINED_TEMPLATE, where, shelf, "create it, or correct the name and clusterScope")
        elif shelf and ref.template not in shelf.named and OPEN not in ref.template:
            message = f"template reference {ref.name}.{ref.template[:200]} not found"
            yield report(LintRule.UNKNOWN_TEMPLATE, (*where, "template"), message, f"name a template of {quoted(ref.name)}")
        elif shelf:
            yield from self._call(report, shelf, ref.template, given, where)

    def _call(
        self, report: Report, home: SpecIndex, name: str, given: Parameters | None, where: Location
    ) -> Iterator[Finding]:
        """`given` is None if the arguments are not known."""
        if not name:
            yield report(LintRule.MISSING_FIELD, where, "a template is required", "name one")
        elif callee := home.named.get(name):
            yield from self._inputs(report, callee, given, where) if given is not None else ()
        elif OPEN not in name:
            fix = nearest(name, home.named, "add it to the templates")
            yield report(LintRule.UNKNOWN_TEMPLATE, where, f"template name {quoted(name)} undefined", fix)

    def _inputs(self, report: Report, callee: TemplateSite, given: Parameters, where: Location) -> Iterator[Finding]:
        names = {f"parameters.{p.name}" for p in given.parameters} | {f"artifacts.{a.name}" for a in given.artifacts}
        if missing := next((name for name in self._required(callee) if name not in names), None):
            message = f"inputs.{missing} of template {quoted(callee.name)} was not supplied"
            otherwise = "give the input a default" if missing.startswith("p") else "make the input optional"
            yield report(LintRule.MISSING_INPUT, where, message, f"pass it in arguments, or {otherwise}")

    @staticmethod
    def _required_inputs(site: TemplateSite) -> list[str]:
        inputs = site.template.inputs
        parameters = inputs.parameters[: len(at(site.written, ("inputs", "parameters")) or ())]
        artifacts = at(site.written, ("inputs", "artifacts")) or ()
        unset = (p for p in parameters if p.value is None and p.default is None and not _has_source(p))
        nowhere = (a for a in artifacts if not (a.get("optional") or is_located(a)))
        return [*(f"parameters.{p.name}" for p in unset), *(f"artifacts.{a.get('name')}" for a in nowhere)]

    def _arguments(self, arguments: list[Parameter], owner: Location, rule_if_unset: LintRule | None) -> Iterator[Finding]:
        yield from check_parameter_names(arguments, (*owner, "arguments"))
        for index, argument in enumerate(arguments):
            where = (*owner, "arguments", "parameters", index)
            if argument.value_from:
                yield from _argument_source(self._spec_index.mapping_at((*where, "valueFrom")), where)
            elif argument.value is None and rule_if_unset:
                fix = (
                    f"give it one, or pass -p {argument.name}=VALUE"
                    if owner is self._spec_index.where
                    else "give it one"
                )
                yield Finding(rule_if_unset, where, f"the argument {quoted(argument.name)} has no value", fix)
            if argument.enum == []:
                yield Finding(LintRule.NOT_IN_ENUM, (*where, "enum"), "an enum cannot be empty", "list the allowed values")
            elif argument.enum and argument.value not in (None, *argument.enum) and OPEN not in str(argument.value):
                fix = f"use one of {', '.join(map(quoted, argument.enum[:10]))}"
                yield Finding(LintRule.NOT_IN_ENUM, (*where, "value"), f"{quoted(argument.value)} is not in the enum", fix)

    def _loop(self, use: CallSite) -> Iterator[Finding]:
        step, where = use.step, use.where
        if bool(step.with_items) + bool(step.with_param) + bool(step.with_sequence) > 1:
            message = "only one of withItems, withParam and withSequence can be given"
            yield Finding(LintRule.CONFLICTING_FIELDS, where, message, "remove the others")
        elif step.with_sequence:
            yield from self._sequence(step.with_sequence, (*where, "withSequence"))
        elif len(step.with_items) > MAX_ITEMS:
            message = f"a loop may have at most {MAX_ITEMS} items"
            yield self._spec_index.fault(LintRule.INVALID_VALUE, (*where, "withItems"), message, "split it")
        elif step.with_param and OPEN not in step.with_param and not step.when:
            try:
                items_of(step, str)
            except SpecError as error:
                yield self._spec_index.fault(LintRule.INVALID_VALUE, (*where, "withParam"), str(error), "write a JSON list")

    def _sequence(self, sequence: Sequence, where: Location) -> Iterator[Finding]:
        if sequence.count is not None and sequence.end is not None:
            yield Finding(LintRule.CONFLICTING_FIELDS, where, "only one of count and end can be given", "remove one")
        elif sequence.count is None and sequence.end is None:
            yield self._spec_index.fault(LintRule.MISSING_FIELD, where, "a sequence needs count or end", "add one of them")
        for field in ("count", "start", "end"):
            yield from check_quantity(self._spec_index, integer, getattr(sequence, field), (*where, field))


def _has_source(parameter: Parameter) -> bool:
    return parameter.value_from is not None and parameter.value_from.config_map_key_ref is not None


def _argument_source(source: dict[str, Any], where: Location) -> Iterator[Finding]:
    allowed = any(source.get(name) not in (None, "") for name in _ARGUMENT_SOURCES)
    if not allowed or any(map(source.get, _OUTPUT_ONLY_SOURCES)):
        message = "an argument's valueFrom needs configMapKeyRef or supplied, and allows only default beside it"
        yield Finding(LintRule.MISPLACED_FIELD, (*where, "valueFrom"), message, 'pass it as a tag instead: value: "{{...}}"')
