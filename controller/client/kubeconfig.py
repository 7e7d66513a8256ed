"""Finding a context's user in the kubeconfig, by kubectl's rules.

The loader of kubernetes_asyncio will not do here. Its errors quote whole entries, tokens included, and of several
files it takes the last one's current context, so it could send the token of another cluster than kubectl uses.
"""

import os
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import Struct, field

from tiphys.controller.client.errors import NoToken

_ADVICE = "give --token or set TIPHYS_TOKEN"


class EnvVar(Struct):
    name: str
    value: str = ""


class ExecConfig(Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[EnvVar] | None = None
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(Struct):
    name: str
    config: dict[str, str] | None = None


class User(Struct, rename="kebab"):
    token: str | None = None
    token_file: str | None = field(default=None, name="tokenFile")
    exec: ExecConfig | None = None
    auth_provider: AuthProvider | None = None
    client_certificate: str | None = None
    client_certificate_data: str | None = None
    impersonates: str | None = field(default=None, name="as")


class Context(Struct):
    """A context's entries. Each one's relative paths start from the folder of the file that it came from."""

    name: str
    user_name: str
    user: User
    user_folder: Path
    cluster: dict[str, Any]
    cluster_folder: Path


class _Names(Struct):
    user: str = ""
    cluster: str = ""


class _Entry(Struct):
    name: str
    context: _Names | None = None
    user: Any = None  # Only the one that is used has to be valid.
    cluster: dict[str, Any] | None = None


class _File(Struct, rename="kebab"):
    current_context: str | None = None
    contexts: list[_Entry] | None = None
    users: list[_Entry] | None = None
    clusters: list[_Entry] | None = None


def load_context(kubeconfig: str, name: str) -> Context:
    """Either argument may be empty, for the default. Of several files, the first to define something wins."""
    files = {path: _read(path) for path in _paths(kubeconfig)}
    name = name or next((file.current_context for file in files.values() if file.current_context), "")
    if not name:
        raise NoToken(f"the kubeconfig has no current context; choose one with --context, or {_ADVICE}")

    def find(section: str, wanted: str) -> tuple[_Entry | None, Path]:
        entries = ((entry, path.parent) for path, file in files.items() for entry in getattr(file, section) or ())
        return next((each for each in entries if each[0].name == wanted), (None, Path()))

    context, _ = find("contexts", name)
    if context is None:
        raise NoToken(f"the kubeconfig has no context '{name}'")
    names = context.context or _Names()
    user, user_folder = find("users", names.user)
    if user is None:
        raise NoToken(f"the kubeconfig has no user for its context '{name}'; {_ADVICE}")
    cluster, cluster_folder = find("clusters", names.cluster)
    try:
        credentials = msgspec.convert(user.user or {}, User)
    except msgspec.ValidationError as error:
        raise NoToken(f"the kubeconfig's user '{user.name}' is invalid: {error}") from None
    return Context(name, user.name, credentials, user_folder, (cluster and cluster.cluster) or {}, cluster_folder)


def _paths(kubeconfig: str) -> list[Path]:
    if kubeconfig:
        return [Path(kubeconfig).absolute()]
    listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    paths = [Path(each).absolute() for each in listed.split(os.pathsep) if each]
    if existing := [path for path in paths if os.access(path, os.F_OK)]:
        return existing
    raise NoToken(f"the server needs a token, and there is no kubeconfig at {listed}; {_ADVICE}")


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _File)
    except OSError as error:
        raise NoToken(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except msgspec.ValidationError as error:
        raise NoToken(f"the kubeconfig {path} is invalid: {error}") from None
    except (yaml.YAMLError, ValueError) as error:  # Its text quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise NoToken(f"the kubeconfig {path} is not YAML{f' at line {mark.line + 1}' if mark else ''}") from None
