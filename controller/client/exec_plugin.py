"""Running a kubeconfig's credential plugin, as kubectl does.

The runner of kubernetes_asyncio keeps the plugin's standard error to itself, and with it any prompt to log in.
"""

import base64
import json
import os
import subprocess
import sys
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from tiphys.controller.client.errors import NoToken
from tiphys.controller.client.kubeconfig import Context, ExecConfig

_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)
_EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(Struct, rename="camel"):
    token: str = ""
    expiration_timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    client_certificate_data: str = ""


class _ExecCredential(Struct, rename="camel"):
    api_version: str
    kind: Literal["ExecCredential"]
    status: ExecStatus


def run_plugin(plugin: ExecConfig, context: Context) -> ExecStatus:
    """It blocks for as long as the plugin takes, which may be waiting for a person."""
    subject = f"the kubeconfig's exec plugin {plugin.command}"
    is_interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise NoToken(f"{subject} needs a terminal, and standard input is not one")
    command = str(context.user_folder / plugin.command) if os.sep in plugin.command else plugin.command
    try:
        environment = os.environ | {each.name: each.value for each in plugin.env or ()}
        environment["KUBERNETES_EXEC_INFO"] = _exec_info(plugin, context, is_interactive)
        stdin = None if is_interactive else subprocess.DEVNULL
        done = subprocess.run([command, *(plugin.args or ())], env=environment, stdin=stdin, stdout=subprocess.PIPE)
    except (OSError, ValueError) as error:
        hint = " ".join(plugin.install_hint.split())
        raise NoToken(f"cannot run {subject}: {error}{hint and f'. {hint}'}") from None
    if done.returncode:
        raise NoToken(f"{subject} failed with exit code {done.returncode}")
    try:
        credential = msgspec.json.decode(done.stdout, type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeError):
        raise NoToken(f"{subject} did not print an ExecCredential") from None
    if credential.api_version != plugin.api_version:
        raise NoToken(f"{subject} answered in {credential.api_version}, and not in {plugin.api_version}")
    return credential.status


def _exec_info(plugin: ExecConfig, context: Context, is_interactive: bool) -> str:
    spec: dict[str, object] = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(context)
    return json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)


def _cluster_info(context: Context) -> dict[str, Any]:
    cluster = context.cluster
    info = {name: cluster[name] for name in _CLUSTER_FIELDS if name in cluster}
    if (file := cluster.get("certificate-authority")) and "certificate-authority-data" not in info:
        authority = (context.cluster_folder / str(file)).read_bytes()
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in msgspec.convert(cluster.get("extensions") or [], list[dict[str, Any]]):
        if extension.get("name") == _EXTENSION:
            info["config"] = extension.get("extension")
    return info
