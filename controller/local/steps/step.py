"""One step, from its wait for a turn to its outputs, reported as the pod that it stands in for."""

import asyncio
import contextlib
import functools
import math
import socket
from pathlib import Path

import anyio
from msgspec.structs import replace

from tiphys.controller.local.context import Machine
from tiphys.controller.local.processes.process import reason_of
from tiphys.controller.local.steps.artifact_process import Moves
from tiphys.controller.local.steps.artifacts import move, private_folder
from tiphys.controller.local.steps.commands import pod_uid
from tiphys.controller.local.steps.containers import HELPER_ERROR_CODE, START_ERROR_CODE, LocalContainers
from tiphys.controller.local.steps.outputs import collect
from tiphys.controller.local.steps.plan import StepPlan
from tiphys.controller.local.steps.probes import HERE
from tiphys.controller.model.events.workflow import PodGone, PodObserved
from tiphys.controller.model.pods import INIT, MAIN, WAIT, CollectedOutputs, Container, Exit, Pod, PodRequest
from tiphys.controller.service.runtime import EffectRequest, TerminalError

# The kubelet's words, so that a retry expression or a hook reads the same here.
_OVERDUE_REASON, _OVERDUE_MESSAGE = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"


class LocalStep:
    def __init__(
        self, effect_request: EffectRequest, pod_request: PodRequest, plan: StepPlan, machine: Machine
    ) -> None:
        self.over = anyio.Event()
        self._effect_request, self._pod_request, self._plan, self._machine = effect_request, pod_request, plan, machine
        self._pod = functools.partial(Pod, pod_uid(effect_request), host=socket.gethostname())
        self._in_line = anyio.CancelScope()
        self._stopped, self._ending = anyio.Event(), anyio.Event()  # The second is also set by the deadline.
        self._overdue = False
        self._last_seen: Pod | None = None
        self._containers = LocalContainers(effect_request, pod_request, plan, machine, self._tell_progress)

    def stop(self) -> None:
        self._in_line.cancel()
        self._stopped.set()
        self._ending.set()

    async def run(self) -> None:
        """The outcome is told only once all is tidy, so that the next step meets nothing of this one."""
        try:
            async with contextlib.AsyncExitStack() as held:
                await self._take_turn(held)
                if self._stopped.is_set():
                    self._effect_request.submit(PodGone(self._effect_request.node))
                    return
                outcome = await self._run_in(held.enter_context(private_folder(self._machine)))
            self._submit(outcome)
        except TerminalError as refusal:  # Not a PodRefused, which counts only for a pod that was never seen.
            self._submit(self._pod("Failed", (Container(MAIN, waiting="Refused", waiting_message=str(refusal)),)))
        except (OSError, ValueError) as error:
            self._submit(self._ended((Container(MAIN, exit=Exit(START_ERROR_CODE, "StartError", reason_of(error))),)))
        finally:
            self.over.set()

    async def _take_turn(self, held: contextlib.AsyncExitStack) -> None:
        """A step with a place waits only for steps that need no other, so a full house cannot deadlock."""
        machine, shared = self._machine, self._plan.shared_paths
        with self._in_line:
            for path in shared:
                await held.enter_async_context(machine.paths.turn_in_this_run(path, self._waits_for))
            if not self._pod_request.daemon:  # It would keep its place from the very steps that it serves.
                if not machine.places.value:
                    self._waits_for("a free place under --max-processes")
                await held.enter_async_context(machine.places)
            await held.enter_async_context(machine.paths.borrowed(shared, self._waits_for))

    async def _run_in(self, private: Path) -> Pod:
        folder = private / "work" / self._plan.working_dir
        for volume in self._plan.volumes:
            (folder / volume).mkdir(parents=True, exist_ok=True)
        deadline = asyncio.get_running_loop().call_later(self._plan.deadline_seconds or math.inf, self._run_out)
        try:
            outcome = await self._load_and_run(private, folder)
        finally:
            deadline.cancel()
        return outcome or self._ended(self._containers.statuses(), await self._outputs(folder))

    async def _load_and_run(self, private: Path, folder: Path) -> Pod | None:
        """None if there are outputs to gather."""
        loads = [(artifact, str(folder / artifact.get("path", ""))) for artifact in self._pod_request.inputs]
        if problem := (await move(Moves(loads), self._machine, self._ending)).lost:
            helper = Container(INIT, init=True, exit=Exit(HELPER_ERROR_CODE, "Error", problem))
            return self._ended((helper, *self._containers.statuses()))
        if not await self._containers.prepare(private, self._ending):
            return self._ended(self._containers.statuses())
        if self._pod_request.helper_action:
            return await self._do_task()
        await self._containers.run(self._ending)
        return None

    async def _do_task(self) -> Pod:
        self._submit(self._pod("Running", (Container(MAIN),)))
        answer = await move(Moves(task=self._pod_request.helper_action), self._machine, self._ending)
        if answer.lost:
            return self._ended((Container(MAIN, exit=Exit(HELPER_ERROR_CODE, "Error", answer.lost)),))
        return self._ended((Container(MAIN, exit=Exit(0, "Completed")),), answer)

    async def _outputs(self, folder: Path) -> CollectedOutputs | None:
        pod_request, containers = self._pod_request, self._containers
        if not pod_request.has_outputs or self._stopped.is_set():
            return None
        saves = [(artifact, str(folder / artifact.get("path", ""))) for artifact in pod_request.artifacts]
        saves += [
            (pod_request.logs[name] | {"archive": {"none": {}}}, str(log)) for name, log in containers.logs().items()
        ]
        moved = await move(Moves(saves=saves), self._machine, self._stopped)
        unsaved = moved.unsaved | {pod_request.logs[name]["name"]: why for name, why in containers.unlogged.items()}
        stdout = containers.stdout if pod_request.capture_result else None
        read = collect(stdout, {name: folder / name for name in pod_request.output_paths})
        return replace(read, saved=moved.saved, unsaved=unsaved, lost=moved.lost)

    def _run_out(self) -> None:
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

    def _tell_progress(self) -> None:
        """Until its outputs are gathered, a set whose members have all exited is not over."""
        statuses = self._containers.statuses() + (Container(WAIT),) * bool(self._pod_request.members)
        self._submit(self._pod("Running", statuses, ip=HERE if self._containers.is_ready else ""))

    def _waits_for(self, wanted: Path | str) -> None:
        what = f"another step to finish with {wanted}" if isinstance(wanted, Path) else wanted
        self._submit(self._pod("Pending", (Container(MAIN, waiting="Waiting", waiting_message=f"for {what}"),)))

    def _submit(self, pod: Pod) -> None:
        if pod != self._last_seen:
            self._last_seen = pod
            self._effect_request.submit(PodObserved(self._effect_request.node, pod))
