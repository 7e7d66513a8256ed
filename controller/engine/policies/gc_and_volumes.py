"""What a workflow sets up before its first node and clears away after its last, and what is left for later."""

import contextlib
from collections.abc import Iterator

import msgspec

from tiphys.controller.engine.core.context import Turn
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
from tiphys.controller.model.pods import Discard
from tiphys.controller.model.spec.base import Kubernetes
from tiphys.controller.model.spec.workflow import PodGc, TtlStrategy, parse
from tiphys.controller.model.times import SECOND


def set_up(turn: Turn) -> None:
    spec, name, scope = turn.program.spec, turn.state.workflow.name, Scope(turn)
    wanted: list[operations.Chore] = []
    for template in scope.substitute(spec.volume_claim_templates):
        if not (volume := (template.get("metadata") or {}).get("name")):
            raise SpecError("volumeClaimTemplates: metadata.name is required")
        wanted.append(operations.CreateClaim(volume, f"{name}-{volume}", template))
    if spec.pod_disruption_budget is not None:
        own_pods = {"selector": {"matchLabels": {WORKFLOW_LABEL: name}}}
        wanted.append(operations.CreateBudget(own_pods | scope.substitute(spec.pod_disruption_budget)))
    for chore in wanted:
        turn.emit(Rule.HOUSEKEEPING_SET_UP, operations.ChoreRequested(WORKFLOW, chore))


def deletes_claims(turn: Turn, phase: Phase) -> bool:
    return phase is Phase.SUCCEEDED or turn.program.spec.volume_claim_gc.strategy == "OnWorkflowCompletion"


def to_clear_away(turn: Turn, phase: Phase) -> Iterator[operations.Chore]:
    state = turn.state
    if deletes_claims(turn, phase):
        yield from (operations.DeleteClaim(volume, name) for volume, name in state.volume_claims.items())
    if turn.program.spec.pod_disruption_budget is not None:
        yield operations.DeleteBudget()
    if turn.program.collects_artifacts and (due := list(_to_collect(turn, "OnWorkflowCompletion"))):
        if artifacts.kind_of(repository := state.workflow.repository):  # An adopted workflow may have lost its own.
            due = [artifacts.located(each, repository) for each in due]
        yield operations.DeleteArtifacts(tuple(due))


def _to_collect(turn: Turn, *strategies: str) -> Iterator[artifacts.Artifact]:
    """What its own pods saved, each with its whole policy, which logs and what Argo's pods saved do not carry."""
    state, default = turn.state, leniently(Scope(turn), to_plain(turn.program.spec.artifact_gc or {}))
    for node in state.nodes.values():
        is_own = node.type is NodeType.POD and not node.is_cached
        for each in node.outputs.artifacts if node.outputs and is_own else ():
            policy, key = default | each.get("artifactGC", {}), artifacts.key_of(each)
            if policy.get("strategy") in strategies and key and key not in state.deleted_artifacts:
                yield each | {"artifactGC": policy}


def settle_finalizer(turn: Turn) -> None:
    """A finished workflow is held only if its deletion has artifacts to delete."""
    state = turn.state
    if state.finalizers or turn.program.collects_artifacts:
        is_held = any(_to_collect(turn, "OnWorkflowCompletion", "OnWorkflowDeletion"))
        if is_held != bool(state.finalizers):
            labelled = WorkflowLabelled(state.labels, state.annotations, (ARTIFACT_FINALIZER,) if is_held else ())
            turn.emit(Rule.WORKFLOW_METADATA if is_held else Rule.HOUSEKEEPING_NOTHING_LEFT, labelled)


def plan_expiry(turn: Turn, phase: Phase) -> None:
    """For a workflow that is invalid or abandoned, whose spec as a whole may not be readable."""
    spec, seconds = turn.state.workflow.spec, None
    if isinstance(spec, dict):
        with contextlib.suppress(msgspec.ValidationError, RecursionError):
            seconds = seconds_to_live(parse(spec.get("ttlStrategy"), TtlStrategy), phase)
    if seconds is not None:
        turn.emit(Rule.HOUSEKEEPING_LATER, _expiry(turn, phase, seconds))


def _expiry(turn: Turn, phase: Phase, seconds: int) -> CleanUpPlanned:
    selector = turn.state.workflow.settings.archive_selector
    labels = turn.state.workflow.labels | turn.state.labels | {PHASE_LABEL: phase, COMPLETED_LABEL: "true"}
    awaits_archive = selector is not None and selects(selector, labels)
    return CleanUpPlanned(turn.now + seconds * SECOND, awaits_archive=awaits_archive)


def plan_clean_up(turn: Turn, phase: Phase) -> None:
    spec, succeeded, plan = turn.program.spec, phase is Phase.SUCCEEDED, CleanUpPlanned()
    if spec.ttl_strategy and (seconds := seconds_to_live(spec.ttl_strategy, phase)) is not None:
        plan = _expiry(turn, phase, seconds)
    if (gc := spec.pod_gc) and (
        gc.strategy == "OnWorkflowCompletion" or (gc.strategy == "OnWorkflowSuccess" and succeeded)
    ):
        plan.pods_at = turn.now + _delay(turn, gc)
    if plan != CleanUpPlanned():
        turn.emit(Rule.HOUSEKEEPING_LATER, plan)


def seconds_to_live(ttl: TtlStrategy, phase: str) -> int | None:
    own = {"Succeeded": ttl.seconds_after_success, "Failed": ttl.seconds_after_failure}.get(phase)
    seconds = ttl.seconds_after_completion if own is None else own
    return None if seconds is None else min(max(seconds, 0), 1 << 32)


def discard_of(turn: Turn, labels: dict[str, str]) -> Discard | None:
    gc = turn.program.spec.pod_gc
    if gc is None or not gc.strategy or not selects(gc.label_selector or {}, labels):
        return None
    return Discard(gc.strategy, _delay(turn, gc))


def _delay(turn: Turn, gc: PodGc) -> int:
    if gc.delete_delay_duration.startswith("-") or not gc.delete_delay_duration:
        return turn.state.workflow.settings.discard_delay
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
