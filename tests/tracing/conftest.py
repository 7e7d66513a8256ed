import contextlib

import pytest

from tests.harness.otlp import PROTOCOLS, Receiver


@pytest.fixture(params=PROTOCOLS)
def any_receiver(request):
    with contextlib.closing(Receiver(request.param)) as receiver:
        yield receiver


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver("http/protobuf")) as receiver:
        yield receiver
