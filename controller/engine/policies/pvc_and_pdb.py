"""`volumeClaimTemplates`, `volumeClaimGC` and `podDisruptionBudget`: the PVCs and the PDB that a workflow owns."""

from collections.abc import Iterator

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.model.events import operations
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.names import WORKFLOW_LABEL
from tiphys.controller.model.phases import Phase


def request_creation(ctx: DecisionContext) -> None:
    spec = ctx.compiled_spec.spec
    name = ctx.state.workflow.name
    scope = Scope(ctx)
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


def deletes_pvcs(ctx: DecisionContext, phase: Phase) -> bool:
    strategy = Scope(ctx).lenient_text(ctx.compiled_spec.spec.volume_claim_gc.strategy) or "OnWorkflowSuccess"
    return strategy == "OnWorkflowCompletion" or (strategy == "OnWorkflowSuccess" and phase is Phase.SUCCEEDED)


def deletions(ctx: DecisionContext, phase: Phase) -> Iterator[operations.Operation]:
    state = ctx.state
    if deletes_pvcs(ctx, phase):
        yield from (operations.DeletePVC(volume, name) for volume, name in state.volume_claims.items())
    if ctx.compiled_spec.spec.pod_disruption_budget is not None:
        yield operations.DeletePDB()
