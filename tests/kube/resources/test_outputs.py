import pytest

from tiphys.controller.kube.resources.outputs import outputs_of
from tiphys.controller.model.resources import OutputQuery
from tiphys.controller.service.runtime import TerminalError

OBJECT = {"metadata": {"name": "n", "managedFields": []}, "items": [{"b": 1, "a": "<"}, {"a": "x", "b": 2.5}]}


async def jq(source):
    return (await outputs_of("ns", OBJECT, {"out": OutputQuery(jq_filter=source)}))["out"]


async def test_results_are_joined_as_argo_joins_them():
    assert await jq(".items[] | .a, .") == '<\n{"a":"\\u003c","b":1}\nx\n{"a":"x","b":2.5}'
    assert await jq(".metadata, .absent") == '{"name":"n"}\nnull'


async def test_a_filter_sees_no_environment_and_no_file(monkeypatch, tmp_path):
    monkeypatch.setenv("PRIVATE", "value")
    (tmp_path / "private.json").write_text("1")
    assert await jq("env, $ENV") == "{}\n{}"
    with pytest.raises(TerminalError, match=r"outputs\.parameters\.out"):
        await jq(f'import "private" as $p {{search: "{tmp_path}"}}; $p')


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (OutputQuery(jq_filter=".a |"), "syntax error"),
        (OutputQuery(jq_filter="def f: f; f"), "took more than 1 s of CPU time"),
        (OutputQuery(jq_filter='"x" * 2000000'), "longer than the limit"),
        (OutputQuery(json_path="{.a"), "is not closed"),
        (OutputQuery(json_path="{.items[?(@.a ===)]}"), "is not valid"),
        (OutputQuery(json_path="{metadata.name}"), "unrecognized identifier"),
        (OutputQuery(json_path="{.items[2].a}"), "out of bounds: index 2, length 2"),
    ],
)
async def test_a_bad_query_is_refused_with_its_cause(query, message):
    with pytest.raises(TerminalError, match=message):
        await outputs_of("ns", OBJECT, {"out": query})


async def test_several_keys_are_listed_one_after_another():
    found = await outputs_of("ns", OBJECT, {"out": OutputQuery(json_path="{.items[*]['b','a']}")})
    assert found == {"out": "1 2.5 < x"}
