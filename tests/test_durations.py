"""The duration parser. Each expected value is what time.ParseDuration of Go 1.26 gave."""

import pytest

from tiphys.controller.durations import UNITS_WITH_DAYS, parse_nanoseconds

SECOND = 10**9
VALID = {
    "0": 0,
    "-0": 0,
    "+5s": 5 * SECOND,
    "-1h30m": -5400 * SECOND,
    "30m1h1h": 9000 * SECOND,
    "1.5h": 5400 * SECOND,
    ".5s": SECOND // 2,
    "5.s": 5 * SECOND,
    "1ms2us3ns": 1_002_003,
    "1\u00b5s1\u03bcs": 2000,
    "0.9ns": 0,
    "0.3333333333333333333h": 1200 * SECOND,
    "0.100000000000000000000h": 360 * SECOND,
    "0" * 5000 + "1s": SECOND,
    "0." + "0" * 5000 + "1s": 0,
    "2562047h47m16.854775807s": (1 << 63) - 1,
    "-9223372036854775808ns": -(1 << 63),
}
INVALID = [
    "",
    "-",
    "30",
    "00",
    "1h30",
    "s",
    ".s",
    "1.2.3s",
    "1mm",
    "1d",
    "1w",
    "1y",
    "1H",
    " 1s",
    "1s ",
    "1h 30m",
    "1h-30m",
    "--1s",
    "1e3s",
    "1_000s",
    "\u0661s",
    "9223372036854775808ns",
    "2562048h",
    "9" * 5000 + "s",
]


@pytest.mark.parametrize("text", VALID, ids=lambda text: text[:30])
def test_what_go_reads(text):
    assert parse_nanoseconds(text) == VALID[text]


@pytest.mark.parametrize("text", INVALID, ids=lambda text: text[:30])
def test_what_go_refuses(text):
    with pytest.raises(ValueError, match="duration"):
        parse_nanoseconds(text)


def test_a_caller_may_add_days():
    assert parse_nanoseconds("1.5d12h", UNITS_WITH_DAYS) == 2 * 86400 * SECOND
