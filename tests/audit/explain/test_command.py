"""The real command, on a real log."""

import asyncio

import pytest

from tests.audit.logs import record
from tests.cli.conftest import Tiphys
from tests.engine.simulator import simulate

SPEC = """
    onExit: work
    templates:
    - name: main
      steps:
      - [{name: left, template: inner}, {name: right, template: inner}, {name: each, template: work, withItems: [1, 2]}]
      - [{name: last, template: work}]
      - [{name: never, template: work}]
    - {name: inner, steps: [[{name: twin, template: work}]]}
"""
RUN = simulate(SPEC, {"w[1].last": "run; exit 7"})


@pytest.fixture(scope="module")
def explain(tmp_path_factory):
    tiphys = Tiphys(tmp_path_factory.mktemp("explain"))
    asyncio.run(record(tiphys.log, [entry.event for entry in RUN.log]))
    return tiphys


def test_with_no_node_the_root_cause_comes_first(explain):
    lines = explain("explain", "ns/w").stdout.splitlines()
    assert lines[0].endswith("Root cause: last failed: main exited with code 7.")
    assert lines[3].endswith("last failed: main exited with code 7.")


def test_a_node_is_found_by_its_name_display_name_id_and_pod(explain):
    node = RUN.state.nodes["w[1].last"]
    first, *others = (explain.json("explain", "w", name) for name in (node.name, "last", node.id, node.pod.name))
    assert others == [first] * 3
    assert (first["node"], first["rootCause"], first["workflow"]["phase"]) == (node.name, node.name, "Failed")
    assert [link["basis"] for link in first["chain"]] == ["decided", "observed"]
    assert set(first["chain"][0]) == {"seq", "time", "node", "basis", "text", "details"}


@pytest.mark.parametrize(
    ("node", "error"),
    [
        ("twin", "'twin' is ambiguous. Give one of these:\n  w[0].left[0].twin\n  w[0].right[0].twin\n"),
        ("each", "'each' is ambiguous. Give one of these:\n  w[0].each(0:1)\n  w[0].each(1:2)\n"),
        ("nevr", "ns/w has no node 'nevr'; did you mean never?\n"),
        ("\x1b[2J", "ns/w has no node '\\x1b[2J'\n"),
    ],
)
def test_a_node_that_is_ambiguous_or_unknown_is_an_error(explain, node, error):
    result = explain("explain", "w", node)
    assert (result.returncode, result.stdout, result.stderr) == (1, "", f"Error: {error}")
