"""Whatever calls a template: the entrypoint, steps, tasks and hooks, with their arguments and loops."""

import functools
from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.schema_check import UNSUPPORTED
from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.spec.loop_items import MAX_ITEMS, items_of
from tiphys.controller.engine.spec.quantities import integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import HookSite, Outline, Site, Use, at
from tiphys.controller.lint.analysis.wording import nearest, quoted
from tiphys.controller.lint.checks.names import NODE_NAME, check_names, check_parameter_names
from tiphys.controller.lint.checks.templates.artifacts import is_located
from tiphys.controller.lint.checks.templates.common import check_quantity
from tiphys.controller.lint.findings import Finding, Location, Report, warning
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.spec.workflow import Hook, Parameter, Parameters, Sequence, Step

MISSING_ARGUMENT = "missing-argument"
UNDEFINED_LIBRARY = "undefined-template"

_ARGUMENT_SOURCES = ("configMapKeyRef", "event", "supplied")
_OUTPUT_ONLY_SOURCES = ("path", "jsonPath", "parameter", "expression")


def check_calls(outline: Outline) -> Iterator[Finding]:
    calls = _Calls(outline)
    yield from calls.workflow()
    for site in outline.sites:
        yield from check_names(((use.where, use.step.name) for use in site.uses), NODE_NAME, site.body == "steps")
        for use in site.uses:
            yield from calls.step(use)
    for hook in outline.hooks:
        yield from calls.hook(hook)


class _Calls:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._required = functools.cache(self._required_inputs)
        # With a reference, the templates and some arguments are in another document.
        self._is_reference = bool(outline.written.get("workflowTemplateRef"))

    def workflow(self) -> Iterator[Finding]:
        outline, spec, where = self._outline, self._outline.spec, self._outline.where
        values_come_later = outline.is_library or self._is_reference
        yield from self._arguments(spec.arguments.parameters, where, "" if values_come_later else MISSING_ARGUMENT)
        if self._is_reference:
            if not at(outline.written, ("workflowTemplateRef", "name")):
                yield Finding("missing-field", (*where, "workflowTemplateRef", "name"), "a name is required", "add it")
            if spec.templates:
                message = "a workflow with workflowTemplateRef cannot have templates"
                yield Finding("conflicting-fields", (*where, "templates"), message, "remove one of the two")
        elif spec.entrypoint:
            given = None if outline.is_library else spec.arguments
            yield from self._call(Finding, outline, spec.entrypoint, given, (*where, "entrypoint"))
        elif not outline.is_library:
            yield Finding("missing-field", (*where, "entrypoint"), "an entrypoint is required", "name a template")

    def step(self, use: Use) -> Iterator[Finding]:
        step, where = use.step, use.where
        yield from self._arguments(step.arguments.parameters, where, "missing-field")
        if step.loops:
            yield from self._loop(use)
        if OPEN in step.name:
            message = "Argo replaces the tags in a step's name; Tiphys leaves them in the node's name"
            yield warning("tag-in-step-name", (*where, "name"), message, "use a fixed name")
        if use.inline and (step.template or step.template_ref):
            other = "template" if step.template else "templateRef"
            message = f"a step with both {other} and inline is not supported by Tiphys"
            yield self._outline.fault(UNSUPPORTED, (*where, other), message, f"remove {other}, as Argo ignores it")
        elif step.template_ref:
            yield from self._reference(Finding, step, step.arguments, where)
        elif use.inline:
            yield from self._inputs(Finding, use.inline, step.arguments, where)
        else:
            yield from self._call(Finding, self._outline, step.template, step.arguments, (*where, "template"))

    def hook(self, site: HookSite) -> Iterator[Finding]:
        outline, hook, where = self._outline, site.hook, site.where
        if site.name != EXIT_HOOK and not hook.expression:
            report: Report = outline.fault if site.use and site.use.site.body == "dag" else Finding
            message = "a hook other than 'exit' needs an expression"
            yield report("missing-field", (*where, "expression"), message, "say when it should run")
        inherits = site.name == EXIT_HOOK and not (hook.arguments.parameters or hook.arguments.artifacts)
        unknown = inherits and (outline.host.is_library or self._is_reference)
        given = None if unknown else outline.host.spec.arguments if inherits else hook.arguments
        if hook.template_ref:
            yield from self._reference(outline.fault, hook, given, where)
        elif not self._is_reference:
            field = where if where[-1] == "onExit" else (*where, "template")
            yield from self._call(outline.fault, outline, hook.template, given, field)

    def _reference(
        self, report: Report, caller: Step | Hook, given: Parameters | None, owner: Location
    ) -> Iterator[Finding]:
        ref, where = caller.template_ref, (*owner, "templateRef")
        assert ref
        if caller.template:
            yield report("conflicting-fields", owner, "template cannot be given with templateRef", "remove one")
        if missing := "name" if not ref.name else "" if ref.template else "template":
            yield report("missing-field", (*where, missing), f"a {missing} is required", "add it")
        elif isinstance(shelf := self._outline.shelf_of(ref), str):
            yield report(UNDEFINED_LIBRARY, where, shelf, "create it, or correct the name and clusterScope")
        elif shelf and ref.template not in shelf.named and OPEN not in ref.template:
            message = f"template reference {ref.name}.{ref.template[:200]} not found"
            yield report("unknown-template", (*where, "template"), message, f"name a template of {quoted(ref.name)}")
        elif shelf:
            yield from self._call(report, shelf, ref.template, given, where)

    def _call(
        self, report: Report, home: Outline, name: str, given: Parameters | None, where: Location
    ) -> Iterator[Finding]:
        """`given` is None if the arguments are not known."""
        if not name:
            yield report("missing-field", where, "a template is required", "name one")
        elif callee := home.named.get(name):
            yield from self._inputs(report, callee, given, where) if given is not None else ()
        elif OPEN not in name:
            fix = nearest(name, home.named, "add it to the templates")
            yield report("unknown-template", where, f"template name {quoted(name)} undefined", fix)

    def _inputs(self, report: Report, callee: Site, given: Parameters, where: Location) -> Iterator[Finding]:
        names = {f"parameters.{p.name}" for p in given.parameters} | {f"artifacts.{a.name}" for a in given.artifacts}
        if missing := next((name for name in self._required(callee) if name not in names), None):
            message = f"inputs.{missing} of template {quoted(callee.name)} was not supplied"
            otherwise = "give the input a default" if missing.startswith("p") else "make the input optional"
            yield report("missing-input", where, message, f"pass it in arguments, or {otherwise}")

    @staticmethod
    def _required_inputs(site: Site) -> list[str]:
        inputs = site.template.inputs
        parameters = inputs.parameters[: len(at(site.written, ("inputs", "parameters")) or ())]
        artifacts = at(site.written, ("inputs", "artifacts")) or ()
        unset = (p for p in parameters if p.value is None and p.default is None and not _has_source(p))
        nowhere = (a for a in artifacts if not (a.get("optional") or is_located(a)))
        return [*(f"parameters.{p.name}" for p in unset), *(f"artifacts.{a.get('name')}" for a in nowhere)]

    def _arguments(self, arguments: list[Parameter], owner: Location, rule_if_unset: str) -> Iterator[Finding]:
        yield from check_parameter_names(arguments, (*owner, "arguments"))
        for index, argument in enumerate(arguments):
            where = (*owner, "arguments", "parameters", index)
            if argument.value_from:
                yield from _argument_source(self._outline.mapping_at((*where, "valueFrom")), where)
            elif argument.value is None and rule_if_unset:
                fix = (
                    f"give it one, or pass -p {argument.name}=VALUE" if owner is self._outline.where else "give it one"
                )
                yield Finding(rule_if_unset, where, f"the argument {quoted(argument.name)} has no value", fix)
            if argument.enum == []:
                yield Finding("not-in-enum", (*where, "enum"), "an enum cannot be empty", "list the allowed values")
            elif argument.enum and argument.value not in (None, *argument.enum) and OPEN not in str(argument.value):
                fix = f"use one of {', '.join(map(quoted, argument.enum[:10]))}"
                yield Finding("not-in-enum", (*where, "value"), f"{quoted(argument.value)} is not in the enum", fix)

    def _loop(self, use: Use) -> Iterator[Finding]:
        step, where = use.step, use.where
        if bool(step.with_items) + bool(step.with_param) + bool(step.with_sequence) > 1:
            message = "only one of withItems, withParam and withSequence can be given"
            yield Finding("conflicting-fields", where, message, "remove the others")
        elif step.with_sequence:
            yield from self._sequence(step.with_sequence, (*where, "withSequence"))
        elif len(step.with_items) > MAX_ITEMS:
            message = f"a loop may have at most {MAX_ITEMS} items"
            yield self._outline.fault("invalid-value", (*where, "withItems"), message, "split it")
        elif step.with_param and OPEN not in step.with_param and not step.when:
            try:
                items_of(step, str)
            except SpecError as error:
                yield self._outline.fault("invalid-value", (*where, "withParam"), str(error), "write a JSON list")

    def _sequence(self, sequence: Sequence, where: Location) -> Iterator[Finding]:
        if sequence.count is not None and sequence.end is not None:
            yield Finding("conflicting-fields", where, "only one of count and end can be given", "remove one")
        elif sequence.count is None and sequence.end is None:
            yield self._outline.fault("missing-field", where, "a sequence needs count or end", "add one of them")
        for field in ("count", "start", "end"):
            yield from check_quantity(self._outline, integer, getattr(sequence, field), (*where, field))


def _has_source(parameter: Parameter) -> bool:
    return parameter.value_from is not None and parameter.value_from.config_map_key_ref is not None


def _argument_source(source: dict[str, Any], where: Location) -> Iterator[Finding]:
    allowed = any(source.get(name) not in (None, "") for name in _ARGUMENT_SOURCES)
    if not allowed or any(map(source.get, _OUTPUT_ONLY_SOURCES)):
        message = "an argument's valueFrom needs configMapKeyRef or supplied, and allows only default beside it"
        yield Finding("misplaced-field", (*where, "valueFrom"), message, 'pass it as a tag instead: value: "{{...}}"')
