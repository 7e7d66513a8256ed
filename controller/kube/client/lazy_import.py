"""The few parts of kubernetes_asyncio that Tiphys uses, without the 800 generated modules that it does not.

Three of its packages import all of those, which takes as long as the rest of a start. Here their bodies are put off
until something asks for a name that only they define, so the library stays whole for any other user in the process.
"""

import importlib
import importlib.util
import sys
from typing import Any

_ROOT = "kubernetes_asyncio"


def _defer(name: str) -> None:
    spec = importlib.util.find_spec(name)
    assert spec and spec.loader, f"{name} is not installed"
    loader = spec.loader
    package = sys.modules[name] = importlib.util.module_from_spec(spec)

    def run_body(attribute: str) -> Any:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = run_body
    if parent := sys.modules.get(name.rpartition(".")[0]):
        setattr(parent, name.rpartition(".")[2], package)


if _ROOT not in sys.modules:
    for _name in _ROOT, f"{_ROOT}.client", f"{_ROOT}.client.models":
        _defer(_name)
    importlib.import_module(f"{_ROOT}.client.rest")
    for _name, _module in ("Configuration", "configuration"), ("ApiClient", "api_client"):  # `config` asks for these.
        _class = getattr(importlib.import_module(f"{_ROOT}.client.{_module}"), _name)
        setattr(sys.modules[f"{_ROOT}.client"], _name, _class)
    importlib.import_module(f"{_ROOT}.config")

from kubernetes_asyncio import config  # noqa: E402
from kubernetes_asyncio.client import Configuration  # noqa: E402
from kubernetes_asyncio.client.rest import RESTClientObject  # noqa: E402
from kubernetes_asyncio.config.incluster_config import SERVICE_HOST_ENV_NAME, SERVICE_TOKEN_FILENAME  # noqa: E402

__all__ = ["SERVICE_HOST_ENV_NAME", "SERVICE_TOKEN_FILENAME", "Configuration", "RESTClientObject", "config"]
