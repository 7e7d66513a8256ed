"""A spec's templates and steps, each with its place in the document, and what can reach what."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tiphys.controller.documents.findings import Finding, Location, Severity
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema_check import is_empty
from tiphys.controller.engine.spec.template_defaults import with_defaults
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.spec.workflow import BODIES, Hook, Spec, Step, Template, TemplateRef, hooks_of, parse

ARGO_BODIES = (*BODIES, "plugin")
UNCALLED = " (nothing calls this template)"
_NOT_LEAVES = ("steps", "dag", "suspend")


@dataclass(eq=False, slots=True)
class TemplateSite:
    """A template, named or inline."""

    where: Location
    template: Template  # With the defaults merged in.
    written: dict[str, Any]
    bodies: list[str]  # Unsupported ones too.
    holder: "CallSite | None" = None  # The step that an inline template stands in.
    uses: "list[CallSite]" = field(default_factory=list)
    named: "dict[str, CallSite]" = field(default_factory=dict)
    reachable: bool = False

    @property
    def body(self) -> str:
        return self.bodies[0] if len(self.bodies) == 1 else ""

    @property
    def is_leaf(self) -> bool:
        """In Argo's sense, which leaves out suspend."""
        return self.body not in _NOT_LEAVES

    @property
    def name(self) -> str:
        return self.holder.step.name if self.holder else self.template.name


@dataclass(eq=False, slots=True)
class CallSite:
    """A step or a task."""

    where: Location
    step: Step
    written: dict[str, Any]
    site: TemplateSite
    group: int
    inline: TemplateSite | None = None


@dataclass(frozen=True, slots=True)
class HookSite:
    where: Location
    name: str
    hook: Hook
    use: CallSite | None  # None for the workflow's own.


class SpecIndex:
    def __init__(
        self, document: dict[str, Any], where: Location, settings: Settings, is_workflow_template: bool
    ) -> None:
        """Raises `msgspec.ValidationError`. The templates of a library are there for other workflows to call."""
        self.document, self.where, self.settings, self.is_workflow_template = (
            document,
            where,
            settings,
            is_workflow_template,
        )
        self.written = self.mapping_at(where)
        self.spec = parse(with_defaults(self.written), Spec)
        self.metadata = self.mapping_at(("metadata",) if len(where) == 1 else ("spec", "workflowMetadata"))
        self.host: SpecIndex = self  # The workflow whose variables the templates see.
        self.shelves: Mapping[
            WorkflowTemplateName, SpecIndex | str
        ] = {}  # What it refers to, or why that cannot be had.
        self.sites: list[TemplateSite] = []
        self.hooks = list(self._hooks(self.spec, where, None))
        self._by_place: dict[Location, TemplateSite | CallSite] = {}
        self.top = [self._site((*where, "templates", i), each, None) for i, each in enumerate(self.spec.templates)]
        self.named = {site.template.name: site for site in self.top}
        self._mark_reachable()

    def mapping_at(self, where: Location) -> dict[str, Any]:
        value = at(self.document, where)
        return value if isinstance(value, dict) else {}

    def place_of(self, where: Location) -> tuple[TemplateSite | None, CallSite | None]:
        """The innermost template around a field, and the step of that template, if it is in one."""
        for length in range(len(where), len(self.where) + 1, -1):
            if found := self._by_place.get(where[:length]):
                return (found, None) if isinstance(found, TemplateSite) else (found.site, found)
        return None, None

    def callee(self, use: CallSite) -> TemplateSite | None:
        """None if it is not known before the workflow runs."""
        if ref := use.step.template_ref:
            shelf = self.shelf_of(ref)
            return shelf.named.get(ref.template) if isinstance(shelf, SpecIndex) else None
        return use.inline or self.named.get(use.step.template)

    def shelf_of(self, ref: TemplateRef) -> "SpecIndex | str | None":
        return self.shelves.get(WorkflowTemplateName.of(ref.name, ref.cluster_scope))

    def knows(self, ref: TemplateRef) -> bool:
        return isinstance(self.shelf_of(ref), SpecIndex)

    @property
    def references(self) -> list[tuple[Location, TemplateRef]]:
        steps = ((use.where, use.step.template_ref) for site in self.sites for use in site.uses)
        hooks = ((site.where, site.hook.template_ref) for site in self.hooks)
        return [((*where, "templateRef"), ref) for where, ref in (*steps, *hooks) if ref]

    def fault(self, rule: LintRule, where: Location, message: str, fix: str) -> Finding:
        """For what Argo admits and trips over only when it gets there: an error unless nothing can get there."""
        site, _ = self.place_of(where)
        if site is None or site.reachable:
            return Finding(rule, where, message, fix)
        return Finding(rule, where, message + UNCALLED, fix, Severity.WARNING)

    def called_by(self, site: TemplateSite | None) -> list[str]:
        """The templates named by a template's steps and their hooks, or by the workflow."""
        if site is None:
            return [self.spec.entrypoint, *(hook.template for hook in hooks_of(self.spec).values())]
        hooks = [hook.template for use in site.uses for hook in hooks_of(use.step).values()]
        return [*(use.step.template for use in site.uses), *hooks]

    def _site(self, where: Location, template: Template, holder: CallSite | None) -> TemplateSite:
        written = self.mapping_at(where)
        others = [body for body in ARGO_BODIES if body not in BODIES and not is_empty(written.get(body))]
        site = self._by_place[where] = TemplateSite(where, template, written, [*template.bodies, *others], holder)
        self.sites.append(site)
        for path, group, step in _steps_of(template):
            use = CallSite((*where, *path), step, at(written, path) or {}, site, group)
            self._by_place[use.where] = site.named[step.name] = use
            site.uses.append(use)
            self.hooks += self._hooks(step, use.where, use)
            if step.inline:
                use.inline = self._site((*use.where, "inline"), step.inline, use)
        return site

    @staticmethod
    def _hooks(holder: Spec | Step, where: Location, use: CallSite | None) -> Iterator[HookSite]:
        for name, hook in hooks_of(holder).items():
            path = ("hooks", name) if hook is holder.hooks.get(name) else ("onExit",)
            yield HookSite((*where, *path), name, hook, use)

    def _mark_reachable(self) -> None:
        pending: list[TemplateSite | None] = [None]
        anything = self.is_workflow_template
        while pending and not anything:
            site = pending.pop()
            names = self.called_by(site)
            anything = any(OPEN in name for name in names)
            for called in [*map(self.named.get, names), *(use.inline for use in (site.uses if site else ()))]:
                if called and not called.reachable:
                    called.reachable = True
                    pending.append(called)
        for site in self.sites if anything else ():
            site.reachable = True


def at(value: Any, where: Location) -> Any:
    """None if there is nothing there."""
    try:
        for part in where:
            value = value[part]
    except (LookupError, TypeError):
        return None
    return value


def _steps_of(template: Template) -> Iterator[tuple[Location, int, Step]]:
    for group, steps in enumerate(template.steps or ()):
        for index, step in enumerate(steps):
            yield ("steps", group, index), group, step
    for index, task in enumerate(template.dag.tasks if template.dag else ()):
        yield ("dag", "tasks", index), 0, task
