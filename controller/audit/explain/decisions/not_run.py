"""Why a step, task or hook that is in the spec has not run."""

from collections.abc import Iterator
from dataclasses import dataclass

from tiphys.controller.audit.explain import spec_lookup
from tiphys.controller.audit.explain.decisions.narrate import details_for, inferred_link
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex
from tiphys.controller.engine.spec.compiled import CompiledTemplate
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.names import EXIT_HOOK, hook_name
from tiphys.controller.model.phases import NEVER_RAN, NodeType
from tiphys.controller.model.spec.workflow import hooks_of
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import PHASE_VERBS, counted


@dataclass(frozen=True, slots=True)
class AbsentNode:
    """A step, task or hook that the spec has, but that no event mentions."""

    name: str  # The full name that it would have had.
    display_name: str
    parent: str  # The node that it would have been a hook or a member of, which may be absent too.
    hook: str = ""
    step: str = ""


@dataclass(frozen=True, slots=True)
class NotRunReason:
    """Why a node is absent."""

    link: Link
    rests_on: e.Entry | str | None = None  # An event, or the node whose outcome or wait continues the chain.


def absent_nodes(index: RunIndex) -> Iterator[AbsentNode]:
    visited = set[CompiledTemplate]()  # A template that never ran is listed once, since templates may recurse.
    for node in index.state.nodes.values():
        for hook in spec_lookup.hooks_on(index, node):
            if not index.entries_about(hook_name(node.name, hook)):
                yield _hook(node.name, node.display_name, hook)
        if node.type not in (NodeType.STEPS, NodeType.DAG, NodeType.SKIPPED):
            continue
        compiled_template = spec_lookup.compiled_template_of(index, node)
        workflow_template = node.position.workflow_template
        if node.type is not NodeType.SKIPPED:
            yield from _members(index, node.name, compiled_template, workflow_template, _reached_steps(node), visited)
        elif compiled_template not in visited:
            yield from _members(index, node.name, compiled_template, workflow_template, set(), visited)


def _reached_steps(node: Node) -> set[str]:
    groups = node.members if node.type is NodeType.STEPS else [node]
    return {member.position.step for group in groups for member in group.members}


def unreached_steps(index: RunIndex, node: Node) -> list[str]:
    compiled_template = spec_lookup.compiled_template_of(index, node)
    steps = _reached_steps(node)
    return [step for step in compiled_template.steps if step not in steps] if compiled_template else []


def _hook(parent: str, display_name: str, hook: str) -> AbsentNode:
    return AbsentNode(hook_name(parent, hook), hook_name(display_name, hook), parent, hook=hook)


def _members(
    index: RunIndex,
    parent: str,
    compiled_template: CompiledTemplate | None,
    workflow_template: str,
    steps_reached: set[str],
    visited: set[CompiledTemplate],
) -> Iterator[AbsentNode]:
    if compiled_template is None:
        return
    visited.add(compiled_template)
    for step in compiled_template.steps.values():
        if step.name not in steps_reached:
            group = "" if compiled_template.template.dag else f"[{compiled_template.group_of[step.name]}]"
            name = f"{parent}{group}.{step.name}"
            yield AbsentNode(name, step.name, parent, step=step.name)
            yield from (_hook(name, step.name, hook) for hook in hooks_of(step))
            inner, its_workflow_template = spec_lookup.called_by(index, compiled_template, workflow_template, step)
            if inner not in visited:
                yield from _members(index, name, inner, its_workflow_template, set(), visited)


def reason_for(index: RunIndex, absent: AbsentNode) -> NotRunReason:
    parent = index.state.nodes.get(absent.parent)
    if parent and absent.hook:
        return hook_reason(index, parent, absent.hook)
    if parent is None or parent.type is NodeType.SKIPPED:
        entry = index.outcome_of(absent.parent) or index.entry_at(index.state.version)
        text = f"{absent.name} belongs to {index.label(absent.parent)}, which has not run"
        return NotRunReason(inferred_link(entry, absent.name, text), absent.parent)
    text, rests_on = _member_reason(index, parent, absent.step)
    entry = index.outcome_of(parent.name) or index.start_of(parent)
    return NotRunReason(inferred_link(entry, absent.name, f"{absent.display_name} {text}"), rests_on)


def _has_graph(compiled_template: CompiledTemplate) -> bool:
    """A `depends` may not parse, or may have been redacted."""
    try:
        return bool(compiled_template.template.dag and compiled_template.graph)
    except ExpressionError:
        return False


def _member_reason(index: RunIndex, parent: Node, step: str) -> tuple[str, str | None]:
    compiled_template = spec_lookup.compiled_template_of(index, parent)
    label = index.label(parent.name)
    assert compiled_template, "its absent steps were read from it"
    dag = compiled_template.template.dag if _has_graph(compiled_template) else None
    if dag:
        targets = (dag.target if parent.target is None else parent.target).split()
        are_known = targets and compiled_template.steps.keys() >= set(targets)
        if are_known and step not in compiled_template.graph.with_ancestors(targets):
            return f"does not run, because the dag.target of {label}, {' '.join(targets)}, does not need it", None
    if parent.caller.memo and parent.caller.memo.hit:
        return f"never started, because {label} took its outputs from a cache", parent.name
    if parent.finished:
        return f"never started, because {label} {PHASE_VERBS[parent.phase]} before it came to it", parent.name
    if dag and not (compiled_template.template.fail_fast and parent.failed_within):
        nodes = index.state.nodes
        dependencies = (f"{parent.name}.{task}" for task in compiled_template.graph.dependencies[step])
        if unsettled := [name for name in dependencies if name not in nodes or not nodes[name].settled]:
            return f"has not started, because it depends on {index.labels(unsettled)}", unsettled[0]
    return f"has not started, because {label} has not come to it", parent.name


def hook_reason(index: RunIndex, node: Node, hook: str) -> NotRunReason:
    name = hook_name(node.name, hook)
    state = index.state
    owner = "the workflow's entrypoint" if node is state.root else index.label(node.name)
    is_over = state.finished or node.settled
    head = f"The hook {hook_name(index.label(node.name), hook)} {'did not run' if is_over else 'has not run'}"
    latest = index.outcome_of(node.name) or index.start_of(node)
    if evaluations := index.evaluations(node.name, f"hooks.{hook}"):
        last = evaluations[-1]
        verdict = "could not be evaluated" if getattr(last.event, "error", "") else "was false"
        times = f", the last of {counted(len(evaluations), 'time')} that it was tried" if len(evaluations) > 1 else ""
        link = inferred_link(last, name, f"{head}: its expression {verdict}{times}", details_for(index, last))
        return NotRunReason(link, index.entry_at(getattr(last.event, "cause", 1)))
    if node.phase in NEVER_RAN:
        return NotRunReason(inferred_link(latest, name, f"{head}, because {owner} {PHASE_VERBS[node.phase]}"), latest)
    if node.parent and node.parent.is_kept:
        text = f"{head}: {index.label(node.parent.name)} had already ended, and nothing new starts in there"
        return NotRunReason(inferred_link(index.first_entry, name, text), index.first_entry)
    if hook == EXIT_HOOK and state.controls.shutdown == "Terminate":
        edit = index.last_change_of("shutdown", state.version)
        text = f"{head}, because the workflow was terminated, which skips exit handlers"
        return NotRunReason(inferred_link(edit, name, text), edit)
    if ending := index.outcome_of(WORKFLOW):
        text = f"{head}, because the workflow ended before it was due"
        return NotRunReason(inferred_link(ending, name, text), ending)
    text = f"{head}: it waits until {owner} and its other hooks have ended"
    return NotRunReason(inferred_link(latest, name, text), node.name)
