"""What a workflow sets up before its first node and clears away after its last, and what is left for later."""

from collections.abc import Iterator

from controller.engine.errors import SpecError
from controller.engine.quantities import duration
from controller.engine.scope import Scope
from controller.engine.turn import Turn
from controller.model import artifacts, chores
from controller.model.events import CleanUpPlanned
from controller.model.facts import WORKFLOW
from controller.model.names import WORKFLOW_LABEL
from controller.model.phases import Phase
from controller.model.pods import Discard
from controller.model.spec import PodGc, TtlStrategy
from controller.model.spec_parts import Kubernetes
from controller.model.times import SECOND


def set_up(turn: Turn) -> None:
    spec, name, scope = turn.program.spec, turn.state.workflow.name, Scope(turn)
    wanted: list[chores.Chore] = []
    for template in scope.substitute(spec.volume_claim_templates):
        if not (volume := (template.get("metadata") or {}).get("name")):
            raise SpecError("volumeClaimTemplates: metadata.name is required")
        wanted.append(chores.CreateClaim(volume, f"{name}-{volume}", template))
    if spec.pod_disruption_budget is not None:
        own_pods = {"selector": {"matchLabels": {WORKFLOW_LABEL: name}}}
        wanted.append(chores.CreateBudget(own_pods | scope.substitute(spec.pod_disruption_budget)))
    for chore in wanted:
        turn.emit("housekeeping.set-up", chores.ChoreRequested(WORKFLOW, chore))


def to_clear_away(turn: Turn, phase: Phase) -> Iterator[chores.Chore]:
    state, spec = turn.state, turn.program.spec
    if phase is Phase.SUCCEEDED or spec.volume_claim_gc.strategy == "OnWorkflowCompletion":
        yield from (chores.DeleteClaim(volume, name) for volume, name in state.volume_claims.items())
    if spec.pod_disruption_budget is not None:
        yield chores.DeleteBudget()
    if turn.program.collects_artifacts:
        saved = (
            each
            for node in state.nodes.values()
            if node.outputs and not node.members
            for each in node.outputs.artifacts
        )
        due = [each for each in saved if each.get("artifactGC", {}).get("strategy") == "OnWorkflowCompletion"]
        if due:
            yield chores.DeleteArtifacts(tuple(artifacts.located(each, state.workflow.repository) for each in due))


def plan_clean_up(turn: Turn, phase: Phase) -> None:
    spec, succeeded, plan = turn.program.spec, phase is Phase.SUCCEEDED, CleanUpPlanned()
    if spec.ttl_strategy and (seconds := seconds_to_live(spec.ttl_strategy, phase)) is not None:
        plan.workflow_at = turn.now + seconds * SECOND
    if (gc := spec.pod_gc) and (
        gc.strategy == "OnWorkflowCompletion" or (gc.strategy == "OnWorkflowSuccess" and succeeded)
    ):
        plan.pods_at = turn.now + _delay(turn, gc)
    if plan != CleanUpPlanned():
        turn.emit("housekeeping.later", plan)


def seconds_to_live(ttl: TtlStrategy, phase: str) -> int | None:
    own = ttl.seconds_after_success if phase == Phase.SUCCEEDED else ttl.seconds_after_failure
    seconds = ttl.seconds_after_completion if own is None else own
    return None if seconds is None else min(max(seconds, 0), 1 << 32)


def discard_of(turn: Turn, labels: dict[str, str]) -> Discard | None:
    gc = turn.program.spec.pod_gc
    if gc is None or not gc.strategy or not _selects(gc.label_selector or {}, labels):
        return None
    return Discard(gc.strategy, _delay(turn, gc))


def _delay(turn: Turn, gc: PodGc) -> int:
    if gc.delete_delay_duration.startswith("-") or not gc.delete_delay_duration:
        return turn.state.workflow.settings.discard_delay
    return duration(gc.delete_delay_duration, "podGC.deleteDelayDuration")


def _selects(selector: Kubernetes, labels: dict[str, str]) -> bool:
    def holds(term: Kubernetes) -> bool:
        key, operator = term.get("key", ""), term.get("operator")
        found = (
            key in labels if operator in ("Exists", "DoesNotExist") else labels.get(key) in (term.get("values") or ())
        )
        return found == (operator in ("In", "Exists"))

    wanted = selector.get("matchLabels") or {}
    return wanted.items() <= labels.items() and all(map(holds, selector.get("matchExpressions") or ()))
