"""`memoize`: a node takes its outputs from a cache if it can, and leaves them there if it ran."""

import re

import msgspec

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.scope.scope import template_scope
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.model.events.operations import OperationDone, OperationRequested, ReadCache, WriteCache
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.model.events.workflow import CacheConsulted
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import Node

_KEY = re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,252}")


class _Entry(msgspec.Struct):
    created: int
    outputs: Outputs | None = None


def must_wait(ctx: DecisionContext, node: Node) -> bool:
    """Request the cache entry, and say whether the node waits for it. A Retry node stands for all its attempts."""
    wanted = ctx.template_of(node).memoize
    if wanted is None or node.is_attempt:
        return False
    scope = template_scope(ctx, node)
    name, key = scope.text(wanted.cache.config_map.name), scope.text(wanted.key)
    if not wanted.cache.config_map.name:
        raise SpecError("memoize.cache needs the name of a ConfigMap")
    if not _KEY.fullmatch(key):
        raise SpecError(f"invalid cache key: {key[:100]}")
    if node.prior_node and node.prior_node.phase is not Phase.PENDING:
        ctx.emit(Rule.MEMOIZE_MISS, CacheConsulted(node.name, name, key))
        return False
    ctx.emit(Rule.MEMOIZE_READ, OperationRequested(node.name, ReadCache(name, key)))
    return True


def is_hit(ctx: DecisionContext, node: Node, operation: ReadCache, done: OperationDone) -> bool:
    """Log the cache's answer. On a hit, the node succeeds with the cached outputs."""
    wanted = ctx.template_of(node).memoize
    assert wanted
    try:
        entry = msgspec.convert(done.answer, _Entry | None)
    except msgspec.ValidationError as error:
        raise SpecError(f"malformed cache entry {operation.key} in {operation.name}: {error}") from error
    if done.error:
        raise SpecError(done.error)
    max_age = template_scope(ctx, node).text(wanted.max_age)
    if entry is None or (max_age and ctx.now - entry.created > duration(max_age, "memoize.maxAge")):
        rule = Rule.MEMOIZE_MISS if entry is None else Rule.MEMOIZE_STALE
        ctx.emit_cause(rule, CacheConsulted(node.name, operation.name, operation.key))
        return False
    ctx.emit_cause(Rule.MEMOIZE_HIT, CacheConsulted(node.name, operation.name, operation.key, hit=True))
    ctx.change(Rule.MEMOIZE_HIT, node, Phase.SUCCEEDED, outputs=entry.outputs)
    return True


def keep_hit(ctx: DecisionContext, node: Node) -> None:
    """The status must still show the hit after a retry, or another workflow's artifacts would pass for this one's."""
    if node.is_cached and (wanted := ctx.template_of(node).memoize):
        text = template_scope(ctx, node).lenient_text
        cache = text(wanted.cache.config_map.name)
        key = text(wanted.key)
        ctx.emit(Rule.MEMOIZE_HIT, CacheConsulted(node.name, cache, key, hit=True))


def on_written(ctx: DecisionContext, operation: WriteCache, done: OperationDone) -> None:
    if done.error:
        ctx.emit(Rule.MEMOIZE_UNWRITTEN, CacheConsulted(done.node, operation.name, operation.key, message=done.error))


def on_node_ended(ctx: DecisionContext, node: Node) -> None:
    if node.memo and not node.memo.hit and node.phase is Phase.SUCCEEDED and not node.is_kept:
        operation = WriteCache(node.memo.cache, node.memo.key, node.id, node.outputs)
        ctx.emit(Rule.MEMOIZE_WRITE, OperationRequested(node.name, operation))
