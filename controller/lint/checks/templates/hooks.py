"""Hooks that will not run when their authors expect."""

from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import quoted
from tiphys.controller.lint.analysis.partial_eval import can_hold
from tiphys.controller.lint.analysis.spec_index import HookSite, SpecIndex
from tiphys.controller.model.names import EXIT_HOOK

_AT_EXIT = ("Succeeded", "Failed", "Error")
_OF_A_WORKFLOW = ("Pending", "Running", *_AT_EXIT)
_OF_A_STEP = (*_OF_A_WORKFLOW, "Skipped")


def check_hooks(spec_index: SpecIndex) -> Iterator[Finding]:
    for site in spec_index.hooks:
        holder = site.use.step if site.use else spec_index.spec
        if site.name == EXIT_HOOK and holder.on_exit and EXIT_HOOK in holder.hooks:
            where = (*site.where[:-1], "hooks", EXIT_HOOK)
            yield warning(LintRule.HOOK_NEVER_RUNS, where, "onExit takes the place of this hook", "remove one of the two")
        elif site.hook.expression:
            yield from _check_expression(site)


def _check_expression(site: HookSite) -> Iterator[Finding]:
    source, where, use = site.hook.expression, (*site.where, "expression"), site.use
    owner = ("tasks" if use.site.body == "dag" else "steps", use.step.name) if use else ("workflow",)
    phases = _AT_EXIT if site.name == EXIT_HOOK else _OF_A_STEP if use else _OF_A_WORKFLOW
    if not can_hold(source, (*owner, "status"), phases):
        message = f"{quoted(source)} can never be true, so the hook never runs"
        yield warning(LintRule.HOOK_NEVER_RUNS, where, message, f"here {'.'.join(owner)}.status is one of {', '.join(phases)}")
    elif use is None and site.name == EXIT_HOOK:
        message = (
            f"Tiphys runs this exit hook only when {quoted(source)}; Argo ignores the expression and always runs it"
        )
        fix = "for the same result on both, move the test into a 'when' on a step of the hook's template"
        yield warning(LintRule.EXIT_HOOK_EXPRESSION, where, message, fix)
