"""`retryStrategy`: whether a template gets a Retry node, and what follows each attempt."""

from collections.abc import Iterator

import re2
from msgspec.structs import replace

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.policies import metrics
from tiphys.controller.engine.scope.conditions import expression_holds
from tiphys.controller.engine.scope.scope import Scope, template_scope
from tiphys.controller.engine.scope.variables import last_retry_variables
from tiphys.controller.engine.spec.quantities import MAX_DURATION, duration, in_words, integer
from tiphys.controller.engine.spec.references import overlaps, paths_read
from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Call, NodePosition, Timer
from tiphys.controller.model.events.workflow import NodeDaemoned
from tiphys.controller.model.names import DEFAULT_RETRIES_ANNOTATION
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.spec.base import Text
from tiphys.controller.model.spec.workflow import RetryBackoff, RetryStrategy, Template
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND, rfc3339

POLICIES = ("Always", "OnFailure", "OnError", "OnTransientError")

_TRANSIENT = (
    "client rate limiter Wait returned an error",
    "connect: connection refused",
    "Connection closed by foreign host",
    "connection reset by peer",
    "connection timed out",
    "error when reading response body",
    "etcdserver: leader changed",
    "etcdserver: request timed out",
    "etcdserver: too many requests",
    "http2: client connection lost",
    "http2: server sent GOAWAY and closed the connection",
    "i/o timeout",
    "invalid connection",
    "net/http: TLS handshake timeout",
    "request did not complete within requested timeout",
)
_ATTEMPTS_BEFORE_PACING = 10


def strategy_for(ctx: DecisionContext, template: Template) -> RetryStrategy | None:
    """The template's own strategy, or the one that it inherits from `templateDefaults` or the workflow."""
    if template.retry_strategy:
        return template.retry_strategy
    spec, workflow = ctx.compiled_spec.spec, ctx.state.workflow
    inherited = (spec.template_defaults and spec.template_defaults.retry_strategy) or spec.retry_strategy
    if inherited is None or template.node_type in WITH_POD:
        return inherited
    reach = workflow.annotations.get(DEFAULT_RETRIES_ANNOTATION, workflow.settings.default_retries)
    return None if reach == "pods" or reads_exit_code(inherited) else inherited


def reads_exit_code(strategy: RetryStrategy) -> bool:
    return any(overlaps(path, ("lastRetry", "exitCode")) for path in paths_read({"expression": strategy.expression}))


def begin(ctx: DecisionContext, node: Node) -> None:
    _attempt(ctx, node)


def _attempt(ctx: DecisionContext, node: Node) -> None:
    if index := len(node.members):
        metrics.emit_for_retried(ctx, node.members[-1])
    position = NodePosition(
        node.name,
        node.position.boundary,
        (node.name,),
        node.position.step,
        index=index,
        workflow_template=node.position.workflow_template,
    )
    given: dict[str, Artifact | None] = {each["name"]: each for each in node.artifacts}
    arguments = {each.name: each.value for each in node.inputs}
    ctx.request_call(Call(f"{node.name}({index})", position, node.template, arguments, artifacts=given))


def on_backoff_over(ctx: DecisionContext, node: Node) -> None:
    ctx.change(Rule.RETRY_BACKOFF_OVER, node, Phase.RUNNING)
    _attempt(ctx, node)


def conclude(ctx: DecisionContext, node: Node) -> None:
    """The latest attempt has ended, or become a daemon."""
    last = node.members[-1]
    if not last.finished:
        if last.ip != node.ip:
            ctx.change(Rule.DAEMON_READY, node, Phase.RUNNING)
            ctx.emit(Rule.DAEMON_READY, NodeDaemoned(node.name, last.ip or "", node.lock_request is not None))
    elif not last.failed:
        ctx.change(Rule.RETRY_SUCCEEDED, node, Phase.SUCCEEDED, outputs=last.outputs)
    elif f"{node.name}({len(node.members)})" in ctx.state.prior_nodes:
        _attempt(ctx, node)
    elif node.prior_node and node.is_kept:
        _give_up(ctx, Rule.PRIOR_NODE_KEPT, node, node.prior_node.message)
    elif shutdown.shut_down(ctx.state, node.in_exit_handler):
        _give_up(ctx, Rule.RETRY_SHUT_DOWN, node, shutdown.stopped_message(ctx.state))
    elif shutdown.out_of_time(ctx.state, node.in_exit_handler):
        deadline = rfc3339(shutdown.deadline(ctx.state) or ctx.now).replace("T", " ").replace("Z", " +0000 UTC")
        _give_up(ctx, Rule.RETRY_DEADLINE, node, f"retry exceeded workflow deadline {deadline}")
    elif message := shutdown.lost_daemon(ctx.state, node.position):
        _give_up(ctx, Rule.DAEMON_LOST, node, message)
    elif Timer.BACKOFF not in ctx.state.timers.get(node.name, ()):
        try:
            _retry_or_give_up(ctx, node)
        except AUTHOR_ERRORS as error:
            ctx.change(Rule.RETRY_INVALID, node, Phase.ERROR, str(error), last.outputs, culprits=(last.name,))


def _retry_or_give_up(ctx: DecisionContext, node: Node) -> None:
    """The checks come in Argo's order, since each has its own message. Only the wait is moved, to the end."""
    strategy = _strategy(ctx, node)
    scope = template_scope(ctx, node)
    last = node.members[-1]
    if strategy.expression and not scope.plus({}).lenient_text(strategy.expression):
        strategy = replace(strategy, expression="")
    wait = _backoff_delay(scope, strategy.backoff, len(node.members)) if strategy.backoff else 0
    limit = None if strategy.limit is None else integer(scope.text(strategy.limit), "retryStrategy.limit")
    last_moment = max_duration_deadline(ctx, node)
    if last_moment is not None and ctx.now >= last_moment:
        _give_up(ctx, Rule.RETRY_MAX_DURATION, node, "Max duration limit exceeded")
    elif last_moment is not None and ctx.now + wait > last_moment:
        _give_up(ctx, Rule.RETRY_MAX_DURATION, node, "Backoff would exceed max duration limit")
    elif not _policy_allows(ctx, scope.text(strategy.retry_policy) or _default_policy(strategy), last):
        _give_up(ctx, Rule.RETRY_POLICY, node, last.message)
    elif limit is not None and len(node.members) > limit:
        _give_up(ctx, Rule.RETRY_LIMIT, node, "No more retries left")
    elif strategy.expression and not _expression_allows(scope, node, strategy.expression):
        _give_up(ctx, Rule.RETRY_EXPRESSION, node, "retryStrategy.expression evaluated to false")
    elif wait := max(wait, _minimum_delay(ctx, node)):
        ctx.change(Rule.RETRY_BACKOFF, node, Phase.RUNNING, f"Backoff for {in_words(wait)}")
        ctx.set_timer(Rule.RETRY_BACKOFF, node.name, Timer.BACKOFF, ctx.now + wait)
    else:
        _attempt(ctx, node)


def _strategy(ctx: DecisionContext, node: Node) -> RetryStrategy:
    """An adopted Retry node may stand where we would have made none."""
    return strategy_for(ctx, ctx.template_of(node)) or RetryStrategy(limit=Text("0"))


def _give_up(ctx: DecisionContext, rule: Rule, node: Node, message: str) -> None:
    last = node.members[-1]
    ctx.change(rule, node, last.phase, message, last.outputs, culprits=(last.name,))


def _backoff_delay(scope: Scope, backoff: RetryBackoff, attempts: int) -> int:
    base = duration(scope.text(backoff.duration), "retryStrategy.backoff.duration")
    factor = 1 if backoff.factor is None else integer(scope.text(backoff.factor), "retryStrategy.backoff.factor")
    cap = duration(text, "retryStrategy.backoff.cap") if (text := scope.text(backoff.cap)) else MAX_DURATION
    return min(base * int(max(factor, 1) ** min(attempts - 1, 64)), cap)


def _minimum_delay(ctx: DecisionContext, node: Node) -> int:
    """Attempts that fail the moment they start would otherwise spin."""
    hasty = len(node.members) >= _ATTEMPTS_BEFORE_PACING and ctx.now - node.members[-1].started < SECOND // 10
    return SECOND if hasty else 0


def max_duration_deadline(ctx: DecisionContext, node: Node) -> int | None:
    """When `maxDuration` runs out."""
    backoff = _strategy(ctx, node).backoff
    if not (backoff and backoff.max_duration and (text := template_scope(ctx, node).text(backoff.max_duration))):
        return None
    return node.members[0].started + duration(text, "retryStrategy.backoff.maxDuration")


def _default_policy(strategy: RetryStrategy) -> str:
    return "Always" if strategy.expression else "OnFailure"


def is_for_errors(ctx: DecisionContext, node: Node) -> bool:
    """Whether it is a Retry node whose policy may retry an Error."""
    if node.type is not NodeType.RETRY:
        return False
    strategy = _strategy(ctx, node)
    return (strategy.retry_policy or _default_policy(strategy)) != "OnFailure"


def _policy_allows(ctx: DecisionContext, policy: str, last: Node) -> bool:
    match policy:
        case "Always":
            return True
        case "OnFailure":  # A drain is Failed or Error in Argo, by chance. Here it is Error, with the exit code.
            killed = last.pod and last.pod.latest and last.pod.latest.deletion_grace is not None
            return last.phase is Phase.FAILED or bool(killed and exit_code_of(last) not in (None, "0"))
        case "OnError":
            return last.phase is Phase.ERROR
        case "OnTransientError":
            pattern = ctx.state.workflow.settings.transient_error_pattern
            is_built_in = any(text in last.message for text in _TRANSIENT)
            return is_built_in or bool(pattern and re2.search(pattern, last.message))
    raise SpecError(f"{policy} is not a valid RetryPolicy")


def _expression_allows(scope: Scope, node: Node, source: str) -> bool:
    codes = {exit_code_of(culprit) for culprit in _root_culprits(scope.ctx, node.members[-1])}
    agreed = (codes.pop() if len(codes) == 1 else None) or "-1"
    facts = last_retry_variables(node.members[-1], agreed) | {"retries": str(len(node.members) - 1)}
    return expression_holds(scope.plus(facts), node.name, "retry", source)


def exit_code_of(node: Node) -> str | None:
    return node.outputs.exit_code if node.outputs else None


def _root_culprits(ctx: DecisionContext, node: Node) -> Iterator[Node]:
    """The innermost nodes whose failure is this node's."""
    pending = [node]
    while pending:
        if not (culprit := pending.pop()).culprits:
            yield culprit
        pending += (ctx.state.nodes[name] for name in culprit.culprits)


def hosts_to_avoid(ctx: DecisionContext, node: Node) -> list[str]:
    """Where earlier attempts failed, if an enclosing strategy asks for `nodeAntiAffinity`."""
    hosts = set[str]()
    enclosing = node.parent
    while enclosing:
        affinity = _strategy(ctx, enclosing).affinity if enclosing.type is NodeType.RETRY else None
        if affinity and affinity.node_anti_affinity is not None:
            failed = (pod for attempt in enclosing.members if attempt.failed for pod in _root_culprits(ctx, attempt))
            hosts |= {each.host for each in failed}
        enclosing = enclosing.parent
    return sorted(hosts - {""})
