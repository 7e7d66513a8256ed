"""Reading a container's log. The API server passes the request on to a kubelet, which may never answer."""

import anyio

from tiphys.controller.kube.client.api import Api, ApiError, path_of

PATIENCE_SECONDS = 45.0


async def read_log(api: Api, namespace: str, pod: str, container: str, limit: int, **query: str) -> bytes:
    """As a stream, which takes none of the places that other calls wait for. Raises `ApiError`."""
    path = path_of("/api/v1", "pods", namespace, pod) + "/log"
    query |= {"container": container, "limitBytes": str(limit)}
    with anyio.move_on_after(PATIENCE_SECONDS):
        async with api.stream(path, query, PATIENCE_SECONDS) as response:
            return await response.read()
    raise ApiError(0, "no answer from the API server: timed out")
