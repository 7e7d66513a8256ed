"""Specs that grow past the limits. At their default sizes they pass the real ones."""

MIB = 1 << 20
_TAKER = {
    "name": "take",
    "inputs": {"parameters": [{"name": "p"}]},
    "container": {"image": "i", "command": ["c"], "args": ["{{inputs.parameters.p}}"]},
}


def _passing(value):
    return {"arguments": {"parameters": [{"name": "p", "value": value}]}}


def _loop(template, count, name="a", **sequence):
    return {"name": name, "template": template, "withSequence": {"count": str(count), **sequence}}


def nested_loops(count=1000):
    levels = [("main", "middle"), ("middle", "inner"), ("inner", "work")]
    templates = [{"name": name, "steps": [[_loop(callee, "{{workflow.parameters.p}}")]]} for name, callee in levels]
    return _passing(str(count)) | {"templates": templates}


def unforeseen_loops(count=1000):
    """With `failFast`, no step is sure to start."""
    return nested_loops(count) | {"templateDefaults": {"failFast": True}}


def handed_down(kind="steps", width=1000, levels=3):
    """Each level passes on its item, and the list that the first step printed."""
    inputs = {"parameters": [{"name": "list"}, {"name": "p"}]}

    def loop(level, source):
        given = [{"name": "list", "value": source}, {"name": "p", "value": "{{item}}"}]
        callee, given = (f"level{level + 1}", given) if level < levels else ("take", given[1:])
        return {"name": "b", "template": callee, "withParam": source, "arguments": {"parameters": given}}

    def body(*steps):
        return {"steps": [[step] for step in steps]} if kind == "steps" else {"dag": {"tasks": [*steps]}}

    first = {"name": "a", "template": "take"} | _passing(str([*range(width)]))
    second = loop(1, f"{{{{{kind}.a.outputs.result}}}}") | ({} if kind == "steps" else {"depends": "a"})
    inner = [
        {"name": f"level{level}", "inputs": inputs} | body(loop(level, "{{inputs.parameters.list}}"))
        for level in range(2, levels + 1)
    ]
    return {"templates": [{"name": "main"} | body(first, second), *inner, _TAKER]}


def loops_side_by_side(loops=1000, count=100_000):
    steps = [_loop("work", "{{workflow.parameters.p}}", f"a{index}") for index in range(loops)]
    return _passing(str(count)) | {"templates": [{"name": "main", "steps": [steps]}]}


def doubling():
    again = {"name": "a", "template": "main"} | _passing("{{inputs.parameters.p}}" * 2)
    return _passing("x") | {"templates": [{"name": "main", "inputs": _TAKER["inputs"], "steps": [[again]]}]}


def handed_to_steps(size=MIB, count=100_000):
    step = _loop("take", count) | _passing("{{workflow.parameters.p}}{{item}}")
    return _passing("x" * size) | {"templates": [{"name": "main", "steps": [[step]]}, _TAKER]}


def handed_to_tasks(size=MIB, count=100_000):
    """With no tag, so that only the log would hold the copies."""
    return {"templates": [{"name": "main", "dag": {"tasks": [_loop("take", count) | _passing("x" * size)]}}, _TAKER]}


def sequence(count=10**15, **more):
    return {"templates": [{"name": "main", "steps": [[_loop("work", count, **more)]]}]}


def with_outputs(size=MIB, count=100):
    """A later step reads them all."""
    outputs = {"parameters": [{"name": "o", "value": "x" * size}]}
    giver = {"name": "give", "container": {"image": "i", "command": ["c"]}, "outputs": outputs}
    reader = {"name": "b", "template": "take"} | _passing("{{steps.a.outputs.parameters.o}}")
    return {"templates": [{"name": "main", "steps": [[_loop("give", count)], [reader]]}, giver, _TAKER]}


def endless_retries():
    return {"templates": [{"name": "main", "retryStrategy": {}, "container": {"image": "i", "command": ["c"]}}]}
