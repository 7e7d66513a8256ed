"""What becomes of an installation's version, flags, variables and ConfigMap."""

import contextlib
import functools
from typing import Any

from tiphys.controller.kube.config.argo_settings import (
    FLAGS,
    KEYS,
    VARIABLES,
    Table,
    Verdict,
    refusal_of,
)
from tiphys.controller.kube.config.environment import Environment, environment_in, settings_in
from tiphys.controller.kube.config.schema import Broken, Config, config_in, document_in
from tiphys.controller.kube.config.tracing import (
    ENDPOINT_VARIABLE,
    METRICS_ENDPOINT_VARIABLE,
    NO_METRICS,
    metrics_variable_in,
    tracing_in,
)
from tiphys.controller.model.events.values import Settings
from tiphys.controller.switch.preflight.installation import Installation
from tiphys.controller.switch.preflight.report import Report, Subject

OLDEST, NEWEST = (3, 6), (4, 1)

# The starts of what `config_in` reports, for the settings with which workflows would not run as they do now.
_BLOCKING = ("kubeConfig", "artifactDrivers", "workflowDefaults.spec.suspend", "tags in mainContainer")
_BLOCKING_PARTS = (".postgresql.azureToken", ".mysql.options")
# The chart and Argo's own manifests set these in every installation.
_ROUTINE = ("--gloglevel", "LEADER_ELECTION_IDENTITY")


def check_version(installation: Installation, report: Report) -> None:
    release, subject = installation.release, installation.subject
    if release is None:
        report.differ(subject, "image", "its version is unknown, and is taken to be between 3.6 and 4.1")
    elif release < OLDEST:
        report.block(subject, "image", f"Argo {installation.version} is older than 3.6, so upgrade it first")
    elif release > NEWEST:
        report.differ(subject, "image", "Tiphys follows Argo 4.1, and does not know what was added since")
    elif release < (4, 0):
        message = "Tiphys behaves as Argo 4.1 does, so Argo's upgrade notes apply, but Argo 3's spellings still work"
        report.differ(subject, "image", message)


def check_command_line(installation: Installation, report: Report) -> tuple[Environment, Settings]:
    command_line, subject = installation.command_line, installation.subject
    for flag in command_line.flags.keys() - FLAGS.keys():
        report.differ(subject, flag, "Tiphys does not know this flag, so it is left out of the values")
    _check_each(FLAGS, command_line.flags, subject, report)
    _check_each(VARIABLES, command_line.variables, subject, report)
    if "--qps" not in command_line.flags:
        report.differ(subject, "--qps", "Tiphys sets no limit on its requests a second, where Argo's is 20")
    if command_line.namespace != subject.namespace:
        report.differ(subject, "--namespace", f"install Tiphys in {command_line.namespace}, with Argo's ConfigMap")
    _check_telemetry(command_line.variables, subject, report)
    usable = {
        name: value
        for name, value in command_line.variables.items()
        if not (name.startswith("OTEL_") or (name in VARIABLES and refusal_of(VARIABLES, name, value)))
    }
    try:
        return environment_in(usable), settings_in(usable)
    except ValueError as error:
        report.block(subject, *str(error).split(": ", 1))
        return Environment(), Settings()


def _check_telemetry(variables: dict[str, str], subject: Subject, report: Report) -> None:
    metrics_variable = metrics_variable_in(variables)
    if metrics_variable == METRICS_ENDPOINT_VARIABLE:
        report.block(subject, metrics_variable, f"it is not supported. {NO_METRICS}.")
    elif metrics_variable == ENDPOINT_VARIABLE:
        report.differ(subject, metrics_variable, f"only traces go there. {NO_METRICS}.")
    try:
        if tracing_in(variables):
            message = "a run's trace is sent when the run has ended, by the service `tiphys` unless you name another"
            report.differ(subject, "traces", message)
    except ValueError as error:
        report.block(subject, *str(error).split(": ", 1))


def _check_each(table: Table, given: dict[str, str], subject: Subject, report: Report) -> None:
    for name in sorted(table.keys() & given.keys() - set(_ROUTINE)):
        if refusal := refusal_of(table, name, given[name]):
            report.block(subject, name, refusal)
        elif table[name].verdict is Verdict.NO_MEANING:
            report.differ(subject, name, f"it has no effect. {table[name].note}")


def check_config(installation: Installation, report: Report) -> Config:
    subject = installation.config_subject
    if installation.config is None:
        report.block(subject, "", "it does not exist, and Argo's controller needs it too")
    try:
        config, unsupported = config_in(installation.config or {})
    except Broken as error:
        report.block(subject, "", f"Tiphys cannot use it: {error}")
        return Config()
    for entry in unsupported:
        where, _, why = entry.removesuffix(")").partition(" (")
        known = KEYS.get(where)
        if entry.startswith(_BLOCKING) or any(part in where for part in _BLOCKING_PARTS):
            report.block(
                subject, where, f"it is not supported. {known.note}" if known else f"it is not supported: {why}"
            )
        else:
            report.differ(subject, where, why or "Tiphys does not know it, and only warns of it")
    document = document_in(installation.config or {})
    for key, setting in KEYS.items():
        if setting.verdict is Verdict.NO_MEANING and _value_at(document, key):
            report.differ(subject, key, f"it has no effect. {setting.note}")
    return config


def _value_at(document: Any, key: str) -> Any:
    with contextlib.suppress(LookupError, TypeError):
        return functools.reduce(lambda value, name: value[name], key.split("."), document)
