"""One resource template from start to end: check its pod and its network, locate, log, act, watch."""

import functools
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from tiphys.controller.documents.yaml_files import UnreadableFile
from tiphys.controller.kube.client.connect import Cluster
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.resources.discovery import Discovery
from tiphys.controller.kube.resources.dry_run import AdmittedPod, DryRuns, NotAdmitted
from tiphys.controller.kube.resources.network_policies import NetworkPolicies
from tiphys.controller.kube.resources.network_probe import NetworkProbe
from tiphys.controller.kube.resources.service_accounts import ServiceAccount, ServiceAccounts
from tiphys.controller.kube.resources.targets import locate
from tiphys.controller.kube.resources.verbs import OutcomeUnknown, VerbRunner
from tiphys.controller.kube.resources.watch import ConditionWatcher
from tiphys.controller.model.events.workflow import ResourceActed, ResourceLocated, ResourceRefused
from tiphys.controller.model.resources import ResourceAction, ResourceRequest, Target
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.runtime import EffectRequest, TerminalError

WATCHES_AT_ONCE = 256
LOCATING_AT_ONCE = 8  # Each kind that does not exist has discovery read again, one at a time.
# How long an API server may keep answering an action with errors, as a broken webhook makes it. Having no answer is
# waited out.
RETRY_TIMEOUT_SECONDS = 120

T = TypeVar("T")


class ResourceRunner:
    """Carries out resource actions. Every outcome, a failure too, is submitted as an observation and not raised."""

    def __init__(self, cluster: Cluster, config_watcher: ConfigWatcher, options: Options) -> None:
        self.probes: list[str] = []  # The paths of the pods that steps wait for. A retry may have one twice.
        self._api = cluster.api
        self._config_watcher = config_watcher
        self._policies = NetworkPolicies(cluster.api)
        self._dry_runs = DryRuns(cluster.api, config_watcher, options)
        self._accounts = ServiceAccounts(cluster.api, cluster.api_with)
        self._discovery = Discovery(cluster.api)
        self._watches = anyio.Semaphore(WATCHES_AT_ONCE)
        self._locating = FairLimiter(LOCATING_AT_ONCE)

    async def run(self, effect_request: EffectRequest, resource_action: ResourceAction, logged: anyio.Event) -> None:
        try:
            await self._run(effect_request, resource_action, logged)
        except NotAdmitted as refusal:
            # After a restart it may have acted already, which a plain refusal would deny.
            may_have_acted = resource_action.targets is not None or resource_action.action.in_doubt
            in_doubt = resource_action.uid is None and may_have_acted
            refused = ResourceRefused(effect_request.node, str(refusal), uncertain=in_doubt, as_pod=not in_doubt)
            effect_request.submit(refused)
        except OutcomeUnknown as doubt:
            effect_request.submit(ResourceRefused(effect_request.node, str(doubt), uncertain=True))
        except (TerminalError, UnreadableFile) as refusal:
            effect_request.submit(ResourceRefused(effect_request.node, str(refusal)))
        except ApiError as error:
            message = f"Error from server ({error.reason or error.status}): {error}"
            effect_request.submit(ResourceRefused(effect_request.node, message, uncertain=error.uncertain))

    async def _run(self, effect_request: EffectRequest, resource_action: ResourceAction, logged: anyio.Event) -> None:
        action = resource_action.action
        targets = resource_action.targets
        uid = resource_action.uid
        workflow_namespace = effect_request.workflow.namespace
        dry_run = functools.partial(self._dry_runs.admit, effect_request, action)
        pod = await _Retrier(effect_request).call(dry_run, forever=True)
        account = self._accounts.of(workflow_namespace, pod.account)
        retrier = _Retrier(effect_request, account)
        if targets is None:
            await self._check_network(effect_request, pod)
            targets = await retrier.call(functools.partial(self._locate, account, action, workflow_namespace))
            effect_request.submit(ResourceLocated(effect_request.node, targets))
            await logged.wait()
        if uid is None:
            in_doubt = action.in_doubt or resource_action.targets is not None
            uid = await retrier.call(VerbRunner(account.api, effect_request, action, targets, in_doubt).act)
            effect_request.submit(ResourceActed(effect_request.node, uid))
        if uid and action.reads_object:
            watcher = ConditionWatcher(account.api, effect_request, action, targets[0], uid, self._watches)
            await retrier.call(functools.partial(watcher.watch, retrier.reset), forever=True)

    async def _check_network(self, effect_request: EffectRequest, pod: AdmittedPod) -> None:
        search = functools.partial(self._policies.limiting_egress_of, effect_request.workflow.namespace, pod.labels)
        if not (policies := await _Retrier(effect_request).call(search, forever=True)):
            return
        probe = NetworkProbe(self._api, effect_request, self._config_watcher.now.executor)
        self.probes.append(probe.path)
        try:
            await _Retrier(effect_request).call(functools.partial(probe.run, pod.manifest, policies), forever=True)
        finally:
            await probe.remove()
            self.probes.remove(probe.path)

    async def _locate(
        self, account: ServiceAccount, action: ResourceRequest, workflow_namespace: str
    ) -> tuple[Target, ...]:
        async with self._locating.slot(workflow_namespace):
            return await locate(account.api, self._discovery, action, workflow_namespace)


class _Retrier:
    """Repeats an attempt after transient errors, and tells the node why it waits."""

    def __init__(self, effect_request: EffectRequest, account: ServiceAccount | None = None) -> None:
        self._effect_request = effect_request
        self._account = account
        self._backoff = Backoff()
        self._failing_since: float | None = None

    def reset(self) -> None:
        self._backoff.reset()
        self._failing_since = None

    async def call(self, attempt: Callable[[], Awaitable[T]], forever: bool = False) -> T:
        self.reset()
        while True:
            try:
                return await attempt()
            except ApiError as error:
                now = time.monotonic()
                self._failing_since = (self._failing_since or now) if error.status and not forever else None
                if not error.transient or now - (self._failing_since or now) > RETRY_TIMEOUT_SECONDS:
                    raise
                if error.status == 401 and self._account:
                    self._account.forget_token()
                self._effect_request.submit(ResourceRefused(self._effect_request.node, str(error), transient=True))
                await self._backoff.wait()
