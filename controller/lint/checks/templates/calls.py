"""Checks whatever calls a template: the entrypoint, steps, tasks and hooks, with their arguments and loops."""

import functools
from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import FieldPath, Finding, FindingFactory, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.spec.loop_items import MAX_ITEMS, items_of
from tiphys.controller.engine.spec.quantities import integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import CallSite, HookSite, SpecIndex, TemplateSite, value_at
from tiphys.controller.lint.checks.names import NODE_NAME, check_names, check_parameter_names
from tiphys.controller.lint.checks.quantities import check_quantity
from tiphys.controller.lint.checks.templates.artifacts import has_location_or_key
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.spec.workflow import Hook, Parameter, Parameters, Step, WithSequence

_ARGUMENT_SOURCES = ("configMapKeyRef", "event", "supplied")
_OUTPUT_ONLY_SOURCES = ("path", "jsonPath", "parameter", "expression")


def check_calls(spec_index: SpecIndex) -> Iterator[Finding]:
    checker = _CallChecker(spec_index)
    yield from checker.check_workflow()
    for site in spec_index.sites:
        named = [(call.where, call.step.name) for call in site.calls]
        yield from check_names(named, NODE_NAME, variables_allowed=site.body == "steps")
        for call in site.calls:
            yield from checker.check_step(call)
    for hook in spec_index.hooks:
        yield from checker.check_hook(hook)


class _CallChecker:
    def __init__(self, spec_index: SpecIndex) -> None:
        self._spec_index = spec_index
        self._required = functools.cache(self._required_inputs)
        # If so, the templates and some arguments are in another document.
        self._has_workflow_template_ref = bool(spec_index.written.get("workflowTemplateRef"))

    def check_workflow(self) -> Iterator[Finding]:
        spec_index = self._spec_index
        spec = spec_index.spec
        where = spec_index.where
        values_come_later = spec_index.is_workflow_template or self._has_workflow_template_ref
        rule_if_unset = None if values_come_later else LintRule.MISSING_ARGUMENT
        yield from self._check_arguments(spec.arguments.parameters, where, rule_if_unset)
        if self._has_workflow_template_ref:
            if not value_at(spec_index.written, ("workflowTemplateRef", "name")):
                message = "a name is required"
                yield Finding(LintRule.MISSING_FIELD, (*where, "workflowTemplateRef", "name"), message, "add it")
            if spec.templates:
                message = "a workflow with workflowTemplateRef cannot have templates"
                yield Finding(LintRule.CONFLICTING_FIELDS, (*where, "templates"), message, "remove one of the two")
        elif spec.entrypoint:
            given = None if spec_index.is_workflow_template else spec.arguments
            yield from self._check_call(Finding, spec_index, spec.entrypoint, given, (*where, "entrypoint"))
        elif not spec_index.is_workflow_template:
            message = "an entrypoint is required"
            yield Finding(LintRule.MISSING_FIELD, (*where, "entrypoint"), message, "name a template")

    def check_step(self, call: CallSite) -> Iterator[Finding]:
        step = call.step
        where = call.where
        yield from self._check_arguments(step.arguments.parameters, where, LintRule.MISSING_FIELD)
        if step.loops:
            yield from self._check_loop(call)
        if OPEN in step.name:
            message = "Argo replaces the tags in a step's name; Tiphys leaves them in the node's name"
            yield warning(LintRule.TAG_IN_STEP_NAME, (*where, "name"), message, "use a fixed name")
        for other in filter(call.written.get, ("template", "templateRef") if call.inline else ()):
            yield warning(LintRule.NO_EFFECT, (*where, other), f"{other} does nothing beside inline", "remove it")
        if call.inline and (name := call.written.get("template")):  # Even so, Argo's validation looks it up.
            yield from self._check_call(Finding, self._spec_index, name, None, (*where, "template"))
        if step.template_ref:
            yield from self._check_template_ref(Finding, step, step.arguments, where)
        elif call.inline:
            yield from self._check_inputs(Finding, call.inline, step.arguments, where)
        else:
            yield from self._check_call(Finding, self._spec_index, step.template, step.arguments, (*where, "template"))

    def check_hook(self, site: HookSite) -> Iterator[Finding]:
        spec_index = self._spec_index
        hook = site.hook
        where = site.where
        if site.name != EXIT_HOOK and not hook.expression:
            is_on_a_task = site.call and site.call.site.body == "dag"
            report: FindingFactory = spec_index.error_if_reachable if is_on_a_task else Finding
            message = "a hook other than 'exit' needs an expression"
            yield report(LintRule.MISSING_FIELD, (*where, "expression"), message, "say when it should run")
        inherits = site.name == EXIT_HOOK and not (hook.arguments.parameters or hook.arguments.artifacts)
        given: Parameters | None
        if not inherits:
            given = hook.arguments
        elif spec_index.root.is_workflow_template or self._has_workflow_template_ref:
            given = None  # The workflow's arguments are not known yet.
        else:
            given = spec_index.root.spec.arguments
        if hook.template_ref:
            yield from self._check_template_ref(spec_index.error_if_reachable, hook, given, where)
        elif not self._has_workflow_template_ref:
            field = where if where[-1] == "onExit" else (*where, "template")
            # Of all hooks, Argo validates the call only of the workflow's `onExit`.
            report = Finding if field is where and site.call is None else spec_index.error_if_reachable
            yield from self._check_call(report, spec_index, hook.template, given, field)

    def _check_template_ref(
        self, report: FindingFactory, caller: Step | Hook, given: Parameters | None, owner: FieldPath
    ) -> Iterator[Finding]:
        ref = caller.template_ref
        where = (*owner, "templateRef")
        assert ref
        if caller.template:
            yield report(LintRule.CONFLICTING_FIELDS, owner, "template cannot be given with templateRef", "remove one")
        referenced = self._spec_index.resolve_ref(ref)
        if not (ref.name and ref.template):
            missing = "template" if ref.name else "name"
            yield report(LintRule.MISSING_FIELD, (*where, missing), f"a {missing} is required", "add it")
        elif isinstance(referenced, str):
            fix = "create it, or correct the name and clusterScope"
            yield report(LintRule.UNDEFINED_TEMPLATE, where, referenced, fix)
        elif referenced and ref.template not in referenced.sites_by_name and OPEN not in ref.template:
            message = f"template reference {ref.name}.{ref.template[:200]} not found"
            fix = f"name a template of {quoted(ref.name)}"
            yield report(LintRule.UNKNOWN_TEMPLATE, (*where, "template"), message, fix)
        elif referenced:
            yield from self._check_call(report, referenced, ref.template, given, where)

    def _check_call(
        self, report: FindingFactory, home: SpecIndex, name: str, given: Parameters | None, where: FieldPath
    ) -> Iterator[Finding]:
        """`given` is None if the arguments are not known."""
        if not name:
            yield report(LintRule.MISSING_FIELD, where, "a template is required", "name one")
        elif callee := home.sites_by_name.get(name):
            if given is not None:
                yield from self._check_inputs(report, callee, given, where)
        elif OPEN not in name:
            fix = did_you_mean(name, home.sites_by_name, "add it to the templates")
            yield report(LintRule.UNKNOWN_TEMPLATE, where, f"template name {quoted(name)} undefined", fix)

    def _check_inputs(
        self, report: FindingFactory, callee: TemplateSite, given: Parameters, where: FieldPath
    ) -> Iterator[Finding]:
        names = {f"parameters.{p.name}" for p in given.parameters} | {f"artifacts.{a.name}" for a in given.artifacts}
        if missing := next((name for name in self._required(callee) if name not in names), None):
            message = f"inputs.{missing} of template {quoted(callee.name)} was not supplied"
            otherwise = "give the input a default" if missing.startswith("parameters.") else "make the input optional"
            yield report(LintRule.MISSING_INPUT, where, message, f"pass it in arguments, or {otherwise}")

    @staticmethod
    def _required_inputs(site: TemplateSite) -> list[str]:
        """Only those that the template declares itself. Any from the defaults come after them."""
        own_count = len(value_at(site.written, ("inputs", "parameters")) or ())
        parameters = site.template.inputs.parameters[:own_count]
        artifacts = value_at(site.written, ("inputs", "artifacts")) or ()
        unset = (p for p in parameters if p.value is None and p.default is None and not _has_source(p))
        unlocated = (a for a in artifacts if not (a.get("optional") or has_location_or_key(a)))
        return [*(f"parameters.{p.name}" for p in unset), *(f"artifacts.{a.get('name')}" for a in unlocated)]

    def _check_arguments(
        self, arguments: list[Parameter], owner: FieldPath, rule_if_unset: LintRule | None
    ) -> Iterator[Finding]:
        yield from check_parameter_names(arguments, (*owner, "arguments"))
        for index, argument in enumerate(arguments):
            where = (*owner, "arguments", "parameters", index)
            if argument.value_from:
                yield from _check_argument_source(self._spec_index.mapping_at((*where, "valueFrom")), where)
            elif argument.value is None and rule_if_unset:
                fix = "give it one"
                if owner is self._spec_index.where:
                    fix += f", or pass -p {argument.name}=VALUE"
                yield Finding(rule_if_unset, where, f"the argument {quoted(argument.name)} has no value", fix)
            if argument.enum == []:
                message = "an enum cannot be empty"
                yield Finding(LintRule.NOT_IN_ENUM, (*where, "enum"), message, "list the allowed values")
            elif argument.enum and argument.value not in (None, *argument.enum) and OPEN not in str(argument.value):
                fix = f"use one of {', '.join(map(quoted, argument.enum[:10]))}"
                message = f"{quoted(argument.value)} is not in the enum"
                yield Finding(LintRule.NOT_IN_ENUM, (*where, "value"), message, fix)

    def _check_loop(self, call: CallSite) -> Iterator[Finding]:
        step = call.step
        where = call.where
        if bool(step.with_items) + bool(step.with_param) + bool(step.with_sequence) > 1:
            message = "only one of withItems, withParam and withSequence can be given"
            yield Finding(LintRule.CONFLICTING_FIELDS, where, message, "remove the others")
        elif step.with_sequence:
            yield from self._check_sequence(step.with_sequence, (*where, "withSequence"))
        elif len(step.with_items) > MAX_ITEMS:
            message = f"a loop may have at most {MAX_ITEMS} items"
            fix = "split it"
            yield self._spec_index.error_if_reachable(LintRule.INVALID_VALUE, (*where, "withItems"), message, fix)
        elif step.with_param and OPEN not in step.with_param and not step.when:
            try:
                items_of(step, str)
            except SpecError as error:
                message = str(error)
                fix = "write a JSON list"
                yield self._spec_index.error_if_reachable(LintRule.INVALID_VALUE, (*where, "withParam"), message, fix)

    def _check_sequence(self, sequence: WithSequence, where: FieldPath) -> Iterator[Finding]:
        if sequence.count is not None and sequence.end is not None:
            yield Finding(LintRule.CONFLICTING_FIELDS, where, "only one of count and end can be given", "remove one")
        elif sequence.count is None and sequence.end is None:
            message = "a sequence needs count or end"
            yield self._spec_index.error_if_reachable(LintRule.MISSING_FIELD, where, message, "add one of them")
        for field in ("count", "start", "end"):
            yield from check_quantity(self._spec_index, integer, getattr(sequence, field), (*where, field))


def _has_source(parameter: Parameter) -> bool:
    return parameter.value_from is not None and parameter.value_from.config_map_key_ref is not None


def _check_argument_source(source: dict[str, Any], where: FieldPath) -> Iterator[Finding]:
    allowed = any(source.get(name) not in (None, "") for name in _ARGUMENT_SOURCES)
    if not allowed or any(map(source.get, _OUTPUT_ONLY_SOURCES)):
        message = "an argument's valueFrom needs configMapKeyRef or supplied, and allows only default beside it"
        fix = 'pass it as a tag instead: value: "{{...}}"'
        yield Finding(LintRule.MISPLACED_FIELD, (*where, "valueFrom"), message, fix)
