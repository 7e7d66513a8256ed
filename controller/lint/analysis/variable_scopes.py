"""Which variables exist at each field of a spec."""

import functools
from collections.abc import Collection
from typing import NamedTuple

from tiphys.controller.documents.findings import FieldPath
from tiphys.controller.documents.messages import MAX_CANDIDATES, did_you_mean, quoted
from tiphys.controller.engine.scope.variable_names import LastRetryVariable, StepVariable, WorkflowVariable
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import CallSite, SpecIndex, TemplateSite
from tiphys.controller.lint.analysis.task_order import TaskOrder
from tiphys.controller.model.names import ARGO, EXIT_HOOK
from tiphys.controller.model.pods import MAIN
from tiphys.controller.model.spec.workflow import hooks_of

# A workflow has these only if its spec gives rise to them.
_OPTIONAL_IN_A_WORKFLOW = (
    WorkflowVariable.PARAMETERS,
    WorkflowVariable.OUTPUTS,
    WorkflowVariable.PRIORITY,
    WorkflowVariable.FAILURES,
)
_METADATA = (WorkflowVariable.LABELS, WorkflowVariable.ANNOTATIONS)
_IN_EVERY_WORKFLOW = {*WorkflowVariable, *(f"{family}.json" for family in _METADATA)} - {*_OPTIONAL_IN_A_WORKFLOW}
_IN_EVERY_STEP = set(StepVariable) - {StepVariable.RESULT, StepVariable.EXIT_CODE, StepVariable.IP}
_IN_LAST_RETRY = set(LastRetryVariable)
_HOW_TO_DECLARE: dict[str, str] = {
    WorkflowVariable.PARAMETERS: "declare it in the workflow's arguments",
    WorkflowVariable.OUTPUTS: "give an output that globalName",
    WorkflowVariable.FAILURES: "only a workflow with an exit handler has it",
}
_FAMILIES = ("parameters", "artifacts", "outputs", "outputs.parameters", "outputs.artifacts")
_WITH_A_RESULT = ("container", "script", "data", "http", "plugin")
_WITH_A_POD = ("container", "script", "resource", "containerSet", "data")


class VariableSite(NamedTuple):
    """Where a variable is read: in which template and step, if any."""

    site: TemplateSite | None
    call: CallSite | None
    in_hook: bool
    in_expression: bool  # An expression may read a whole family, such as `inputs.parameters`, as a map.


class MissingVariable(NamedTuple):
    """Why a variable does not exist."""

    reason: str
    fix: str
    is_too_early: bool = False  # It belongs to a step that need not have run yet.
    is_admitted: bool = False  # Argo's validation lets it pass.


class VariableScopes:
    """Says whether a variable exists where it is read, and if not, why not."""

    def __init__(self, spec_index: SpecIndex, task_orders: dict[TemplateSite, TaskOrder]) -> None:
        """`task_orders` leaves out the DAGs that have errors, so that one mistake is reported once."""
        self._spec_index = spec_index
        self._task_orders = task_orders
        self._inputs = functools.cache(_inputs_of)
        self._step_variables = functools.cache(_step_variables_of)
        self._item_keys = functools.cache(_item_keys_of)
        self._first_steps_with_keys = functools.cache(_first_steps_with_keys)
        self._has_variables_in_names = functools.cache(lambda site: any(OPEN in name for name in site.calls_by_name))

    def why_missing(self, name: str, read_at: VariableSite) -> MissingVariable | None:
        """None if the variable exists, or may."""
        root, _, rest = name.partition(".")
        if not rest:
            return None
        if root == "workflow":
            return self._in_workflow(rest, read_at)
        if root == "lastRetry":
            return _missing_unless_known(rest, _IN_LAST_RETRY, root, read_at, "an attempt has no such variable")
        site = read_at.site
        if site is None:
            if read_at.in_hook:
                return MissingVariable("a workflow's hook sees only workflow.*", "use a global output")
            return None
        missing = self._in_template(root, rest, site, read_at)
        if missing and site.inlined_in:  # An inline template also sees what the step that holds it sees.
            outer = self.why_missing(name, read_at._replace(site=site.inlined_in.site, call=site.inlined_in))
            if outer is None:
                return None
            return missing if root == "inputs" or site.calls else outer
        return missing

    def _in_template(self, root: str, rest: str, site: TemplateSite, read_at: VariableSite) -> MissingVariable | None:
        match root:
            case "inputs":
                reason = f"{quoted(site.name)} has no such input"
                missing = _missing_unless_known(rest, self._inputs(site), root, read_at, reason, "declare it in inputs")
                inline = read_at.call and read_at.call.inline  # Argo's validation lets the whole step see its inputs.
                return missing and missing._replace(is_admitted=bool(inline and rest in self._inputs(inline)))
            case "item":
                return self._in_item(rest, read_at)
            case "pod" if site.body in _WITH_A_POD or read_at.in_expression:
                return _missing_unless_known(rest, ("name",), root, read_at, "a pod has no such variable")
            case "pod":
                return MissingVariable("this template runs no pod", "read it in the template that does")
            case "steps" | "tasks" if rest != "name":
                return self._in_step(root, rest, site, read_at)
        return None

    def _in_workflow(self, rest: str, read_at: VariableSite) -> MissingVariable | None:
        family = rest.partition(".")[0]
        if family == WorkflowVariable.CREATION_TIMESTAMP or rest.startswith(self._unlisted_prefixes):
            return None
        if family in _METADATA and (self._spec_index.root.is_workflow_template or read_at.in_expression):
            return None
        fix = _HOW_TO_DECLARE.get(family, "")
        reason = "the workflow has no such variable"
        return _missing_unless_known(rest, self._workflow_variables, "workflow", read_at, reason, fix)

    @functools.cached_property
    def _unlisted_prefixes(self) -> tuple[str, ...]:
        """The prefixes under `workflow.` whose variables cannot be listed from this document alone."""
        spec_index = self._spec_index.root
        if spec_index.is_workflow_template or spec_index.written.get("workflowTemplateRef"):
            return _OPTIONAL_IN_A_WORKFLOW
        prefixes = [f"{family}.{ARGO}" for family in _METADATA]
        has_unresolved_ref = any(not each.is_resolved(ref) for each in self._all_specs for _, ref in each.references)
        if has_unresolved_ref or any(OPEN in name for name in self._global_names):
            prefixes.append(WorkflowVariable.OUTPUTS)
        return tuple(prefixes)

    @property
    def _all_specs(self) -> list[SpecIndex]:
        referenced = [each for each in self._spec_index.referenced.values() if isinstance(each, SpecIndex)]
        return [self._spec_index.root, *referenced]

    @functools.cached_property
    def _global_names(self) -> list[str]:
        declared = [site.template.outputs for spec_index in self._all_specs for site in spec_index.sites]
        return [
            *(f"outputs.parameters.{p.global_name}" for each in declared for p in each.parameters if p.global_name),
            *(f"outputs.artifacts.{a.global_name}" for each in declared for a in each.artifacts if a.global_name),
        ]

    @functools.cached_property
    def _workflow_variables(self) -> set[str]:
        spec_index = self._spec_index.root
        spec = spec_index.spec
        found = {*_IN_EVERY_WORKFLOW, *self._global_names}
        if spec.arguments.parameters:
            found |= {"parameters", "parameters.json", *(f"parameters.{p.name}" for p in spec.arguments.parameters)}
        if EXIT_HOOK in hooks_of(spec):
            found.add(WorkflowVariable.FAILURES)
        if spec.priority is not None:
            found.add(WorkflowVariable.PRIORITY)
        for family, field in (("labels", "labels"), ("labels", "labelsFrom"), ("annotations", "annotations")):
            keys = [
                *(spec_index.metadata.get(field) or ()),
                *spec_index.mapping_at((*spec_index.where, "workflowMetadata", field)),
            ]
            found |= {f"{family}.{key}" for key in keys}
        return found

    def _in_item(self, rest: str, read_at: VariableSite) -> MissingVariable | None:
        call = read_at.call
        missing: MissingVariable | None
        if call is None or not call.step.loops:
            missing = MissingVariable("only a step or task that loops has an item", "pass it on as an argument")
        elif call.step.with_param or read_at.in_expression:
            return None
        else:
            missing = _missing_unless_known(rest, self._item_keys(call), "item", read_at, "no item has that key")
        if missing and call:  # Argo's validation remembers the items of earlier steps, and the indexes of lists.
            first = self._first_steps_with_keys(call.site)
            is_remembered = any(first[key] <= call.where for key in (rest, None) if key in first)
            is_index = rest.startswith("[") and any(isinstance(item, list) for item in call.step.with_items)
            return missing._replace(is_admitted=is_remembered or is_index)
        return missing

    def _in_step(self, root: str, rest: str, site: TemplateSite, read_at: VariableSite) -> MissingVariable | None:
        noun = {"steps": "steps", "dag": "tasks"}.get(site.body)
        if noun != root:
            fix = f"write {noun}.{rest}" if noun else "pass it in as an input"
            return MissingVariable(f"{quoted(site.name)} has no {root}", fix)
        name, _, rest = rest.partition(".")
        if (source := site.calls_by_name.get(name)) is None:
            if self._has_variables_in_names(site):
                return None
            fix = did_you_mean(name, site.calls_by_name, f"name one of this template's {root}")
            return MissingVariable(f"there is no {root[:-1]} {quoted(name)}", fix)
        missing = self._in_outputs(root, rest, source, read_at)
        if read_at.call and not read_at.in_hook and (early := self._too_early(source, read_at.call, rest)):
            return early._replace(is_admitted=early.is_admitted and not missing)
        return missing

    def _in_outputs(self, root: str, rest: str, source: CallSite, read_at: VariableSite) -> MissingVariable | None:
        callee = self._spec_index.callee(source)
        if callee is None or not callee.body or not rest:
            return None
        if rest.startswith("outputs.artifacts.") and any(OPEN in a.name for a in callee.template.outputs.artifacts):
            return None
        known = self._step_variables(callee, source.step.loops)
        reason = f"{quoted(callee.name)} has no such output"
        fix = "declare it in that template's outputs"
        return _missing_unless_known(rest, known, f"{root}.{source.step.name}", read_at, reason, fix)

    def _too_early(self, source: CallSite, reader: CallSite, variable: str) -> MissingVariable | None:
        name = source.step.name
        if reader.site.body == "dag":
            order = self._task_orders.get(reader.site)
            if order and not order.precedes(name, reader.step.name):
                reason = f"this task does not depend on {quoted(name)}"
                is_admitted = variable != StepVariable.STATUS or bool(source.step.hooks)
                return MissingVariable(reason, "add the dependency", True, is_admitted)
        elif source.group >= reader.group:
            reason = f"{quoted(name)} is not in an earlier group"
            sees_itself = variable == StepVariable.STATUS or EXIT_HOOK in hooks_of(source.step)
            is_admitted = source.where < reader.where or (source is reader and sees_itself)
            return MissingVariable(reason, "move this step to a later group", True, is_admitted)
        return None


def _missing_unless_known(
    name: str, known: Collection[str], owner: str, read_at: VariableSite, reason: str, fix: str = ""
) -> MissingVariable | None:
    if name in known or (read_at.in_expression and name in _FAMILIES):
        return None
    if len(known) > MAX_CANDIDATES:
        known = ()
    family, _, last = name.rpartition(".")
    siblings = [each.rpartition(".")[2] for each in known if each.rpartition(".")[0] == family]
    suggestion = did_you_mean(last, siblings) if siblings else did_you_mean(name, known)
    return MissingVariable(reason, suggestion or fix or f"check the name after '{owner}.'")


def _may_be_main(name: str) -> bool:
    return name == MAIN or OPEN in name


def _inputs_of(site: TemplateSite) -> set[str]:
    inputs = site.template.inputs
    parameters = {f"parameters.{each.name}" for each in inputs.parameters}
    artifacts = {f"artifacts.{each.name}{suffix}" for each in inputs.artifacts for suffix in ("", ".path")}
    return parameters | artifacts | {"parameters"}


def _step_variables_of(callee: TemplateSite, loops: bool) -> set[str]:
    """What a step that calls the template offers to later ones."""
    found = {*_IN_EVERY_STEP, *(f"outputs.parameters.{each.name}" for each in callee.template.outputs.parameters)}
    found |= {f"outputs.artifacts.{each.name}" for each in callee.template.outputs.artifacts}
    container_set = callee.template.container_set
    has_main = container_set and any(_may_be_main(each.get("name", "")) for each in container_set.containers)
    if callee.body in _WITH_A_RESULT or has_main:
        found |= {StepVariable.RESULT, StepVariable.EXIT_CODE}
    if callee.template.daemon:
        found.add(StepVariable.IP)
    return found | {"outputs.parameters"} if loops else found


def _first_steps_with_keys(site: TemplateSite) -> dict[str | None, FieldPath]:
    """For each key of an item, the first step whose items have it. None stands for the unknown keys of `withParam`."""
    calls = reversed(site.calls) if site.body == "steps" else ()
    return {key: call.where for call in calls for key in ([None] if call.step.with_param else _item_keys_of(call))}


def _item_keys_of(call: CallSite) -> set[str]:
    return {key for item in call.step.with_items if isinstance(item, dict) for key in item}
