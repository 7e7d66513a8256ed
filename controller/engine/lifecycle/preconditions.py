"""What comes between a node's creation and its template's own rule: its prior node, locks, ConfigMaps and `memoize`."""

import contextlib
from collections.abc import Callable, Iterator

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import AUTHOR_ERRORS
from tiphys.controller.engine.nodes import adoption, changing_inputs
from tiphys.controller.engine.pods import container_sets
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.engine.pods.containers import containers_of
from tiphys.controller.engine.policies import memoize, parallelism, retry, synchronization
from tiphys.controller.engine.scope.scope import template_scope
from tiphys.controller.engine.templates import dag, steps, suspend
from tiphys.controller.engine.templates import resource as resources
from tiphys.controller.model.events.operations import OperationDone, ReadCache, ReadConfigMap
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Call
from tiphys.controller.model.events.workflow import CallQueued, NodeAdmitted
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node


def _begin_leaf(ctx: DecisionContext, node: Node) -> None:
    if resources.needs_pod(ctx, node):
        pods.begin(ctx, node)
    else:
        resources.begin(ctx, node)


_BEGIN: dict[NodeType, Callable[[DecisionContext, Node], None]] = {
    NodeType.POD: _begin_leaf,
    NodeType.HTTP: pods.begin,
    NodeType.STEPS: steps.begin,
    NodeType.DAG: dag.begin,
    NodeType.SUSPEND: suspend.begin,
    NodeType.RETRY: retry.begin,
}


def first_phase(kind: NodeType) -> Phase:
    return Phase.PENDING if kind in WITH_POD else Phase.RUNNING


def enter(ctx: DecisionContext, node: Node, has_old_arguments: bool, has_old_reads: bool) -> None:
    """Take a new node as far as it can go without waiting."""
    with _ending_on_error(ctx, node):
        if has_old_arguments:
            changing_inputs.follow_global_outputs(ctx, node)
        if adoption.had_ended_as_leaf(ctx, node):
            memoize.keep_hit(ctx, node)
            _end_as_before(ctx, node)
        elif not (_waits_for_locks(ctx, node) or (has_old_reads and changing_inputs.must_read(ctx, node))):
            _begin_unless_memoized(ctx, node)


def _end_as_before(ctx: DecisionContext, node: Node) -> None:
    prior = node.prior_node
    assert prior
    template = ctx.template_of(node)
    if template.container_set and node.type is NodeType.POD and not prior.cached:
        container_sets.start_members(ctx, node, containers_of(template_scope(ctx, node), template).members)
        container_sets.end_members(ctx, Rule.PRIOR_NODE_KEPT, node, prior.phase, prior.message)
    ctx.change(Rule.PRIOR_NODE_KEPT, node, prior.phase, prior.message, prior.outputs)


def _waits_for_locks(ctx: DecisionContext, node: Node) -> bool:
    """A Retry node holds them for all its attempts."""
    wanted = ctx.template_of(node).synchronization
    if wanted is None or node.is_attempt or node.is_kept:
        return False
    prior = node.prior_node
    held = prior is not None and (prior.phase is Phase.RUNNING or bool(prior.pod_uid))
    is_halted = shutdown.halted(ctx.state, node.in_exit_handler) or shutdown.lost_daemon(ctx.state, node.position)
    if is_halted and not held:  # A holder's pods have yet to stop.
        return False
    needed = synchronization.locks_in(template_scope(ctx, node), wanted)
    if waits := synchronization.must_wait(ctx, node.name, needed, held, parallelism.parallelism_slot_of(ctx, node)):
        ctx.change(Rule.LOCKS_WAITING, node, Phase.PENDING)
        with contextlib.suppress(*AUTHOR_ERRORS):  # A limit may read variables that only an attempt has.
            for timer, due in pods.time_limits(ctx, node, template_scope(ctx, node)).items():
                ctx.set_timer(Rule.POD_TIME_LIMIT, node.name, timer, due)
    return waits


def on_locks_granted(ctx: DecisionContext, node: Node) -> None:
    call = Call(node.name, node.position)
    if parallelism.is_dropped_by_fail_fast(ctx, call):
        ctx.change(Rule.LIMITS_FAIL_FAST, node, Phase.FAILED, parallelism.FAIL_FAST_MESSAGE)
    elif (limiter := parallelism.limiter_of(ctx, call)) is not None:
        ctx.emit(Rule.LIMITS_NO_ROOM, CallQueued(call, limiter))
    else:
        ctx.emit_cause(Rule.LOCKS_GRANTED, NodeAdmitted(node.name))
        ctx.change(Rule.LOCKS_GRANTED, node, first_phase(node.type))
        with _ending_on_error(ctx, node):
            changing_inputs.follow_global_outputs(ctx, node)
            if not changing_inputs.must_read(ctx, node):
                _begin_unless_memoized(ctx, node)


def on_config_map_read(ctx: DecisionContext, node: Node, read: ReadConfigMap, done: OperationDone) -> None:
    with _ending_on_error(ctx, node):
        if not node.finished:
            changing_inputs.on_read(ctx, node, read, done)
            if not changing_inputs.must_read(ctx, node, after=read):
                _begin_unless_memoized(ctx, node)


def _begin_unless_memoized(ctx: DecisionContext, node: Node) -> None:
    if not memoize.must_wait(ctx, node):
        _BEGIN[node.type](ctx, node)


def on_cache_read(ctx: DecisionContext, node: Node, operation: ReadCache, done: OperationDone) -> None:
    with _ending_on_error(ctx, node):
        if not node.finished and not memoize.is_hit(ctx, node, operation, done):
            _BEGIN[node.type](ctx, node)


@contextlib.contextmanager
def _ending_on_error(ctx: DecisionContext, node: Node) -> Iterator[None]:
    """An author's error in the block ends the node."""
    try:
        yield
    except AUTHOR_ERRORS as error:
        pod_stop.stop(ctx, Rule.TEMPLATE_INVALID, node, Phase.ERROR, str(error))
