"""What the controller had yet to let go of when it stopped, and Argo never would."""

import logging
from collections.abc import Container
from functools import partial

import anyio
import msgspec

from tiphys.controller.kube.argo_controller.probe import argo_answers
from tiphys.controller.kube.client.api import MERGE_PATCH
from tiphys.controller.kube.client.objects import decode_metadata, decode_workflow, pod_path, workflow_path
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.database.archiver import Archiver
from tiphys.controller.kube.pod_spec.manifest import FINALIZER
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod
from tiphys.controller.manager.manager import Manager
from tiphys.controller.model import names
from tiphys.controller.service.isolation.replay import GuardedReplay
from tiphys.controller.service.runtime import TerminalError
from tiphys.controller.switch.hand_back.requests import PodRequests, until_done
from tiphys.store.interface import Reader

logger = logging.getLogger(__name__)


async def unreleased_pods(manager: Manager, instance: str) -> list[ApiPod]:
    """Raises `ApiError`."""
    query = {"labelSelector": f"{names.WORKFLOW_LABEL},{names.instance_selector(instance)}"}
    pods = (decode_pod(raw) async for raw in Pager(manager.cluster.api, pod_path(manager.namespace), query).items())
    return [
        pod
        async for pod in pods
        if FINALIZER in pod.metadata.finalizers or pod.metadata.labels.get(names.COMPLETED_LABEL) == "false"
    ]


async def remove_finalizers(manager: Manager, instance: str, followed: Container[str | None] = ()) -> None:
    """From all pods but those with these UIDs."""
    async with anyio.create_task_group() as tasks:
        for pod in await until_done("listing pods", partial(unreleased_pods, manager, instance)):
            if FINALIZER in pod.metadata.finalizers and pod.metadata.uid not in followed:
                what = f"releasing the pod {pod.metadata.namespace}/{pod.metadata.name}"
                tasks.start_soon(until_done, what, PodRequests(manager.cluster.api, pod).remove_finalizer)


async def archive_the_held(manager: Manager, reader: Reader, instance: str) -> None:
    """Argo archives what is pending too, but would not remove our finalizer."""
    api = manager.cluster.api
    log = GuardedReplay(reader, manager.memory, manager.crashes)
    archiver = Archiver(api, manager.databases, manager.offloaded, log, manager.config_watcher)

    async def held() -> list[tuple[str, str]]:
        pager = Pager(api, workflow_path(manager.namespace), {"labelSelector": names.instance_selector(instance)}, True)
        listed = (decode_metadata(raw) async for raw in pager.items())
        return [(each.namespace, each.name) async for each in listed if names.ARCHIVE_FINALIZER in each.finalizers]

    async def settle(namespace: str, name: str) -> None:
        try:
            await archiver.settle(namespace, name)
        except TerminalError as error:
            logger.warning("%s/%s is left for Argo to archive: %s", namespace, name, error)
        if raw := await api.find(path := workflow_path(namespace, name)):
            found = decode_metadata(raw)
            if len(others := [each for each in found.finalizers if each != names.ARCHIVE_FINALIZER]) < len(
                found.finalizers
            ):
                patch = {"metadata": {"resourceVersion": found.resource_version, "finalizers": others}}
                await api.call("PATCH", path, patch, content_type=MERGE_PATCH)

    async with anyio.create_task_group() as tasks:
        for namespace, name in await until_done("listing Workflows", held):
            tasks.start_soon(until_done, f"archiving {namespace}/{name}", partial(settle, namespace, name))


async def release_database_locks(manager: Manager, instance: str) -> None:
    """Argo releases only what a status lists. Once it is at work, a row may be newer than its status."""
    if not (tables := manager.databases.locks):
        return
    api, stale = manager.cluster.api, []
    for key in (key for key, is_held in (await tables.own_rows()).items() if is_held):
        namespace, name, *_ = key.holder.split("/")
        if manager.config_watcher.serves(namespace):
            raw = await api.find(workflow_path(namespace, name))
            status = msgspec.json.decode(decode_workflow(raw).status or b"{}") if raw else {}
            holding = [kind.get("holding") for kind in (status.get("synchronization") or {}).values()]
            stale += [] if repr(key.holder) in repr(holding) else [key]
    if stale and not await argo_answers(api, manager.namespace or manager.cluster.namespace, instance):
        await tables.delete(stale)
