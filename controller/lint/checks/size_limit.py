"""Finds specs that are sure to grow past a limit on size, which is quicker to say now than to find out."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.engine.core import size_limits
from tiphys.controller.engine.errors import AUTHOR_ERRORS
from tiphys.controller.engine.spec.loop_items import MAX_ITEMS, ends_of
from tiphys.controller.engine.spec.template_defaults import count_templates
from tiphys.controller.expressions.tags import replace_tags
from tiphys.controller.lint.analysis.spec_index import CallSite, SpecIndex, TemplateSite
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplates, reachable_templates
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.spec.workflow import Step

_MAX_CALL_DEPTH = 100


def check_defaults_size(
    spec: dict[str, Any], where: FieldPath, workflow_templates: WorkflowTemplates | None
) -> Iterator[Finding]:
    """`templateDefaults` is copied into every template, so this must run before anything makes the copies."""
    if defaults := spec.get("templateDefaults"):
        count = sum(map(count_templates, (spec, *reachable_templates(spec, workflow_templates or {}).values())))
        if (size := size_of(defaults) * count) > size_limits.MAX_DEFAULTS_BYTES:
            message = f"its copies in {count} templates take {size >> 20} MiB"
            message += f", and may take at most {size_limits.MAX_DEFAULTS_BYTES >> 20} MiB"
            fix = "set it only where it is needed"
            yield Finding(LintRule.INVALID_VALUE, (*where, "templateDefaults"), message, fix)


def check_node_count(spec_index: SpecIndex) -> Iterator[Finding]:
    entry = None if spec_index.is_workflow_template else spec_index.sites_by_name.get(spec_index.spec.entrypoint)
    if entry and (count := _fewest_nodes(spec_index, entry, {}, 0)) > size_limits.MAX_NODES:
        limit = size_limits.MAX_NODES
        message = f"its loops come to {count} nodes or more, and a workflow may have at most {limit} nodes"
        yield Finding(LintRule.INVALID_VALUE, entry.where, message, "split it into several workflows")


def _fewest_nodes(spec_index: SpecIndex, site: TemplateSite | None, known: dict[TemplateSite, int], depth: int) -> int:
    """A lower bound, if every step succeeds. Whatever may be skipped, cached or left out is not counted."""
    if site is None or depth > _MAX_CALL_DEPTH or site.template.memoize:
        return 1
    if site not in known:
        known[site] = 1  # For a template that calls itself.
        for call in filter(_is_sure_to_run, site.calls):
            each = _fewest_nodes(spec_index, spec_index.callee(call), known, depth + 1)
            known[site] = min(known[site] + _fewest_items(spec_index, call.step) * each, 10**12)
    return known[site]


def _is_sure_to_run(call: CallSite) -> bool:
    dag = call.site.template.dag
    return not (call.step.when or call.written.get("depends") or (dag and dag.target))


def _fewest_items(spec_index: SpecIndex, step: Step) -> int:
    """0 for a loop that only the run can count, or that is too long by itself, since that fails only its step."""
    given = {f"workflow.parameters.{each.name}": each.value for each in spec_index.spec.arguments.parameters}
    if (sequence := step.with_sequence) and (sequence.count, sequence.end) != (None, None):
        with contextlib.suppress(*AUTHOR_ERRORS):
            ends = ends_of(sequence, lambda text: replace_tags(text, given.get))
            if ends and abs(ends[1] - ends[0]) < MAX_ITEMS:
                return abs(ends[1] - ends[0]) + 1
    return len(step.with_items) if step.loops else 1
