"""As much of an API server as `tiphys serve` asks: who a token is, what it may do, and how old a namespace is."""

import contextlib
import json
from dataclasses import dataclass, field

from aiohttp import web

from tiphys.controller.model.times import rfc3339

READER = frozenset({"get workflows", "list workflows", "get pods/log", "get cronworkflows", "list cronworkflows"})


@dataclass
class User:
    name: str
    rights: dict[str, frozenset[str]]  # By namespace, or "" for all. One that names an object ends in "=NAME".

    def may(self, verb, resource, namespace, name=""):
        granted = self.rights.get("", frozenset()) | self.rights.get(namespace, frozenset())
        return bool({f"{verb} {resource}", f"{verb} {resource}={name}"} & granted)


@dataclass
class Kubernetes:
    users: dict[str, User] = field(default_factory=dict)  # By token.
    namespaces: dict[str, int] = field(default_factory=dict)  # When each was created.
    workflows: dict[str, list[int]] = field(default_factory=dict)  # By namespace, when each was created.
    requests: list[tuple[str, str]] = field(default_factory=list)  # The token and the path.
    is_down: bool = False

    async def _answer(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.requests.append((token, request.path))
        if self.is_down or not (user := self.users.get(token)):
            return web.json_response({"message": "no"}, status=500 if self.is_down else 401)
        match request.path.split("/")[1:]:
            case [*_, "selfsubjectreviews"]:
                return web.json_response({"status": {"userInfo": {"username": user.name}}})
            case [*_, "selfsubjectaccessreviews"]:
                asked = (await request.json())["spec"]["resourceAttributes"]
                resource = "/".join(filter(None, (asked["resource"], asked["subresource"])))
                allowed = user.may(asked["verb"], resource, asked["namespace"], asked["name"])
                return web.json_response({"status": {"allowed": allowed}})
            case ["api", "v1", "namespaces", name] if user.may("get", "namespaces", name):
                return web.json_response(_created_at(self.namespaces[name]))
            case [*_, "namespaces", name, "workflows"] if user.may("list", "workflows", name):
                return web.json_response({"items": [_created_at(each) for each in self.workflows.get(name, ())]})
        return web.json_response({"message": "forbidden"}, status=403)

    @contextlib.asynccontextmanager
    async def running(self, kubeconfig):
        """It writes a kubeconfig that names it, with a token that the server must never use."""
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._answer)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{runner.addresses[0][1]}"}}],
            "users": [{"name": "u", "user": {"token": "the-servers-own"}}],
        }
        kubeconfig.write_text(json.dumps(config))
        try:
            yield self
        finally:
            await runner.cleanup()


def _created_at(time):
    return {"metadata": {"creationTimestamp": rfc3339(time)}}
