"""One step, from waiting for a slot to collecting its outputs. The engine sees it as a pod."""

import asyncio
import contextlib
import functools
import math
import socket
from pathlib import Path

import anyio
from msgspec.structs import replace

from tiphys.controller.local.processes.process import private_folder, reason_of
from tiphys.controller.local.steps.artifact_process import TransferRequest
from tiphys.controller.local.steps.artifacts import run_transfers
from tiphys.controller.local.steps.commands import pod_uid
from tiphys.controller.local.steps.containers import START_ERROR_CODE, LocalContainers
from tiphys.controller.local.steps.context import LocalRunContext
from tiphys.controller.local.steps.outputs import collect
from tiphys.controller.local.steps.plan import StepPlan
from tiphys.controller.local.steps.probes import LOCALHOST
from tiphys.controller.model.events.workflow import PodGone, PodObserved
from tiphys.controller.model.pods import (
    EXECUTOR_ERROR_CODE,
    INIT,
    MAIN,
    PROGRESS_ANNOTATION,
    WAIT,
    CollectedOutputs,
    Container,
    Exit,
    Pod,
    PodRequest,
    parse_progress,
)
from tiphys.controller.service.runtime import EffectRequest, TerminalError

# The kubelet's words, so that a retry expression or a hook reads the same here.
_OVERDUE_REASON = "DeadlineExceeded"
_OVERDUE_MESSAGE = "Pod was active on the node longer than the specified deadline"


class LocalStep:
    """Runs one pod request, and submits what a pod watch would have. `done` is set once it has cleaned up."""

    def __init__(
        self, effect_request: EffectRequest, pod_request: PodRequest, plan: StepPlan, context: LocalRunContext
    ) -> None:
        self.done = anyio.Event()
        self._effect_request = effect_request
        self._pod_request = pod_request
        self._plan = plan
        self._context = context
        self._pod = functools.partial(Pod, pod_uid(effect_request), host=socket.gethostname())
        self._queue_scope = anyio.CancelScope()
        self._stopped = anyio.Event()
        self._ending = anyio.Event()  # Set by a stop, and also by the deadline.
        self._overdue = False
        self._last_seen: Pod | None = None
        self._containers = LocalContainers(effect_request, pod_request, plan, context, self._submit_progress)

    def stop(self) -> None:
        self._queue_scope.cancel()
        self._stopped.set()
        self._ending.set()

    async def run(self) -> None:
        """The outcome is submitted only after the clean-up, so that the next step finds nothing left by this one."""
        try:
            async with contextlib.AsyncExitStack() as stack:
                await self._acquire_slot_and_paths(stack)
                if self._stopped.is_set():
                    self._effect_request.submit(PodGone(self._effect_request.node))
                    return
                outcome = await self._run_in(stack.enter_context(private_folder(self._context.processes)))
            self._submit(outcome)
        except TerminalError as refusal:  # Not a PodRefused, which counts only for a pod that was never seen.
            self._submit(self._pod("Failed", (Container(MAIN, waiting="Refused", waiting_message=str(refusal)),)))
        except (OSError, ValueError) as error:
            self._submit(self._ended((Container(MAIN, exit=Exit(START_ERROR_CODE, "StartError", reason_of(error))),)))
        finally:
            self.done.set()

    async def _acquire_slot_and_paths(self, stack: contextlib.AsyncExitStack) -> None:
        """A step that holds a slot waits only for steps that need no further slot, so this cannot deadlock."""
        context = self._context
        shared = self._plan.shared_paths
        with self._queue_scope:
            for path in shared:
                await stack.enter_async_context(context.paths.queued_in_this_run(path, self._submit_waiting))
            if not self._pod_request.daemon:  # It would keep its slot from the very steps that it serves.
                if not context.slots.value:
                    self._submit_waiting("a free place under --max-processes")
                await stack.enter_async_context(context.slots)
            await stack.enter_async_context(context.paths.reserved(shared, self._submit_waiting))

    async def _run_in(self, private: Path) -> Pod:
        folder = private / "work" / self._plan.working_dir
        for volume in self._plan.volumes:
            (folder / volume).mkdir(parents=True, exist_ok=True)
        deadline = asyncio.get_running_loop().call_later(self._plan.deadline_seconds or math.inf, self._on_deadline)
        try:
            outcome = await self._load_and_run(private, folder)
        finally:
            deadline.cancel()
        return outcome or self._ended(self._containers.statuses(), await self._outputs(folder))

    async def _load_and_run(self, private: Path, folder: Path) -> Pod | None:
        """None if there are outputs to gather."""
        loads = [(artifact, str(folder / artifact.get("path", ""))) for artifact in self._pod_request.inputs]
        loaded = await run_transfers(TransferRequest(loads), self._context.processes, self._ending)
        if loaded.lost:
            helper = Container(INIT, init=True, exit=Exit(EXECUTOR_ERROR_CODE, "Error", loaded.lost))
            return self._ended((helper, *self._containers.statuses()))
        if not await self._containers.run_init_containers(private, self._ending):
            return self._ended(self._containers.statuses())
        if self._pod_request.helper_action:
            return await self._run_helper_action()
        await self._containers.run(self._ending)
        return None

    async def _run_helper_action(self) -> Pod:
        self._submit(self._pod("Running", (Container(MAIN),)))
        answer = await run_transfers(
            TransferRequest(helper_action=self._pod_request.helper_action), self._context.processes, self._ending
        )
        if answer.lost:
            return self._ended((Container(MAIN, exit=Exit(EXECUTOR_ERROR_CODE, "Error", answer.lost)),))
        return self._ended((Container(MAIN, exit=Exit(0, "Completed")),), answer)

    async def _outputs(self, folder: Path) -> CollectedOutputs | None:
        pod_request = self._pod_request
        containers = self._containers
        if not pod_request.has_outputs or self._stopped.is_set():
            return None
        saves = [(artifact, str(folder / artifact.get("path", ""))) for artifact in pod_request.artifacts]
        for name, log in containers.logs().items():
            saves.append((pod_request.logs[name] | {"archive": {"none": {}}}, str(log)))
        transferred = await run_transfers(TransferRequest(saves=saves), self._context.processes, self._stopped)
        unsaved = transferred.unsaved | {
            pod_request.logs[name]["name"]: why for name, why in containers.log_errors.items()
        }
        stdout = containers.stdout if pod_request.capture_result else None
        read = collect(stdout, {name: folder / name for name in pod_request.output_paths})
        return replace(read, saved=transferred.saved, unsaved=unsaved, lost=transferred.lost)

    def _on_deadline(self) -> None:
        self._overdue = not self._stopped.is_set()
        self._ending.set()

    def _ended(self, containers: tuple[Container, ...], collected: CollectedOutputs | None = None) -> Pod:
        succeeded = not self._overdue and all(each.exit and not each.exit.code for each in containers)
        return self._pod(
            "Succeeded" if succeeded else "Failed",
            containers,
            reason=_OVERDUE_REASON if self._overdue else "",
            message=_OVERDUE_MESSAGE if self._overdue else "",
            overdue=self._overdue,
            collected=collected,
            last_output=self._containers.last_output(),
        )

    def _submit_progress(self) -> None:
        statuses = self._containers.statuses()
        if self._pod_request.members:  # A running `wait` keeps a containerSet open until its outputs are collected.
            statuses += (Container(WAIT),)
        self._submit(self._pod("Running", statuses, ip=LOCALHOST if self._containers.is_ready else ""))

    def _submit_waiting(self, wanted: Path | str) -> None:
        what = f"another step to finish with {wanted}" if isinstance(wanted, Path) else wanted
        self._submit(self._pod("Pending", (Container(MAIN, waiting="Waiting", waiting_message=f"for {what}"),)))

    def _submit(self, pod: Pod) -> None:
        reported = self._containers.progress, self._pod_request.annotations.get(PROGRESS_ANNOTATION, "")
        pod = replace(pod, progress=next(filter(parse_progress, reported), ""))
        if pod != self._last_seen:
            self._last_seen = pod
            self._effect_request.submit(PodObserved(self._effect_request.node, pod))
