"""`tiphys controller`: the controller's flags. `manager/run.py` runs it."""

import gc
import os
from typing import Any

import click
import re2

from tiphys.controller.cli.long_running import long_running_options, run_until_signalled
from tiphys.controller.kube.config.guards import environment_in
from tiphys.controller.kube.config.options import CommonOptions, Options
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.json_size import DEFAULT_MEMORY_LIMIT


def _checked_pattern(_: click.Context, __: click.Parameter, pattern: str) -> str:
    try:
        re2.compile(pattern)
    except re2.error as error:
        raise click.BadParameter(f"{pattern!r} is not an RE2 pattern") from error
    return pattern


def _checked_registries(_: click.Context, __: click.Parameter, registries: tuple[str, ...]) -> tuple[str, ...]:
    if not registries:
        return ()
    from tiphys.controller.kube.images.allowed_addresses import origin_of

    for registry in registries:
        try:
            origin_of(registry)
        except ValueError as error:
            raise click.BadParameter(f"{registry!r} is not HOST or HOST:PORT") from error
    return registries


@click.command(context_settings={"show_default": True})
@long_running_options
@click.option(
    "--configmap",
    default="workflow-controller-configmap",
    envvar="ARGO_CONFIGMAP",
    help="The ConfigMap with Argo's settings, in the controller's namespace.",
)
@click.option(
    "--executor-image",
    default="",
    help="The image of the helper containers. Overrides executor.image in the ConfigMap.",
)
@click.option(
    "--executor-image-pull-policy",
    type=click.Choice(["Always", "IfNotPresent", "Never"]),
    help="That image's pull policy. Overrides executor.imagePullPolicy in the ConfigMap.",
)
@click.option(
    "--qps",
    type=click.FloatRange(0, 1e9),
    default=0,
    envvar="ARGO_QPS",
    help="The rate limit for API requests, per second. 0 means no limit.",
)
@click.option(
    "--burst",
    type=click.IntRange(1, 10**9),
    default=30,
    envvar="ARGO_BURST",
    help="How many API requests may be sent at once under --qps.",
)
@click.option(
    "--allow-registry",
    "allowed_registries",
    metavar="HOST[:PORT]",
    multiple=True,
    callback=_checked_registries,
    help="Allow image lookups at this loopback or link-local registry. May be repeated.",
)
@click.option(
    "--memory-limit",
    type=click.IntRange(min=128 << 20),
    default=DEFAULT_MEMORY_LIMIT,
    envvar="TIPHYS_MEMORY_LIMIT",
    show_envvar=True,
    metavar="BYTES",
    help="The container's memory limit. Half of it is shared among namespaces.",
)
@click.option(
    "--metrics-port",
    type=click.IntRange(1, 65535),
    help="The port for metrics. Overrides metricsConfig.port in the ConfigMap, whose default is 9090.",
)
@click.option(
    "--finalizer/--no-finalizer",
    default=True,
    help="Put a finalizer on each pod until its outcome is recorded.",
)
@click.option("--always-wrap", is_flag=True, help="Wrap every command instead of using shareProcessNamespace.")
@click.option(
    "--default-retries",
    type=click.Choice(["all", "pods"]),
    default="all",
    help="With pods, an inherited retryStrategy does not apply to steps and DAG templates.",
)
@click.option(
    "--transient-error-pattern",
    default="",
    envvar="TRANSIENT_ERROR_PATTERN",
    show_envvar=True,
    callback=_checked_pattern,
    help="An RE2 pattern of more messages for OnTransientError to retry.",
)
def command(common: CommonOptions, default_retries: str, transient_error_pattern: str, **flags: Any) -> None:
    """Run a cluster's Workflows and CronWorkflows, until SIGTERM."""
    gc.disable()  # The imports leave no garbage, and looking for it would slow every restart.
    from tiphys.controller.manager.run import run_controller

    settings = Settings(default_retries=default_retries, transient_error_pattern=transient_error_pattern)
    try:
        environment = environment_in(os.environ)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    leader_election = os.environ.get("LEADER_ELECTION_DISABLE") != "true"
    options = Options(common, settings, leader_election=leader_election, environment=environment, **flags)
    if options.is_replica and not options.leader_election:
        raise click.UsageError(
            "LEADER_ELECTION_DISABLE cannot be set with a PostgreSQL log, whose replicas need Leases"
        )
    run_until_signalled(lambda: run_controller(options))
