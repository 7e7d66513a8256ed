"""Warns of hooks that will not run when their authors expect."""

from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.lint.analysis.partial_eval import can_be_true
from tiphys.controller.lint.analysis.spec_index import HookSite, SpecIndex
from tiphys.controller.model.names import EXIT_HOOK

_EXIT_PHASES = ("Succeeded", "Failed", "Error")
_WORKFLOW_PHASES = ("Pending", "Running", *_EXIT_PHASES)
_STEP_PHASES = (*_WORKFLOW_PHASES, "Skipped")


def check_hooks(spec_index: SpecIndex) -> Iterator[Finding]:
    for site in spec_index.hooks:
        owner = site.call.step if site.call else spec_index.spec
        if site.name == EXIT_HOOK and owner.on_exit and EXIT_HOOK in owner.hooks:
            where = (*site.where[:-1], "hooks", EXIT_HOOK)
            message = "onExit takes the place of this hook"
            yield warning(LintRule.HOOK_NEVER_RUNS, where, message, "remove one of the two")
        elif site.hook.expression:
            yield from _check_expression(site)


def _check_expression(site: HookSite) -> Iterator[Finding]:
    source = site.hook.expression
    where = (*site.where, "expression")
    call = site.call
    owner: tuple[str, ...] = ("workflow",)
    phases: tuple[str, ...] = _WORKFLOW_PHASES
    if call:
        owner = ("tasks" if call.site.body == "dag" else "steps", call.step.name)
        phases = _STEP_PHASES
    if site.name == EXIT_HOOK:
        phases = _EXIT_PHASES
    if not can_be_true(source, (*owner, "status"), phases):
        message = f"{quoted(source)} can never be true, so the hook never runs"
        fix = f"here {'.'.join(owner)}.status is one of {', '.join(phases)}"
        yield warning(LintRule.HOOK_NEVER_RUNS, where, message, fix)
    elif call is None and site.name == EXIT_HOOK:
        message = (
            f"Tiphys runs this exit hook only when {quoted(source)}; Argo ignores the expression and always runs it"
        )
        fix = "for the same result on both, move the test into a 'when' on a step of the hook's template"
        yield warning(LintRule.EXIT_HOOK_EXPRESSION, where, message, fix)
