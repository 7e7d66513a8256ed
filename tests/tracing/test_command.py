"""`tiphys trace`, and with it what goes over the wire."""

import contextlib
import json
import subprocess
import sys

import certifi
import pytest
from click.testing import CliRunner

from tests.audit.logs import append, record, retried, story, timed
from tests.formats.recording import EXPORTS
from tests.harness.otlp import PROTOCOLS, Receiver, Tls
from tiphys.controller.cli.commands.one_run.trace import command

OTLP = "OTEL_EXPORTER_OTLP_"


@pytest.fixture
async def log(tmp_path):
    await record(tmp_path / "log.db", story("uid"))
    return tmp_path / "log.db"


def trace(log, variables, *arguments):
    line = [*(arguments or ["job"]), "--log", str(log)]
    return CliRunner().invoke(command, line, env=variables, catch_exceptions=False)


def test_a_past_run_arrives_with_the_headers_and_the_resource_whatever_the_sampler(log, any_receiver):
    variables = any_receiver.variables | {
        f"{OTLP}HEADERS": "x-team=data%20eng",
        f"{OTLP}COMPRESSION": "gzip",
        "OTEL_RESOURCE_ATTRIBUTES": "k8s.cluster.name=prod",
        "OTEL_TRACES_SAMPLER": "always_off",
    }
    answer = json.loads(trace(log, variables, "job", "-o", "json").stdout)
    [root] = any_receiver.named("workflow")
    assert (answer["traceId"], answer["spans"], answer["sent"]) == (root.trace_id, len(any_receiver.spans), True)
    assert (root.parent, root.end, root.status[0]) == ("", 5 * 10**9, 2)
    assert root.resource.items() >= {"service.name": "tiphys", "k8s.cluster.name": "prod"}.items()
    assert any_receiver.headers["x-team"] == "data eng"


def test_the_service_can_be_renamed_and_no_compression_asked_for(log, any_receiver):
    trace(log, any_receiver.variables | {"OTEL_SERVICE_NAME": "ci", f"{OTLP}COMPRESSION": "none"})
    assert {span.resource["service.name"] for span in any_receiver.spans} == {"ci"}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_both_sides_check_certificates(log, tmp_path, protocol):
    tls = Tls(tmp_path / "certificate.pem", tmp_path / "key.pem")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", tls.certificate, "-keyout", tls.key], check=True, capture_output=True)
    other = {"REQUESTS_CA_BUNDLE": certifi.where()}
    trust = other | {f"{OTLP}TRACES_CERTIFICATE": str(tls.certificate)}
    identity = {f"{OTLP}CLIENT_CERTIFICATE": str(tls.certificate), f"{OTLP}CLIENT_KEY": str(tls.key)}
    with contextlib.closing(Receiver(protocol, tls)) as receiver:
        for half in trust, identity:
            assert trace(log, receiver.variables | half | {f"{OTLP}TIMEOUT": "750"}).exit_code == 1
        assert not receiver.spans
        assert trace(log, receiver.variables | trust | identity).exit_code == 0
        assert receiver.named("workflow")
        missing = trace(log, receiver.variables | {f"{OTLP}CERTIFICATE": str(tmp_path / "none.pem")})
        assert "none.pem, which an OTEL_* variable names: No such file" in missing.stderr


def test_a_rejection_is_an_error_with_the_collectors_reason(log, any_receiver):
    any_receiver.rejects = lambda span: True
    result = trace(log, any_receiver.variables)
    assert result.exit_code == 1
    assert ("INVALID_ARGUMENT" if any_receiver.protocol == "grpc" else "400") in result.stderr


def test_a_redirect_is_not_taken_for_a_success(log, receiver):
    receiver.is_down, receiver.down_status = True, 302
    assert "redirect 302" in trace(log, receiver.variables).stderr


def test_only_a_dry_run_needs_no_endpoint(log):
    unset = dict.fromkeys([f"{OTLP}ENDPOINT", f"{OTLP}TRACES_ENDPOINT"])
    assert f"set {OTLP}ENDPOINT" in trace(log, unset).stderr
    assert trace(log, unset, "job", "--dry-run").stdout.startswith("Would send")


@pytest.fixture
async def unfinished(log):
    await append(log, timed(story("2", "running")[:3]))
    await append(log, timed(retried("3", "retried")[:7]))
    return log


def test_only_what_has_ended_is_sent(unfinished, receiver):
    assert "has not ended" in trace(unfinished, receiver.variables, "running").stderr
    assert "that retry is left out" in trace(unfinished, receiver.variables, "retried").stderr
    assert [span.attributes["name"] for span in receiver.named("workflow")] == ["retried"]


@pytest.mark.parametrize("name", ["pods", "w"], ids=["run by Tiphys", "recorded"])
def test_an_export_gives_the_same_spans_when_it_is_redacted(receiver, name):
    sent = []
    for export in "005.jsonl", "005-redacted.jsonl":
        assert trace(EXPORTS / export, receiver.variables, name).exit_code == 0
        sent.append([(span.trace_id, span.name, span.start, span.end) for span in receiver.named("node")])
        receiver.spans = []
    assert sent[0] == sent[1] != []


def test_the_sdk_is_imported_only_to_send():
    modules = (
        "tiphys.controller.cli.commands.one_run.trace, tiphys.controller.manager.run, tiphys.controller.recorder.run"
    )
    script = f"import sys, {modules}; print([name for name in ('opentelemetry', 'grpc') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
