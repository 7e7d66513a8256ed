"""Deciding `ttlStrategy`, `podGC` and `artifactGC`. The runtime does the deleting."""

import contextlib
from collections.abc import Iterator

import msgspec

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.nodes.artifacts import substitute_leniently
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.model import artifacts
from tiphys.controller.model.events import operations
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.workflow import CleanUpPlanned, WorkflowLabelled
from tiphys.controller.model.names import ARTIFACT_FINALIZER, COMPLETED_LABEL, PHASE_LABEL
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import PodGcPlan
from tiphys.controller.model.spec.base import Kubernetes
from tiphys.controller.model.spec.merge import merged
from tiphys.controller.model.spec.workflow import PodGc, TtlStrategy, parse
from tiphys.controller.model.times import SECOND


def artifact_deletions(ctx: DecisionContext) -> Iterator[operations.Operation]:
    state = ctx.state
    if ctx.compiled_spec.collects_artifacts and (due := list(_to_collect(ctx, "OnWorkflowCompletion"))):
        if artifacts.kind_of(repository := state.workflow.repository):  # An adopted workflow may have lost its own.
            due = [artifacts.located(each, repository) for each in due]
        yield operations.DeleteArtifacts(tuple(due))


def _to_collect(ctx: DecisionContext, *strategies: str) -> Iterator[artifacts.Artifact]:
    """What its own pods saved, each with its whole policy, which what Argo's pods saved does not carry."""
    state = ctx.state
    default = substitute_leniently(Scope(ctx), to_plain(ctx.compiled_spec.spec.artifact_gc or {}))
    for node in state.nodes.values():
        is_own = node.type is NodeType.POD and not node.is_cached
        for each in node.outputs.artifacts if node.outputs and is_own else ():
            policy = merged(default, each.get("artifactGC", {}))
            key = artifacts.key_of(each)
            if policy.get("strategy") in strategies and key and key not in state.deleted_artifacts:
                yield each | {"artifactGC": policy}


def update_finalizer(ctx: DecisionContext) -> None:
    """A finished workflow keeps the artifact finalizer only if its deletion has artifacts to delete."""
    state = ctx.state
    if state.finalizers or ctx.compiled_spec.collects_artifacts:
        is_held = any(_to_collect(ctx, "OnWorkflowCompletion", "OnWorkflowDeletion"))
        if is_held != bool(state.finalizers):
            labelled = WorkflowLabelled(state.labels, state.annotations, (ARTIFACT_FINALIZER,) if is_held else ())
            ctx.emit(Rule.WORKFLOW_METADATA if is_held else Rule.HOUSEKEEPING_NOTHING_LEFT, labelled)


def plan_ttl(ctx: DecisionContext, phase: Phase) -> None:
    """For a workflow that is invalid or abandoned, whose spec as a whole may not be readable."""
    spec, seconds = ctx.state.workflow.spec, None
    if isinstance(spec, dict):
        with contextlib.suppress(msgspec.ValidationError, RecursionError):
            seconds = seconds_to_live(parse(spec.get("ttlStrategy"), TtlStrategy), phase)
    if seconds is not None:
        ctx.emit(Rule.HOUSEKEEPING_LATER, _ttl_plan(ctx, phase, seconds))


def _ttl_plan(ctx: DecisionContext, phase: Phase, seconds: int) -> CleanUpPlanned:
    selector = ctx.state.workflow.settings.archive_selector
    labels = ctx.state.workflow.labels | ctx.state.labels | {PHASE_LABEL: phase, COMPLETED_LABEL: "true"}
    awaits_archive = selector is not None and selects(selector, labels)
    return CleanUpPlanned(ctx.now + seconds * SECOND, awaits_archive=awaits_archive)


def plan_clean_up(ctx: DecisionContext, phase: Phase) -> None:
    """Log when the finished Workflow is to be deleted, and when its pods are."""
    spec = ctx.compiled_spec.spec
    plan = CleanUpPlanned()
    if spec.ttl_strategy and (seconds := seconds_to_live(spec.ttl_strategy, phase)) is not None:
        plan = _ttl_plan(ctx, phase, seconds)
    due = ("OnWorkflowCompletion", "OnWorkflowSuccess") if phase is Phase.SUCCEEDED else ("OnWorkflowCompletion",)
    if (gc := spec.pod_gc) and gc.strategy in due:
        plan.pods_at = ctx.now + pod_gc_delay(ctx, gc)
    if plan != CleanUpPlanned():
        ctx.emit(Rule.HOUSEKEEPING_LATER, plan)


def seconds_to_live(ttl: TtlStrategy, phase: str) -> int | None:
    own = {"Succeeded": ttl.seconds_after_success, "Failed": ttl.seconds_after_failure}.get(phase)
    seconds = ttl.seconds_after_completion if own is None else own
    return None if seconds is None else min(max(seconds, 0), 1 << 32)


def pod_gc_plan(ctx: DecisionContext, labels: dict[str, str]) -> PodGcPlan | None:
    gc = ctx.compiled_spec.spec.pod_gc
    if gc is None or not gc.strategy or not selects(gc.label_selector or {}, labels):
        return None
    return PodGcPlan(gc.strategy, pod_gc_delay(ctx, gc))


def pod_gc_delay(ctx: DecisionContext, gc: PodGc) -> int:
    """As in Argo, a delay that is missing, negative or malformed is the controller's."""
    if not gc.delete_delay_duration.startswith("-"):
        with contextlib.suppress(SpecError):
            return duration(gc.delete_delay_duration, "podGC.deleteDelayDuration")
    return ctx.state.workflow.settings.pod_gc_delay


def selects(selector: Kubernetes, labels: dict[str, str]) -> bool:
    """Whether a Kubernetes label selector matches the labels."""

    def holds(term: Kubernetes) -> bool:
        key = term.get("key", "")
        operator = term.get("operator")
        if operator in ("Exists", "DoesNotExist"):
            return key in labels if operator == "Exists" else key not in labels
        is_listed = labels.get(key) in (term.get("values") or ())
        return is_listed if operator == "In" else not is_listed

    wanted = selector.get("matchLabels") or {}
    return wanted.items() <= labels.items() and all(map(holds, selector.get("matchExpressions") or ()))
