"""Checks resource templates: the action, the manifest, and how the two conditions will be read."""

import re
from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding, FindingFactory, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.documents.resource_manifests import objects_in, patch_in
from tiphys.controller.documents.schema_check import is_empty
from tiphys.controller.documents.yaml_files import UnreadableFile, read_values
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.templates.kubectl_flags import ACTIONS, MERGE_STRATEGIES, UnsupportedFlag, parse_flags
from tiphys.controller.expressions.errors import ExpressionError, Failure
from tiphys.controller.expressions.resource.conditions import parse_resource_conditions
from tiphys.controller.expressions.resource.selector import Requirement, parse_selector
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, TemplateSite
from tiphys.controller.model.spec.template_bodies import Resource
from tiphys.controller.model.spec.workflow import PodSettings

_VARIABLE = re.compile(r"\{\{[^{}]*+\}\}")
# While a condition is parsed, a number stands for each variable, since it fits as a selector's key or value.
_STAND_IN = re.compile(r"70707(\d{6})")
_FIELD_PREFIXES = ("metadata.", "spec.", "status.")
_POD_FIELDS = [
    field
    for field in (*PodSettings.__struct_encode_fields__, "metadata", "priorityClassName", "sidecars", "archiveLocation")
    if field not in ("serviceAccountName", "executor")
]


def check_resources(spec_index: SpecIndex) -> Iterator[Finding]:
    for site in spec_index.sites:
        if resource := site.template.resource:
            where = (*site.where, "resource")
            yield from _check_action(spec_index, site, resource, where)
            yield from _check_flags(spec_index, resource, (*where, "flags"))
            yield from _check_manifest(spec_index, resource, (*where, "manifest"))
            yield from _check_manifest_source(spec_index, site, resource, (*where, "manifestFrom"))
            yield from _check_conditions(spec_index, resource, where)
            if fields := [field for field in _POD_FIELDS if not is_empty(site.written.get(field))]:
                message = f"Argo gives {' and '.join(fields)} to kubectl's pod; Tiphys runs no pod for a resource"
                fix = "remove it, or move it into the manifest if it is meant for the object"
                yield warning(LintRule.NO_POD, (*site.where, fields[0]), message, fix)


def _check_action(spec_index: SpecIndex, site: TemplateSite, resource: Resource, where: FieldPath) -> Iterator[Finding]:
    action = resource.action
    strategy = resource.merge_strategy
    has_manifest = resource.manifest or resource.manifest_from
    if action not in ACTIONS and OPEN not in action:
        fix = did_you_mean(action, ACTIONS, f"use one of {', '.join(ACTIONS)}")
        yield Finding(LintRule.INVALID_VALUE, (*where, "action"), f"{quoted(action)} is not an action", fix)
    elif not has_manifest and action not in ("get", "delete") and OPEN not in action:
        yield Finding(LintRule.MISSING_FIELD, (*where, "manifest"), f"{action} needs a manifest", "add one")
    if strategy and strategy not in MERGE_STRATEGIES and OPEN not in strategy:
        fix = f"use one of {', '.join(MERGE_STRATEGIES)}"
        message = f"{quoted(strategy)} is not a strategy"
        yield spec_index.error_if_reachable(LintRule.INVALID_VALUE, (*where, "mergeStrategy"), message, fix)
    has_outputs = any(output.value_from for output in site.template.outputs.parameters)
    if action == "delete" and (resource.success_condition or resource.failure_condition or has_outputs):
        message = "delete leaves no object for conditions or outputs to read"
        yield spec_index.error_if_reachable(LintRule.CONFLICTING_FIELDS, (*where, "action"), message, "remove them")


def _check_flags(spec_index: SpecIndex, resource: Resource, where: FieldPath) -> Iterator[Finding]:
    if resource.action not in ACTIONS:
        return
    # A flag with a variable in its name is passed as a bare `{{`, which is neither refused nor checked as a value.
    words = [OPEN if OPEN in word.partition("=")[0] else word for word in resource.flags]
    try:
        parse_flags(resource.action, words)
    except SpecError as error:
        fix = "correct the flag, or run kubectl in a container"
        is_unsupported = isinstance(error, UnsupportedFlag)
        report = spec_index.refusal_if_reachable if is_unsupported else spec_index.error_if_reachable
        yield report(LintRule.INVALID_FLAG, where, str(error), fix)


def _check_manifest(spec_index: SpecIndex, resource: Resource, where: FieldPath) -> Iterator[Finding]:
    if not resource.manifest or OPEN in resource.manifest + resource.action + resource.merge_strategy:
        return
    # Argo's validation refuses a manifest that is not YAML. Any other error shows only when the template runs.
    report: FindingFactory = spec_index.error_if_reachable if resource.action in ("get", "delete") else Finding
    try:
        read_values(resource.manifest.encode(), "manifest")
        report = spec_index.error_if_reachable
        if resource.action != "patch":
            count = len(objects_in(resource.manifest))
            if count > 1 and resource.action != "delete":
                message = f"{resource.action} takes one object, not {count}: Argo acts and fails, Tiphys only fails"
                yield warning(LintRule.SEVERAL_OBJECTS, where, message, "give each object a step of its own")
        elif not any(flag.startswith(("--type", OPEN)) for flag in resource.flags):
            patch_in(resource.manifest, resource.merge_strategy)
    except UnreadableFile as error:
        yield report(LintRule.INVALID_VALUE, where, f"on its line {error.line}: {error.cause}", "correct the manifest")


def _check_manifest_source(
    spec_index: SpecIndex, site: TemplateSite, resource: Resource, where: FieldPath
) -> Iterator[Finding]:
    if resource.manifest_from is None:
        return
    names = [artifact.name for artifact in site.template.inputs.artifacts]
    name = resource.manifest_from.artifact.name if resource.manifest_from.artifact else ""
    is_validated = resource.action not in ("get", "delete") and (resource.manifest or resource.manifest_from.artifact)
    report: FindingFactory = Finding if is_validated else spec_index.error_if_reachable
    if resource.manifest:
        message = "only one of manifest and manifestFrom can be given"
        yield report(LintRule.CONFLICTING_FIELDS, where, message, "remove one")
    elif name not in names and OPEN not in name:
        fix = did_you_mean(name, names, "declare it in inputs.artifacts")
        yield report(LintRule.MISSING_INPUT, (*where, "artifact"), f"there is no input artifact {quoted(name)}", fix)


def _check_conditions(spec_index: SpecIndex, resource: Resource, where: FieldPath) -> Iterator[Finding]:
    texts = {"successCondition": resource.success_condition, "failureCondition": resource.failure_condition}
    variables: dict[str, int] = {}

    def stand_in(variable: re.Match[str]) -> str:
        return f"70707{variables.setdefault(variable[0], len(variables)):06}"

    success, failure = (_VARIABLE.sub(stand_in, text) for text in texts.values())
    for field, source, pair in (
        ("successCondition", success, (success, "")),
        ("failureCondition", failure, ("", failure)),
    ):
        try:
            parse_resource_conditions(*pair)
        except ExpressionError as error:
            if OPEN not in texts[field]:
                fix = "write a selector such as status.phase == Done, or CEL with its strings in quotes"
                yield spec_index.error_if_reachable(LintRule.INVALID_CONDITION, (*where, field), str(error), fix)
            return
        if OPEN not in texts[field] and _clauses(source) is None:
            message = "this is not a label selector, so Tiphys reads it as CEL; Argo would fail the step"
            fix = "write a selector if it must also run on Argo"
            yield warning(LintRule.CEL_CONDITION, (*where, field), message, fix)
        for clause in _clauses(source) or ():
            if value := next((each for each in clause.values if each.startswith(_FIELD_PREFIXES)), None):
                message = f"a selector compares {clause.key} with the text {quoted(value)}, not with that field"
                fix = "to compare two fields, put the comparison in parentheses, which makes it CEL"
                yield warning(LintRule.FIELD_AS_TEXT, (*where, field), message, fix)

    def with_variables(text: str) -> str:
        originals = dict(enumerate(variables))
        return _STAND_IN.sub(lambda found: originals.get(int(found[1]), found[0]), text)

    conditions = parse_resource_conditions(success, failure)
    where = (*where, "failureCondition")
    reading = with_variables(conditions.failure_reading)
    if shared_clauses := conditions.shared_clauses:
        clauses = with_variables(" and ".join(map(quoted, shared_clauses)))
        if len(shared_clauses) < len(_clauses(failure) or ()):
            message = (
                f"successCondition also has {clauses}, so Tiphys reads that as a guard. {reading} "
                "In Argo the comma means OR, and the step can never succeed."
            )
        else:
            message = f"successCondition also has {clauses}, so the step can never succeed. {reading}"
        yield warning(LintRule.SHARED_CLAUSE, where, message, "say what is meant in CEL, with && and ||")
    elif conditions.failure_has_several_clauses:
        message = f"a comma means OR here, though it means AND in successCondition. {reading}"
        yield warning(LintRule.FAILURE_COMMA, where, message, "if all must hold, write CEL with &&")


def _clauses(source: str) -> tuple[Requirement, ...] | None:
    """None if it is not a selector."""
    try:
        return parse_selector(source)
    except Failure:
        return None
