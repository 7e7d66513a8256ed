import json

import pytest

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.references.workflow_templates import read_referenced_templates, read_workflow_template
from tiphys.controller.model.events.values import Settings
from tiphys.controller.service.runtime import RetryableError, TerminalError


def calling(name):
    step = {"name": "a", "templateRef": {"name": name, "template": "main"}}
    return {"templates": [{"name": "main", "steps": [[step]]}]}


class Chain:
    """A server on which each template calls the next, up to `last`."""

    def __init__(self, last, status=404):
        self.asked, self._last, self._status = [], last, status

    async def get(self, path):
        self.asked.append(path)
        if (number := int(path.rpartition("/")[2])) > self._last:
            raise ApiError(self._status, "the server said no")
        return json.dumps({"spec": calling(str(number + 1))}).encode()


async def test_references_are_followed_to_their_end_and_each_is_read_once():
    api = Chain(2)
    shared = await read_referenced_templates(api, "ns", {"workflowTemplateRef": {"name": "1"}})
    assert list(shared.values()) == [calling("2"), calling("3"), "the server said no"]
    assert len(api.asked) == 3


async def test_an_endless_chain_is_cut(monkeypatch):
    monkeypatch.setattr("tiphys.controller.kube.references.workflow_templates.MAX_WORKFLOW_TEMPLATES", 5)
    api = Chain(10**9)
    *_, last = (await read_referenced_templates(api, "ns", calling("1"))).values()
    assert len(api.asked) == 5 and "at most 5" in last


async def test_a_late_read_is_refused_only_for_a_lasting_cause():
    api = Chain(1)
    assert await read_workflow_template(api, "ns", "cluster/1", Settings()) == calling("2")
    assert api.asked == ["/apis/argoproj.io/v1alpha1/clusterworkflowtemplates/1"]
    for status, outcome in ((404, TerminalError), (503, RetryableError)):
        with pytest.raises(outcome, match="the server said no"):
            await read_workflow_template(Chain(0, status), "ns", "namespaced/1", Settings())
