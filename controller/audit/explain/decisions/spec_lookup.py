"""What the admitted spec says of a node. It names limits and hooks; no outcome is taken from it."""

import functools

import msgspec

from tiphys.controller.audit.explain.decisions.index import Chronicle
from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.spec.compiled import Program, Routine
from tiphys.controller.model.names import EXIT_HOOK, library_of
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.spec.workflow import Hook, RetryStrategy, Step, hooks_of
from tiphys.controller.model.state.workflow import Node


@functools.lru_cache(maxsize=8)
def program_of(chronicle: Chronicle) -> Program | None:
    """None for a spec that was refused, or that has fields from a newer release."""
    state = chronicle.state
    try:
        return None if state.workflow.errors else Program(state.workflow.spec, state.library)
    except msgspec.ValidationError:
        return None


def routine_of(chronicle: Chronicle, node: Node | None) -> Routine | None:
    program = program_of(chronicle)
    try:
        return program.routine_of(node) if program and node else None
    except (SpecError, msgspec.ValidationError):
        return None


def step_of(chronicle: Chronicle, node: Node) -> Step | None:
    routine = routine_of(chronicle, node.boundary)
    return routine.steps.get(node.place.step) if routine else None


def default_strategy(chronicle: Chronicle) -> RetryStrategy | None:
    if (program := program_of(chronicle)) is None:
        return None
    defaults = program.spec.template_defaults
    return (defaults and defaults.retry_strategy) or program.spec.retry_strategy


def strategy_of(chronicle: Chronicle, retry: Node) -> RetryStrategy | None:
    routine = routine_of(chronicle, retry)
    return (routine.template.retry_strategy or default_strategy(chronicle)) if routine else None


def hooks_on(chronicle: Chronicle, node: Node) -> dict[str, Hook]:
    if node is chronicle.state.root:
        return hooks_of(program.spec) if (program := program_of(chronicle)) else {}
    if node.is_attempt or (step := step_of(chronicle, node)) is None:
        return {}
    if node.type is NodeType.TASK_GROUP:  # Its items have the exit handlers, and it has the rest.
        return {name: hook for name, hook in hooks_of(step).items() if name != EXIT_HOOK}
    is_task_item = node.parent is not None and node.parent.type is NodeType.TASK_GROUP
    return {name: hook for name, hook in hooks_of(step).items() if name == EXIT_HOOK or not is_task_item}


def called_by(chronicle: Chronicle, routine: Routine, library: str, step: Step) -> tuple[Routine | None, str]:
    """The template that a step would run, and the library that has it. `library` has the step's own."""
    program, name = program_of(chronicle), step.template
    if reference := step.template_ref:
        library, name = library_of(reference.name, reference.cluster_scope), reference.template
    try:
        return routine.inlines.get(step.name) or (program.shelf(library).get(name) if program else None), library
    except msgspec.ValidationError:
        return None, library
