"""OpenTelemetry's standard variables, as far as they say whether, where and how traces are sent.

The Python SDK only warns of a bad value, and reads some variables otherwise than the specification and Argo do: it
takes a timeout for seconds, for one. So they are checked here, which also spares whoever sets none its import.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

GRPC, HTTP = "grpc", "http/protobuf"
ENDPOINT_VARIABLE = "OTEL_EXPORTER_OTLP_ENDPOINT"
TRACES_ENDPOINT_VARIABLE = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
METRICS_ENDPOINT_VARIABLE = "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"
NO_METRICS = "Tiphys sends no metrics over OTLP, so have the collector scrape its Prometheus endpoint"

# A run's trace has no parent, so each `parentbased_` sampler decides as the plain one does.
_RATIOS = {"always_on": 1.0, "always_off": 0.0, "traceidratio": None}
_SAMPLERS = (*_RATIOS, *(f"parentbased_{name}" for name in _RATIOS))
# What the SDK accepts. It would print any other in a warning, credentials and all.
_HEADER = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+[ \t]*=[ \t]*[ !#-+\--:<-\[\]-~]*")


@dataclass(frozen=True)
class Tracing:
    """The SDK itself reads the variables for headers, the resource and span limits."""

    endpoint: str = field(repr=False)  # For HTTP, the whole URL. It may hold a password.
    protocol: str = GRPC
    is_insecure: bool = False
    certificate: str = ""
    client_certificate: str = ""
    client_key: str = ""
    compresses: bool = False
    timeout_seconds: float = 10
    delay_seconds: float = 5  # Between two looks at the log.
    batch_size: int = 512
    sampled_ratio: float = 1

    def samples(self, trace_id: int) -> bool:
        """As the SDK's `TraceIdRatioBased` does."""
        return trace_id % (1 << 64) < round(self.sampled_ratio * (1 << 64))


def tracing_in(variables: Mapping[str, str]) -> Tracing | None:
    """None if traces are off, as they are in Argo until an endpoint is set. Raises ValueError."""
    if _is_disabled(variables) or _choice(variables, "OTEL_TRACES_EXPORTER", "otlp", "none") == "none":
        return None

    def name_of(option: str) -> str:
        own = f"OTEL_EXPORTER_OTLP_TRACES_{option}"
        return own if _value(variables, own) else f"OTEL_EXPORTER_OTLP_{option}"

    if not (endpoint := _value(variables, name_of("ENDPOINT"))):
        return None
    protocol = _choice(variables, name_of("PROTOCOL"), GRPC, HTTP)
    scheme = _scheme_of(name_of("ENDPOINT"), endpoint, protocol)
    if protocol == HTTP and name_of("ENDPOINT") == ENDPOINT_VARIABLE:
        endpoint = f"{endpoint.removesuffix('/')}/v1/traces"
    _check_headers(name_of("HEADERS"), _value(variables, name_of("HEADERS")))
    asks_for_insecure = _choice(variables, name_of("INSECURE"), "false", "true") == "true"
    client_certificate, client_key = (_value(variables, name_of(f"CLIENT_{each}")) for each in ("CERTIFICATE", "KEY"))
    if bool(client_certificate) != bool(client_key):
        missing = name_of("CLIENT_KEY" if client_certificate else "CLIENT_CERTIFICATE")
        raise ValueError(f"{missing}: it is not set, and a client needs both a certificate and a key")
    return Tracing(
        endpoint=endpoint,
        protocol=protocol,
        is_insecure=scheme in ("http", "unix") or (asks_for_insecure and scheme != "https"),
        certificate=_value(variables, name_of("CERTIFICATE")),
        client_certificate=client_certificate,
        client_key=client_key,
        compresses=_choice(variables, name_of("COMPRESSION"), "none", "gzip") == "gzip",
        timeout_seconds=_count(variables, name_of("TIMEOUT"), 10_000) / 1000,
        delay_seconds=_count(variables, "OTEL_BSP_SCHEDULE_DELAY", 5000) / 1000,
        batch_size=_count(variables, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", Tracing.batch_size),
        sampled_ratio=_sampled_ratio(variables),
    )


def metrics_variable_in(variables: Mapping[str, str]) -> str:
    """The variable by which metrics would be sent over OTLP, if there is one."""
    if _is_disabled(variables) or _value(variables, "OTEL_METRICS_EXPORTER").lower() == "none":
        return ""
    return next((name for name in (METRICS_ENDPOINT_VARIABLE, ENDPOINT_VARIABLE) if _value(variables, name)), "")


def _value(variables: Mapping[str, str], name: str) -> str:
    return variables.get(name, "").strip()


def _is_disabled(variables: Mapping[str, str]) -> bool:
    return _value(variables, "OTEL_SDK_DISABLED").lower() == "true"


def _choice(variables: Mapping[str, str], name: str, *choices: str) -> str:
    """The first is the default."""
    if (value := _value(variables, name).lower() or choices[0]) not in choices:
        raise ValueError(f"{name}: {value!r} is not one of {', '.join(choices)}")
    return value


def _count(variables: Mapping[str, str], name: str, default: int) -> int:
    text = _value(variables, name) or str(default)
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise ValueError(f"{name}: {text!r} is not a whole number from 1 to 999999999")
    return int(text)


def _scheme_of(name: str, endpoint: str, protocol: str) -> str:
    """Empty for gRPC's HOST:PORT. No error quotes the endpoint, which may hold a password."""
    has_scheme = "://" in endpoint
    try:
        url = urlsplit(endpoint if has_scheme else f"//{endpoint}")
    except ValueError:
        url = urlsplit("")
    if url.hostname and url.scheme in ("http", "https"):
        return url.scheme
    if protocol == GRPC and ((url.hostname and not has_scheme) or (url.path and url.scheme in ("dns", "unix"))):
        return url.scheme
    raise ValueError(f"{name}: it is not a URL such as http://collector:{4317 if protocol == GRPC else 4318}")


def _check_headers(name: str, text: str) -> None:
    for number, header in enumerate(map(str.strip, text.split(",")), 1):
        if header and not _HEADER.fullmatch(header):
            raise ValueError(f"{name}: its entry {number} is not NAME=VALUE with a percent-encoded value")


def _sampled_ratio(variables: Mapping[str, str]) -> float:
    sampler = _choice(variables, "OTEL_TRACES_SAMPLER", *_SAMPLERS)
    if (fixed := _RATIOS[sampler.removeprefix("parentbased_")]) is not None:
        return fixed
    text = _value(variables, "OTEL_TRACES_SAMPLER_ARG") or "1"
    try:
        ratio = float(text)
    except ValueError:
        ratio = math.nan
    if not 0 <= ratio <= 1:
        raise ValueError(f"OTEL_TRACES_SAMPLER_ARG: {text!r} is not a number from 0 to 1")
    return ratio
