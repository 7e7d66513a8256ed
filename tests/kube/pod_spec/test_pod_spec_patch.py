"""`podSpecPatch`."""

import json

import pytest

from tiphys.controller.kube.pod_spec.pod_spec_patch import patched
from tiphys.controller.service.runtime import TerminalError


def env(*names):
    return [{"name": name, "value": name} for name in names]


def main_after(patch):
    main = {"name": "main", "image": "i", "args": ["a"], "env": env(*"ABC"), "resources": {"limits": {"cpu": "1"}}}
    return patched({"containers": [main]}, [json.dumps({"containers": [{"name": "main"} | patch]})])["containers"][0]


@pytest.mark.parametrize(
    ("patch", "field", "expected"),
    [
        ({"args": ["b"]}, "args", ["b"]),
        ({"args": None}, "args", None),
        ({"resources": {"limit": {"cpu": "2"}}}, "resources", {"limits": {"cpu": "1"}}),
        ({"stray": 1}, "stray", None),
        ({"workingdir": "/w"}, "workingDir", "/w"),
        ({"resources": {"limits": {"memory": "1"}}}, "resources", {"limits": {"cpu": "1", "memory": "1"}}),
        ({"resources": {"$patch": "replace", "requests": {}}}, "resources", {"requests": {}}),
        ({"resources": {"$retainKeys": ["requests"], "requests": {}}}, "resources", {"requests": {}}),
        ({"env": env("N")}, "env", env(*"NABC")),
        ({"env": env("B", "N")}, "env", env(*"ABNC")),
        ({"env": [{"name": "B", "$patch": "delete"}]}, "env", env(*"AC")),
        ({"env": [{"$patch": "replace"}, *env("N")]}, "env", env("N")),
        ({"$setElementOrder/env": env(*"CBA")}, "env", env(*"CBA")),
    ],
)
def test_a_patch_merges_as_in_kubernetes(patch, field, expected):
    assert main_after(patch).get(field) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "invalid YAML"),
        ("[1]", "not a mapping"),
        ("containers: [1]", "each of containers needs its name"),
        ("initContainers: [{$patch: replace}, {image: x}]", "each of initContainers needs its name"),
        ("containers: 1", "containers"),
        ("$patch: mend", "unknown $patch directive"),
        ("hostname: [1]", "hostname"),
        ("{securityContext: {fsGroup: 1}, SecurityContext: {runAsNonRoot: true}}", "SecurityContext"),
    ],
)
def test_a_bad_patch_is_refused_with_its_cause(text, cause):
    with pytest.raises(TerminalError, match="invalid podSpecPatch") as refusal:
        patched({"containers": []}, [text])
    assert cause in str(refusal.value)


def test_an_unknown_field_is_dropped_and_the_case_of_a_known_one_does_not_matter():
    assert patched({"containers": []}, ["{hostNam: a, HostName: b}"]) == {"containers": [], "hostname": "b"}


def test_items_may_share_a_key_in_a_list_that_the_pod_lacks():
    spread = [{"topologyKey": "zone", "whenUnsatisfiable": each} for each in ("DoNotSchedule", "ScheduleAnyway")]
    given = {"topologySpreadConstraints": spread, "imagePullSecrets": [{}]}
    assert patched({"containers": []}, [json.dumps(given)]) == {"containers": []} | given


def test_volumes_of_one_name_are_merged():
    volumes = [{"name": "v", "emptyDir": {}}, {"name": "v", "emptyDir": {"medium": "Memory"}}]
    assert patched({"containers": []}, [json.dumps({"volumes": volumes})])["volumes"] == volumes[1:]


def test_of_two_items_with_one_key_only_the_first_is_patched():
    main = {"name": "main", "env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]}
    (after,) = patched({"containers": [main]}, ["containers: [{name: main, env: [{name: A, value: '3'}]}]"])[
        "containers"
    ]
    assert [each["value"] for each in after["env"]] == ["3", "2"]
