"""The table of Argo's settings says what the controller does. After a change, run this with TIPHYS_REWRITE=1."""

import itertools
import os
from pathlib import Path

import click
import pytest
from msgspec import inspect

from tiphys.controller.cli.commands.cluster import controller
from tiphys.controller.kube.config import argo_settings
from tiphys.controller.kube.config.argo_settings import FLAGS, KEYS, VARIABLES, Verdict, variable_of
from tiphys.controller.kube.config.environment import environment_in, settings_in
from tiphys.controller.kube.config.schema import Config, config_in

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/reference/argo-settings.md"
TABLES = {
    "Keys of the ConfigMap": KEYS,
    "Flags": FLAGS,
    "Variables of the controller and the server": VARIABLES,
    "Variables of the executor": argo_settings.EXECUTOR_VARIABLES,
}
# A value that is not the default, for each variable that is honoured but not as a flag.
SAMPLES = {
    **dict.fromkeys(
        ("ARCHIVED_WORKFLOW_GC_PERIOD", "HEALTHZ_AGE", "OFFLOAD_NODE_STATUS_TTL", "WORKFLOW_GC_PERIOD"), "7s"
    ),
    **dict.fromkeys(("ALWAYS_OFFLOAD_NODE_STATUS", "DISABLE_MAX_RECURSION", "LEADER_ELECTION_DISABLE"), "true"),
    "ARGO_REMOVE_PVC_PROTECTION_FINALIZER": "false",
    "MAX_WORKFLOW_SIZE": "7",
    "POD_NAMES": "v1",
    "RETRY_HOST_NAME_LABEL_KEY": "rack",
    "SKIP_WORKFLOW_DURATION_ESTIMATION": "true",
    "WF_DEL_PROPAGATION_POLICY": "Orphan",
    "WORKFLOW_USER_OVERRIDE_ALLOWLIST": "volumes",
}
OPTIONS = {flag: option for option in controller.command.params for flag in option.opts}


def having(table, verdict):
    return [name for name, setting in table.items() if setting.verdict is verdict]


def section(title, table):
    yield from ("", f"## {title}", "", "| Name | Verdict | Notes |", "|---|---|---|")
    for setting, names in itertools.groupby(table, table.get):
        harmless = f" The value `{setting.harmless[0]}` is accepted." if setting.harmless else ""
        yield f"| {' '.join(f'`{name}`' for name in names)} | {setting.verdict} | {setting.note}{harmless} |"


def test_the_page_is_the_tables():
    introduction = PAGE.read_text().partition("\n## ")[0]
    text = introduction + "\n".join(line for each in TABLES.items() for line in section(*each)) + "\n"
    if os.environ.get("TIPHYS_REWRITE"):
        PAGE.write_text(text)
    assert PAGE.read_text() == text


def test_the_honoured_keys_are_those_that_are_read():
    read = {field.encode_name for field in inspect.type_info(Config).fields}
    assert read - {"kubeConfig"} == set(having(KEYS, Verdict.HONOURED))


@pytest.mark.parametrize("key", [key for key in KEYS if KEYS[key].verdict is not Verdict.HONOURED])
def test_only_a_refused_key_is_reported(key):
    values = {"azureToken": {"enabled": True}, "enableAPI": True, "semaphoreLimitCacheSeconds": 1}
    values |= {"disableLegacy": True, "ignoreErrors": True, "temporality": "Delta"}
    top, *below = key.split(".")
    value = values.get(key.rpartition(".")[2], {"a": 1})
    for name in reversed(below):
        value = {name: value} | ({"tableName": "t"} if name == "azureToken" else {})
    reported = [each.split()[0] for each in config_in({top: str(value)})[1]]
    assert reported == ([key] if KEYS[key].verdict is Verdict.REFUSED else [])


@pytest.mark.parametrize("flag", FLAGS)
def test_each_flag_is_taken_or_refused_by_name_also_as_a_variable(flag):
    option, verdict = OPTIONS[flag], FLAGS[flag].verdict
    assert (option.envvar or "", option.expose_value) == (variable_of(flag), verdict is Verdict.HONOURED)
    if verdict is Verdict.REFUSED:
        with pytest.raises(click.UsageError, match=f"{flag} is not supported"):
            controller.command.make_context("controller", [f"{flag}=true"])


@pytest.mark.parametrize("name", VARIABLES)
def test_each_variable_changes_something_only_if_it_is_honoured(name):
    def read(variables):
        return environment_in(variables), settings_in(variables)

    verdict = VARIABLES[name].verdict
    if verdict is Verdict.REFUSED:
        with pytest.raises(ValueError, match=f"{name} is not supported"):
            read({name: "other"})
    elif name == "TRANSIENT_ERROR_PATTERN":
        assert OPTIONS["--transient-error-pattern"].envvar == name
    else:
        assert (read({name: SAMPLES.get(name, "1")}) != read({})) == (verdict is Verdict.HONOURED)
