"""What each field and flag adds to Go's durations."""

import pytest

from tiphys.controller.cli.params.timestamps import duration_seconds
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.kube.config.metrics import MetricsConfig
from tiphys.controller.kube.config.schema import Config

DAY = 86_400_000


def in_a_spec(text):
    return duration(text, "timeout")


def in_metrics_ttl(text):
    return MetricsConfig(metrics_ttl=text).ttl


def in_initial_delay(text):
    return Config(initial_delay=text).initial_delay_seconds * 1000


def on_the_command_line(text):
    seconds = duration_seconds(text)
    return None if seconds is None else seconds * 1000


READERS = (in_a_spec, in_metrics_ttl, in_initial_delay, on_the_command_line)
# The milliseconds that each of READERS gives, or None if it refuses the text.
EXPECTED = {
    "0": (0, 0, 0, 0),
    "1m30.5s": (90_500, 90_500, 90_500, 90_500),
    "500ms": (500, 500, 500, 500),
    "30": (30_000, None, None, None),
    "-5s": (0, None, -5000, None),
    "2d": (None, 2 * DAY, None, 2 * DAY),
    "1.5d12h": (None, None, None, 2 * DAY),
    "1mm": (None, None, None, None),
    "1w": (None, None, None, None),
    "1y": (None, None, None, None),
    "2562048h": (None, None, None, None),
}


def read(reader, text):
    try:
        return reader(text)
    except (SpecError, ValueError):
        return None


@pytest.mark.parametrize("text", EXPECTED)
def test_each_field_adds_only_its_own_syntax(text):
    assert tuple(read(reader, text) for reader in READERS) == EXPECTED[text]


def test_a_spec_cannot_make_the_engine_parse_megabytes():
    assert read(in_a_spec, "1s" * 1_000_000) is None
