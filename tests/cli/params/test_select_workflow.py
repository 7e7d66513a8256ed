"""Which run a WORKFLOW argument means."""

import json

from tests.audit.logs import record, story


async def test_a_name_means_its_latest_run_and_says_so(tiphys, log):
    await record(log, story("uid-2", message="again"))
    result = tiphys("replay", "job", "-o", "json")
    assert json.loads(result.stdout)["message"] == "again"
    assert "has 2 runs. This is the latest, uid-2" in result.stderr


async def test_an_ambiguous_name_lists_the_candidates(tiphys, log):
    await record(log, story("uid-2", namespace="team"))
    result = tiphys("events", "job")
    assert (result.returncode, result.stdout) == (1, "")
    assert [line.split()[5] for line in result.stderr.splitlines()[2:]] == ["uid-1", "uid-2"]
