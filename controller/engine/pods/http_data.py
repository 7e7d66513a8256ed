"""`http` and `data` templates. A pod fetches, so that no workflow borrows the controller's network access.

What it fetched is evaluated here, where the result is logged.
"""

from typing import Any

import msgspec

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.nodes.artifacts import ArtifactStorage
from tiphys.controller.engine.pods.outcome import PodOutcome
from tiphys.controller.engine.scope.conditions import logged
from tiphys.controller.engine.scope.scope import Scope, template_scope
from tiphys.controller.expressions.errors import ExpressionError, UnsupportedExpression
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.go.values import to_json
from tiphys.controller.model import artifacts
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.pods import CollectedOutputs, HelperAction
from tiphys.controller.model.spec.template_bodies import Data, Http
from tiphys.controller.model.spec.workflow import Template
from tiphys.controller.model.state.workflow import Node


def helper_action_for(node: Node, scope: Scope, template: Template) -> HelperAction | None:
    if template.http:
        for header in template.http.headers:
            if (ref := header.value_from and header.value_from.secret_key_ref) and not (ref.name and ref.key):
                raise SpecError(f"the header '{header.name}' needs a Secret's name and key")
        request = msgspec.structs.replace(template.http, success_condition="")
        return HelperAction(request=scope.substitute(to_plain(request)))
    if template.data:
        if not (source := template.data.source.artifact_paths):
            raise SpecError("data.source needs artifactPaths")
        return HelperAction(listing=ArtifactStorage(scope, template).to_load(scope.substitute(to_plain(source))))
    if template.resource and template.resource.manifest_from:
        return HelperAction(content=ArtifactStorage(scope, template).to_load(manifest_artifact(node, scope, template)))
    return None


def manifest_artifact(node: Node, scope: Scope, template: Template) -> artifacts.Artifact:
    assert template.resource and template.resource.manifest_from
    written: artifacts.Artifact = scope.substitute(to_plain(template.resource.manifest_from.artifact or {}))
    named = (each for each in node.artifacts if each["name"] == written.get("name"))
    if not artifacts.kind_of(found := next(named, written)):
        raise SpecError(f"resource.manifestFrom: there is no input artifact '{written.get('name', '')}'")
    return found


def result_of(ctx: DecisionContext, node: Node, collected: CollectedOutputs) -> tuple[PodOutcome, Outputs] | None:
    """The result of an `http` or `data` node whose pod has succeeded. None for any other template."""
    template = ctx.template_of(node)
    if template.http:
        outcome = _response(template_scope(ctx, node), node, template.http, collected)
        return outcome, Outputs(result=collected.stdout or "")
    if template.data:
        result = _transformed(template_scope(ctx, node), node, template.data, collected.stdout or "null")
        return PodOutcome(Rule.DATA_DONE, Phase.SUCCEEDED), Outputs(result=result, exit_code="0")
    return None


def _response(scope: Scope, node: Node, http: Http, collected: CollectedOutputs) -> PodOutcome:
    code = collected.status_code
    if not (condition := scope.text(http.success_condition)):
        if 200 <= code < 300:
            return PodOutcome(Rule.HTTP_SUCCEEDED, Phase.SUCCEEDED)
        return PodOutcome(Rule.HTTP_FAILED, Phase.FAILED, f"received non-2xx response code: {code}")
    sent: dict[str, list[str]] = {}
    for header in http.headers:
        sent.setdefault(scope.text(header.name).title(), []).append(scope.text(header.value))
    facts = {
        **{f"request.{field}": scope.text(getattr(http, field)) for field in ("method", "url", "body")},
        "request.headers": sent,
        "response.statusCode": code,
        "response.body": collected.stdout or "",
        "response.headers": collected.headers,
    }
    try:
        verdict = _evaluated(scope, node, "http", http.success_condition, facts)
    except UnsupportedExpression:
        raise
    except ExpressionError as error:  # As in Argo it is a failure, since the next response may suit it.
        return PodOutcome(Rule.HTTP_UNJUDGED, Phase.FAILED, str(error))
    if not isinstance(verdict, bool):
        return PodOutcome(
            Rule.HTTP_UNJUDGED, Phase.FAILED, f"successCondition {condition!r} did not give true or false"
        )
    if verdict:
        return PodOutcome(Rule.HTTP_SUCCEEDED, Phase.SUCCEEDED)
    message = f"successCondition '{condition}' evaluated false"
    return PodOutcome(Rule.HTTP_FAILED, Phase.FAILED, message)


def _transformed(scope: Scope, node: Node, data: Data, listing: str) -> str:
    try:
        value: Any = msgspec.json.decode(listing, type=list[str] | None)
    except msgspec.DecodeError as error:
        raise SpecError(f"the list of artifact paths cannot be read: {error}") from error
    for index, step in enumerate(data.transformation):
        if scope.text(step.expression):
            value = _evaluated(scope, node, f"data.{index}", step.expression, {"data": value})
    return to_json(value)


def _evaluated(scope: Scope, node: Node, subject: str, source: str, facts: dict[str, Any]) -> Any:
    with logged(scope.ctx, node.name, subject, source) as record:
        expression = parse_expr(scope.text(source))
        read = [".".join(path) + "." for path in expression.paths]
        record.inputs = {
            name: value
            for name, value in facts.items()
            if any(f"{name}.".startswith(path) or path.startswith(f"{name}.") for path in read)
        }
        record.result = expression.evaluate(record.inputs, now=scope.ctx.now / 1000, seed=node.id)
    return record.result
