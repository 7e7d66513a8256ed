"""What the OTEL_* variables come to."""

import pytest
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

from tiphys.controller.kube.config.environment import environment_in
from tiphys.controller.kube.config.tracing import HTTP, Tracing, metrics_variable_in, tracing_in
from tiphys.controller.model.trace_ids import trace_id

URL = "http://collector:4317"


def otlp(**options):
    return {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in ({"ENDPOINT": URL} | options).items()}


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"OTEL_SERVICE_NAME": "x", "OTEL_TRACES_EXPORTER": "otlp"},
        otlp(ENDPOINT=" "),
        otlp(PROTOCOL="nonsense") | {"OTEL_SDK_DISABLED": "TRUE"},
        otlp() | {"OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_traces_are_off(variables):
    assert environment_in(variables).tracing is None


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (otlp(), Tracing(URL, is_insecure=True)),
        (otlp(ENDPOINT="collector:4317"), Tracing("collector:4317")),
        (otlp(ENDPOINT="collector:4317", INSECURE="true"), Tracing("collector:4317", is_insecure=True)),
        (otlp(ENDPOINT="https://c", INSECURE="true"), Tracing("https://c")),
        (otlp(ENDPOINT="http://$(HOST_IP):4317"), Tracing("http://$(HOST_IP):4317", is_insecure=True)),
        (otlp(ENDPOINT="https://c/otlp/", PROTOCOL=HTTP), Tracing("https://c/otlp/v1/traces", HTTP)),
        (otlp(TRACES_ENDPOINT="https://c/in", PROTOCOL="grpc", TRACES_PROTOCOL=HTTP), Tracing("https://c/in", HTTP)),
        (
            otlp(ENDPOINT="https://c", TIMEOUT="1", TRACES_TIMEOUT="2500", COMPRESSION="gzip", HEADERS="a=Basic b=, "),
            Tracing("https://c", timeout_seconds=2.5, compresses=True),
        ),
    ],
)
def test_variables_mean_what_the_specification_says(variables, expected):
    assert tracing_in(variables) == expected


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        (otlp(PROTOCOL="http/json"), "OTLP_PROTOCOL"),
        (otlp(ENDPOINT="bob:hunter2@collector", PROTOCOL=HTTP), "OTLP_ENDPOINT"),
        (otlp(TRACES_ENDPOINT="http://[hunter2"), "TRACES_ENDPOINT"),
        (otlp(HEADERS="a=b,Authorization: hunter2"), "HEADERS: its entry 2"),
        (otlp(TIMEOUT="10s"), "TIMEOUT"),
        (otlp(COMPRESSION="zstd"), "COMPRESSION"),
        (otlp(CLIENT_KEY="/key"), "CLIENT_CERTIFICATE"),
        (otlp(METRICS_ENDPOINT=URL), "METRICS_ENDPOINT is not supported"),
        (otlp() | {"OTEL_TRACES_EXPORTER": "zipkin"}, "OTEL_TRACES_EXPORTER"),
        (otlp() | {"OTEL_TRACES_SAMPLER": "jaeger_remote"}, "OTEL_TRACES_SAMPLER"),
        (otlp() | {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "10%"}, "SAMPLER_ARG"),
        (otlp() | {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "0"}, "BATCH_SIZE"),
    ],
)
def test_a_bad_value_is_refused_by_name_and_no_credential_is_quoted(variables, name):
    with pytest.raises(ValueError, match=name) as refusal:
        environment_in(variables)
    assert "hunter2" not in str(refusal.value)


def test_metrics_that_are_turned_off_need_no_support():
    assert metrics_variable_in(otlp()) == "OTEL_EXPORTER_OTLP_ENDPOINT"
    assert not metrics_variable_in(otlp(METRICS_ENDPOINT=URL) | {"OTEL_METRICS_EXPORTER": "none"})


@pytest.mark.parametrize(
    ("sampler", "ratio"), [("parentbased_traceidratio", 0.25), ("always_off", 0), ("parentbased_always_on", 1)]
)
def test_runs_are_sampled_as_the_sdk_would(sampler, ratio):
    tracing = tracing_in(otlp() | {"OTEL_TRACES_SAMPLER": sampler, "OTEL_TRACES_SAMPLER_ARG": "0.25"})
    ids = [trace_id(f"uid-{number}") for number in range(1000)]
    sampled = list(filter(tracing.samples, ids))
    assert sampled == [each for each in ids if TraceIdRatioBased(ratio).should_sample(None, each, "").decision.value]
    assert len(sampled) == pytest.approx(1000 * ratio, abs=50)
