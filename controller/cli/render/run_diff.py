"""What `tiphys diff` prints."""

import difflib
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice, zip_longest
from typing import Any

import click

from tiphys.controller.audit.diff.compare import RunDiff
from tiphys.controller.audit.diff.images import Image
from tiphys.controller.audit.diff.run_facts import RunFacts
from tiphys.controller.audit.diff.slower import StageTimes, is_slower
from tiphys.controller.audit.diff.step_differences import Outcome, StepDifference
from tiphys.controller.cli.render.style import coloured, counted, format_duration, truncated
from tiphys.controller.cli.render.terminal import align_columns, printable
from tiphys.controller.model.times import SECOND, rfc3339
from tiphys.controller.model.wording import listed

_MAX_CHANGES = 30
_MAX_STEPS = 10
_MAX_VALUE_LENGTH = 100
_MAX_DIFF_LINES = 20
_MAX_COMPARED_LINES = 2000  # Comparing lines can take the square of their number.
_SHORT_DIGEST = len("sha256:") + 12
_CONTEXT = 30  # Characters before the first that differs.


def diff_lines(diff: RunDiff, is_last_success: bool) -> Iterator[str]:
    before = _run_cells("Before:", diff.before, "the last success" if is_last_success else "")
    yield from align_columns([before, _run_cells("After:", diff.after, "")])
    sections = {
        "the spec": list(_spec_lines(diff)),
        "parameters": _limited([list(_change_lines(c.name, c.before, c.after)) for c in diff.parameters]),
        "ConfigMap values": _limited(
            [list(_change_lines(f"{c.config_map}/{c.key}", c.before, c.after)) for c in diff.config_maps]
        ),
        "images": _limited(
            [[printable(f"{_short(c.before)} → {_short(c.after)}, in {listed(c.steps)}")] for c in diff.images]
        ),
    }
    for title, lines in sections.items():
        yield from _section(f"Changes in {title}", lines)
    caveat = ", as far as the log shows" if diff.notes else ""
    if same := [title for title, lines in sections.items() if not lines]:
        yield from ("", f"No change in {listed(same).replace(' and ', ' or ')}{caveat}.")
    yield from _step_sections(diff)
    yield from _section("Slower", list(_slower_lines(diff))) or ("", "Nothing got slower.")
    if diff.notes:
        yield from ("", *map(printable, diff.notes))


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", click.style(f"{title}:", bold=True), *(f"  {line}" for line in lines)] if lines else []


def _limited(items: Sequence[Sequence[str]], most: int = _MAX_CHANGES) -> list[str]:
    rest = [f"… and {len(items) - most:,} more, which -o json gives."] if len(items) > most else []
    return [*(line for item in items[:most] for line in item), *rest]


def _run_cells(label: str, facts: RunFacts, remark: str) -> tuple[str, ...]:
    run = facts.run
    took = format_duration(facts.timing.duration) + ("" if facts.timing.finished else " so far")
    name = click.style(printable(run.full_name), bold=True)
    return label, name, coloured(run.phase, run.phase), rfc3339(facts.timing.start), took, remark and f"({remark})"


def _spec_lines(diff: RunDiff) -> Iterator[str]:
    for source, group in groupby(sorted(diff.spec, key=lambda change: change.source), lambda change: change.source):
        yield printable(source)
        changes = [list(_change_lines(change.path, change.before, change.after)) for change in group]
        yield from (f"  {line}" for line in _limited(changes))


def _change_lines(name: str, before: Any, after: Any, remark: str = "") -> Iterator[str]:
    """Text of several lines, such as a script, is compared line by line."""
    if isinstance(before, str) and isinstance(after, str) and before.splitlines() != after.splitlines():
        old, new = before.splitlines(), after.splitlines()
        if 1 < max(len(old), len(new)) <= _MAX_COMPARED_LINES:
            yield printable(f"{name}{remark}:")
            changed = [line for line in islice(difflib.unified_diff(old, new, n=0), 2, None) if line[:2] != "@@"]
            shown = [[_diff_line(line)] for line in changed]
            yield from (f"  {line}" for line in _limited(shown, _MAX_DIFF_LINES))
            return
    yield f"{printable(name)}: {' → '.join(_shown_pair(before, after))}{printable(remark)}"


def _diff_line(line: str) -> str:
    text = f"{line[0]} {truncated(line[1:].expandtabs(4), 2 * _MAX_VALUE_LENGTH)}"
    return click.style(text, fg="green" if line[0] == "+" else "red")


def _shown_pair(before: Any, after: Any) -> Iterable[str]:
    """Two long values are shown from where they start to differ."""
    texts = ["absent" if value is None else json.dumps(value, ensure_ascii=False) for value in (before, after)]
    shared = next((index for index, pair in enumerate(zip_longest(*texts)) if pair[0] != pair[1]), 0)
    if shared > 2 * _CONTEXT and max(map(len, texts)) > _MAX_VALUE_LENGTH:
        texts = [f"…{text[shared - _CONTEXT :]}" for text in texts]
    return (truncated(text, _MAX_VALUE_LENGTH) for text in texts)


def _short(image: Image) -> str:
    return str(Image(image.name, "" if image.name.endswith(image.digest) else image.digest[:_SHORT_DIGEST]))


def _step_sections(diff: RunDiff) -> Iterator[str]:
    if not diff.steps:
        yield from ("", "No step's inputs or outcome differ.")
        return
    first, *later = diff.steps
    yield from _section("First step that differs", list(_step_lines(diff, first)))
    if not first.outcome_differs and (ended := next((step for step in later if step.outcome_differs), None)):
        later.remove(ended)
        yield from _section("First step that ended otherwise", list(_step_lines(diff, ended)))
    rows = [(_label(diff, step.step), _summary(step)) for step in later[:_MAX_STEPS]]
    lines = [[line] for line in align_columns(rows)] + [[""]] * (len(later) - len(rows))
    yield from _section("Other steps that differ", _limited(lines, _MAX_STEPS))


def _label(diff: RunDiff, step: str) -> str:
    return truncated(step or diff.after.run.info.stream.name, _MAX_VALUE_LENGTH)


def _step_lines(diff: RunDiff, step: StepDifference) -> Iterator[str]:
    yield click.style(_label(diff, step.step), bold=True)
    changes = [
        *(_change_lines(c.name, c.before, c.after, c.source and f" (from {c.source})") for c in step.inputs),
        *(_change_lines(f"output {c.name}", c.before, c.after) for c in step.outputs),
    ]
    yield from (f"  {line}" for line in _limited([list(each) for each in changes], _MAX_STEPS))
    if (before := _outcome(step.before)) != (after := _outcome(step.after)):
        yield f"  outcome: {before} → {after}"
    if step.outcome_differs:
        messages = (("before", step.before), ("after", step.after))
        yield from (
            f"  message {when}: {truncated(each.message, 300)}" for when, each in messages if each and each.message
        )


def _summary(step: StepDifference) -> str:
    before, after = _outcome(step.before), _outcome(step.after)
    names = truncated(listed([change.name for change in step.inputs]), _MAX_VALUE_LENGTH)
    return "; ".join(filter(None, [names, f"{before} → {after}" if before != after else ""]))


def _outcome(outcome: Outcome | None) -> str:
    if outcome is None:
        return "did not run"
    facts = [
        f"exit code {printable(outcome.exit_code)}" if outcome.exit_code and outcome.exit_code != "0" else "",
        counted(outcome.attempts, "attempt") if outcome.attempts > 1 else "",
        "cached" if outcome.cached else "",
    ]
    said = ", ".join(filter(None, facts))
    return coloured(outcome.phase, outcome.phase) + (said and f" ({said})")


def _slower_lines(diff: RunDiff) -> Iterator[str]:
    before, after = diff.before.timing.duration, diff.after.timing.duration
    rows = [_slower_cells("The whole run", before, after, diff.stages, "")] if is_slower(before, after) else []
    for step in diff.slower[:_MAX_STEPS]:
        remark = "" if step.on_critical_path else " (not on the critical path)"
        rows.append(_slower_cells(_label(diff, step.step), step.before_ms, step.after_ms, step.stages, remark))
    yield from align_columns(rows)
    if len(diff.slower) > _MAX_STEPS:
        yield f"… and {len(diff.slower) - _MAX_STEPS:,} more, which -o json gives."


def _slower_cells(label: str, before: int, after: int, stages: list[StageTimes], remark: str) -> tuple[str, ...]:
    grown = [stages[0], *(each for each in stages[1:] if each.increase >= SECOND)]
    where = ", ".join(f"{each.stage} +{format_duration(each.increase)}" for each in grown)
    return label, f"{format_duration(before)} → {format_duration(after)}", where + remark
