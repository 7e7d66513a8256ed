"""What the admitted spec says of a node. It names limits and hooks; no outcome is taken from it."""

import functools

import msgspec

from tiphys.controller.audit.explain.decisions.index import Chronicle
from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.spec.compiled import CompiledSpec, CompiledTemplate
from tiphys.controller.model.names import EXIT_HOOK, workflow_template_key
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.spec.workflow import Hook, RetryStrategy, Step, hooks_of
from tiphys.controller.model.state.workflow import Node


@functools.lru_cache(maxsize=8)
def program_of(chronicle: Chronicle) -> CompiledSpec | None:
    """None for a spec that was refused, or that has fields from a newer release."""
    state = chronicle.state
    try:
        return None if state.workflow.errors else CompiledSpec(state.workflow.spec, state.workflow_templates)
    except msgspec.ValidationError:
        return None


def compiled_template_of(chronicle: Chronicle, node: Node | None) -> CompiledTemplate | None:
    compiled_spec = program_of(chronicle)
    try:
        return compiled_spec.compiled_template_of(node) if compiled_spec and node else None
    except (SpecError, msgspec.ValidationError):
        return None


def step_of(chronicle: Chronicle, node: Node) -> Step | None:
    compiled_template = compiled_template_of(chronicle, node.boundary)
    return compiled_template.steps.get(node.position.step) if compiled_template else None


def default_strategy(chronicle: Chronicle) -> RetryStrategy | None:
    if (compiled_spec := program_of(chronicle)) is None:
        return None
    defaults = compiled_spec.spec.template_defaults
    return (defaults and defaults.retry_strategy) or compiled_spec.spec.retry_strategy


def strategy_of(chronicle: Chronicle, retry: Node) -> RetryStrategy | None:
    compiled_template = compiled_template_of(chronicle, retry)
    return (compiled_template.template.retry_strategy or default_strategy(chronicle)) if compiled_template else None


def hooks_on(chronicle: Chronicle, node: Node) -> dict[str, Hook]:
    if node is chronicle.state.root:
        return hooks_of(compiled_spec.spec) if (compiled_spec := program_of(chronicle)) else {}
    if node.is_attempt or (step := step_of(chronicle, node)) is None:
        return {}
    if node.type is NodeType.TASK_GROUP:  # Its items have the exit handlers, and it has the rest.
        return {name: hook for name, hook in hooks_of(step).items() if name != EXIT_HOOK}
    is_task_item = node.parent is not None and node.parent.type is NodeType.TASK_GROUP
    return {name: hook for name, hook in hooks_of(step).items() if name == EXIT_HOOK or not is_task_item}


def called_by(
    chronicle: Chronicle, compiled_template: CompiledTemplate, workflow_template: str, step: Step
) -> tuple[CompiledTemplate | None, str]:
    """The template that a step would run, and the library that has it. `library` has the step's own."""
    compiled_spec, name = program_of(chronicle), step.template
    if reference := step.template_ref:
        workflow_template, name = workflow_template_key(reference.name, reference.cluster_scope), reference.template
    try:
        return compiled_template.inlines.get(step.name) or (
            compiled_spec.shelf(workflow_template).get(name) if compiled_spec else None
        ), workflow_template
    except msgspec.ValidationError:
        return None, workflow_template
