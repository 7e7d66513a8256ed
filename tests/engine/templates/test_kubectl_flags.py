"""A resource template's `flags` are read as kubectl reads them."""

import pytest

from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.templates.kubectl_flags import parse_flags


@pytest.mark.parametrize(
    ("written", "flags"),
    [
        ("-n a", {"namespace": "a"}),
        ("-n=a", {"namespace": "a"}),
        ("-na", {"namespace": "a"}),
        ("--selector a=b", {"selector": "a=b"}),
        ("-v 6 --request-timeout=5s", {}),
        ("--wait", {"wait": "true"}),
        ("--wait=F", {"wait": "false"}),
        ("--cascade=false", {"cascade": "orphan"}),
        ("--cascade={{item}}", {"cascade": "{{item}}"}),
        ("--grace-period +5 --timeout 1m", {"grace-period": "5", "timeout": "60000"}),
    ],
)
def test_flags_get_their_long_names_and_one_spelling_of_each_value(written, flags):
    assert parse_flags("delete", ["job", *written.split(), "it"]) == (("job", "it"), flags)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("--kubeconfig=x", "--kubeconfig is not supported for delete"),
        ("--server-side", "--server-side is not supported for delete"),
        ("-n", "-n needs a value"),
        ("--cascade=up", "--cascade must be one of background, foreground, orphan"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused(written, message):
    with pytest.raises(SpecError, match=message):
        parse_flags("delete", [written])
