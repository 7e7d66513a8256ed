"""Parameter values, from plain words to those that quoting and substitution get wrong."""

import random

WORDS = ["a", "b", "prod", "7", "0", "true"]
AWKWARD = [
    "",
    " padded ",
    "two words",
    'say "hi"',
    "it's",
    "line\nbreak",
    "ends in a newline\n",
    "tab\there",
    "back\\slash",
    "\\n",
    "<a&b>",
    "$HOME $(EXIT) $$",
    "héllo ☃ 😀",
    "(round) [square]",
    "{single}",
    "}}",
    "{{unknown}}",
    "{{ .Values.name }}",
    '{"k": "v", "n": [1, 2.50]}',
    '{"a": {"b": 1}}',
    '["x", "y"]',
    "1e3",
    "007",
    "null",
    "a,b:c",
    "%s %d",
]
LISTS = [
    '["a", "b"]',
    "[1, 2.0]",
    "[]",
    '[{"k": "v"}, {"k": "w x"}]',
    '["say \\"hi\\"", "<&>"]',
    '[["a", 1], []]',
    "[true]",
    '[{"k": {"n": [1, "é"]}}]',
    '["line\\nbreak"]',
    "not a list",
]
ITEMS = [
    ["a", "b"],
    [0, 1],
    ["only"],
    [1.5, True],
    [{"k": "v", "n": 1}, {"k": 'say "hi"', "n": 2}],
    [{"k": "line\nbreak"}, {"k": {"deep": ["<", 1]}}],
    ["(round)", "back\\slash"],
    ["line\nbreak", "it's"],
    [["a", 1]],
    ["{{workflow.parameters.word}}", "é"],
]
GLOBALS = [
    "{{workflow.name}}",
    "{{ workflow.parameters.word }}",
    "{{workflow.parameters.text}}",
    "{{workflow.parameters.json}}",
    "{{workflow.mainEntrypoint}}",
    "{{workflow.labels.team}}",
    "{{workflow.serviceAccountName}}",
    "{{=workflow.parameters.word + '!'}}",
    "{{=toJson(workflow.parameters.text)}}",
    "{{=len(workflow.parameters.text)}}",
    "{{=sprig.trim(workflow.parameters.text)}}",
    "{{=workflow.parameters.absent ?? 'fallback'}}",
    "{{=fromJSON(workflow.parameters.list)}}",
    "{{=unknown.name}}",
    "{{workflow.parameters.number}}",
    "{{=asFloat(workflow.parameters.number) * 1000000}}",
    "{{workflow.creationTimestamp}}",
    "{{workflow.namespace}}",
]


def literal(dice: random.Random) -> str:
    return dice.choice(AWKWARD if dice.random() < 0.6 else WORDS)


def text(dice: random.Random, variables: list[str]) -> str:
    """A literal, a variable, or both. `variables` are those that the place has besides the workflow's."""
    roll = dice.random()
    if roll < 0.3:
        return literal(dice)
    variable = dice.choice(variables if variables and dice.random() < 0.8 else GLOBALS)
    return variable if roll < 0.85 else f"{dice.choice(WORDS)} {variable}{dice.choice(['', '.', ' {x}'])}"
