"""Connecting to the cluster: the kubeconfig or the pod's service account, and any proxy."""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import msgspec
import yaml
from yarl import URL

from tiphys.controller.kube.client.api import Api, Credentials, Throttle
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.lazy_import import (
    SERVICE_HOST_ENV_NAME,
    SERVICE_TOKEN_FILENAME,
    Configuration,
    RESTClientObject,
    config,
)
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.proxies import proxy_for, split_credentials

CALLS_AT_ONCE = 32  # Each connection holds about half a MiB of buffers.


class Cluster(msgspec.Struct):
    """The clients of one connection to a cluster."""

    api: Api
    api_with: Callable[[Credentials], Api]  # For someone else's credentials, and nothing of the controller's.
    namespace: str  # The controller's own.
    gate: RequestGate
    lease_api: Api  # Never throttled.
    idle_api: Api  # Sends only while the other clients are idle.


@contextlib.asynccontextmanager
async def connect(
    qps: float = 0, burst: int = 1, kubeconfig: str = "", context: str = "", namespace: str = ""
) -> AsyncIterator[Cluster]:
    """In a pod, its service account, unless a kubeconfig is named. Anywhere else, the kubeconfig."""
    configuration = Configuration()
    # Watches hold connections for good, so only the other calls are limited.
    configuration.connection_pool_maxsize = 0
    try:
        own_namespace = await _load_credentials(configuration, kubeconfig or os.environ.get("KUBECONFIG"), context)
        proxy_headers = _resolve_proxy(configuration)
        transport = RESTClientObject(configuration)
        # The API server would take a client certificate's word over a token's.
        configuration.cert_file = None
        anonymous = RESTClientObject(configuration)
    except (config.ConfigException, OSError, yaml.YAMLError) as error:
        raise NoCluster(f"cannot load the cluster's credentials: {' '.join(str(error).split())}") from error

    async def credentials() -> str | None:
        token: str | None = await configuration.get_api_key_with_prefix("BearerToken")
        return token

    gate = RequestGate(qps, burst)

    def api_factory(rest_client: RESTClientObject, throttle: Throttle | None) -> Callable[[Credentials], Api]:
        """The clients from one factory share one limit on calls in flight."""
        return functools.partial(
            Api,
            str(configuration.host),
            rest_client,
            FairLimiter(CALLS_AT_ONCE),
            throttle=throttle,
            gate=gate if throttle else None,
            proxy_headers=proxy_headers,
        )

    async with transport.pool_manager, anonymous.pool_manager:
        yield Cluster(
            api=api_factory(transport, gate.throttle)(credentials),
            api_with=api_factory(anonymous, gate.throttle),
            namespace=namespace or own_namespace,
            gate=gate,
            lease_api=api_factory(transport, None)(credentials),
            idle_api=api_factory(transport, gate.wait_until_idle)(credentials),
        )


@contextlib.asynccontextmanager
async def connect_without_credentials() -> AsyncIterator[Callable[[Credentials], Api]]:
    """For acting only on others' tokens. In a pod it needs the cluster's certificate, and no token."""
    configuration = Configuration()
    try:
        if (host := os.environ.get(SERVICE_HOST_ENV_NAME)) and not os.environ.get("KUBECONFIG"):
            port = int(os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
            configuration.host = str(URL.build(scheme="https", host=host, port=port))
            configuration.ssl_ca_cert = str(Path(SERVICE_TOKEN_FILENAME).with_name("ca.crt"))
        else:
            await _load_credentials(configuration, os.environ.get("KUBECONFIG"), "")
            configuration.cert_file = None
        proxy_headers = _resolve_proxy(configuration)
        transport = RESTClientObject(configuration)
    except (config.ConfigException, OSError, yaml.YAMLError) as error:
        raise NoCluster(f"cannot find the cluster: {' '.join(str(error).split())}") from error
    async with transport.pool_manager:
        yield functools.partial(
            Api, str(configuration.host), transport, FairLimiter(CALLS_AT_ONCE), proxy_headers=proxy_headers
        )


def _resolve_proxy(configuration: Configuration) -> dict[str, str] | None:
    """Left to itself, aiohttp goes through the environment and looks for a .netrc, in a thread, at every request.

    The password goes in the headers that this returns, since errors quote the proxy's URL.
    """
    configuration.trust_env = False
    proxy, headers = split_credentials(str(configuration.proxy or proxy_for(str(configuration.host))))
    configuration.proxy = proxy or None
    return headers


async def _load_credentials(configuration: Configuration, file: str | None, context: str) -> str:
    if SERVICE_HOST_ENV_NAME in os.environ and not (file or context):
        config.load_incluster_config(configuration)
        return Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    loader = await config.load_kube_config(
        file, context or None, client_configuration=configuration, persist_config=False
    )
    if getattr(loader, "exec_plugin_expiry", None):

        async def renew(_: Configuration) -> None:
            try:
                await loader.load_from_exec_plugin()  # It runs the plugin only once the token has expired.
            except config.ConfigException as error:
                raise ApiError(401, f"cannot renew the cluster's credentials: {error}") from error
            configuration.api_key["BearerToken"] = loader.token

        configuration.refresh_api_key_hook = renew
    return str((loader.current_context or {})["context"].get("namespace") or "default")
