"""Daemons: pods that let the next steps start once they are ready, and run until their template ends."""

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Timer
from tiphys.controller.model.events.workflow import CallDropped
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node


def stop_all(ctx: DecisionContext, daemons: list[Node]) -> None:
    for daemon in daemons:
        if daemon.finished:
            continue
        if daemon.type is NodeType.RETRY:
            _stop_attempts(ctx, daemon)
        else:
            pod_stop.stop(ctx, Rule.DAEMON_DONE, daemon, Phase.SUCCEEDED, "")


def _stop_attempts(ctx: DecisionContext, daemon: Node) -> None:
    """The Retry node ends after its attempt, and fails if that was already being stopped as a failure."""
    if (queued := f"{daemon.name}({len(daemon.members)})") in ctx.state.queued:
        ctx.emit(Rule.DAEMON_DONE, CallDropped(queued, daemon.name))
    if not (last := daemon.members[-1]).finished:
        pod_stop.stop(ctx, Rule.DAEMON_DONE, last, Phase.SUCCEEDED, "")
    if last.finished:
        is_between_attempts = daemon.dropped or Timer.BACKOFF in ctx.state.timers.get(daemon.name, ())
        is_failure = last.pod and last.pod.verdict and not is_between_attempts
        if is_failure:
            ctx.change(Rule.DAEMON_DONE, daemon, last.phase, last.message)
        else:
            ctx.change(Rule.DAEMON_DONE, daemon, Phase.SUCCEEDED)


def reopen_group(ctx: DecisionContext, daemon: Node) -> None:
    """A daemon has failed after its step group ended. Its hooks run, and then the group is judged again."""
    group, steps = daemon.parent, daemon.boundary
    if not (group and steps and group.type is NodeType.STEP_GROUP and group.phase is Phase.SUCCEEDED):
        return
    is_ending = steps.finished or steps.failed_group or shutdown.halted(ctx.state, daemon.in_exit_handler)
    if not (is_ending or shutdown.lost_daemon(ctx.state, daemon.position)):
        ctx.change(Rule.GROUP_DAEMON_FAILED, group, Phase.RUNNING)


def is_no_longer_needed(ctx: DecisionContext, node: Node) -> bool:
    """Whether it is a daemon that nothing needs any longer."""
    if node.ip is None:
        return False
    if node.boundary:
        return node.boundary.finished or _is_otherwise_done(ctx, node.boundary)
    return bool(ctx.state.root and ctx.state.root.settled and not shutdown.paused(ctx.state))


def keep_open(ctx: DecisionContext, template: Node) -> bool:
    """A template ends ahead of its daemons, as in Argo, unless that could pass a lock on or start a retry."""
    if not (
        template.daemons and _is_otherwise_done(ctx, template) and pod_stop.blocks_lock_or_retry(ctx, template, True)
    ):
        return False
    stop_all(ctx, template.daemons)
    return not all(daemon.finished for daemon in template.daemons)


def _is_otherwise_done(ctx: DecisionContext, template: Node) -> bool:
    """Whether the Steps or DAG node has nothing left to wait for or to start, apart from its daemons."""
    if template.unfinished or template.type is NodeType.DAG:
        return not template.unfinished
    groups = ctx.template_of(template).steps or []
    return len(template.members) == len(groups) or template.failed_group is not None
