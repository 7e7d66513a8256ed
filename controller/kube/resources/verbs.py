"""kubectl's verbs. Each may be tried again after a lost answer or a crash, and none then does its work twice."""

import contextlib
from typing import Any

import anyio
import msgspec

from tiphys.controller.documents.resource_manifests import objects_in, patch_in
from tiphys.controller.kube.client.api import MERGE_PATCH, STRATEGIC_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.pod_spec.manifest import owner_reference
from tiphys.controller.kube.resources.apply_patch import LAST_APPLIED, apply_patch
from tiphys.controller.kube.resources.targets import Object, collection_of, path_to
from tiphys.controller.model.resources import ResourceRequest, Target
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.runtime import EffectRequest, TerminalError

CREATOR_ANNOTATION = "tiphys.dev/created-by"

_PATCH_TYPES = {"strategic": STRATEGIC_PATCH, "merge": MERGE_PATCH, "json": "application/json-patch+json"}


class OutcomeUnknown(Exception):
    """An earlier attempt may have taken effect, and another would not be safe."""


class VerbRunner:
    """Carries out the verb of one resource action. Call `act` again on the same object to retry."""

    def __init__(
        self,
        api: Api,
        effect_request: EffectRequest,
        action: ResourceRequest,
        targets: tuple[Target, ...],
        in_doubt: bool,
    ) -> None:
        self.in_doubt = in_doubt  # Whether an earlier try may have taken effect.
        self._api = api
        self._effect_request = effect_request
        self._action = action
        self._targets = targets

    async def act(self) -> str:
        """The UID of the object that the action leaves, if it leaves one."""
        action = self._action
        if action.verb == "delete":
            await self._delete()
            return ""
        verbs = {"create": self._create, "apply": self._apply, "replace": self._replace, "patch": self._patch}
        if action.flags.get("dry-run") == "client":
            return ""
        left = await verbs.get(action.verb, self._get)(self._targets[0])
        return "" if left is None or self._is_dry else str(left["metadata"].get("uid") or "-")

    @property
    def _is_dry(self) -> bool:
        return self._action.flags.get("dry-run", "none") != "none"

    async def _get(self, target: Target) -> Object | None:
        read = self._api.find if self._action.is_on("ignore-not-found") else self._api.get
        return _decoded(await read(path_to(target, self._action)))

    async def _create(self, target: Target) -> Object | None:
        manifest = self._manifest(target, self._action.is_on("save-config"))
        manifest["metadata"]["annotations"][CREATOR_ANNOTATION] = self._effect_request.stamp
        if self._action.in_doubt and not objects_in(self._action.manifest)[0]["metadata"].get("name"):
            raise OutcomeUnknown(f"a {target.kind} may have been created, under a name that was lost with the log")
        if self.in_doubt and (ours := await self._already_created(target)):
            return ours
        try:
            return await self._write("POST", collection_of(target), manifest)
        except ApiError as error:
            if not (self.in_doubt and error.reason == "AlreadyExists"):
                raise
            if ours := await self._already_created(target):  # The earlier try has only now landed.
                return ours
            if ours is None:
                raise
            raise OutcomeUnknown(f"{target} exists, and the account may not read who created it") from error

    async def _already_created(self, target: Target) -> Object | None:
        """Empty if the account may not look."""
        try:
            found = _decoded(await self._api.find(path_to(target)))
        except ApiError as error:
            if error.status != 403:
                raise
            return {}
        creator = _annotation(found, CREATOR_ANNOTATION) if found else ""
        in_lost_log = self._action.in_doubt and creator.startswith(f"{self._effect_request.workflow.uid}/")
        return found if in_lost_log or creator == self._effect_request.stamp else None

    async def _apply(self, target: Target) -> Object | None:
        if self._action.is_on("server-side"):
            force = {"force": "true"} if self._action.is_on("force-conflicts") else {}
            manifest = self._manifest(target, save=False)
            return await self._write("PATCH", path_to(target), manifest, "application/apply-patch+yaml", force)
        manifest = self._manifest(target, save=True)
        if (live := _decoded(await self._api.find(path_to(target)))) is None:
            return await self._write("POST", collection_of(target), manifest)
        last: Object = {}
        with contextlib.suppress(msgspec.DecodeError):
            last = msgspec.json.decode(_annotation(live, LAST_APPLIED), type=Object)
        if last == msgspec.json.decode(_annotation(manifest, LAST_APPLIED)) and _is_within(last, live):
            return live  # As with kubectl, which then needs no permission to patch.
        try:
            return await self._write("PATCH", path_to(target), apply_patch(last, manifest, True), STRATEGIC_PATCH)
        except ApiError as error:
            if error.status != 415:  # Custom resources take no strategic patch.
                raise
        return await self._write("PATCH", path_to(target), apply_patch(last, manifest, False), MERGE_PATCH)

    async def _replace(self, target: Target) -> Object | None:
        if self._action.is_on("force"):
            if self.in_doubt and (ours := await self._already_created(target)):
                return ours
            await self._delete()
            return await self._create(target)
        manifest = self._manifest(target, self._action.is_on("save-config"))
        path = path_to(target, self._action)
        pinned = bool(manifest["metadata"].get("resourceVersion"))
        if not pinned:
            live = msgspec.json.decode(await self._api.get(path))
            manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
        try:
            return await self._write("PUT", path, manifest)
        except ApiError as error:
            if error.reason == "Conflict" and not pinned:
                raise ApiError(429, str(error)) from error  # Worth another try, from a fresh version.
            if error.reason == "Conflict" and self.in_doubt:
                raise OutcomeUnknown(f"{target} has changed, perhaps by this step") from error
            raise

    async def _patch(self, target: Target) -> Object | None:
        strategy = self._action.flags["type"]
        patch = patch_in(self._action.manifest, strategy)
        if strategy == "json" and self.in_doubt and not self._is_dry and not all(map(_only_assigns, patch)):
            raise OutcomeUnknown(f"the JSON patch of {target} may have been applied, and is not safe to repeat")
        if self._action.owned and isinstance(patch, dict) and isinstance(patch.setdefault("metadata", {}), dict):
            self._add_owner(patch["metadata"])
        return await self._write("PATCH", path_to(target, self._action), patch, _PATCH_TYPES[strategy])

    async def _delete(self) -> None:
        action = self._action
        flags = self._action.flags
        if flags.get("dry-run") == "client":
            return
        options: Object = {"propagationPolicy": flags.get("cascade", "background").title()}
        if (grace := _grace_period(action)) is not None:
            options["gracePeriodSeconds"] = grace
        if self._is_dry:
            options["dryRun"] = ["All"]
        lingering = [(target, await self._delete_one(target, options)) for target in self._targets]
        if action.is_on("wait", default=True) and not self._is_dry:
            with anyio.move_on_after(int(flags.get("timeout", 0)) / SECOND or None) as timeout:
                for target, uid in lingering:
                    await self._until_gone(target, uid)
            if timeout.cancelled_caught:
                raise TerminalError(f"timed out waiting for the deletion of {target}")

    async def _delete_one(self, target: Target, options: Object) -> str:
        """The object's UID if it lingers. An object made since the targets were chosen is spared."""
        preconditions = {"preconditions": {"uid": target.uid}} if target.uid else {}
        try:
            reply = msgspec.json.decode(await self._api.call("DELETE", path_to(target), options | preconditions))
        except ApiError as error:
            if error.status == 404 or (error.status == 409 and (target.uid or self.in_doubt)):
                return ""
            raise
        return str(reply.get("metadata", {}).get("uid", ""))

    async def _until_gone(self, target: Target, uid: str) -> None:
        backoff = Backoff(longest=2.0)
        while uid:
            try:
                live = _decoded(await self._api.find(path_to(target)))
            except ApiError as error:
                if error.status == 403:
                    return
                raise
            if live is None or live["metadata"].get("uid") != uid:
                return
            await backoff.wait()

    def _manifest(self, target: Target, save: bool) -> Object:
        manifest = objects_in(self._action.manifest)[0]
        metadata = manifest["metadata"]
        metadata |= {"name": target.name, "annotations": metadata.get("annotations") or {}}
        metadata.pop("namespace", None)
        if target.namespace:
            metadata["namespace"] = target.namespace
        if self._action.owned:
            self._add_owner(metadata)
        if save:
            metadata["annotations"].pop(LAST_APPLIED, None)
            metadata["annotations"][LAST_APPLIED] = msgspec.json.encode(manifest, order="sorted").decode() + "\n"
        return manifest

    def _add_owner(self, metadata: Object) -> None:
        owners = metadata.get("ownerReferences") or ()
        metadata["ownerReferences"] = [*owners, owner_reference(self._effect_request.workflow)]

    async def _write(
        self, method: str, path: str, body: Any, content_type: str = "application/json", more: Object | None = None
    ) -> Object | None:
        action = self._action
        manager = "kubectl" if action.is_on("server-side") else f"kubectl-{action.verb}"
        query = {"fieldManager": action.flags.get("field-manager") or manager.replace("-apply", "-client-side-apply")}
        if action.verb != "patch":
            query["fieldValidation"] = action.flags.get("validate", "strict").title()
        if self._is_dry:
            query["dryRun"] = "All"
        try:
            return _decoded(await self._api.call(method, path, body, query | (more or {}), content_type))
        except ApiError as error:
            self.in_doubt |= error.uncertain
            if method == "POST" and error.reason == "Conflict":  # Over a quota's count, and nothing was created.
                raise ApiError(429, str(error)) from error
            raise


def _only_assigns(operation: Any) -> bool:
    """Such an operation is as safe to repeat as a merge patch. An `add` to a list inserts, so it is not."""
    match operation:
        case {"op": "add", "path": str(path)}:
            return not path.rpartition("/")[2].strip("-").isdigit() and not path.endswith("/-")
        case {"op": "replace"}:
            return True
    return False


def _grace_period(action: ResourceRequest) -> int | None:
    """As kubectl has it: no grace at all takes --force."""
    seconds = int(action.flags.get("grace-period", -1))
    forced = action.is_on("force") and action.verb == "delete"
    if action.is_on("now") or (seconds == 0 and not action.is_on("force")):
        return 1
    if seconds >= 0:
        return seconds
    return 0 if forced else None


def _decoded(raw: bytes | None) -> Object | None:
    return None if raw is None else msgspec.json.decode(raw, type=Object)


def _annotation(found: Object, key: str) -> str:
    return str((found["metadata"].get("annotations") or {}).get(key, ""))


def _is_within(wanted: Any, live: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_is_within(value, live.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(map(_is_within, wanted, live))
    return bool(wanted == live)
