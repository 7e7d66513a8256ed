"""Which objects an action is about, from its manifest and its flags. Nothing here changes anything."""

import random
from typing import Any

import msgspec

from tiphys.controller.documents.resource_manifests import objects_in
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import decode_identity, path_of, root_of
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.resources.discovery import Discovery, Kind
from tiphys.controller.model.resources import ResourceRequest, Target
from tiphys.controller.service.runtime import TerminalError

Object = dict[str, Any]

_NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own, which spells no words.
_MAX_PREFIX_LENGTH = 58
_NOT_ONE_OBJECT = "Kind and name are both required but at least one of them is missing from the manifest"


class _ManifestMetadata(msgspec.Struct, rename="camel"):
    """As an author wrote it, so unlike an `ObjectMeta` it may hold nulls."""

    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    annotations: dict[str, str | None] | None = None
    owner_references: list[Any] | None = None


class _Header(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: _ManifestMetadata


def path_to(target: Target, action: ResourceRequest | None = None) -> str:
    path = path_of(root_of(target.api_version), target.plural, target.namespace, target.name)
    return f"{path}/{action.flags['subresource']}" if action and "subresource" in action.flags else path


def collection_of(target: Target) -> str:
    return path_of(root_of(target.api_version), target.plural, target.namespace)


async def locate(
    api: Api, discovery: Discovery, action: ResourceRequest, workflow_namespace: str
) -> tuple[Target, ...]:
    objects = [] if action.flags.get("type") == "json" else objects_in(action.manifest)
    if action.verb == "patch" and action.words and not any("kind" in each for each in objects):
        objects = []
    if objects and (action.words or _selectors(action)):
        raise TerminalError("name the object either in the manifest or in the flags, not in both")
    if objects:
        targets = [await _target_from_manifest(discovery, action, each, workflow_namespace) for each in objects]
    elif action.words and action.verb in ("get", "patch", "delete"):
        targets = await _targets_from_flags(api, discovery, action, action.flags.get("namespace") or workflow_namespace)
    else:
        raise TerminalError("the manifest and the flags name no object")
    if len(targets) > 1 and action.verb != "delete":
        raise TerminalError(f"{action.verb} takes one object, not {len(targets)}")
    return tuple(targets)


async def _target_from_manifest(
    discovery: Discovery, action: ResourceRequest, manifest: Object, workflow_namespace: str
) -> Target:
    try:
        header = msgspec.convert(manifest, _Header)
    except msgspec.ValidationError as error:
        raise TerminalError(f"the manifest is not an object: {error}") from error
    identity = header.metadata
    flagged = action.flags.get("namespace")
    kind = await discovery.by_kind(header.api_version, header.kind)
    name = identity.name
    if not name and identity.generate_name and action.verb == "create":
        name = identity.generate_name[:_MAX_PREFIX_LENGTH] + "".join(random.choices(_NAME_ALPHABET, k=5))
    if not name:
        raise TerminalError(_NOT_ONE_OBJECT)
    if kind.namespaced and flagged and identity.namespace not in (None, "", flagged):
        raise TerminalError(f'the manifest\'s namespace "{identity.namespace}" does not match --namespace "{flagged}"')
    return _target(kind, name, identity.namespace or flagged or workflow_namespace)


async def _targets_from_flags(api: Api, discovery: Discovery, action: ResourceRequest, namespace: str) -> list[Target]:
    first, *names = action.words
    if "/" in first:
        pairs = [(word.partition("/")[0], word.partition("/")[2]) for word in action.words]
    else:
        pairs = [(type_word, name) for type_word in first.split(",") for name in names]
    selecting = bool(_selectors(action)) or action.is_on("all")
    if pairs and (selecting or action.is_on("all-namespaces")):
        raise TerminalError("a name cannot be given together with a selector, --all or --all-namespaces")
    if not all(name for _, name in pairs) or not (pairs or (selecting and action.verb == "delete")):
        raise TerminalError(f"{action.verb} needs the name of an object, after its type")
    if pairs:
        return [_target(kind, name, namespace) for word, name in pairs for kind in await discovery.all_by_word(word)]
    kinds = [kind for word in first.split(",") for kind in await discovery.all_by_word(word)]
    where = "" if action.is_on("all-namespaces") else namespace
    return [target for kind in kinds for target in await _selected(api, kind, action, where)]


async def _selected(api: Api, kind: Kind, action: ResourceRequest, namespace: str) -> list[Target]:
    listed = Pager(api, collection_of(_target(kind, "", namespace)), _selectors(action)).items()
    found = (decode_identity(raw) async for raw in listed)
    return [_target(kind, each.name, each.namespace, each.uid) async for each in found]


def _selectors(action: ResourceRequest) -> dict[str, str]:
    names = {"selector": "labelSelector", "field-selector": "fieldSelector"}
    return {parameter: action.flags[flag] for flag, parameter in names.items() if action.flags.get(flag)}


def _target(kind: Kind, name: str, namespace: str, uid: str = "") -> Target:
    return Target(kind.api_version, kind.kind, kind.name, name, namespace if kind.namespaced else "", uid)
