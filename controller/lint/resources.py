"""Resource templates: the action, the manifest, and how the two conditions will be read."""

import collections
import re
from collections.abc import Iterator
from typing import Any

import yaml

from controller.expressions.errors import ExpressionError, Failure
from controller.expressions.resource_conditions import parse_resource_conditions
from controller.expressions.selector import parse_selector
from controller.expressions.tags import OPEN
from controller.lint.findings import Finding, Location, warning
from controller.lint.outline import Outline, Site
from controller.lint.wording import nearest, quoted

_ACTIONS = ("get", "create", "apply", "delete", "replace", "patch")
_MERGE_STRATEGIES = ("strategic", "merge", "json")
_CONDITIONS = ("successCondition", "failureCondition")
_TAG = re.compile(r"\{\{.*?\}\}", re.DOTALL)
# A number fits wherever a selector's key or value does.
_STAND_IN = re.compile(r"70707(\d{6})")


def check_resources(outline: Outline) -> Iterator[Finding]:
    for site in outline.sites:
        if site.body == "resource":
            where = (*site.where, "resource")
            resource = outline.mapping_at(where)
            texts = collections.defaultdict(str, {k: v for k, v in resource.items() if isinstance(v, str)})
            yield from _check_action(outline, site, texts, resource, where)
            yield from _check_conditions(outline, texts, where)


def _check_action(
    outline: Outline, site: Site, texts: dict[str, str], resource: dict[str, Any], where: Location
) -> Iterator[Finding]:
    action, manifest, strategy = texts["action"], texts["manifest"], texts["mergeStrategy"]
    if action not in _ACTIONS and OPEN not in action:
        fix = nearest(action, _ACTIONS, f"use one of {', '.join(_ACTIONS)}")
        yield Finding("invalid-value", (*where, "action"), f"{quoted(action)} is not an action", fix)
    elif not manifest and not resource.get("manifestFrom") and action not in ("get", "delete") and OPEN not in action:
        yield Finding("missing-field", (*where, "manifest"), f"{action} needs a manifest", "add one")
    if action == "patch" and strategy and strategy not in _MERGE_STRATEGIES and OPEN not in strategy:
        fix = f"use one of {', '.join(_MERGE_STRATEGIES)}"
        yield outline.fault("invalid-value", (*where, "mergeStrategy"), f"{quoted(strategy)} is not a strategy", fix)
    if action == "delete" and (any(map(texts.get, _CONDITIONS)) or site.template.outputs.parameters):
        message = "delete leaves no object for conditions or outputs to read"
        yield outline.fault("conflicting-fields", (*where, "action"), message, "remove them")
    if OPEN not in manifest:
        try:
            collections.deque(yaml.parse(manifest, yaml.CSafeLoader), maxlen=0)
        except yaml.YAMLError as error:
            cause = " ".join(str(error).split()).replace('in "<unicode string>", ', "at its ")
            yield Finding("invalid-value", (*where, "manifest"), f"not valid YAML: {cause}", "correct the manifest")


def _check_conditions(outline: Outline, texts: dict[str, str], where: Location) -> Iterator[Finding]:
    tags: dict[str, int] = {}
    sources = [
        _TAG.sub(lambda tag: f"70707{tags.setdefault(tag[0], len(tags)):06}", texts[field]) for field in _CONDITIONS
    ]
    for field, source, pair in zip(_CONDITIONS, sources, ((sources[0], ""), ("", sources[1])), strict=True):
        try:
            parse_resource_conditions(*pair)
        except ExpressionError as error:
            if OPEN not in texts[field]:
                fix = "write a selector such as status.phase == Done, or CEL with its strings in quotes"
                yield outline.fault("invalid-condition", (*where, field), str(error), fix)
            return
        if OPEN not in texts[field] and not _is_selector(source):
            message = "this is not a label selector, so Tiphys reads it as CEL; Argo would fail the step"
            yield warning("cel-condition", (*where, field), message, "write a selector if it must also run on Argo")

    def with_tags(text: str) -> str:
        originals = dict(enumerate(tags))
        return _STAND_IN.sub(lambda found: originals.get(int(found[1]), found[0]), text)

    conditions, where = parse_resource_conditions(*sources), (*where, "failureCondition")
    reading = with_tags(conditions.failure_reading)
    if shared := conditions.shared_clauses:
        clauses = with_tags(" and ".join(map(quoted, shared)))
        if _is_selector(sources[1]) and len(shared) < len(parse_selector(sources[1])):
            message = (
                f"successCondition also has {clauses}, so Tiphys reads that as a guard. {reading} "
                "In Argo the comma means OR, and the step can never succeed."
            )
        else:
            message = f"successCondition also has {clauses}, so the step can never succeed. {reading}"
        yield warning("shared-clause", where, message, "say what is meant in CEL, with && and ||")
    elif conditions.failure_has_several_clauses:
        message = f"a comma means OR here, though it means AND in successCondition. {reading}"
        yield warning("failure-comma", where, message, "if all must hold, write CEL with &&")


def _is_selector(source: str) -> bool:
    try:
        parse_selector(source)
    except Failure:
        return False
    return True
