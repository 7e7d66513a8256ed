"""A pod whose helpers' own securityContext is refused."""

import pytest

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.config.schema import ExecutorConfig
from tiphys.controller.kube.pod_spec.helper_containers import set_security_context
from tiphys.controller.kube.pods.creation import PodCreator


class Admission:
    def __init__(self, admits, refusal="no"):
        self.tried, self._admits, self._refusal = [], admits, refusal

    async def call(self, _method, _path, manifest, _query):
        main, wait = manifest["spec"]["containers"]
        assert main == {"name": "main"}
        self.tried.append(wait["securityContext"])
        if not self._admits(wait["securityContext"]):
            raise ApiError(403, f"{self._refusal} {len(self.tried)}")
        return b"{}"


def manifest(with_artifacts=True):
    spec = {"containers": [main := {"name": "main"}, wait := {"name": "wait"}]}
    set_security_context(wait, spec, ExecutorConfig(), like=main if with_artifacts else None)
    return {"spec": spec}


async def test_the_fallback_is_remembered_only_for_pods_like_the_one_that_needed_it():
    api = Admission(lambda context: context.get("runAsUser") != 0)
    creator = PodCreator(api)
    for with_artifacts in (True, True, False):
        await creator.create("ns", manifest(with_artifacts))
    assert [each.get("runAsUser") for each in api.tried] == [0, None, None, 8737]
    assert api.tried[1]["capabilities"] == {"drop": ["ALL"]}


async def test_a_policy_that_also_insists_on_seccomp_is_met():
    api = Admission(lambda context: "runAsUser" not in context and "seccompProfile" in context)
    await PodCreator(api).create("ns", manifest())
    assert api.tried[-1]["runAsNonRoot"]


@pytest.mark.parametrize(("refusal", "tries"), [("no", 3), ("exceeded quota", 1)])
async def test_the_first_refusal_is_the_one_that_is_reported(refusal, tries):
    api = Admission(lambda _: False, refusal)
    with pytest.raises(ApiError, match=f"{refusal} 1"):
        await PodCreator(api).create("ns", manifest())
    assert len(api.tried) == tries
