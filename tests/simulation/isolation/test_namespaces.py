"""A workflow cannot have the controller read another namespace for it."""

import posixpath

import pytest

from tests.simulation.network import Network
from tests.simulation.scenes import WORK, play, spec_of


def readers_of(name):
    sourced = {"name": "p", "valueFrom": {"configMapKeyRef": {"name": name, "key": "k"}}}
    given = {"parameters": [{"name": "p", "value": name}]}

    def calling(name, **more):
        step = {"name": "a", "templateRef": {"name": name, "template": "t", **more}}
        return spec_of({"name": "main", "steps": [[step]]}, arguments=given)

    return [
        spec_of(arguments={"parameters": [sourced]}),
        spec_of(WORK | {"name": "main", "inputs": {"parameters": [sourced]}}),
        spec_of(WORK | {"name": "main", "memoize": {"key": "k", "cache": {"configMap": {"name": name}}}}),
        spec_of(artifactRepositoryRef={"configMap": name, "key": "k"}),
        spec_of(synchronization={"semaphores": [{"configMapKeyRef": {"name": name, "key": "k"}}]}),
        {"workflowTemplateRef": {"name": name}},
        calling(name),
        calling(name, clusterScope=True),
        calling("{{workflow.parameters.p}}"),
    ]


@pytest.mark.parametrize("name", ["../../other/configmaps/x", "..", "other/x", "..%2F..%2Fother%2Fconfigmaps%2Fx"])
def test_a_name_cannot_lead_out_of_the_namespace(monkeypatch, name):
    urls, request = [], Network.request

    def noting(self, method, url, **rest):
        urls.append(url)
        return request(self, method, url, **rest)

    async def script(scene):
        monkeypatch.setattr(Network, "request", noting)
        for index, spec in enumerate(specs := readers_of(name)):
            scene.submit(f"w{index}", spec)
        for index in range(len(specs)):
            await scene.ended(f"w{index}")

    assert play(script).errors == []
    paths = {url.path for url in urls if "watch" not in url.query}
    assert paths and all(posixpath.normpath(path) == path for path in paths)
    assert all("/namespaces/ns/" in path or "/clusterworkflowtemplates/" in path for path in paths if "other" in path)
    assert not any(name in url.raw_path for url in urls)


def test_a_semaphore_elsewhere_tells_nothing_of_its_config_map():
    async def script(scene):
        scene.server.create("configmaps", {"metadata": {"name": "there"}, "data": {"word": "hunter2"}})
        messages = set()
        for index, (name, key) in enumerate([("there", "word"), ("there", "none"), ("absent", "word")]):
            wanted = {"namespace": "other", "configMapKeyRef": {"name": name, "key": key}}
            scene.submit(f"w{index}", spec_of(synchronization={"semaphores": [wanted]}))
            messages.add((await scene.ended(f"w{index}"))["message"].replace(f"{name}/{key}", ""))
        [message] = messages
        assert "whole number" in message and "hunter2" not in message

    play(script)
