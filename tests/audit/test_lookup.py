"""Finding a workflow's streams by name or UID."""

import pytest

from tiphys.controller.audit.errors import AmbiguousWorkflow, NotInLog
from tiphys.controller.audit.lookup import find_streams


@pytest.mark.parametrize(
    ("reference", "uids"),
    [("job", ["1", "2"]), ("default/job", ["1", "2"]), ("1", ["1"]), ("team/shared", ["4"]), ("@latest", ["5"])],
)
async def test_a_reference_finds_its_runs(reader, reference, uids):
    assert [info.stream.key for info in await find_streams(reader, reference)] == uids


async def test_a_name_in_two_namespaces_is_ambiguous(reader):
    with pytest.raises(AmbiguousWorkflow) as ambiguity:
        await find_streams(reader, "shared")
    assert [info.stream.key for info in ambiguity.value.candidates] == ["3", "4"]


@pytest.mark.parametrize(
    ("reference", "ending"),
    [
        ("job-", "did you mean default/job-x7k2p?"),
        ("team/job", "did you mean default/job?"),
        ("sharde", "did you mean team/shared?"),
        ("%", "log.db"),
        ("\udcff", "log.db"),
    ],
)
async def test_an_unknown_reference_gets_a_hint_if_there_is_one(reader, reference, ending):
    with pytest.raises(NotInLog) as refusal:
        await find_streams(reader, reference)
    assert str(refusal.value).endswith(ending)
