import json
from types import SimpleNamespace

import pytest

from tiphys.controller.kube.pods import evidence
from tiphys.controller.kube.pods.parse import decode_pod

REQUEST = SimpleNamespace(name="p", workflow=SimpleNamespace(namespace="ns", uid="uid"))


def pod_with(**codes):
    statuses = [{"name": name, "state": {"terminated": {"exitCode": code}}} for name, code in codes.items()]
    return decode_pod(
        json.dumps({"metadata": {}, "spec": {"nodeName": "n"}, "status": {"containerStatuses": statuses}})
    )


@pytest.fixture
def gatherer(monkeypatch):
    async def last_output(_api, _namespace, _pod, container, _lines):
        return f"from {container}"

    async def conditions_of(_):
        raise ValueError("the Node cannot be decoded")

    monkeypatch.setattr(evidence, "last_output", last_output)
    return evidence.EvidenceGatherer(None, SimpleNamespace(hosts=SimpleNamespace(conditions_of=conditions_of)), 20)


async def test_mains_output_replaces_that_of_a_sidecar_which_failed_first(gatherer):
    known = evidence.PodEvidence()
    for pod, container in (pod_with(proxy=1), "proxy"), (pod_with(proxy=1, main=2), "main"):
        assert gatherer.is_lacking(known, pod)
        await gatherer.after_failure(known, REQUEST, pod)
        assert (known.last_output, known.output_of) == (f"from {container}", container)
        assert not gatherer.is_lacking(known, pod)


async def test_a_stop_reads_main_even_so_and_nothing_afterwards(gatherer):
    known = evidence.PodEvidence(last_output="from proxy", output_of="proxy", host="n", running=("main",))
    await gatherer.before_stop(known, REQUEST)
    assert known.last_output == "from main"
    assert not gatherer.is_lacking(known, pod_with(wait=1))
