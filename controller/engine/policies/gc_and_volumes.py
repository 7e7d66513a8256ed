"""What a workflow sets up before its first node and clears away after its last, and what is left for later."""

import contextlib
from collections.abc import Iterator

import msgspec

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.nodes.artifacts import leniently
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.model import artifacts
from tiphys.controller.model.events import operations
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import CleanUpPlanned, WorkflowLabelled
from tiphys.controller.model.names import ARTIFACT_FINALIZER, COMPLETED_LABEL, PHASE_LABEL, WORKFLOW_LABEL
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import PodGcPlan
from tiphys.controller.model.spec.base import Kubernetes
from tiphys.controller.model.spec.workflow import PodGc, TtlStrategy, parse
from tiphys.controller.model.times import SECOND


def set_up(ctx: DecisionContext) -> None:
    spec, name, scope = ctx.compiled_spec.spec, ctx.state.workflow.name, Scope(ctx)
    wanted: list[operations.Operation] = []
    for template in scope.substitute(spec.volume_claim_templates):
        if not (volume := (template.get("metadata") or {}).get("name")):
            raise SpecError("volumeClaimTemplates: metadata.name is required")
        wanted.append(operations.CreatePVC(volume, f"{name}-{volume}", template))
    if spec.pod_disruption_budget is not None:
        own_pods = {"selector": {"matchLabels": {WORKFLOW_LABEL: name}}}
        wanted.append(operations.CreatePDB(own_pods | scope.substitute(spec.pod_disruption_budget)))
    for operation in wanted:
        ctx.emit(Rule.HOUSEKEEPING_SET_UP, operations.OperationRequested(WORKFLOW, operation))


def deletes_claims(ctx: DecisionContext, phase: Phase) -> bool:
    return phase is Phase.SUCCEEDED or ctx.compiled_spec.spec.volume_claim_gc.strategy == "OnWorkflowCompletion"


def to_clear_away(ctx: DecisionContext, phase: Phase) -> Iterator[operations.Operation]:
    state = ctx.state
    if deletes_claims(ctx, phase):
        yield from (operations.DeletePVC(volume, name) for volume, name in state.volume_claims.items())
    if ctx.compiled_spec.spec.pod_disruption_budget is not None:
        yield operations.DeletePDB()
    if ctx.compiled_spec.collects_artifacts and (due := list(_to_collect(ctx, "OnWorkflowCompletion"))):
        if artifacts.kind_of(repository := state.workflow.repository):  # An adopted workflow may have lost its own.
            due = [artifacts.located(each, repository) for each in due]
        yield operations.DeleteArtifacts(tuple(due))


def _to_collect(ctx: DecisionContext, *strategies: str) -> Iterator[artifacts.Artifact]:
    """What its own pods saved, each with its whole policy, which logs and what Argo's pods saved do not carry."""
    state, default = ctx.state, leniently(Scope(ctx), to_plain(ctx.compiled_spec.spec.artifact_gc or {}))
    for node in state.nodes.values():
        is_own = node.type is NodeType.POD and not node.is_cached
        for each in node.outputs.artifacts if node.outputs and is_own else ():
            policy, key = default | each.get("artifactGC", {}), artifacts.key_of(each)
            if policy.get("strategy") in strategies and key and key not in state.deleted_artifacts:
                yield each | {"artifactGC": policy}


def settle_finalizer(ctx: DecisionContext) -> None:
    """A finished workflow is held only if its deletion has artifacts to delete."""
    state = ctx.state
    if state.finalizers or ctx.compiled_spec.collects_artifacts:
        is_held = any(_to_collect(ctx, "OnWorkflowCompletion", "OnWorkflowDeletion"))
        if is_held != bool(state.finalizers):
            labelled = WorkflowLabelled(state.labels, state.annotations, (ARTIFACT_FINALIZER,) if is_held else ())
            ctx.emit(Rule.WORKFLOW_METADATA if is_held else Rule.HOUSEKEEPING_NOTHING_LEFT, labelled)


def plan_expiry(ctx: DecisionContext, phase: Phase) -> None:
    """For a workflow that is invalid or abandoned, whose spec as a whole may not be readable."""
    spec, seconds = ctx.state.workflow.spec, None
    if isinstance(spec, dict):
        with contextlib.suppress(msgspec.ValidationError, RecursionError):
            seconds = seconds_to_live(parse(spec.get("ttlStrategy"), TtlStrategy), phase)
    if seconds is not None:
        ctx.emit(Rule.HOUSEKEEPING_LATER, _expiry(ctx, phase, seconds))


def _expiry(ctx: DecisionContext, phase: Phase, seconds: int) -> CleanUpPlanned:
    selector = ctx.state.workflow.settings.archive_selector
    labels = ctx.state.workflow.labels | ctx.state.labels | {PHASE_LABEL: phase, COMPLETED_LABEL: "true"}
    awaits_archive = selector is not None and selects(selector, labels)
    return CleanUpPlanned(ctx.now + seconds * SECOND, awaits_archive=awaits_archive)


def plan_clean_up(ctx: DecisionContext, phase: Phase) -> None:
    spec, succeeded, plan = ctx.compiled_spec.spec, phase is Phase.SUCCEEDED, CleanUpPlanned()
    if spec.ttl_strategy and (seconds := seconds_to_live(spec.ttl_strategy, phase)) is not None:
        plan = _expiry(ctx, phase, seconds)
    if (gc := spec.pod_gc) and (
        gc.strategy == "OnWorkflowCompletion" or (gc.strategy == "OnWorkflowSuccess" and succeeded)
    ):
        plan.pods_at = ctx.now + _delay(ctx, gc)
    if plan != CleanUpPlanned():
        ctx.emit(Rule.HOUSEKEEPING_LATER, plan)


def seconds_to_live(ttl: TtlStrategy, phase: str) -> int | None:
    own = {"Succeeded": ttl.seconds_after_success, "Failed": ttl.seconds_after_failure}.get(phase)
    seconds = ttl.seconds_after_completion if own is None else own
    return None if seconds is None else min(max(seconds, 0), 1 << 32)


def discard_of(ctx: DecisionContext, labels: dict[str, str]) -> PodGcPlan | None:
    gc = ctx.compiled_spec.spec.pod_gc
    if gc is None or not gc.strategy or not selects(gc.label_selector or {}, labels):
        return None
    return PodGcPlan(gc.strategy, _delay(ctx, gc))


def _delay(ctx: DecisionContext, gc: PodGc) -> int:
    if gc.delete_delay_duration.startswith("-") or not gc.delete_delay_duration:
        return ctx.state.workflow.settings.pod_gc_delay
    return duration(gc.delete_delay_duration, "podGC.deleteDelayDuration")


def selects(selector: Kubernetes, labels: dict[str, str]) -> bool:
    def holds(term: Kubernetes) -> bool:
        key, operator = term.get("key", ""), term.get("operator")
        found = (
            key in labels if operator in ("Exists", "DoesNotExist") else labels.get(key) in (term.get("values") or ())
        )
        return found == (operator in ("In", "Exists"))

    wanted = selector.get("matchLabels") or {}
    return wanted.items() <= labels.items() and all(map(holds, selector.get("matchExpressions") or ()))
