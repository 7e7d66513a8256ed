"""Containers that are killed at seeded points of a transfer. Nothing partial may pass for whole."""

import os
import random
import signal

import pytest

from tests.executor.artifacts.bucket import s3_bucket
from tests.executor.artifacts.cutting import cutting
from tests.executor.artifacts.secrets import secrets
from tests.executor.artifacts.servers import serving
from tests.executor.artifacts.test_object_stores import KEYS, s3
from tests.executor.pod import TIMEOUT_SECONDS
from tiphys.controller.executor.artifacts import transfer

SIZE = 64 << 20  # More than a helper holds at once, so that the wrapper is still writing when an eighth has been sent.
pytestmark = pytest.mark.parametrize("seed", range(3))


@pytest.fixture
def rng(pod, seed):
    rng = random.Random(seed)
    (pod.folder / "out").write_bytes(rng.randbytes(1 << 20) * (SIZE >> 20))
    return rng


def artifact_at(server):
    return s3(server, region="r", key="a") | {"name": "out", "path": "out", "optional": True}


def test_if_wait_is_killed_main_ends_and_nothing_is_saved(pod, rng):
    def kill():
        os.killpg(wait.pid, signal.SIGKILL)

    with serving(s3_bucket(objects := {})) as store, cutting(store, [rng.randrange(SIZE)], kill) as server:
        wait = pod.start_saving(artifact_at(server))
        assert pod.run_main("true", tars=["out"]).returncode == 0
        assert wait.wait(TIMEOUT_SECONDS) == -signal.SIGKILL
    assert (objects, pod.message("wait")) == ({}, "")


def test_if_main_is_killed_its_artifact_is_an_error_even_if_optional(pod, rng):
    cuts = [rng.randrange(SIZE // 8)]
    with serving(s3_bucket(objects := {})) as store, cutting(store, cuts, lambda: main.kill()) as server:
        wait = pod.start_saving(artifact_at(server))
        main = pod.start_main("true", tars=["out"])
        collected = pod.collected(wait)
    assert (objects, collected.saved) == ({}, ())
    assert collected.unsaved == {"out": "out: the container ended before all of it was saved"}


@pytest.mark.parametrize("archive", ["tar", "none"])
def test_if_init_is_killed_nothing_is_at_the_path_until_another_has_loaded_all(pod, rng, archive):
    with serving(s3_bucket({})) as store:
        transfer.save(s3(store, region="r", key="a", **KEYS) | {"archive": {archive: {}}}, pod.folder / "out", secrets)
        with cutting(store, [rng.randrange(SIZE)], lambda: init.kill()) as server:
            init = pod.start_loading(new=artifact_at(server))
            assert init.wait(TIMEOUT_SECONDS) == -signal.SIGKILL
        assert not (pod.folder / "new").exists()
        assert pod.start_loading(new=artifact_at(store)).wait(TIMEOUT_SECONDS) == 0
    assert (pod.folder / "new").read_bytes() == (pod.folder / "out").read_bytes()
