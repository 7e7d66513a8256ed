import json

from tests.lint.specs import findings


def test_output_queries():
    sources = [
        ({"jsonPath": '{range .items[*]}{.a}{"\\n"}{end}'}, None),
        ({"jsonPath": "{.a.{{workflow.name}} [}"}, None),
        ({"jsonPath": "{range .items[*]}{.a[?(@.b = 1)]}{end}"}, "invalid-query"),
        ({"jsonPath": "{.a}{end}"}, "invalid-query"),
        ({"jsonPath": "{.a"}, "invalid-query"),
        ({"jsonPath": "$.metadata.name"}, "path-without-braces"),
        ({"jqFilter": ".a | fromjson | error"}, None),
        ({"jqFilter": ".a |"}, "invalid-query"),
        ({"jqFilter": ".a | lenght"}, "invalid-query"),
    ]
    outputs = [{"name": f"p{index}", "valueFrom": source} for index, (source, _) in enumerate(sources)]
    found = findings(json.dumps({"resource": {"action": "get", "flags": ["cm/c"]}, "outputs": {"parameters": outputs}}))
    assert [(each.where[-3], each.rule) for each in found] == [(i, rule) for i, (_, rule) in enumerate(sources) if rule]
    assert found[3].fix == "write '{.metadata.name}'"
    assert "lenght/0 is not defined" in found[-1].message
