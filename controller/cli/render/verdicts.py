"""What `tiphys what-if` prints about a selection of runs."""

import json
import tempfile
from collections.abc import Iterator
from typing import Self

import click

from tiphys.controller.audit.whatif.many_runs.tally import FAILURES, SUCCESSES, UNFINISHED, Group, GroupCount, Tally
from tiphys.controller.audit.whatif.many_runs.verdict import Result, Verdict
from tiphys.controller.cli.render.style import counted, truncated
from tiphys.controller.cli.render.terminal import printable
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.phases import Phase

_MAX_GROUPS = 12
_MAX_DETAIL_LENGTH = 200
_IN_MEMORY = 1 << 20
_CHANGES = (Result.CHANGED, Result.STEPS_CHANGED)

_Groups = list[tuple[Group, GroupCount]]


class JsonVerdicts:
    """Keeps the verdicts on disk until the tally is known, so that an error leaves no half of a document."""

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, "w+")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, verdict: Verdict) -> None:
        separator = ",\n" if self._file.tell() else ""
        self._file.write(f"{separator}    {json.dumps(to_plain(verdict))}")

    def echo(self, tally: Tally) -> None:
        summary = {
            "selected": tally.runs,
            **{kind: tally.counts_of(kind) for kind in (FAILURES, SUCCESSES, UNFINISHED)},
            "unedited": tally.unedited,
            "unmet": tally.unmet,
        }
        click.echo(json.dumps(summary, indent=2).removesuffix("\n}") + ',\n  "runs": [')
        self._file.seek(0)
        while text := self._file.read(_IN_MEMORY):
            click.echo(text, nl=False)
        click.echo("\n  ]\n}")


def tally_lines(tally: Tally) -> Iterator[str]:
    by_kind = {
        kind: [(group, count) for group, count in tally.groups.items() if group.recorded == kind]
        for kind in (FAILURES, SUCCESSES, UNFINISHED)
    }
    yield click.style(_headline(tally, by_kind[FAILURES], by_kind[SUCCESSES]), bold=True)
    titles = {FAILURES: "Runs that failed", SUCCESSES: "Runs that succeeded", UNFINISHED: "Unfinished runs"}
    for kind, groups in by_kind.items():
        if groups:
            yield from ("", click.style(f"{titles[kind]} ({_total(groups):,}):", bold=True), *_group_lines(groups))
    if notes := list(_notes(tally)):
        yield from ("", *notes)


def _total(groups: _Groups) -> int:
    return sum(count.runs for _, count in groups)


def _headline(tally: Tally, failures: _Groups, successes: _Groups) -> str:
    skipped = tally.runs_with(Result.NOT_SIMULATED)
    if skipped == tally.runs:
        return f"None of the {counted(tally.runs, 'selected run')} could be simulated."
    clauses = [_about_failures(failures) if failures else "", _about_successes(successes) if successes else ""]
    rest = f" {counted(skipped, 'run')} could not be simulated." if skipped else ""
    return f"With this edit, {', and '.join(filter(None, clauses))}.{rest}"


def _about_failures(groups: _Groups) -> str:
    failures = counted(_total(groups), "failure")
    retried = _total([each for each in groups if each[0].is_retried])
    fixed = [each for each in groups if each[0].phase == Phase.SUCCEEDED]
    assumed = " as assumed" if any(group.is_assumed for group, _ in fixed) else ""
    if retried:
        succeeded = f", {_total(fixed):,} would have succeeded{assumed}" if fixed else ""
        return f"{retried:,} of {failures} would have been retried{succeeded}"
    if fixed:
        return f"{_total(fixed):,} of {failures} would have succeeded{assumed}"
    return _about_changes(groups, "failure", failures)


def _about_successes(groups: _Groups) -> str:
    total = _total(groups)
    successes = "1 success" if total == 1 else f"{total:,} successes"
    if broken := _total([each for each in groups if each[0].result is Result.CHANGED]):
        return f"{broken:,} of {successes} would have failed"
    return _about_changes(groups, "success", successes)


def _about_changes(groups: _Groups, noun: str, whole: str) -> str:
    """That none would have changed is said only if it is known of each."""
    if changed := [each for each in groups if each[0].is_retried or each[0].result in _CHANGES]:
        return f"{_total(changed):,} of {whole} would have gone differently"
    if unknown := _total([each for each in groups if each[0].result is not Result.SAME]):
        return f"it is unknown whether {unknown:,} of {whole} would have changed"
    return f"no {noun} would have changed"


def _group_lines(groups: _Groups) -> Iterator[str]:
    """Runs that would have changed come first, and among those the most common."""
    order = (Result.CHANGED, Result.STEPS_CHANGED, Result.UNKNOWN, Result.SAME, Result.NOT_SIMULATED)
    largest = sorted(groups, key=lambda each: (each[0].result is Result.NOT_SIMULATED, -each[1].runs))
    shown = sorted(largest[:_MAX_GROUPS], key=lambda each: (not each[0].is_retried, order.index(each[0].result)))
    width = len(f"{max(count.runs for _, count in shown):,}")
    for group, count in shown:
        yield f"  {count.runs:>{width},}  {_sentence(group)}"
        if group.result is not Result.SAME or group.is_retried:
            more = ", …" if count.runs > len(count.examples) else ""
            yield click.style(f"  {'':{width}}    {printable(', '.join(count.examples))}{more}", dim=True)
    if rest := _total(largest[_MAX_GROUPS:]):
        yield f"  … and {rest:,} more, which -o json gives."


def _sentence(group: Group) -> str:
    detail = truncated(group.detail, _MAX_DETAIL_LENGTH)
    ending = {
        Result.SAME: "would have ended the same",
        Result.STEPS_CHANGED: "would have ended in the same phase, but some steps would not",
        Result.CHANGED: f"would have ended as {group.phase}",
        Result.UNKNOWN: "would have had an end that the log cannot tell",
        Result.NOT_SIMULATED: "could not be simulated",
    }[group.result] + (", as assumed" if group.is_assumed else "")
    if group.is_retried:
        then = "how that would have gone is unknown" if group.result is Result.UNKNOWN else ending
        return f"would have retried {detail or 'a step'}, and {then}"
    return f"{ending} ({detail})" if detail else ending


def _notes(tally: Tally) -> Iterator[str]:
    if tally.unedited:
        yield f"The edit changes nothing in {counted(tally.unedited, 'run')} of these."
    if tally.runs_with(Result.UNKNOWN):
        yield "A step that never ran is unknown until --assume says how it ends, as in --assume '*=Succeeded'."
    if tally.unmet:
        yield f"Unmet in {counted(tally.unmet, 'run')}:"
        yield from (f"  {printable(text)}" for text in tally.first_unmet)
