"""`tiphys verify`."""

import asyncio
import re
from collections.abc import Iterator

import click

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.list_runs import identity
from tiphys.controller.audit.verify import Problem, VerifyResult, VerifyScope, verify
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.select_workflow import listing_candidates
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, printable
from tiphys.controller.model.names import HEAD_ANNOTATION
from tiphys.store.interface import Backend
from tiphys.store.records import Head


def _head(text: str) -> Head:
    if found := re.fullmatch(r"([0-9]{1,18}):([0-9a-fA-F]{64})", text.strip()):
        return Head(int(found[1]), bytes.fromhex(found[2]))
    raise click.BadParameter(f"{text!r} is not a number, a colon and 64 hexadecimal digits")


@click.command("verify")
@click.argument("workflow", required=False)
@click.option("--head", type=_head, metavar="SEQ:HASH", help=f"The value of WORKFLOW's annotation {HEAD_ANNOTATION}.")
@click.option("--ledger-head", type=_head, metavar="N:HASH", help="What an earlier `tiphys verify` printed.")
@click.option("--redecide", is_flag=True, help="Also check that this release would make the same decisions.")
@output_option
@log_option
def command(
    workflow: str | None, head: Head | None, ledger_head: Head | None, redecide: bool, output: str, log: Backend
) -> None:
    """Check that nothing in the log is altered or missing.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest. Without it, the whole log is checked.
    """
    if head and workflow is None:
        raise click.UsageError("--head is one workflow's, so it needs WORKFLOW")
    with in_one_line(NotInLog):
        verdict = asyncio.run(_verify(log, VerifyScope(workflow, head, ledger_head, redecide)))
    if output == "json":
        echo_json(_as_json(verdict))
    else:
        echo_lines(map(printable, _lines(verdict, redecide)))
    raise SystemExit(bool(verdict.problems))


async def _verify(log: Backend, scope: VerifyScope) -> VerifyResult:
    async with log.open_reader() as reader, listing_candidates(reader):
        return await verify(reader, scope)


def _lines(verdict: VerifyResult, redecide: bool) -> Iterator[str]:
    yield from (f"{_subject(each)}: {each.message}" for each in verdict.problems)
    yield from (f"{_subject(each)}: not decided again, since {each.message}" for each in verdict.skipped)
    extent = f"{counted(verdict.workflows, 'workflow')}, {counted(verdict.events, 'event')}"
    if verdict.problems:
        yield f"FAILED: {counted(len(verdict.problems), 'problem')} in {extent}."
        return
    yield f"OK: {extent}."
    if redecide and verdict.redecided:
        yield f"This release decides the same for {counted(verdict.redecided, 'workflow')}."
    if verdict.head:
        yield f"Head: {verdict.head}"
    if verdict.ledger_head:
        yield f"Ledger head: {verdict.ledger_head}"
    else:
        yield "There is no ledger here, so a workflow that was removed whole would not show."


def _subject(finding: Problem) -> str:
    return f"{finding.stream.full_name} ({finding.stream.key})" if finding.stream else "The log"


def _as_json(verdict: VerifyResult) -> dict[str, object]:
    """The heads of a log that fails are not worth keeping."""
    ok = not verdict.problems
    return {
        "ok": ok,
        "workflows": verdict.workflows,
        "events": verdict.events,
        "redecided": verdict.redecided,
        "head": str(verdict.head) if ok and verdict.head else None,
        "ledgerHead": str(verdict.ledger_head) if ok and verdict.ledger_head else None,
        "problems": list(map(_finding, verdict.problems)),
        "skipped": list(map(_finding, verdict.skipped)),
    }


def _finding(finding: Problem) -> dict[str, object]:
    stream = finding.stream
    return {"workflow": stream and identity(stream), "seq": finding.seq, "message": finding.message}
