"""`tiphys explain`: say why a workflow or a node ended as it did."""

import asyncio
from collections.abc import Iterator, Sequence

import click
import msgspec

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.explain.cron import CronExplanation, explain_cron
from tiphys.controller.audit.explain.explanation import Explainer, Explanation, Link
from tiphys.controller.audit.explain.node_lookup import AmbiguousNode, resolve_node
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.audit.history import History
from tiphys.controller.audit.timing.run_timing import now_for, timing_of
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import output_option
from tiphys.controller.cli.params.select_workflow import read_history
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.params.timestamps import parse_time
from tiphys.controller.cli.render.critical_path import CriticalPathView
from tiphys.controller.cli.render.cron import echo_cron_explanation
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, printable
from tiphys.controller.cli.sources.interface import Source
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.times import precise

MAX_CANDIDATES = 20


@click.command("explain")
@click.argument("workflow")
@click.argument("node", default=WORKFLOW)
@click.option("--time", "timed", is_flag=True, help="Say where the time went: the critical path, split into stages.")
@output_option
@source_options
def command(workflow: str, node: str, timed: bool, output: str, source: Source) -> None:
    """Say why a workflow or a node ended as it did, or waits.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest. NODE is a full name, display name, id or pod name, and may
    be a step or a hook that never ran. With no NODE, the root cause comes first.

    For a CronWorkflow, give a time in place of NODE, to see why a run did or did not start then.
    """
    with one_line_errors(NotInLog):
        history, now, of_cron = asyncio.run(_read(source, workflow, node, timed))
        if of_cron:
            echo_cron_explanation(history, of_cron, output)
            return
    if timed:
        _echo_critical_path(history, now, node, output)
        return
    with one_line_errors(NotInLog):
        explainer = explainer_for(history)
        explanation = explainer.explain(node and _full_name(explainer, history, node))
        root_cause = explainer.root_cause()
    if output == "json":
        echo_json({"workflow": history.run.as_json(), "rootCause": root_cause, **_as_json(explanation)})
    else:
        echo_lines(lines_of(explanation, root_cause))


async def _read(
    source: Source, reference: str, node: str, timed: bool
) -> tuple[History, int | None, CronExplanation | None]:
    """With the present time if the run may be going on, and the explanation if it is a CronWorkflow."""
    async with source.open() as session:
        history = await read_history(session, reference, allow_cron=not timed)
        if history.run.is_cron:
            time = parse_time(node) if node else None
            return history, None, await explain_cron(session.reader, await session.find_streams(reference), time)
        return history, now_for(history.run, session.reader) if history.run.summary.finished is None else None, None


def _full_name(explainer: Explainer, history: History, reference: str) -> str:
    try:
        return resolve_node(explainer.aliases(), reference, history.run.full_name)
    except AmbiguousNode as ambiguity:
        raise click.ClickException(_ambiguity_message(reference, ambiguity.candidates)) from None


def _echo_critical_path(history: History, now: int | None, reference: str, output: str) -> None:
    with one_line_errors(NotInLog):
        timing = timing_of(history, now)
        name = reference and _full_name(explainer_for(history), history, reference)
        if name and name not in timing.latest_nodes:
            raise NotInLog(f"{name} never started, and so took no time; leave out --time to see why")
    view = CriticalPathView(history.run, timing, name)
    if output == "json":
        echo_json(view.as_json())
    else:
        echo_lines(view.lines())


def _ambiguity_message(reference: str, candidates: list[str]) -> str:
    shown = [f"  {printable(name)}" for name in candidates[:MAX_CANDIDATES]]
    rest = [f"  and {len(candidates) - len(shown)} more"] if len(candidates) > len(shown) else []
    return "\n".join([f"'{printable(reference)}' is ambiguous. Give one of these:", *shown, *rest])


def _as_json(explanation: Explanation) -> dict[str, object]:
    def plain(links: Sequence[Link]) -> list[dict[str, object]]:
        return [msgspec.structs.asdict(link) | {"time": precise(link.time)} for link in links]

    return msgspec.structs.asdict(explanation) | {"chain": plain(explanation.chain), "notes": plain(explanation.notes)}


def lines_of(explanation: Explanation, root_cause: str) -> Iterator[str]:
    links = (*explanation.chain, *explanation.notes)
    yield click.style(printable(explanation.headline), bold=True)
    days = {precise(link.time)[:10] for link in links}
    width = len(str(max((link.seq for link in links), default=0)))
    for title, section in _sections(explanation, root_cause):
        if section:
            yield from ("", click.style(f"{title}:", bold=True))
        for link in section:
            time = precise(link.time).removesuffix("Z")
            if len(days) == 1:
                time = time.partition("T")[2]
            margin = f"{'~' if link.basis == 'inferred' else ' '} {link.seq:>{width}}  {time}  "
            yield click.style(margin, dim=True) + printable(link.text)
            yield from (f"{' ' * len(margin)}  {printable(line.expandtabs(4))}" for line in link.details)
    day = f", on {min(days)}" if len(days) == 1 else ""
    legend = " A ~ marks what is inferred." if any(link.basis == "inferred" for link in links) else ""
    yield from ("", f"Numbers are those of `tiphys events`. Times are UTC{day}.{legend}")


def _sections(explanation: Explanation, root_cause: str) -> list[tuple[str, Sequence[Link]]]:
    """For a whole workflow, the chain is split at its root cause, so that this comes first."""
    chain = explanation.chain
    nodes = [link.node for link in explanation.chain]
    start = nodes.index(root_cause) if root_cause and root_cause in nodes and not explanation.node else 0
    return [
        ("Why, back to what was observed", chain[start:]),
        ("What came of it", chain[:start][::-1]),
        ("Also", explanation.notes),
    ]
