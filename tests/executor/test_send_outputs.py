"""Large reports, against a stand-in for the API server."""

import contextlib
import json
import random
import shutil
import signal
import zlib
from base64 import b64encode

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.executor.artifacts.servers import certified, serving
from tiphys.controller.executor import encryption, protocol, task_results
from tiphys.controller.executor.report import report_of
from tiphys.controller.executor.send_outputs import send_report

VALUE = random.Random(0).randbytes(1 << 20).hex()
REPORT = report_of([("stdout", VALUE)])


def created(request):
    return 201, {}, request.body


@pytest.fixture
def api_server(pod, monkeypatch):
    """Starts one that gives these answers in turn, and then the last for ever."""
    context, certificate, _ = certified(pod.folder)
    pod.credentials.mkdir()
    (pod.credentials / "token").write_text("the-token\n")
    shutil.copy(certificate, pod.credentials / "ca.crt")
    monkeypatch.setattr(task_results, "_PAUSE_SECONDS", 0.01)

    def start(*answers):
        def answer(request):
            given = answers[min(len(server.requests), len(answers)) - 1]
            return given(request) if callable(given) else (given, {}, b'{"reason":"AlreadyExists"}')

        server = servers.enter_context(serving(answer, context))
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
        return server

    with contextlib.ExitStack() as servers:
        yield start


@pytest.fixture
def send(pod, capfdbinary):
    """Gives the termination message and the log."""

    def run(**route):
        (pod.folder / "wait.message").touch()
        send_report(REPORT.encode(), pod.route() | route)
        return pod.message("wait"), capfdbinary.readouterr().out

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


def in_results(receipt, server):
    results = {(body := json.loads(request.body))["metadata"]["name"]: body for request in server.requests}
    ciphertext = "".join(results[name]["outputs"]["result"] for name in receipt.result_names).encode()
    return encryption.decrypt(receipt, ciphertext)


def test_a_steps_large_output_goes_to_a_task_result_and_not_to_the_log(pod, api_server):
    server = api_server(created)
    pod.run_main("seq", "9999", result=True)
    message, log = pod.report()
    report = in_results(encryption.find_receipt(message), server)
    assert (protocol.parse_report(report).stdout.split()[-1], log) == ("9999", "")
    (request,) = server.requests
    assert (request.method, request.path) == ("POST", "/apis/argoproj.io/v1alpha1/namespaces/ns/workflowtaskresults")
    assert request.headers["Authorization"] == "Bearer the-token"


@pytest.mark.parametrize("answers", [[created], [429, 503, created], [500, 409, created]])
def test_each_result_fits_etcd_and_transient_errors_are_retried(api_server, send, answers):
    server = api_server(*answers)
    message, log = send()
    assert (in_results(receipt := encryption.find_receipt(message), server) == REPORT, log) == (True, b"")
    assert receipt.results > 1 and max(len(request.body) for request in server.requests) < 1_200_000


@pytest.mark.parametrize(
    ("answers", "left_behind"),
    [([403], 0), ([404], 0), ([created, 403], 1), ([503], 1), ([lambda _: (201, {}, b"{}")], 1), (None, 0)],
    ids=["no RBAC", "no CRD", "a quota", "an outage", "pruned", "no token"],
)
def test_otherwise_it_goes_to_the_log_encrypted(pod, api_server, send, monkeypatch, answers, left_behind):
    monkeypatch.setattr(task_results, "TIMEOUT_SECONDS", 0.05)
    if answers:
        api_server(*answers)
    else:
        (pod.credentials / "token").unlink()
    message, log = send()
    receipt = encryption.find_receipt(message)
    assert (receipt.in_log, receipt.results) == (True, left_behind)
    noisy = b"stray " + log.replace(b"\n", b"\ntiphys-sealed stray\nunfinished")
    assert encryption.decrypt(receipt, encryption.ciphertext_in_log(receipt, noisy)) == REPORT
    assert max(map(len, log.splitlines(keepends=True))) <= 4096
    assert not any(
        text in log for text in (message[1:23].encode(), VALUE[:30].encode(), b64encode(VALUE[:30].encode()))
    )


def test_the_key_is_not_printed_in_a_pod_of_512_containers_and_outlasts_the_kubelets_cut(send):
    message, log = send(sure_bytes=12288 // 520)
    receipt = encryption.find_receipt(message[: 12288 // 512])
    assert encryption.decrypt(receipt, encryption.ciphertext_in_log(receipt, log)) == REPORT
    assert message.strip().encode() not in log


def test_nor_where_there_is_no_termination_message(pod, api_server, send):
    api_server(created)
    assert send(message=str(pod.folder / "absent")) == ("", f"{encryption.NO_RECEIPT}\n".encode())


def test_whoever_has_the_key_cannot_encrypt_another_report_with_it():
    receipt, _ = encryption.encrypt(b"real")
    forged = AESGCM(receipt.key).encrypt(bytes(12), bytes(16) + zlib.compress(b"forged"), None)
    assert encryption.decrypt(receipt, b64encode(forged)) is None
