"""Connections that drop at seeded points. tests/executor/test_killed_helpers.py kills the processes instead."""

import random
from datetime import timedelta

import pytest

from tests.executor.artifacts.bucket import s3_bucket
from tests.executor.artifacts.cutting import cutting
from tests.executor.artifacts.secrets import secrets
from tests.executor.artifacts.servers import serving
from tests.executor.artifacts.test_object_stores import KEYS, no_ambient_credentials, s3  # noqa: F401
from tests.executor.artifacts.test_transfer import contents
from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.object_stores import client_options
from tiphys.controller.executor.artifacts.streaming import retries
from tiphys.controller.executor.artifacts.streaming.content import Content

SIZE = 900_000
PLACES = {
    "obstore": lambda server: s3(server, region="r", key="a", **KEYS),
    "botocore": lambda server: s3(server, region="r", key="/a", **KEYS),  # For the slash.
    "url": lambda server: {"http": {"url": f"{server.url}/b/a"}},
}


@pytest.fixture(autouse=True)
def small_parts_and_short_pauses(monkeypatch):
    monkeypatch.setattr(client_options, "_MIN_PART_BYTES", 200_000)
    monkeypatch.setitem(client_options.RETRIES, "backoff", {"init_backoff": timedelta(milliseconds=1)})
    monkeypatch.setattr(retries, "_PAUSES", (0,) * 3)
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)


def random_folder(folder, rng):
    (folder / "in").mkdir(parents=True)
    (folder / "large").write_bytes(rng.randbytes(SIZE))
    for number in range(8):
        (folder / "in" / str(number)).write_bytes(rng.randbytes(rng.randrange(9000)))
    return folder


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("archive", ["tar", "zip", "none"])
@pytest.mark.parametrize("place", PLACES)
def test_a_transfer_that_is_cut_twice_gives_the_right_data(tmp_path, place, archive, seed):
    rng = random.Random(f"{place} {archive} {seed}")
    source = random_folder(tmp_path / "source", rng)
    is_file = (place, archive) == ("url", "none")
    with serving(s3_bucket({})) as store:
        for move, path in ((transfer.save, source / ("large" * is_file)), (transfer.load, tmp_path / "new")):
            cuts = sorted([rng.randrange(rng.choice([2000, SIZE])), rng.randrange(SIZE)])
            with cutting(store, cuts) as server:
                move(PLACES[place](server) | {"archive": {archive: {}}}, path, secrets)
            assert cuts == []
    if is_file:
        assert (tmp_path / "new").read_bytes() == (source / "large").read_bytes()
    else:
        assert contents(tmp_path / "new") == contents(source)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("place", PLACES)
def test_a_connection_that_stays_broken_is_an_error_that_leaves_nothing(tmp_path, place, seed):
    source = random_folder(tmp_path / "source", rng := random.Random(seed))
    objects = {}
    with serving(s3_bucket(objects)) as store:
        with cutting(store, [rng.randrange(SIZE)] * 999) as server, pytest.raises(transfer.TransferError):
            transfer.save(PLACES[place](server), source, secrets)
        assert objects == {}
        transfer.save(PLACES[place](store), source, secrets)
        with cutting(store, [rng.randrange(SIZE)] * 999) as server, pytest.raises(transfer.TransferError) as raised:
            transfer.load(PLACES[place](server), tmp_path / "new", secrets)
    assert not isinstance(raised.value, transfer.ArtifactNotFound)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("place", ["obstore", "botocore"])
def test_a_tar_that_breaks_off_is_not_completed(place):
    def chunks():
        yield random.Random(0).randbytes(20 << 20)
        raise transfer.TransferError("the step is gone")

    with serving(s3_bucket(objects := {})) as store, pytest.raises(transfer.TransferError, match=r"^the step is gone$"):
        transfer.save_tar(PLACES[place](store), Content(chunks(), 30 << 20), secrets)
    assert objects == {}
    assert "DELETE" in [each.method for each in store.requests]
