"""Goes through every route of the OpenAPI document, so that a new one is covered the day that it is added."""

import itertools
import json
import re

import pytest

from tests.server.kubernetes import READER, User
from tests.server.tenants import PRIVATE_KEY, TENANTS, bearer, uid_of
from tiphys.controller.server import limits
from tiphys.controller.server.access import kubernetes
from tiphys.controller.server.app import ROUTERS
from tiphys.controller.server.routes import runs

SPEC = """
apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec: {entrypoint: main, templates: [{name: main, container: {image: i}}]}
"""


@pytest.fixture(autouse=True)
def without_waits(monkeypatch):
    monkeypatch.setattr(limits, "BURST", 100_000)
    monkeypatch.setattr(kubernetes, "FAILURES_PER_MINUTE", 100_000)
    monkeypatch.setattr(runs, "WAIT_SECONDS", 0)


def values_of(word):
    """By the name of a parameter, what would select this tenant's runs."""
    run = [uid_of(word, "nightly")]
    return {
        "uid": run,
        "after": run,
        "other": [uid_of(word, f"{word}-good")],
        "namespace": [word],
        "name": ["nightly", f"{word}-good", f"{word}-pipeline-"],
        "kind": ["generateName"],
        "pipeline": [f"{word}-pipeline-"],
        "selector": [f"team={word}"],
        "reference": [*run, "nightly", f"{word}/nightly", f"{word}-goo", "@latest"],
    }


def requests_in(document, word, own=None):
    """Each route with only what it needs, and then with each further parameter that can name something of `word`'s.

    With `own`, the path names that tenant's things.
    """
    values, in_path = values_of(word), values_of(own or word)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            parameters = operation.get("parameters", ())
            needed = [each for each in parameters if each.get("required")]
            optional = [{}] + [
                {each["name"]: value}
                for each in parameters
                if each not in needed
                for value in values.get(each["name"], ())
            ]
            for chosen, extra in itertools.product(
                itertools.product(*(in_path[each["name"]] for each in needed)), optional
            ):
                given = dict(zip((each["name"] for each in needed), chosen, strict=True))
                query = {name: value for name, value in given.items() if f"{{{name}}}" not in path} | extra
                body = BODIES[path] if "requestBody" in operation else {}
                yield path, {"method": method, "url": path.format_map(given), "params": query, **body}


BODIES = {"/api/v1/runs/{uid}/what-if": {"json": {"spec": SPEC}}}


async def answers(served, headers, word, own=None):
    document = (await served.client.get("/openapi.json")).json()
    requests = list(requests_in(document, word, own))
    return [(path, request, await served.client.request(**request, headers=headers)) for path, request in requests]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer false"}, {"Authorization": "Basic YTpi"}])
async def test_no_token_or_a_false_one_gets_nothing(served, headers):
    for _, request, answer in await answers(served, headers, "apple"):
        assert (answer.status_code, list(answer.json())) == (401, ["message"]), request


@pytest.mark.parametrize(("own", "other"), [TENANTS, TENANTS[::-1]])
async def test_a_tenant_learns_nothing_of_the_other(served, own, other):
    of_its_own = await answers(served, bearer(own), own)
    routes = {path for path, _, _ in of_its_own}
    assert {path for path, _, answer in of_its_own if answer.is_success} == routes
    assert any(f"output-of-{own}" in answer.text for _, _, answer in of_its_own)
    for _, request, answer in of_its_own:
        assert answer.status_code < 500, request
        assert not re.search(f"{other}|{PRIVATE_KEY}|{served.log}", answer.text), request
    # Asking for the other's things gives just what asking for things that do not exist gives.
    for path_of in None, own:
        theirs, nobodys = [await answers(served, bearer(own), word, path_of) for word in (other, "banana")]
        for (_, request, answer), (_, _, expected) in zip(theirs, nobodys, strict=True):
            assert answer.status_code == expected.status_code, request
            assert _timeless(answer.text.replace(other, "banana")) == _timeless(expected.text), request
            assert other not in answer.text or other in json.dumps(request), request


async def test_without_the_right_to_logs_no_route_shows_a_steps_output(served):
    served.kubernetes.users["token-of-some"] = User("some", {"apple": READER - {"get pods/log"} | {"get namespaces"}})
    found = await answers(served, bearer("some"), "apple")
    assert {path for path, _, answer in found if answer.is_success} == {path for path, _, _ in found}
    assert [request for _, request, answer in found if "output-of" in answer.text] == []


async def test_every_route_that_reads_the_log_is_in_the_document(served):
    document = (await served.client.get("/openapi.json")).json()
    assert all(operation.get("security") for each in document["paths"].values() for operation in each.values())
    for module in ROUTERS:
        hidden = [route for route in module.routes if not route.include_in_schema]
        assert [route.path for route in hidden if route.dependant.dependencies] == []


def _timeless(text):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME", text)
