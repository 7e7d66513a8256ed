"""The options that select runs, such as `-l` and `--pipeline`."""

import functools
from collections.abc import Callable
from typing import Any

import click

from tiphys.controller.audit.list_runs import INTERRUPTED, TimeWindow
from tiphys.controller.audit.runs.label_selector import LabelSelector, parse_label_selector
from tiphys.controller.audit.runs.selection import RunSelection
from tiphys.controller.cli.params.timestamps import since_option, until_option
from tiphys.controller.cli.render.terminal import printable
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.model.phases import NEVER_RAN, Phase

_PHASES = click.Choice([*(phase.value for phase in Phase if phase not in NEVER_RAN), INTERRUPTED], case_sensitive=False)


def _parse_selectors(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> LabelSelector:
    try:
        return tuple(requirement for text in texts for requirement in parse_label_selector(text))
    except ExpressionError as error:
        raise click.BadParameter(printable(str(error))) from None


def _check_pipeline(_context: click.Context, _option: click.Parameter, name: str | None) -> str:
    if name == "":  # As from a variable that is not set. It must not select every run.
        raise click.BadParameter("the name is empty")
    return name or ""


phase_option = click.option(
    "--phase", "phases", type=_PHASES, multiple=True, help="Only runs in this phase. May be repeated."
)
namespace_option = click.option(
    "-n", "--namespace", "namespaces", multiple=True, help="Only runs in this namespace. May be repeated."
)
selector_option = click.option(
    "-l",
    "--selector",
    metavar="SELECTOR",
    multiple=True,
    callback=_parse_selectors,
    help="Only runs whose labels match, as in kubectl: team=data,env!=test. May be repeated.",
)
pipeline_option = click.option(
    "--pipeline",
    metavar="[KIND/]NAME",
    callback=_check_pipeline,
    help="Only the runs of this WorkflowTemplate, CronWorkflow or generateName.",
)


def run_selection_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --phase, -n, -l, --pipeline, --since and --until, and passes them on as one argument, `selection`."""

    @phase_option
    @namespace_option
    @selector_option
    @pipeline_option
    @since_option
    @until_option
    @functools.wraps(command)
    def with_selection(
        *,
        phases: tuple[str, ...],
        namespaces: tuple[str, ...],
        selector: LabelSelector,
        pipeline: str,
        since: int | None,
        until: int | None,
        **others: Any,
    ) -> None:
        selection = RunSelection(namespaces or None, phases or None, selector, pipeline, TimeWindow(since, until))
        command(selection=selection, **others)

    return with_selection
