"""Both commands, with artifacts, daemons, container sets, and http and data templates."""

import pytest

from tests.audit.whatif.conftest import nodes

BUCKET = {"gcs": {"bucket": "b"}}
PASSING = """
    templates:
    - name: main
      steps:
      - [{name: a, template: pack}]
      - - name: b
          template: unpack
          arguments: {artifacts: [{name: in, from: "{{steps.a.outputs.artifacts.out}}", subPath: x}]}
"""
SERVED = "templates: [{name: main, steps: [[{name: db, template: serve}], [{name: use, template: work}]MORE]}]"
SET = """
    templates:
    - name: main
      containerSet: {containers: [{name: a, image: i}, {name: b, image: i, dependencies: [a]}, {name: c, image: i}]}
"""
PLAIN = "templates: [{name: main, http: {url: 'https://example.com'}}]"
PICKY = PLAIN.replace("com'", "com', successCondition: \"response.statusCode == 404 && response.body == 'gone'\"")
LISTING = """
    templates:
    - name: main
      data:
        source: {artifactPaths: {name: p, s3: {key: logs}}}
        transformation: [{expression: "map(data, {upper(#)})"}]
"""
FETCHED = """
    templates:
    - name: main
      inputs: {artifacts: [{name: m, path: /m, http: {url: 'https://example.com'}}]}
      resource: {action: create, manifestFrom: {artifact: {name: m}}}
"""


def phases(answer):
    return {node["displayName"]: node["phase"] for node in nodes(answer).values()}


def test_artifacts_are_saved_unless_said_to_be_missing(bench):
    assert bench.simulate(PASSING)["phase"] == "Succeeded"
    assert (
        "artifact out: no such file" in nodes(bench.simulate(PASSING, "a={outputs: {out: null}}"))["w[0].a"]["message"]
    )


def test_a_pod_is_the_same_if_only_the_key_of_its_input_has_moved_with_its_maker(bench):
    bench.record(PASSING, repository=BUCKET)
    moved = bench.what_if(PASSING + "\n    retryStrategy: {limit: 1}")
    assert (moved["phase"], moved["assumed"]) == ("Succeeded", {})
    assert "inputs[0].gcs.key" in bench.what_if(PASSING.replace("subPath: x", "subPath: z"))["unknowns"][0]["reason"]


def test_an_artifact_that_was_not_collected_is_unknown(bench):
    bench.record("templates: [{name: main, container: {image: i}}]", repository=BUCKET)
    more = "templates: [{name: main, container: {image: i}, outputs: {artifacts: [{name: out, path: /out}]}}]"
    assert bench.what_if(more)["unknowns"][0]["reason"] == "its artifact out was not collected"


def test_a_daemon_becomes_ready_fails_or_hangs(bench):
    spec = SERVED.replace("MORE", "")
    assert set(phases(bench.simulate(spec)).values()) == {"Succeeded"}
    assert "use" not in phases(bench.simulate(spec, "db=Failed"))
    assert [each["node"] for each in bench.simulate(spec, "db=Running")["unknowns"]] == ["w[0].db"]
    assert [each["node"] for each in bench.simulate(spec, "use=Running")["unknowns"]] == ["w[1].use"]


def test_a_recorded_daemon_stays_up_for_a_longer_run(bench):
    bench.record(SERVED.replace("MORE", ""))
    longer = bench.what_if(SERVED.replace("MORE", ", [{name: more, template: work}]"), "more={after: 1h}")
    assert (longer["phase"], list(longer["assumed"])) == ("Succeeded", ["w[2].more"])


def test_the_containers_of_a_container_set_end_one_by_one(bench):
    assert set(phases(bench.simulate(SET)).values()) == {"Succeeded"}
    found = phases(bench.simulate(SET, "w={containers: {a: 2}}"))
    assert found == {"w": "Failed", "a": "Failed", "b": "Error", "c": "Succeeded"}
    assert [each["node"] for each in bench.simulate(SET, "w=Running")["unknowns"]] == ["w"]
    assert "no container 'z'" in bench("simulate", bench.file(SET), "--assume", "w={containers: {z: 1}}").stderr


@pytest.mark.parametrize(
    ("spec", "outcome", "phase"),
    [
        (PLAIN, "Succeeded", "Succeeded"),
        (PLAIN, "Failed", "Failed"),
        (PLAIN, "1", "Failed"),
        (PLAIN, "{status: 404}", "Failed"),
        (PICKY, "Succeeded", None),
        (PICKY, "{status: 404}", None),
        (PICKY, "{status: 404, result: gone}", "Succeeded"),
        (PICKY, "{status: 200, result: gone}", "Failed"),
    ],
)
def test_a_response_is_judged_by_its_template(bench, spec, outcome, phase):
    assert bench.simulate(spec, f"w={outcome}")["phase"] == phase


def test_a_recorded_response_is_judged_anew_unless_the_request_differs(bench):
    bench.record(PLAIN, {"w": "respond 404; print gone; exit 0"})
    assert bench.what_if(PICKY.replace("== 'gone'", "contains 'gone'"))["phase"] == "Succeeded"
    assert "task.request.url" in bench.what_if(PLAIN.replace(".com", ".org"))["unknowns"][0]["reason"]


def test_a_listing_is_unknown_until_it_is_assumed(bench):
    assert bench.simulate(LISTING)["unknowns"][0]["assume"] == "w={result: VALUE}"
    assert nodes(bench.simulate(LISTING, "w={result: [a, b]}"))["w"]["outputs"]["result"] == '["A","B"]'


def test_an_assumption_is_about_the_resource_and_not_the_pod_that_fetches_its_manifest(bench):
    assert bench.simulate(FETCHED)["phase"] == "Succeeded"
    assert "forbidden" in bench.simulate(FETCHED, "w={phase: Failed, message: forbidden}")["message"]


def test_a_timeout_counts_from_where_a_moved_pod_would_be_scheduled(bench):
    spec = """
        templates:
        - {name: main, steps: [[{name: nap, template: nap}], [{name: a, template: limited}]]}
        - {name: nap, suspend: {duration: PAUSE}}
        - {name: limited, timeout: 60s, container: {image: i}}
    """
    bench.record(spec.replace("PAUSE", "50s"), {"*.a": "wait 20; scheduled 70; run; wait 50; exit 0"})
    assert bench.what_if(spec.replace("PAUSE", "100s"))["phase"] == "Succeeded"
