"""Putting a failure's cause into one line: what went wrong, on what evidence, and where the step's inputs came from."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from tiphys.controller.engine.causes import messages
from tiphys.controller.engine.causes.cause import Cause, Finding, Kind
from tiphys.controller.engine.causes.data_flow import Source
from tiphys.controller.engine.causes.endings import earlier_failure, ending_of
from tiphys.controller.engine.causes.messages import Halt, halt_of
from tiphys.controller.engine.causes.root import Failures
from tiphys.controller.engine.causes.undefined import undefined_in_message
from tiphys.controller.engine.causes.waits import Wait, lock_wait, longest_earlier_wait, refusal_wait, wait_of
from tiphys.controller.model.actors import describe_actor
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Value
from tiphys.controller.model.phases import EXECUTABLE, UNSUCCESSFUL, NodeType
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.times import SECOND
from tiphys.controller.model.wording import (
    MAX_MESSAGE_LENGTH,
    MAX_NAMED,
    PHASE_VERBS,
    clipped,
    format_duration,
    format_value,
    joined,
    sentence,
)

_MAX_FAILURES_TRIED = 50
_MAX_LINE_LENGTH = 200
_MIN_HIDDEN_LENGTH = 4  # A shorter value would be found in any text.
_ITEM = re.compile(r"\((\d+):[^()]*\)")
_NUMBERED_WORD = re.compile(r"\S*\d\S*")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_QUOTATION = re.compile(r"""(: | "| '(?!when')).*""", re.DOTALL)
_IMITATED_EXIT = re.compile(r"^main: Error \(exit code 64\): ")
_SHUT_DOWN = {"Stop": "stopped", "Terminate": "terminated"}
# A step's inputs have no bearing on these.
_FROM_OUTSIDE = frozenset({Kind.DELETED, Kind.LOCK, Kind.NODE, Kind.PREEMPTED, Kind.STOPPED, Kind.SUSPENDED})


def cause_of_workflow(state: State) -> Cause | None:
    """None unless it has failed. The text holds nothing that a step wrote."""
    return Diagnosis(state).of_workflow(state.message) if state.phase in UNSUCCESSFUL else None


def cause_of_node(state: State, node: Node) -> Cause:
    """Of a node that failed by itself. Its cost does not depend on the size of the workflow."""
    return Diagnosis(state, label=lambda each: each.display_name).own_cause(node)


class Diagnosis:
    """Words the causes in one workflow. Only with `quotes` does it repeat steps' output, results and items."""

    def __init__(self, state: State, quotes: bool = False, label: Callable[[Node], str] | None = None) -> None:
        self.failures = Failures(state)
        self.data_flow = self.failures.data_flow
        self._state = state
        self._quotes = quotes
        self._name = label or self._unambiguous_name

    def of_workflow(self, message: str, otherwise: str = "") -> Cause:
        """`message` is the workflow's. `otherwise` is a better sentence for a failure that only has a message."""
        if (node := self.failures.root) is None:
            return self._before_any_step(message, otherwise)
        cause = self.of_node(node, otherwise)
        slowest = self._slower_than(node) if halt_of(node) is Halt.DEADLINE and self._is_past_deadline(node) else ""
        before = self._failure_before_stop() if halt_of(node) is Halt.SHUTDOWN else ""
        return Cause(
            cause.kind, cause.subject, cause.node, sentence(cause.text, slowest, before, self._other_items(node))
        )

    def of_node(self, node: Node, otherwise: str = "") -> Cause:
        """With the attempt before it, and the sources of its inputs."""
        node = _owner(node)
        sources = self.data_flow.sources_of(node)
        cause = self.own_cause(node, otherwise, sources)
        said = f"{node.message} {node.pod.latest.last_output if node.pod and node.pod.latest else ''}"
        quoted_first = sorted(sources, key=lambda each: not (each.value and each.value in said))
        earlier = self._first_attempt(node) if cause.kind is Kind.EXIT_CODE else self._attempt_before(node)
        bearing = [] if cause.kind in _FROM_OUTSIDE else quoted_first[:MAX_NAMED]
        text = sentence(cause.text, earlier, *map(self._source_sentence, bearing))
        return Cause(cause.kind, cause.subject, cause.node, text)

    def own_cause(self, node: Node, otherwise: str = "", sources: list[Source] | None = None) -> Cause:
        """Without `sources`, any of its inputs is taken to be what a step wrote."""
        node = _owner(node)
        label = self._label(node)
        if halt := halt_of(node):
            wait = wait_of(self._state, node)
            finding = wait.finding
            earlier = longest_earlier_wait(node)
            earlier = earlier if earlier and earlier.duration > max(wait.duration, SECOND) else None
            longest = earlier.finding if earlier else finding
            is_bystander = halt is Halt.DEADLINE and node.ip is not None  # A daemon is meant to run for long.
            is_stop = halt is Halt.SHUTDOWN or is_bystander
            kind, subject = (Kind.STOPPED, "") if is_stop else (longest.kind, longest.subject)
            has_begun = node.pod or wait.duration or finding.kind is not Kind.TIMEOUT or node.resource_action
            doing = _waited(wait, "had") if has_begun else "had not started"
            opening = f"{label} {doing} when {self._halted_by(node, halt)}"
            if not (node.pod or wait.duration) and self._state.controls.suspend:
                kind = kind if halt is Halt.SHUTDOWN else Kind.SUSPENDED
                by = describe_actor(self._state.suspended_by)
                opening = f"The workflow was still suspended, by {by}, when {self._halted_by(node, halt)}"
            text = self._with_evidence(opening, finding, node, sources)
            before = earlier and self._with_evidence(
                f"Before that it {_waited(earlier, 'had')}", longest, node, sources
            )
            return Cause(kind, subject, node.name, sentence(text, before or "", earlier_failure(node)))
        if messages.was_stopped_for_a_daemon(node):
            return Cause(Kind.STOPPED, "", node.name, sentence(f"{label} was s{self._masked(node.message)[1:]}"))
        if ending := ending_of(node):
            text = self._with_evidence(f"{label} {ending.phrase}", ending, node, sources)
            return Cause(ending.kind, ending.subject, node.name, sentence(text, earlier_failure(node)))
        if node.rule == Rule.SUSPEND_EDITED:
            text = joined(": ", f"{label} was stopped by {describe_actor(node.edited_by)}", clipped(node.message))
            return Cause(Kind.STOPPED, "", node.name, sentence(text))
        return Cause(Kind.OTHER, "", node.name, self._from_message(node, otherwise, sources))

    def waiting(self, node: Node) -> str:
        """Of an unfinished node, if something is known to stand in its way."""
        wait = wait_of(self._state, node)
        if not wait.finding.detail or wait.finding.kind is Kind.LOCK or (node.pod and node.pod.stop_requested):
            return ""
        return self._with_evidence(f"{self._label(node)} {_waited(wait, 'has')}", wait.finding, node, [])

    def _before_any_step(self, message: str, otherwise: str) -> Cause:
        state = self._state
        halt = Halt.SHUTDOWN if state.controls.shutdown else Halt.DEADLINE if state.past_deadline else None
        delay = next(iter(state.operation_delays.values()), "")
        if halt is None or state.workflow.errors or state.is_abandoned:
            kind, subject = messages.refusal_in(message)
            return Cause(kind if subject else Kind.OTHER, subject, "", otherwise or sentence(clipped(message)))
        finding = Finding(Kind.TIMEOUT, "", "its first step to start")
        if state.awaited or delay:
            finding = lock_wait(state, state.awaited) if state.awaited else refusal_wait("the API server", delay)
        wait = Wait(finding, (state.finished_at or state.time) - (state.started or state.admitted_at))
        opening = f"The workflow {_waited(wait, 'had')} when {self._halted_by(None, halt)}"
        kind, subject = (Kind.STOPPED, "") if halt is Halt.SHUTDOWN else (finding.kind, finding.subject)
        return Cause(kind, subject, "", sentence(joined(": ", opening, _one_line(finding.detail))))

    def _halted_by(self, node: Node | None, halt: Halt) -> str:
        state = self._state
        if halt is Halt.SHUTDOWN:
            verb = _SHUT_DOWN.get(state.controls.shutdown, "shut down")
            return f"the workflow was {verb} by {describe_actor(state.shut_down_by)}"
        if node is None or (halt is Halt.DEADLINE and self._is_past_deadline(node)):
            return f"the workflow's activeDeadlineSeconds of {state.controls.active_deadline_seconds} ran out"
        return "its time ran out" if halt is Halt.TIMEOUT else "the maxDuration of its retries ran out"

    def _is_past_deadline(self, node: Node) -> bool:
        return node.rule != Rule.POD_MAX_DURATION and self._state.controls.active_deadline_seconds is not None

    def _with_evidence(self, opening: str, finding: Finding, node: Node, sources: list[Source] | None) -> str:
        detail = _one_line(self._without_values(finding.detail, node, sources))
        if not self._quotes:
            phrase = self._without_values(finding.phrase, node, sources)
            return sentence(joined(": ", opening.replace(finding.phrase, phrase), detail))
        pod = node.pod.latest if node.pod and finding.output_of else None
        output = pod.last_output if pod and pod.output_of in ("", finding.output_of) else ""
        quoted = _one_line(finding.quoted)
        last = _last_line(output)
        said = f"Its last line of output was {format_value(last, _MAX_LINE_LENGTH + 2)}" if last not in quoted else ""
        return sentence(joined(": ", opening, detail, quoted), said)

    def _from_message(self, node: Node, otherwise: str, sources: list[Source] | None) -> str:
        message = _IMITATED_EXIT.sub("", node.message)
        if undefined := undefined_in_message(message):
            text = f"{self._label(node)} {PHASE_VERBS[node.phase]}: {undefined}"
            return sentence(self._without_values(text, node, sources))
        if not self._quotes and self._may_quote_an_output(node, sources):
            message = _QUOTATION.sub("", message)
        return otherwise or sentence(joined(": ", f"{self._label(node)} {PHASE_VERBS[node.phase]}", _one_line(message)))

    def _may_quote_an_output(self, node: Node, sources: list[Source] | None) -> bool:
        """A step that has started was given only its sources. An error in starting one may quote any step's output."""
        if node.rule in (Rule.HTTP_UNJUDGED, Rule.TASK_INVALID):  # These quote what it fetched.
            return True
        if node.message.startswith("received non-2xx"):
            return False
        if sources is None or node.pod or node.resource_action:
            return sources != []
        return any(
            each.outputs and (each.outputs.result or each.outputs.parameters) for each in self._state.nodes.values()
        )

    def _failure_before_stop(self) -> str:
        """The first that nothing provided for, since it may be why the rest was stopped."""
        leaves = (
            node for node in self._state.failed_nodes if not (node.culprits or node.in_exit_handler or halt_of(node))
        )
        for leaf in itertools.islice((node for node in leaves if node.type in EXECUTABLE), _MAX_FAILURES_TRIED):
            node: Node | None = leaf
            while node and node.failed and not (node.position.hook or self.data_flow.is_provided_for(node)):
                node = node.parent
            if node is None and leaf is (leaf.caller.members[-1] if leaf.is_attempt else leaf):
                return f"Before that, {self.own_cause(leaf).text}"
        return ""

    def _without_values(self, text: str, node: Node, sources: list[Source] | None) -> str:
        given: Sequence[Source | Value] = (
            () if sources == [] else (*node.inputs, *(sources or ()))
        )  # An input may be a part of one.
        for each in () if self._quotes else given:
            if each.value and len(each.value) >= _MIN_HIDDEN_LENGTH:
                text = text.replace(each.value, "…")
        return text

    def _source_sentence(self, source: Source) -> str:
        producer = source.producer
        value = f", {format_value(source.value)}," if self._quotes and source.value is not None else ""
        is_loop = producer.position.item and not producer.failed
        name = f"the loop {producer.position.step}" if is_loop else self._label(producer)
        if producer.failed:
            cause = self.own_cause(self.failures.deepest(producer))
            return f"Its {source.use}{value} {'came' if value else 'was to come'} from {name}, and {cause.text}"
        if producer.type is NodeType.SKIPPED:
            return f"Its {source.use} was to come from {name}, which {PHASE_VERBS[producer.phase]}"
        writer = self.data_flow.first_writer(source)
        relayed = "" if writer is producer else f", which had it from {self._label(writer)}"
        return f"Its {source.use}{value} came from {name}{relayed}"

    def _attempt_before(self, node: Node) -> str:
        """An attempt that was cut short says less than the failure that it was made for."""
        if not (halt_of(node) and node.is_attempt and node.position.index):
            return ""
        before = self._state.nodes.get(f"{node.caller.name}({node.position.index - 1})")
        if before is None or not before.failed or halt_of(origin := self.failures.deepest(before)):
            return ""
        return f"Before that, {self.own_cause(origin).text}"

    def _first_attempt(self, node: Node) -> str:
        """If it failed in another way, it may have left behind what the later ones exited over."""
        attempt: Node | None = node
        while attempt and not (attempt.is_attempt and attempt.position.index):
            attempt = attempt.parent
        first = attempt and self._state.nodes.get(f"{attempt.caller.name}(0)")
        if not (first and first.failed):
            return ""
        origin = _owner(self.failures.deepest(first))
        cause = self.own_cause(origin)
        is_alike = (cause.kind, *self._symptoms(origin)) == (Kind.EXIT_CODE, *self._symptoms(node))
        return "" if is_alike else f"The first attempt had ended otherwise: {cause.text}"

    def _symptoms(self, node: Node) -> tuple[str | None, str]:
        """Times and counts differ between any two attempts."""
        output = node.pod.latest.last_output if self._quotes and node.pod and node.pod.latest else ""
        return node.outputs.exit_code if node.outputs else None, _NUMBERED_WORD.sub("", _last_line(output))

    def _other_items(self, node: Node) -> str:
        """Of the nearest loop around it. Each item counts once, however often it was tried."""
        item: Node | None = node.caller
        while item and not (item.position.item and not item.is_attempt):
            item = item.parent
        if item is None or item.parent is None or halt_of(node):
            return ""
        items = [each for each in item.parent.members if each.position.step == item.position.step]
        failed = sum(each.failed for each in items)
        return f"{failed} of the {len(items)} items of {item.position.step} failed" if failed > 1 else ""

    def _slower_than(self, halted: Node) -> str:
        ended = (node for node in self._state.nodes.values() if node.type in EXECUTABLE and not halt_of(node))
        others = (node for node in ended if node.ip is None and node.caller is not halted.caller)
        earlier = (node for node in others if (node.finished_at or 0) <= halted.started)
        slowest = max(earlier, key=_duration, default=None)
        if slowest is None or _duration(slowest) < max(_duration(halted), SECOND):
            return ""
        return f"More of the time had gone to {self._label(slowest)}, which took {format_duration(_duration(slowest))}"

    def _label(self, node: Node) -> str:
        return self._masked(self._name(node))

    def _masked(self, text: str) -> str:
        return text if self._quotes else _ITEM.sub(r"(\1:…)", text)

    def _unambiguous_name(self, node: Node) -> str:
        return node.display_name if self._display_names[node.display_name] == 1 else node.name

    @cached_property
    def _display_names(self) -> Counter[str]:
        return Counter(node.display_name for node in self._state.nodes.values())


def _owner(node: Node) -> Node:
    return node.parent if node.type is NodeType.CONTAINER and node.parent else node


def _duration(node: Node) -> int:
    return (node.finished_at or node.started) - node.started


def _waited(wait: Wait, auxiliary: str) -> str:
    """Kubernetes gives its times in seconds."""
    duration = format_duration(round(wait.duration / SECOND) * SECOND)
    what = wait.finding.phrase
    return f"{auxiliary} waited {duration} for {what}" if what else f"{auxiliary} been running for {duration}"


def _one_line(text: str) -> str:
    """An error that wraps others ends with its cause, so a long one loses its middle."""
    line, half = " ".join(text.split()), MAX_MESSAGE_LENGTH // 2
    return line if len(line) <= MAX_MESSAGE_LENGTH else f"{line[:half]}…{line[-half:]}"


def _last_line(output: str) -> str:
    lines = (line.strip() for line in reversed(_COLOUR.sub("", output).splitlines()))
    return clipped(next(filter(None, lines), ""), _MAX_LINE_LENGTH - 1)
