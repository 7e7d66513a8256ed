"""`tiphys controller`: the controller's flags. `manager/run.py` runs it."""

import gc
import os
from dataclasses import fields
from typing import Any

import click
import re2
from click.core import ParameterSource
from msgspec.structs import replace

from tiphys.controller.cli.long_running import long_running_options, run_until_signalled, warn_of_otlp_metrics
from tiphys.controller.cli.params.argo_flags import kubeconfig_options, other_argo_flags
from tiphys.controller.kube.config.environment import environment_in, settings_in
from tiphys.controller.kube.config.options import DEFAULT_CONFIGMAP, CommonOptions, Kubeconfig, Options
from tiphys.controller.model.json_size import DEFAULT_MEMORY_LIMIT


def _checked_pattern(_: click.Context, __: click.Parameter, pattern: str) -> str:
    try:
        re2.compile(pattern)
    except re2.error as error:
        raise click.BadParameter(f"{pattern!r} is not an RE2 pattern") from error
    return pattern


def _checked_image(_: click.Context, __: click.Parameter, image: str) -> str:
    if "argoexec" in image:
        raise click.BadParameter("Argo's executor cannot serve Tiphys, so name Tiphys's own image")
    return image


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
@kubeconfig_options
@other_argo_flags
@click.option(
    "--configmap",
    default=DEFAULT_CONFIGMAP,
    envvar="ARGO_CONFIGMAP",
    help="The ConfigMap with Argo's settings, in the controller's namespace. If you name one, it must exist.",
)
@click.option(
    "--executor-image",
    default="",
    envvar="ARGO_EXECUTOR_IMAGE",
    callback=_checked_image,
    help="The image of the helper containers. Overrides executor.image in the ConfigMap.",
)
@click.option(
    "--executor-image-pull-policy",
    type=click.Choice(["Always", "IfNotPresent", "Never"]),
    envvar="ARGO_EXECUTOR_IMAGE_PULL_POLICY",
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
@click.option(
    "--hand-back",
    is_flag=True,
    help="Start no step, and hand the running Workflows back to Argo's controller.",
)
def command(common: CommonOptions, **flags: Any) -> None:
    """Run a cluster's Workflows and CronWorkflows, until SIGTERM."""
    gc.disable()  # The imports leave no garbage, and looking for it would slow every restart.
    options = _options(common, **flags)
    if options.is_replica and not options.environment.has_leader_election:
        raise click.UsageError(
            "LEADER_ELECTION_DISABLE cannot be set with a PostgreSQL log, whose replicas need Leases"
        )
    if options.hand_back:
        from tiphys.controller.switch.hand_back.run import run_hand_back

        run_until_signalled(lambda: run_hand_back(options))
    else:
        from tiphys.controller.manager.run import run_controller

        run_until_signalled(lambda: run_controller(options))


def _options(common: CommonOptions, default_retries: str, transient_error_pattern: str, **flags: Any) -> Options:
    try:
        environment, settings = environment_in(os.environ), settings_in(os.environ)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    warn_of_otlp_metrics()
    source = click.get_current_context().get_parameter_source("configmap")
    kubeconfig = Kubeconfig(**{field.name: flags.pop(field.name) for field in fields(Kubeconfig)})
    return Options(
        common,
        replace(settings, default_retries=default_retries, transient_error_pattern=transient_error_pattern),
        environment=environment,
        is_configmap_named=source is not ParameterSource.DEFAULT,
        kubeconfig=kubeconfig,
        **flags,
    )
