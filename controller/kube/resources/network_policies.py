"""Which network policies may limit a pod's egress. What they allow is left for the network itself to show."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field

import anyio
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectIdentity, path_of, root_of
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.resources.discovery import Discovery, Kind

MAX_NAMED = 5
KINDS_CACHE_SECONDS = 5

_STANDARD = Kind("networkpolicies", "NetworkPolicy", namespaced=True, api_version="networking.k8s.io/v1")
_CALICO_STORAGE = "crd.projectcalico.org"
_CALICO_API = "projectcalico.org"
# The kinds of network plugins, by API group. The controller's role must let it list each.
PLUGIN_KINDS = {
    "policy.networking.k8s.io": ("adminnetworkpolicies", "baselineadminnetworkpolicies", "clusternetworkpolicies"),
    "cilium.io": ("ciliumnetworkpolicies", "ciliumclusterwidenetworkpolicies"),
    _CALICO_STORAGE: ("networkpolicies", "globalnetworkpolicies"),
    _CALICO_API: ("networkpolicies", "globalnetworkpolicies"),
    "crd.antrea.io": ("networkpolicies", "clusternetworkpolicies"),
    "networking.k8s.aws": ("applicationnetworkpolicies", "clusternetworkpolicies"),
    "networking.gke.io": ("fqdnnetworkpolicies",),
    "k8s.ovn.org": ("egressfirewalls",),
    "network.openshift.io": ("egressnetworkpolicies",),
}


class _Part(Struct, rename="camel", frozen=True):
    pass


class _Requirement(_Part, frozen=True):
    key: str
    operator: str
    values: list[str] | None = None

    def holds_for(self, labels: Mapping[str, str]) -> bool:
        exists = self.key in labels
        is_in = labels.get(self.key) in (self.values or ())
        return {"In": is_in, "NotIn": not is_in, "Exists": exists, "DoesNotExist": not exists}.get(self.operator, True)


class _Selector(_Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: list[_Requirement] = []

    def selects(self, labels: Mapping[str, str]) -> bool:
        is_labelled = self.match_labels.items() <= labels.items()
        return is_labelled and all(each.holds_for(labels) for each in self.match_expressions)


class _StandardSpec(_Part, frozen=True):
    pod_selector: _Selector = _Selector()
    policy_types: list[str] = []  # The API server fills it in.


class _Policy(_Part, frozen=True):
    metadata: ObjectIdentity
    spec: Raw = Raw(b"{}")
    specs: Raw = Raw(b"[]")  # Cilium's.

    def may_limit(self, kind: Kind, labels: Mapping[str, str]) -> bool:
        if kind is not _STANDARD:  # Each plugin has selectors of its own, but all of them say "egress".
            return any(b"egress" in bytes(each).lower() for each in (self.spec, self.specs))
        spec = msgspec.json.decode(self.spec, type=_StandardSpec)
        return "Egress" in spec.policy_types and spec.pod_selector.selects(labels)


@dataclass
class _Search:
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    begun: int = 0
    ended: int = 0  # Which of those gave `found`.
    found: list[str] = field(default_factory=list)


class NetworkPolicies:
    """Lists the standard NetworkPolicies, and those of the network plugins that are installed."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._discovery = Discovery(api, KINDS_CACHE_SECONDS)
        self._searches = weakref.WeakValueDictionary[tuple[str, frozenset[tuple[str, str]]], _Search]()

    async def limiting_egress_of(self, namespace: str, labels: Mapping[str, str]) -> list[str]:
        """The first few, as a message names them. A kind that cannot be listed counts. Raises a transient `ApiError`.

        Steps that ask together share a search, but only one that began after they asked, so no answer is stale.
        """
        search = self._searches.setdefault((namespace, frozenset(labels.items())), _Search())
        asked_after = search.begun
        async with search.lock:
            if search.ended <= asked_after:
                search.begun += 1
                search.found = await self._search(namespace, labels)
                search.ended = search.begun
            return search.found

    async def _search(self, namespace: str, labels: Mapping[str, str]) -> list[str]:
        if found := await self._of_kind(_STANDARD, namespace, labels):
            return found
        try:
            kinds = await self._plugin_kinds()
        except ApiError as error:
            return [_unreadable("the network plugin's policies", error)]
        return [each for kind in kinds for each in await self._of_kind(kind, namespace, labels)][:MAX_NAMED]

    async def _plugin_kinds(self) -> list[Kind]:
        served: dict[tuple[str, str], Kind] = {}
        for group, plurals in PLUGIN_KINDS.items():
            # Calico's API server shows the same objects as its storage does, and wants further RBAC permissions.
            if group != _CALICO_API or (_CALICO_STORAGE, "networkpolicies") not in served:
                kinds = reversed(await self._discovery.in_group(group))
                served |= {(group, kind.name): kind for kind in kinds if kind.name in plurals}
        return list(served.values())

    async def _of_kind(self, kind: Kind, namespace: str, labels: Mapping[str, str]) -> list[str]:
        path = path_of(root_of(kind.api_version), kind.name, namespace if kind.namespaced else "")
        found = []
        try:
            async for raw in Pager(self._api, path, {}).items():
                policy = msgspec.json.decode(raw, type=_Policy)
                if policy.may_limit(kind, labels):
                    found.append(f"{kind.kind} {policy.metadata.name}")
                if len(found) == MAX_NAMED:
                    break
        except ApiError as error:
            if error.status != 404:
                found.append(_unreadable(f"{kind.name}.{kind.api_version.partition('/')[0]}", error))
        return found


def _unreadable(what: str, error: ApiError) -> str:
    """A busy API server is waited for. An extension server or a conversion webhook may stay down."""
    if error.transient and error.status != 503 and not error.is_from_webhook:
        raise error
    return f"{what}, which the controller cannot list ({error.reason or error.status})"
