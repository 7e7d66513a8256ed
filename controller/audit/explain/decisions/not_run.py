"""The steps, tasks and hooks that the spec has and the run has not, and why."""

from collections.abc import Iterator
from dataclasses import dataclass

from tiphys.controller.audit.explain.decisions import spec_lookup
from tiphys.controller.audit.explain.decisions.index import Chronicle
from tiphys.controller.audit.explain.decisions.narrate import details_for, inferred
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences.wording import ENDED, counted
from tiphys.controller.engine.spec.compiled import CompiledTemplate
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.names import EXIT_HOOK, hook_name
from tiphys.controller.model.phases import NEVER_RAN, NodeType
from tiphys.controller.model.spec.workflow import hooks_of
from tiphys.controller.model.state.workflow import Node


@dataclass(frozen=True, slots=True)
class Absence:
    name: str  # The full name that it would have had.
    display_name: str
    holder: str  # The node that it would have been a hook or a member of, which may be absent too.
    hook: str = ""
    step: str = ""


@dataclass(frozen=True, slots=True)
class Reason:
    link: Link
    rests_on: e.Entry | str | None = None  # An event, or the node whose outcome or wait carries the chain on.


def absences_in(chronicle: Chronicle) -> Iterator[Absence]:
    opened = set[CompiledTemplate]()  # Each template that never ran is opened once, since templates may recurse.
    for node in chronicle.state.nodes.values():
        for hook in spec_lookup.hooks_on(chronicle, node):
            if not chronicle.about(hook_name(node.name, hook)):
                yield _hook(node.name, node.display_name, hook)
        if node.type in (NodeType.STEPS, NodeType.DAG):
            compiled_template = spec_lookup.compiled_template_of(chronicle, node)
            yield from _members(
                chronicle, node.name, compiled_template, node.position.workflow_template, reached(node), opened
            )
        elif (
            node.type is NodeType.SKIPPED
            and (compiled_template := spec_lookup.compiled_template_of(chronicle, node)) not in opened
        ):
            yield from _members(chronicle, node.name, compiled_template, node.position.workflow_template, set(), opened)


def reached(node: Node) -> set[str]:
    groups = node.members if node.type is NodeType.STEPS else [node]
    return {member.position.step for group in groups for member in group.members}


def unreached(chronicle: Chronicle, node: Node) -> list[str]:
    compiled_template, steps = spec_lookup.compiled_template_of(chronicle, node), reached(node)
    return [step for step in compiled_template.steps if step not in steps] if compiled_template else []


def _hook(holder: str, display_name: str, hook: str) -> Absence:
    return Absence(hook_name(holder, hook), hook_name(display_name, hook), holder, hook=hook)


def _members(
    chronicle: Chronicle,
    holder: str,
    compiled_template: CompiledTemplate | None,
    workflow_template: str,
    steps_reached: set[str],
    opened: set[CompiledTemplate],
) -> Iterator[Absence]:
    if compiled_template is None:
        return
    opened.add(compiled_template)
    for step in compiled_template.steps.values():
        if step.name not in steps_reached:
            name = (
                f"{holder}.{step.name}"
                if compiled_template.template.dag
                else f"{holder}[{compiled_template.group_of[step.name]}].{step.name}"
            )
            yield Absence(name, step.name, holder, step=step.name)
            yield from (_hook(name, step.name, hook) for hook in hooks_of(step))
            inner, its_workflow_template = spec_lookup.called_by(chronicle, compiled_template, workflow_template, step)
            if inner not in opened:
                yield from _members(chronicle, name, inner, its_workflow_template, set(), opened)


def reason_for(chronicle: Chronicle, absence: Absence) -> Reason:
    holder = chronicle.state.nodes.get(absence.holder)
    if holder and absence.hook:
        return hook_reason(chronicle, holder, absence.hook)
    if holder is None or holder.type is NodeType.SKIPPED:
        entry = chronicle.outcome(absence.holder) or chronicle.at(chronicle.state.version)
        text = f"{absence.name} belongs to {chronicle.label(absence.holder)}, which has not run"
        return Reason(inferred(entry, absence.name, text), absence.holder)
    text, rests_on = _member_reason(chronicle, holder, absence.step)
    entry = chronicle.outcome(holder.name) or chronicle.start(holder)
    return Reason(inferred(entry, absence.name, f"{absence.display_name} {text}"), rests_on)


def _member_reason(chronicle: Chronicle, holder: Node, step: str) -> tuple[str, str | None]:
    compiled_template, label = spec_lookup.compiled_template_of(chronicle, holder), chronicle.label(holder.name)
    assert compiled_template, "its absent steps were read from it"
    if dag := compiled_template.template.dag:
        targets = (dag.target if holder.target is None else holder.target).split()
        if (
            targets
            and compiled_template.steps.keys() >= set(targets)
            and step not in compiled_template.graph.with_ancestors(targets)
        ):
            return f"does not run, because the dag.target of {label}, {' '.join(targets)}, does not need it", None
    if holder.caller.memo and holder.caller.memo.hit:
        return f"never started, because {label} took its outputs from a cache", holder.name
    if holder.finished:
        return f"never started, because {label} {ENDED[holder.phase]} before it came to it", holder.name
    if dag and not (compiled_template.template.fail_fast and holder.failed_within):
        before = (f"{holder.name}.{task}" for task in compiled_template.graph.dependencies[step])
        if unsettled := [
            name for name in before if name not in chronicle.state.nodes or not chronicle.state.nodes[name].settled
        ]:
            return f"has not started, because it depends on {chronicle.labels(unsettled)}", unsettled[0]
    return f"has not started, because {label} has not come to it", holder.name


def hook_reason(chronicle: Chronicle, node: Node, hook: str) -> Reason:
    name, state = hook_name(node.name, hook), chronicle.state
    owner = "the workflow's entrypoint" if node is state.root else chronicle.label(node.name)
    is_over = state.finished or node.settled
    head = f"The hook {hook_name(chronicle.label(node.name), hook)} {'did not run' if is_over else 'has not run'}"
    latest = chronicle.outcome(node.name) or chronicle.start(node)
    if evaluations := chronicle.evaluations(node.name, f"hooks.{hook}"):
        last = evaluations[-1]
        verdict = "could not be evaluated" if getattr(last.event, "error", "") else "was false"
        times = f", the last of {counted(len(evaluations), 'time')} that it was tried" if len(evaluations) > 1 else ""
        link = inferred(last, name, f"{head}: its expression {verdict}{times}", details_for(chronicle, last))
        return Reason(link, chronicle.at(getattr(last.event, "cause", 1)))
    if node.phase in NEVER_RAN:
        return Reason(inferred(latest, name, f"{head}, because {owner} {ENDED[node.phase]}"), latest)
    if node.parent and node.parent.is_kept:
        text = f"{head}: {chronicle.label(node.parent.name)} had already ended, and nothing new starts in there"
        return Reason(inferred(chronicle.opening, name, text), chronicle.opening)
    if hook == EXIT_HOOK and state.controls.shutdown == "Terminate":
        edit = chronicle.setter_of("shutdown", state.version)
        return Reason(
            inferred(edit, name, f"{head}, because the workflow was terminated, which skips exit handlers"), edit
        )
    if ending := chronicle.outcome(WORKFLOW):
        return Reason(inferred(ending, name, f"{head}, because the workflow ended before it was due"), ending)
    return Reason(inferred(latest, name, f"{head}: it waits until {owner} and its other hooks have ended"), node.name)
