"""Resource templates. Their nodes are Pod nodes, as in Argo, but no pod runs: the runtime acts on the object."""

from msgspec.structs import replace

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.nodes.outputs import output_value
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.engine.pods.http_data import manifest_artifact
from tiphys.controller.engine.pods.request import pod_of_resource
from tiphys.controller.engine.scope.scope import Scope, template_scope
from tiphys.controller.engine.spec.quantities import integer
from tiphys.controller.engine.templates.kubectl_flags import ACTIONS, MERGE_STRATEGIES, parse_flags
from tiphys.controller.expressions.resource.conditions import parse_resource_conditions
from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs, Timer
from tiphys.controller.model.events.workflow import (
    ResourceActed,
    ResourceJudged,
    ResourceObserved,
    ResourceRefused,
    ResourceRequested,
)
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.pods import MAIN, PodRequest
from tiphys.controller.model.resources import ClauseResult, OutputQuery, ResourceRequest
from tiphys.controller.model.spec.workflow import Template
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

# What Argo's executor exits with. Retry expressions and alerts match on it, and on the message that it gives.
_FAILURE_CODE = "64"


def needs_pod(ctx: DecisionContext, node: Node) -> bool:
    """A resource template has one only if Argo started it, or to fetch its manifest."""
    template = ctx.template_of(node)
    if template.resource is None or (node.prior_node and node.prior_node.pod_uid):
        return True
    return template.resource.manifest_from is not None and "raw" not in _manifest_artifact(ctx, node)


def _manifest_artifact(ctx: DecisionContext, node: Node) -> Artifact:
    return manifest_artifact(node, template_scope(ctx, node), ctx.template_of(node))


def begin(ctx: DecisionContext, node: Node) -> None:
    resource = ctx.template_of(node).resource
    is_raw = resource and resource.manifest_from
    request_action(ctx, node, _manifest_artifact(ctx, node)["raw"].get("data", "") if is_raw else None)


def request_action(ctx: DecisionContext, node: Node, manifest: str | None) -> None:
    """Request the resource action. `manifest` is what `manifestFrom` gave, if the template has that."""
    if pods.halt(ctx, node):
        return
    template = ctx.template_of(node)
    scope = template_scope(ctx, node)
    timers = pods.time_limits(ctx, node, scope)
    if template.active_deadline_seconds is not None:  # There is no kubelet to enforce it.
        due = node.started + integer(scope.text(template.active_deadline_seconds), "activeDeadlineSeconds") * SECOND
        timers[Timer.TIMEOUT] = min(due, timers.get(Timer.TIMEOUT, due))
    try:
        action = _action(ctx, node, scope, template)
        action = action if manifest is None else replace(action, manifest=manifest)
    except AUTHOR_ERRORS as error:
        _fail(ctx, Rule.RESOURCE_INVALID, node, str(error))
        return
    ctx.emit(Rule.RESOURCE_REQUEST, ResourceRequested(node.name, action))
    for timer, due in timers.items():
        ctx.set_timer(Rule.RESOURCE_TIME_LIMIT, node.name, timer, due)


def _action(ctx: DecisionContext, node: Node, scope: Scope, template: Template) -> ResourceRequest:
    resource, spec = template.resource, ctx.compiled_spec.spec
    assert resource
    verb = scope.text(resource.action)
    strategy = scope.text(resource.merge_strategy) or "strategic"
    if verb not in ACTIONS:
        raise SpecError(f"resource.action must be one of {', '.join(ACTIONS)}, not {verb!r}")
    if strategy not in MERGE_STRATEGIES:
        raise SpecError(f"resource.mergeStrategy must be one of {', '.join(MERGE_STRATEGIES)}, not {strategy!r}")
    words, flags = parse_flags(verb, scope.substitute(resource.flags))
    executors = (each.service_account_name for each in (template.executor, spec.executor) if each)
    executor = next(filter(None, map(scope.text, executors)), "")
    pod = pod_of_resource(ctx, node, scope)
    account = executor or pod.spec.get("serviceAccountName") or "default"
    action = ResourceRequest(
        verb=verb,
        account=account,
        as_executor=bool(executor),
        pod=pod if executor or _says_more_than_its_account(pod) else None,
        manifest=scope.text(resource.manifest),
        words=words,
        flags={"type": strategy} | flags if verb == "patch" else flags,
        in_doubt=node.prior_node is not None,
        owned=resource.set_owner_reference,
        success=scope.text(resource.success_condition),
        failure=scope.text(resource.failure_condition),
        outputs={
            output.name: OutputQuery(scope.text(source.json_path), scope.text(source.jq_filter))
            for output in template.outputs.parameters
            if (source := output.value_from)
        },
    )
    if verb == "delete" and action.reads_object:
        raise SpecError("successCondition, failureCondition and outputs are not supported for the delete action")
    parse_resource_conditions(action.success, action.failure)  # Before the action, which cannot be taken back.
    return action


def _says_more_than_its_account(pod: PodRequest) -> bool:
    spec = {key: value for key, value in pod.spec.items() if key != "serviceAccountName"}
    return replace(pod, spec=spec) != PodRequest({}, {}, {"containers": [{"name": MAIN}]})


def on_located(ctx: DecisionContext, node: Node) -> None:
    ctx.change(Rule.RESOURCE_LOCATED, node, Phase.RUNNING)


def on_acted(ctx: DecisionContext, node: Node, result: ResourceActed) -> None:
    assert node.resource_action
    if not result.uid or not node.resource_action.action.reads_object:
        _succeed(ctx, Rule.RESOURCE_DONE, node, None)
    else:
        ctx.change(Rule.RESOURCE_ACTED, node, Phase.RUNNING)


def on_observed(ctx: DecisionContext, node: Node, event: ResourceObserved) -> None:
    assert node.resource_action
    action = node.resource_action.action
    if not (action.success or action.failure):
        _succeed(ctx, Rule.RESOURCE_DONE, node, event.outputs)
        return
    try:
        verdict = parse_resource_conditions(action.success, action.failure).judge(event.fields)
    except AUTHOR_ERRORS as error:
        _fail(ctx, Rule.RESOURCE_CONDITION_INVALID, node, str(error))
        return
    clauses = tuple(ClauseResult(each.condition, each.text, each.values, each.holds) for each in verdict.clauses)
    ctx.emit_cause(Rule.RESOURCE_CONDITIONS, ResourceJudged(node.name, verdict.outcome, verdict.message, clauses))
    if verdict.outcome == "failed":
        _fail(ctx, Rule.RESOURCE_FAILURE_CONDITION, node, verdict.message)
    elif verdict.outcome == "succeeded":
        _succeed(ctx, Rule.RESOURCE_SUCCESS_CONDITION, node, event.outputs)
    else:
        ctx.change(Rule.RESOURCE_WAITING, node, Phase.RUNNING)


def on_gone(ctx: DecisionContext, node: Node) -> None:
    assert node.resource_action and node.resource_action.targets
    message = "The resource has been deleted while its status was still being checked. Will not be retried"
    _fail(ctx, Rule.RESOURCE_DELETED, node, f"{message}: {node.resource_action.targets[0]} not found")


def on_refused(ctx: DecisionContext, node: Node, refusal: ResourceRefused) -> None:
    if refusal.transient:
        ctx.change(Rule.RESOURCE_DELAYED, node, node.phase, refusal.message)
    elif refusal.as_pod:
        ctx.change(Rule.RESOURCE_POD_REFUSED, node, Phase.ERROR, refusal.message)
    elif refusal.uncertain:
        ctx.change(Rule.RESOURCE_OUTCOME_UNKNOWN, node, Phase.ERROR, f"outcome unknown: {refusal.message}")
    else:
        _fail(ctx, Rule.RESOURCE_REFUSED, node, refusal.message)


def _fail(ctx: DecisionContext, rule: Rule, node: Node, reason: str) -> None:
    message = f"{MAIN}: Error (exit code {_FAILURE_CODE}): {reason}"
    ctx.change(rule, node, Phase.FAILED, message, Outputs(exit_code=_FAILURE_CODE))


def _succeed(ctx: DecisionContext, rule: Rule, node: Node, found: dict[str, str] | None) -> None:
    """`found` is None if there is no object, which is the one case in which Argo uses an output's default."""
    scope = template_scope(ctx, node)
    values = []
    try:
        for output in ctx.template_of(node).outputs.parameters:
            source = output.value_from
            if source and found is not None:
                values.append(output_value(scope, output, found.get(output.name, "")))
            else:
                text = source.default if source else output.value
                values.append(output_value(scope, output, scope.text(text or "")))
    except AUTHOR_ERRORS as error:
        _fail(ctx, Rule.RESOURCE_OUTPUT_INVALID, node, str(error))
    else:
        ctx.change(rule, node, Phase.SUCCEEDED, outputs=Outputs(tuple(values), exit_code="0"))
