"""Which variables exist at each place in a spec."""

import functools
from collections.abc import Collection
from typing import NamedTuple

from tiphys.controller.documents.wording import MOST_CANDIDATES, nearest, quoted
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import CallSite, SpecIndex, TemplateSite
from tiphys.controller.lint.checks.templates.dag import Dependencies
from tiphys.controller.model.names import ARGO, EXIT_HOOK
from tiphys.controller.model.pods import MAIN
from tiphys.controller.model.spec.workflow import hooks_of

_OF_THE_WORKFLOW = (
    *("name", "namespace", "uid", "mainEntrypoint", "serviceAccountName", "status", "duration"),
    *("creationTimestamp", "scheduledTime", "labels", "labels.json", "annotations", "annotations.json"),
)
_OF_EVERY_STEP = ("id", "status", "startedAt", "finishedAt", "hostNodeName")
_OF_THE_LAST_ATTEMPT = ("exitCode", "status", "duration", "message")
_HOW_TO_DECLARE = {
    "parameters": "declare it in the workflow's arguments",
    "outputs": "give an output that globalName",
    "failures": "only a workflow with an exit handler has it",
}
_FAMILIES = ("parameters", "artifacts", "outputs", "outputs.parameters", "outputs.artifacts")
_WITH_A_RESULT = ("container", "script", "data", "http", "plugin")
_WITH_A_POD = ("container", "script", "resource", "containerSet", "data")


class VariableSite(NamedTuple):
    site: TemplateSite | None
    use: CallSite | None
    in_hook: bool
    in_expression: bool  # An expression may read a whole family, such as `inputs.parameters`, as a map.


class MissingVariable(NamedTuple):
    """Why a variable does not exist."""

    reason: str
    fix: str
    is_too_early: bool = False


class Scopes:
    def __init__(self, spec_index: SpecIndex, dependencies: dict[TemplateSite, Dependencies]) -> None:
        self._spec_index, self._dependencies = spec_index, dependencies
        self._inputs = functools.cache(_inputs_of)
        self._results = functools.cache(_results_of)
        self._item_keys = functools.cache(_item_keys_of)
        self._has_tags_in_names = functools.cache(lambda site: any(OPEN in name for name in site.named))

    def absence(self, name: str, place: VariableSite) -> MissingVariable | None:
        """None if the variable exists, or may."""
        root, _, rest = name.partition(".")
        if not rest:
            return None
        if root == "workflow":
            return self._in_workflow(rest, place)
        if root == "lastRetry":
            return _among(rest, _OF_THE_LAST_ATTEMPT, root, place, "an attempt has no such variable")
        site = place.site
        if site is None:
            return (
                MissingVariable("a workflow's hook sees only workflow.*", "use a global output")
                if place.in_hook
                else None
            )
        absence = self._in_template(root, rest, site, place)
        if absence and site.holder:  # An inline template also sees what the step that holds it sees.
            outer = self.absence(name, place._replace(site=site.holder.site, use=site.holder))
            return outer and (absence if root == "inputs" or site.uses else outer)
        return absence

    def _in_template(self, root: str, rest: str, site: TemplateSite, place: VariableSite) -> MissingVariable | None:
        match root:
            case "inputs":
                return _among(
                    rest,
                    self._inputs(site),
                    root,
                    place,
                    f"{quoted(site.name)} has no such input",
                    "declare it in inputs",
                )
            case "item":
                return self._in_item(rest, place)
            case "pod" if site.body in _WITH_A_POD or place.in_expression:
                return _among(rest, ("name",), root, place, "a pod has no such variable")
            case "pod":
                return MissingVariable("this template runs no pod", "read it in the template that does")
            case "steps" | "tasks" if rest != "name":
                return self._in_member(root, rest, site, place)
        return None

    def _in_workflow(self, rest: str, place: VariableSite) -> MissingVariable | None:
        family = rest.partition(".")[0]
        if family == "creationTimestamp" or rest.startswith(self._open_families):
            return None
        if family in ("labels", "annotations") and (self._spec_index.host.is_workflow_template or place.in_expression):
            return None
        fix = _HOW_TO_DECLARE.get(family, "")
        return _among(rest, self._of_workflow, "workflow", place, "the workflow has no such variable", fix)

    @functools.cached_property
    def _open_families(self) -> tuple[str, ...]:
        """Those whose members cannot be listed from this document alone."""
        spec_index, found = self._spec_index.host, [f"labels.{ARGO}", f"annotations.{ARGO}"]
        if spec_index.is_workflow_template or spec_index.written.get("workflowTemplateRef"):
            return ("parameters", "outputs", "priority", "failures")
        elsewhere = any(not each.knows(ref) for each in self._all_outlines for _, ref in each.references)
        if elsewhere or any(OPEN in name for name in self._global_names):
            found.append("outputs")
        return tuple(found)

    @property
    def _all_outlines(self) -> list[SpecIndex]:
        return [
            self._spec_index.host,
            *(shelf for shelf in self._spec_index.shelves.values() if isinstance(shelf, SpecIndex)),
        ]

    @functools.cached_property
    def _global_names(self) -> list[str]:
        declared = [site.template.outputs for spec_index in self._all_outlines for site in spec_index.sites]
        return [
            *(f"outputs.parameters.{p.global_name}" for each in declared for p in each.parameters if p.global_name),
            *(f"outputs.artifacts.{a.global_name}" for each in declared for a in each.artifacts if a.global_name),
        ]

    @functools.cached_property
    def _of_workflow(self) -> set[str]:
        spec_index, spec = self._spec_index.host, self._spec_index.host.spec
        found = {*_OF_THE_WORKFLOW, *self._global_names}
        if spec.arguments.parameters:
            found |= {"parameters", "parameters.json", *(f"parameters.{p.name}" for p in spec.arguments.parameters)}
        if EXIT_HOOK in hooks_of(spec):
            found.add("failures")
        if spec.priority is not None:
            found.add("priority")
        for family, field in (("labels", "labels"), ("labels", "labelsFrom"), ("annotations", "annotations")):
            keys = [
                *(spec_index.metadata.get(field) or ()),
                *spec_index.mapping_at((*spec_index.where, "workflowMetadata", field)),
            ]
            found |= {f"{family}.{key}" for key in keys}
        return found

    def _in_item(self, rest: str, place: VariableSite) -> MissingVariable | None:
        if place.use is None or not place.use.step.loops:
            return MissingVariable("only a step or task that loops has an item", "pass it on as an argument")
        if place.use.step.with_param or place.in_expression:
            return None
        return _among(rest, self._item_keys(place.use), "item", place, "no item has that key")

    def _in_member(self, root: str, rest: str, site: TemplateSite, place: VariableSite) -> MissingVariable | None:
        noun = {"steps": "steps", "dag": "tasks"}.get(site.body)
        if noun != root:
            fix = f"write {noun}.{rest}" if noun else "pass it in as an input"
            return MissingVariable(f"{quoted(site.name)} has no {root}", fix)
        name, _, rest = rest.partition(".")
        if (member := site.named.get(name)) is None:
            if self._has_tags_in_names(site):
                return None
            fix = nearest(name, site.named, f"name one of this template's {root}")
            return MissingVariable(f"there is no {root[:-1]} {quoted(name)}", fix)
        if place.use and not place.in_hook and (early := self._too_early(member, place.use)):
            return early
        callee = self._spec_index.callee(member)
        if callee is None or not callee.body or not rest:
            return None
        if rest.startswith("outputs.artifacts.") and any(OPEN in a.name for a in callee.template.outputs.artifacts):
            return None
        known, reason = self._results(callee, member.step.loops), f"{quoted(callee.name)} has no such output"
        return _among(rest, known, f"{root}.{name}", place, reason, "declare it in that template's outputs")

    def _too_early(self, member: CallSite, reader: CallSite) -> MissingVariable | None:
        name = member.step.name
        if graph := self._dependencies.get(reader.site):
            if not graph.precedes(name, reader.step.name):
                return MissingVariable(f"this task does not depend on {quoted(name)}", "add the dependency", True)
        elif member.group >= reader.group:
            return MissingVariable(
                f"{quoted(name)} is not in an earlier group", "move this step to a later group", True
            )
        return None


def _among(
    name: str, known: Collection[str], owner: str, place: VariableSite, reason: str, fix: str = ""
) -> MissingVariable | None:
    if name in known or (place.in_expression and name in _FAMILIES):
        return None
    known = known if len(known) <= MOST_CANDIDATES else ()
    family, _, last = name.rpartition(".")
    siblings = [each.rpartition(".")[2] for each in known if each.rpartition(".")[0] == family]
    suggestion = nearest(last, siblings) if siblings else nearest(name, known)
    return MissingVariable(reason, suggestion or fix or f"check the name after '{owner}.'")


def _may_be_main(name: str) -> bool:
    return name == MAIN or OPEN in name


def _inputs_of(site: TemplateSite) -> set[str]:
    inputs = site.template.inputs
    parameters = {f"parameters.{each.name}" for each in inputs.parameters}
    artifacts = {f"artifacts.{each.name}{suffix}" for each in inputs.artifacts for suffix in ("", ".path")}
    return parameters | artifacts | ({"parameters"} if parameters else set())


def _results_of(callee: TemplateSite, loops: bool) -> set[str]:
    """What a step that calls the template offers to later ones."""
    found = {*_OF_EVERY_STEP, *(f"outputs.parameters.{each.name}" for each in callee.template.outputs.parameters)}
    found |= {f"outputs.artifacts.{each.name}" for each in callee.template.outputs.artifacts}
    group = callee.template.container_set
    if callee.body in _WITH_A_RESULT or (
        group and any(_may_be_main(each.get("name", "")) for each in group.containers)
    ):
        found |= {"outputs.result", "exitCode"}
    if callee.template.daemon:
        found.add("ip")
    return found | {"outputs.parameters"} if loops else found


def _item_keys_of(use: CallSite) -> set[str]:
    return {key for item in use.step.with_items if isinstance(item, dict) for key in item}
