"""Looking up a node's template, retryStrategy and hooks in the admitted spec. Outcomes come only from events."""

import functools

import msgspec

from tiphys.controller.audit.explain.run_index import RunIndex
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.spec.compiled import CompiledSpec, CompiledTemplate
from tiphys.controller.model.names import EXIT_HOOK, workflow_template_key
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.spec.workflow import Hook, RetryStrategy, Step, hooks_of
from tiphys.controller.model.state.workflow import Node


@functools.lru_cache(maxsize=8)
def compiled_spec_of(index: RunIndex) -> CompiledSpec | None:
    """None for a spec that was refused, or that has fields from a newer release."""
    state = index.state
    try:
        return None if state.workflow.errors else CompiledSpec(state.workflow.spec, state.workflow_templates)
    except msgspec.ValidationError:
        return None


def compiled_template_of(index: RunIndex, node: Node | None) -> CompiledTemplate | None:
    compiled_spec = compiled_spec_of(index)
    try:
        return compiled_spec.compiled_template_of(node) if compiled_spec and node else None
    except (SpecError, msgspec.ValidationError):
        return None


def step_of(index: RunIndex, node: Node) -> Step | None:
    compiled_template = compiled_template_of(index, node.boundary)
    return compiled_template.steps.get(node.position.step) if compiled_template else None


def default_strategy(index: RunIndex) -> RetryStrategy | None:
    if (compiled_spec := compiled_spec_of(index)) is None:
        return None
    defaults = compiled_spec.spec.template_defaults
    return (defaults and defaults.retry_strategy) or compiled_spec.spec.retry_strategy


def strategy_of(index: RunIndex, retry: Node) -> RetryStrategy | None:
    compiled_template = compiled_template_of(index, retry)
    return (compiled_template.template.retry_strategy or default_strategy(index)) if compiled_template else None


def hooks_on(index: RunIndex, node: Node) -> dict[str, Hook]:
    if node is index.state.root:
        compiled_spec = compiled_spec_of(index)
        return hooks_of(compiled_spec.spec) if compiled_spec else {}
    if node.is_attempt or (step := step_of(index, node)) is None:
        return {}
    if node.type is NodeType.TASK_GROUP:  # Its items have the exit handlers, and it has the rest.
        return {name: hook for name, hook in hooks_of(step).items() if name != EXIT_HOOK}
    is_task_item = node.parent is not None and node.parent.type is NodeType.TASK_GROUP
    return {name: hook for name, hook in hooks_of(step).items() if name == EXIT_HOOK or not is_task_item}


def called_by(
    index: RunIndex, compiled_template: CompiledTemplate, workflow_template: str, step: Step
) -> tuple[CompiledTemplate | None, str]:
    """The template that a step would run, and the WorkflowTemplate that holds it. The arguments are the caller's."""
    compiled_spec = compiled_spec_of(index)
    name = step.template
    if reference := step.template_ref:
        workflow_template = workflow_template_key(reference.name, reference.cluster_scope)
        name = reference.template
    try:
        called = compiled_template.inlines.get(step.name)
        if called is None and compiled_spec:
            called = compiled_spec.templates_in(workflow_template).get(name)
    except msgspec.ValidationError:
        called = None
    return called, workflow_template
