"""A spec's templates and steps, each with its path in the document, and which of them can be reached."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tiphys.controller.documents.findings import FieldPath, Finding, Severity
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema_check import SchemaCheck, is_empty
from tiphys.controller.engine.spec.early_variables import given_parameters, with_early_variables
from tiphys.controller.engine.spec.template_defaults import with_defaults
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, WorkflowTemplates, reachable_templates
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.spec.workflow import BODIES, Hook, Spec, Step, Template, TemplateRef, hooks_of, parse

ARGO_BODIES = (*BODIES, "plugin")
UNCALLED_SUFFIX = " (nothing calls this template)"
_NOT_LEAVES = ("steps", "dag", "suspend")


@dataclass(eq=False, slots=True)
class TemplateSite:
    """A template, named or inline."""

    where: FieldPath
    template: Template  # With the defaults merged in.
    written: dict[str, Any]  # As its author wrote it.
    bodies: list[str]  # Which of container, steps, dag and so on it has, unsupported ones too.
    inlined_in: "CallSite | None" = None  # The step that holds it, if it is inline.
    calls: "list[CallSite]" = field(default_factory=list)  # Its own steps or tasks.
    calls_by_name: "dict[str, CallSite]" = field(default_factory=dict)
    reachable: bool = False
    # Argo validates the body of only the first template with each name, and inline templates seldom have one.
    is_validated_by_argo: bool = True

    @property
    def body(self) -> str:
        """The template's type. Empty unless it has exactly one."""
        return self.bodies[0] if len(self.bodies) == 1 else ""

    @property
    def is_leaf(self) -> bool:
        """In Argo's sense, which leaves out suspend."""
        return self.body not in _NOT_LEAVES

    @property
    def name(self) -> str:
        return self.inlined_in.step.name if self.inlined_in else self.template.name


@dataclass(eq=False, slots=True)
class CallSite:
    """A step or a task."""

    where: FieldPath
    step: Step
    written: dict[str, Any]
    site: TemplateSite  # The steps or DAG template that it belongs to.
    group: int  # The index of its step group; 0 for a task.
    inline: TemplateSite | None = None


@dataclass(frozen=True, slots=True)
class HookSite:
    """A lifecycle hook, or an `onExit`."""

    where: FieldPath
    name: str
    hook: Hook
    call: CallSite | None  # None for the workflow's own.


class ReferencedSpec(NamedTuple):
    """The part of a WorkflowTemplate that a spec can call through `templateRef`."""

    document: dict[str, Any]
    schema_check: SchemaCheck
    spec_index: "SpecIndex | None"  # None if it does not fit the schema.


class SpecIndex:
    """A parsed spec with every template, step and hook located in its document. It is what the checks read.

    The document must have passed `SchemaCheck`. Even so, parsing it may raise `msgspec.ValidationError`.
    """

    def __init__(
        self,
        document: dict[str, Any],
        where: FieldPath,
        settings: Settings,
        *,
        is_workflow_template: bool,
        root: "SpecIndex | None" = None,
    ) -> None:
        self.document = document
        self.where = where
        self.settings = settings
        self.is_workflow_template = is_workflow_template  # If so, other workflows may call any of its templates.
        self.root: SpecIndex = root or self  # The workflow whose variables the templates see.
        # The index of each WorkflowTemplate that the root can reach, or the reason why it could not be read.
        self.referenced: dict[WorkflowTemplateName, SpecIndex | str] = root.referenced if root else {}
        self.written = self.mapping_at(where)
        self.parameters: dict[str, str] = root.parameters if root else given_parameters(self.written)
        self.spec = parse(with_early_variables(with_defaults(self.written), self.parameters), Spec)
        self.metadata = self.mapping_at(("metadata",) if len(where) == 1 else ("spec", "workflowMetadata"))
        self.sites: list[TemplateSite] = []  # Inline templates too.
        self.hooks = list(self._hook_sites(self.spec, where, None))
        self._by_path: dict[FieldPath, TemplateSite | CallSite] = {}
        self._inline_names: set[str] = set()
        self.top_level_sites = [
            self._add_template((*where, "templates", index), template, None)
            for index, template in enumerate(self.spec.templates)
        ]
        self.sites_by_name = {site.template.name: site for site in reversed(self.top_level_sites)}
        self._mark_reachable()

    def follow_references(self, workflow_templates: WorkflowTemplates) -> dict[WorkflowTemplateName, ReferencedSpec]:
        """Fills `referenced`. The templates are indexed as they will run: with this spec's defaults and variables."""
        followed = {}
        for name, spec in reachable_templates(self.written, workflow_templates).items():
            if isinstance(spec, str):
                self.referenced[name] = spec
                continue
            document = {"spec": spec}
            schema_check = SchemaCheck(document, "Workflow")
            spec_index = None
            if not schema_check.errors:
                as_run = {"spec": spec | {"templateDefaults": self.written.get("templateDefaults")}}
                spec_index = SpecIndex(as_run, ("spec",), self.settings, is_workflow_template=True, root=self)
                self.referenced[name] = spec_index
            followed[name] = ReferencedSpec(document, schema_check, spec_index)
        return followed

    def first_reference_to(self, name: WorkflowTemplateName) -> FieldPath:
        """The path of that `templateRef`, or of the spec if it reaches the WorkflowTemplate only through another."""
        for where, ref in self.references:
            if WorkflowTemplateName.of(ref.name, ref.cluster_scope) == name:
                return where
        return self.where

    def mapping_at(self, where: FieldPath) -> dict[str, Any]:
        value = value_at(self.document, where)
        return value if isinstance(value, dict) else {}

    def enclosing_sites(self, where: FieldPath) -> tuple[TemplateSite | None, CallSite | None]:
        """The innermost template around a field, and the step of that template, if it is in one."""
        for length in range(len(where), len(self.where) + 1, -1):
            if found := self._by_path.get(where[:length]):
                return (found, None) if isinstance(found, TemplateSite) else (found.site, found)
        return None, None

    def callee(self, call: CallSite) -> TemplateSite | None:
        """The template that a step calls. None if that is not known before the workflow runs."""
        if ref := call.step.template_ref:
            referenced = self.resolve_ref(ref)
            return referenced.sites_by_name.get(ref.template) if isinstance(referenced, SpecIndex) else None
        return call.inline or self.sites_by_name.get(call.step.template)

    def resolve_ref(self, ref: TemplateRef) -> "SpecIndex | str | None":
        """The index of its WorkflowTemplate, or why that could not be read. None if it was not followed."""
        return self.referenced.get(WorkflowTemplateName.of(ref.name, ref.cluster_scope))

    def is_resolved(self, ref: TemplateRef) -> bool:
        return isinstance(self.resolve_ref(ref), SpecIndex)

    @property
    def references(self) -> list[tuple[FieldPath, TemplateRef]]:
        """Every `templateRef` of a step or a hook."""
        steps = ((call.where, call.step.template_ref) for site in self.sites for call in site.calls)
        hooks = ((site.where, site.hook.template_ref) for site in self.hooks)
        return [((*where, "templateRef"), ref) for where, ref in (*steps, *hooks) if ref]

    def error_if_reachable(self, rule: LintRule, where: FieldPath, message: str, fix: str) -> Finding:
        """For what Argo admits, and fails on only when it runs. The engine must fail the node that reaches it."""
        return self.refusal_if_reachable(rule, where, message, fix).admitted()

    def refusal_if_reachable(self, rule: LintRule, where: FieldPath, message: str, fix: str) -> Finding:
        """For what refuses the workflow, but is only a warning in a template that nothing calls."""
        site, _ = self.enclosing_sites(where)
        if site is None or site.reachable:
            return Finding(rule, where, message, fix)
        return Finding(rule, where, message + UNCALLED_SUFFIX, fix, Severity.WARNING)

    def names_called_by(self, site: TemplateSite | None) -> list[str]:
        """The templates named by a template's steps and their hooks, or by the workflow."""
        if site is None:
            return [self.spec.entrypoint, *(hook.template for hook in hooks_of(self.spec).values())]
        hooks = [hook.template for call in site.calls for hook in hooks_of(call.step).values()]
        return [*(call.step.template for call in site.calls), *hooks]

    def _add_template(self, where: FieldPath, template: Template, inlined_in: CallSite | None) -> TemplateSite:
        written = self.mapping_at(where)
        others = [body for body in ARGO_BODIES if body not in BODIES and not is_empty(written.get(body))]
        site = TemplateSite(where, template, written, [*template.bodies, *others], inlined_in)
        if inlined_in:
            site.is_validated_by_argo = inlined_in.site.is_validated_by_argo and template.name not in self._inline_names
            self._inline_names.add(template.name)
        self._by_path[where] = site
        self.sites.append(site)
        for path, group, step in _steps_of(template):
            call = CallSite((*where, *path), step, value_at(written, path) or {}, site, group)
            self._by_path[call.where] = call
            site.calls_by_name[step.name] = call
            site.calls.append(call)
            self.hooks += self._hook_sites(step, call.where, call)
            if step.inline:
                call.inline = self._add_template((*call.where, "inline"), step.inline, call)
        return site

    @staticmethod
    def _hook_sites(owner: Spec | Step, where: FieldPath, call: CallSite | None) -> Iterator[HookSite]:
        for name, hook in hooks_of(owner).items():
            path = ("hooks", name) if hook is owner.hooks.get(name) else ("onExit",)
            yield HookSite((*where, *path), name, hook, call)

    def _mark_reachable(self) -> None:
        pending: list[TemplateSite | None] = [None]  # None stands for the workflow itself.
        all_reachable = self.is_workflow_template
        while pending and not all_reachable:
            site = pending.pop()
            names = self.names_called_by(site)
            all_reachable = any(OPEN in name for name in names)
            inline = [call.inline for call in site.calls] if site else []
            for called in [*map(self.sites_by_name.get, names), *inline]:
                if called and not called.reachable:
                    called.reachable = True
                    pending.append(called)
        if all_reachable:
            for site in self.sites:
                site.reachable = True


def value_at(value: Any, where: FieldPath) -> Any:
    """The value at a path in plain data. None if there is nothing there."""
    try:
        for part in where:
            value = value[part]
    except (LookupError, TypeError):
        return None
    return value


def _steps_of(template: Template) -> Iterator[tuple[FieldPath, int, Step]]:
    for group, steps in enumerate(template.steps or ()):
        for index, step in enumerate(steps):
            yield ("steps", group, index), group, step
    for index, task in enumerate(template.dag.tasks if template.dag else ()):
        yield ("dag", "tasks", index), 0, task
