"""Specs that grow past the limits. At their default sizes they pass the real ones.

`python -m tests.benchmarks.oversized_inputs` runs those in `GIANTS` at that size.
"""

import base64
import gzip
import json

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


def hidden_loops(count=1000, template=None, step=None, **fields):
    """Neither admission nor the estimate can count them, because of the `when`. Each level gets the other fields."""
    spec = nested_loops(count) | fields
    for level in spec["templates"]:
        level.update(template or {})
        level["steps"][0][0].update({"when": "{{=sprig.randInt(0, 2)}} < 2"} | (step or {}))
    return spec


def hidden_tasks(count=1000):
    """A DAG with `failFast`, a `target` and retries."""
    spec = hidden_loops(count, {"failFast": True, "retryStrategy": {"limit": 1}})
    for level in spec["templates"]:
        level["dag"] = {"target": "a", "tasks": level.pop("steps")[0]}
    return spec


def inline_loops(count=1000):
    template = {"container": {"image": "i", "command": ["c"]}}
    for _ in range(3):
        step = {"name": "a", "inline": template, "when": "1 < 2", "withSequence": {"count": str(count)}}
        template = {"failFast": True, "steps": [[step]]}
    return {"templates": [{"name": "main"} | template]}


def just_too_many(count=510):
    """Only two levels, which come to 4% more than the limit."""
    spec = hidden_loops(count)
    spec["templates"][0]["steps"][0][0]["template"] = "inner"
    return spec


def recursion(width=10, depth=30, loop=True):
    """Each level calls the next `width` times, in a loop or with as many steps."""
    again = {"template": "main", "when": f"{{{{inputs.parameters.p}}}} < {depth}"}
    again |= _passing("{{=asInt(inputs.parameters.p) + 1}}")
    steps = [_loop("main", width) | again] if loop else [{"name": f"a{index}"} | again for index in range(width)]
    return _passing("0") | {"templates": [{"name": "main", "inputs": _TAKER["inputs"], "steps": [steps]}]}


def wide_characters(size=MIB, count=100_000):
    """In memory, one such character makes all the others take four bytes."""
    return handed_to_steps(size, count) | _passing("x" * size + "\N{ANCHOR}\N{WATER WAVE}")


def tiny_objects(objects=300_000, count=100_000):
    """Each pod gets a copy, which takes 25 times its text."""
    work = {"name": "tolerant", "container": {"image": "i", "command": ["c"]}, "tolerations": [{}] * objects}
    return {"templates": [{"name": "main", "steps": [[_loop("tolerant", count)]]}, work]}


def tiny_outputs(size=MIB // 2, count=100):
    """Within the limit on a loop's outputs, until they are parsed."""
    spec = with_outputs(0, count)
    spec["templates"][1]["outputs"]["parameters"][0]["value"] = f"[{'{},' * (size // 3)}{{}}]"
    return spec


def many_defaults(objects=100_000, templates=10_000):
    named = [{"name": f"t{index}" if index else "main", "suspend": {}} for index in range(templates)]
    return {"templateDefaults": {"tolerations": [{}] * objects}, "templates": named}


def aliases(templates=2000):
    """Each patch is within what one file's aliases may stand for."""
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 5))
    patch = f"a0: &a0 [{', '.join('x' * 10)}]\n{levels}"
    named = [{"name": f"t{index}" if index else "main", "podSpecPatch": patch} for index in range(templates)]
    return {"templates": [each | {"container": {"image": "i", "command": ["c"]}} for each in named]}


def costly_expressions(length=30_000, count=2000):
    """Each is within the limit of one expression."""
    arguments = [f"{{{{=len(filter(1..{length}, # > {index}))}}}}" for index in range(count)]
    return {"templates": [{"name": "main", "container": {"image": "i", "command": ["c"], "args": arguments}}]}


def _compressed(pieces):
    return {"phase": "Running", "compressedNodes": base64.b64encode(gzip.compress(b"".join(pieces), 9)).decode()}


def compressed_text(size=200 * MIB):
    """A status, as are the next two. It is 272 KB."""
    return _compressed([b'{"w":{"name":"w","type":"Pod","message":"', b"x" * size, b'"}}'])


def compressed_objects(size=60 * MIB):
    outputs = b'{"w":{"name":"w","type":"Pod","outputs":{"artifacts":['
    return _compressed([outputs, b"{}," * (size // 3), b"{}]}}}"])


def compressed_nodes(count=300_000):
    return _compressed([json.dumps({str(index): {} for index in range(count)}).encode()])


GIANTS = {
    **{each.__name__: each for each in (nested_loops, unforeseen_loops, handed_down, loops_side_by_side, doubling)},
    **{each.__name__: each for each in (handed_to_steps, handed_to_tasks, sequence, with_outputs, hidden_loops)},
    **{each.__name__: each for each in (hidden_tasks, inline_loops, just_too_many, recursion, wide_characters)},
    **{each.__name__: each for each in (tiny_objects, tiny_outputs, many_defaults, aliases, endless_retries)},
    "costly_expressions": costly_expressions,
    "handed_down_tasks": lambda: handed_down("tasks"),
    "long_format": lambda: sequence(100_000, format="x" * 1_000_000 + "%d"),
    "hidden_narrow_loops": lambda: hidden_loops(100),
    "hidden_fail_fast": lambda: hidden_loops(template={"failFast": True}),
    "hidden_parallelism": lambda: hidden_loops(template={"failFast": True, "parallelism": 900}),
    "recursion_of_steps": lambda: recursion(loop=False),
    "recursion_in_two": lambda: recursion(2, loop=False),
}
STATUSES = {each.__name__: each for each in (compressed_text, compressed_objects, compressed_nodes)}
