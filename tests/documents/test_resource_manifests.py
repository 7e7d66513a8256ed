import pytest

from tiphys.controller.documents.resource_manifests import objects_in, patch_in
from tiphys.controller.documents.yaml_files import UnreadableFile


@pytest.mark.parametrize(
    "text",
    [
        "# why\r\n---\r\n- op: remove\r\n  path: /a\r\n...\r\n",
        '\ufeff[\n\t{"op": "remove",\n\t"path": "\\/a"}\n]',
    ],
)
def test_a_json_patch_as_people_save_it(text):
    assert patch_in(text, "json") == [{"op": "remove", "path": "/a"}]


def test_lists_are_opened_and_numbers_keep_their_digits():
    assert objects_in("---\n---\nkind: List\nitems: [{a: 9007199254740993}]\n---\nb: 1") == [{"a": 2**53 + 1}, {"b": 1}]


@pytest.mark.parametrize(
    ("text", "strategy", "cause"),
    [
        ("- op: remove", "merge", ":1: expected an object; a JSON patch needs mergeStrategy: json"),
        ("a: 1\n---\nstray", "strategic", ":3: expected an object"),
        ("kind: List\nitems: [1]", "merge", ":1: expected an object"),
        ("op: remove", "json", "a list of operations"),
        ("# nothing", "json", "a list of operations"),
    ],
)
def test_a_patch_of_the_wrong_shape_is_not_taken_for_an_empty_one(text, strategy, cause):
    with pytest.raises(UnreadableFile, match=cause):
        patch_in(text, strategy)
