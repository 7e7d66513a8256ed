"""`tiphys verify`: check that no event is altered or missing."""

import asyncio
import re
from collections.abc import Iterator

import click

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.list_runs import stream_identity
from tiphys.controller.audit.verify import Problem, VerifyResult, VerifyScope
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import output_option
from tiphys.controller.cli.params.select_workflow import candidates_if_ambiguous
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, printable
from tiphys.controller.cli.sources.interface import Source
from tiphys.controller.model.names import HEAD_ANNOTATION
from tiphys.store.records import Head


def _parse_head(text: str) -> Head:
    if found := re.fullmatch(r"([0-9]{1,18}):([0-9a-fA-F]{64})", text.strip()):
        return Head(int(found[1]), bytes.fromhex(found[2]))
    raise click.BadParameter(f"{text!r} is not a number, a colon and 64 hexadecimal digits")


@click.command("verify")
@click.argument("workflow", required=False)
@click.option(
    "--head",
    type=_parse_head,
    metavar="SEQ:HASH",
    help=f"Check WORKFLOW against this value of its annotation {HEAD_ANNOTATION}.",
)
@click.option(
    "--ledger-head",
    type=_parse_head,
    metavar="N:HASH",
    help="Check the log against the ledger head that an earlier `tiphys verify` printed.",
)
@click.option("--redecide", is_flag=True, help="Also check that this release would make the same decisions.")
@output_option
@source_options
def command(
    workflow: str | None, head: Head | None, ledger_head: Head | None, redecide: bool, output: str, source: Source
) -> None:
    """Check that no event in the log is altered or missing.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest. Without it, the whole log is checked.
    """
    if head and workflow is None:
        raise click.UsageError("--head is one workflow's, so it needs WORKFLOW")
    with one_line_errors(NotInLog):
        result = asyncio.run(_verify(source, VerifyScope(workflow, head, ledger_head, redecide)))
    if output == "json":
        echo_json(_as_json(result))
    else:
        echo_lines(map(printable, _lines(result, redecide, source.is_server)))
    raise SystemExit(1 if result.problems else 0)


async def _verify(source: Source, scope: VerifyScope) -> VerifyResult:
    async with source.open() as session, candidates_if_ambiguous(session):
        return await session.verify(scope)


def _lines(result: VerifyResult, redecide: bool, by_server: bool) -> Iterator[str]:
    yield from (f"{_subject(each)}: {each.message}" for each in result.problems)
    yield from (f"{_subject(each)}: not decided again, since {each.message}" for each in result.skipped)
    checked = f"{counted(result.workflows, 'workflow')}, {counted(result.events, 'event')}"
    if result.problems:
        yield f"FAILED: {counted(len(result.problems), 'problem')} in {checked}."
        return
    yield f"OK: {checked}."
    if redecide and result.redecided:
        yield f"This release decides the same for {counted(result.redecided, 'workflow')}."
    if result.head:
        yield f"Head: {result.head}"
    if result.ledger_head:
        yield f"Ledger head: {result.ledger_head}"
    elif by_server:
        yield "The server checked the events as they are stored."
        yield "It does not check the ledger, so a workflow that was removed whole would not show."
    else:
        yield "There is no ledger here, so a workflow that was removed whole would not show."


def _subject(problem: Problem) -> str:
    return f"{problem.stream.full_name} ({problem.stream.key})" if problem.stream else "The log"


def _as_json(result: VerifyResult) -> dict[str, object]:
    """The heads of a log that fails are not worth keeping."""
    ok = not result.problems
    return {
        "ok": ok,
        "workflows": result.workflows,
        "events": result.events,
        "redecided": result.redecided,
        "head": str(result.head) if ok and result.head else None,
        "ledgerHead": str(result.ledger_head) if ok and result.ledger_head else None,
        "problems": list(map(_problem_as_json, result.problems)),
        "skipped": list(map(_problem_as_json, result.skipped)),
    }


def _problem_as_json(problem: Problem) -> dict[str, object]:
    stream = problem.stream
    return {"workflow": stream and stream_identity(stream), "seq": problem.seq, "message": problem.message}
