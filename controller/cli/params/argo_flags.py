"""kubectl's flags for choosing a cluster, and the flags of Argo's controller that Tiphys has no use for."""

from collections.abc import Callable
from typing import Any

import click

from tiphys.controller.kube.config.argo_settings import FLAGS, SWITCHES, Verdict, refusal_of, variable_of

Command = Callable[..., None]


def kubeconfig_options(command: Command) -> Command:
    for option in (
        click.option(
            "-n", "--namespace", default="", metavar="NAME", help="The namespace that the controller runs in."
        ),
        click.option("--context", default="", metavar="NAME", help="The kubeconfig's context."),
        click.option("--kubeconfig", default="", metavar="FILE", help="The kubeconfig. Overrides KUBECONFIG."),
    ):
        command = option(command)
    return command


def other_argo_flags(command: Command) -> Command:
    """Those with no meaning are accepted, so that Argo's arguments can be copied. The others are refused by name."""
    for flag, setting in FLAGS.items():
        if setting.verdict is not Verdict.HONOURED:
            switch: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if flag in SWITCHES else {}
            hidden = click.option(
                flag, hidden=True, expose_value=False, envvar=variable_of(flag) or None, callback=_checked, **switch
            )
            command = hidden(command)
    return command


def _checked(_: click.Context, option: click.Parameter, value: str | None) -> None:
    if refusal := refusal_of(FLAGS, option.opts[0], value or ""):
        raise click.UsageError(refusal)
