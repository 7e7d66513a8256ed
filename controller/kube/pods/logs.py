"""Reading a container's log. The API server passes the request on to a kubelet, which may never answer."""

import contextlib

import anyio

from tiphys.controller.executor.protocol import progress_in
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.pods.parse import ApiPod
from tiphys.controller.model.pods import WAIT, last_lines

READ_TIMEOUT_SECONDS = 45.0
# A pod's failure is not acted on until its last lines have been read, or this is over.
TAIL_TIMEOUT_SECONDS = 2.0
_MAX_TAIL_BYTES = 1 << 20
_MAX_PROGRESS_BYTES = 1 << 10


async def read_log(api: Api, namespace: str, pod: str, container: str, limit: int, **query: str) -> bytes:
    """As a stream, which takes none of the slots that other calls wait for. Raises `ApiError`."""
    path = pod_path(namespace, pod) + "/log"
    query |= {"container": container, "limitBytes": str(limit)}
    with anyio.move_on_after(READ_TIMEOUT_SECONDS):
        async with api.stream(path, query, READ_TIMEOUT_SECONDS) as response:
            return await response.read()
    raise ApiError(0, "no answer from the API server: timed out")


async def printed_progress(api: Api, pod: ApiPod) -> str:
    """Empty if there is none yet, or if it cannot be had. This way, the step's service account needs no rights."""
    with contextlib.suppress(ApiError):
        log = await read_log(api, pod.metadata.namespace, pod.metadata.name, WAIT, _MAX_PROGRESS_BYTES, tailLines="1")
        return progress_in(log.decode(errors="replace"))
    return ""


async def last_output(api: Api, namespace: str, name: str, container: str, tail_lines: int) -> str:
    """The last lines that a container wrote, which are gone once its pod is. Empty if they cannot be had."""
    if tail_lines and container:
        with anyio.move_on_after(TAIL_TIMEOUT_SECONDS), contextlib.suppress(ApiError):
            log = await read_log(api, namespace, name, container, _MAX_TAIL_BYTES, tailLines=str(tail_lines))
            return last_lines(log.decode(errors="replace"), tail_lines)
    return ""
