import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiphys.controller.documents.yaml_files import MAX_BYTES, UnreadableFile, read_documents
from tiphys.controller.model.spec.workflow import as_text

TEXT = (
    "kind: Workflow\nspec:\n  templates:\n    - name: é\n      script:\n        source: |\n          a\n          b\n"
)
BODY = {"kind": "Workflow", "spec": {"templates": [{"name": "é", "script": {"source": "a\nb\n"}}]}}


def read(text):
    (document,) = read_documents(text if isinstance(text, bytes) else text.encode(), "f.yaml")
    return document


WRITTEN_AND_MEANT = """
    1.10→1.1 yes→true y→true n→false On→true OFF→false yEs→yEs 2024-01-02→2024-01-02 010→8 0o17→15 0b11→3 0x1F→31
    1_000→1000 1e3→1000 089→89 1:30→1:30 =→= .5→0.5 +1→1 1.→1 -0x10→-16 1.2.3→1.2.3 1e400→1e400 1e-7→0.0000001
    9007199254740993→9007199254740992 12345678901234567890123→12345678901234568000000 'yes'→yes
"""


@pytest.mark.parametrize(("written", "meant"), [pair.split("→") for pair in WRITTEN_AND_MEANT.split()])
def test_a_parameter_value_means_what_it_does_to_argo(written, meant):
    assert as_text(read(f"value: {written}").body["value"]) == meant


def test_tags_keys_and_items():
    body = read("a: !!str 010\nb: !!int '7'\nc: !!binary aGk=\n1: ~\non: 1.0\nwithItems: [9007199254740993]").body
    assert body == {"a": "010", "b": 7, "c": "hi", "1": None, "true": 1, "withItems": [9007199254740993]}
    assert type(body["true"]) is int


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("text", "line"), [(TEXT, 5), (json.dumps(BODY, indent="\t"), 7)], ids=["yaml", "json"])
def test_files_as_editors_save_them(text, line, newline, encoding):
    document = read(text.replace("\n", newline).encode(encoding))
    assert document.body == BODY
    assert document.line_of(("spec", "templates", 0, "script")) == line
    assert document.line_of(("spec", "templates", 0, "script", "absent", 3)) == line


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(),
    lambda values: st.lists(values) | st.dictionaries(st.text(), values),
    max_leaves=8,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(JSON_VALUES, st.booleans())
def test_json_reads_as_json(value, escaped):
    assert read(json.dumps({"a": value}, ensure_ascii=escaped, separators=(",", "\n:"))).body == {"a": value}


def test_only_mappings_are_documents():
    documents = read_documents(b"---\n# nothing\n---\na: 1\n...\n--- # next\n- 1\n---\nb: 2\n---\n", "f.yaml")
    assert [(each.body, each.line_of(())) for each in documents] == [({"a": 1}, 4), ({"b": 2}, 9)]
    assert read_documents(b"", "f.yaml") == []


def test_anchors_and_merge_keys():
    document = read("a: &a {p: [1], q: 1}\nb: &b {q: 2, r: 2, s: 2}\nc:\n  s: 3\n  <<: [*a, *b]\n  r: 3\n  '<<': 4\n")
    assert document.body["c"] == {"p": [1], "q": 1, "r": 3, "s": 3, "<<": 4}
    assert document.body["c"]["p"] is not document.body["a"]["p"]
    assert [document.line_of(("c", key)) for key in "qr"] == [1, 6]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
REFUSALS = {
    "f.yaml:3: the key 'a' is already set on line 1": b"a: 1\nb: 2\na: 3",
    "f.yaml:2: the key 'a' is already set on line 1": b'{"a": 1,\n"a": 2}',
    "f.yaml:2: invalid YAML: found character that cannot start any token": b"a:\n\tb: 1",
    "f.yaml:2: invalid YAML: mapping values are not allowed in this context; line 1 has a no-break space": (
        "a:\u00a01\nb: 2".encode()
    ),
    "f.yaml:2: not UTF-8 or UTF-16 text": b"a: 1\nb: caf\xe9 au lait",
    "f.yaml:1: a mapping cannot be a key; if this is a tag, quote it": b"value: {{item}}",
    "f.yaml:1: the alias *a has no complete anchor": b"a: &a [*a]",
    "f.yaml:1: .inf is not a number": b"a: .inf",
    "f.yaml:1: 'x' is not a !!int": b"a: !!int x",
    "f.yaml:1: << needs a mapping": b"<<: 1",
    "f.yaml:7: aliases expand to more than the limit of 200,000 values": BOMB.encode(),
    "f.yaml:100: nested more deeply than the limit of 100 levels": TOWER.encode(),
    "f.yaml:1: nested more deeply": b"- " * 1_000_000,
    "f.yaml:1: the file is larger than the limit of 16 MiB": b" " * (MAX_BYTES + 1),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_is_one_line_with_the_place_and_the_cause(message):
    with pytest.raises(UnreadableFile) as refusal:
        read(REFUSALS[message])
    assert str(refusal.value).startswith(message)
    assert "\n" not in str(refusal.value)
