"""A response that breaks off does not fail the step."""

import pytest

from tests.executor.artifacts.secrets import secrets
from tests.executor.artifacts.servers import serving
from tests.executor.artifacts.test_object_stores import FOUND, KEYS, no_ambient_credentials, s3  # noqa: F401
from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.streaming import retries

HALF = 200, FOUND | {"Content-Length": "10"}, b"01234"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retries, "_PAUSES", (0, 0))


def test_a_url_is_fetched_again_from_its_start():
    answers = iter(
        [HALF, (200, {"Transfer-Encoding": "chunked", "Content-Length": []}, b"2\r\nab\r\n"), (200, {}, b"new")]
    )
    with serving(lambda _: next(answers)) as server:
        assert transfer.text_of({"http": {"url": server.url}}, secrets, 100) == "new"


def test_a_url_that_always_breaks_off_fails_and_leaves_nothing(tmp_path):
    with serving(lambda _: HALF) as server, pytest.raises(transfer.TransferError, match="IncompleteRead"):
        transfer.load({"http": {"url": server.url}}, tmp_path / "a", secrets)
    assert len(server.requests) == 3 and not (tmp_path / "a").exists()


def test_an_object_goes_on_from_where_it_broke():
    def answer(request):
        is_rest = request.headers["Range"] == "bytes=5-9"
        return (206, FOUND | {"Content-Range": "bytes 5-9/10"}, b"56789") if is_rest else HALF

    with serving(answer) as server:
        assert transfer.text_of(s3(server, region="r", **KEYS), secrets, 100) == "0123456789"
