"""Sending spans through the OpenTelemetry SDK. No other module imports it."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import requests
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from tiphys.controller.kube.config.tracing import GRPC, Tracing
from tiphys.controller.tracing.spans import Span
from tiphys.controller.version import VERSION

_NANOSECONDS = 1_000_000  # In a millisecond.


class NotSent(Exception):
    """The collector did not accept the spans, or could not be asked."""


class OtlpClient:
    """Its calls block, and it serves one at a time. It queues nothing, so the caller knows what has arrived."""

    def __init__(self, tracing: Tracing) -> None:
        """Raises ValueError for a bad limit on spans."""
        self._tracing = tracing
        self._ids = _GivenIds()
        self._ended = _EndedSpans()
        self._complaint = _FirstMessage()
        self._exporter: SpanExporter | None = None
        ours = Resource({SERVICE_NAME: "tiphys", SERVICE_VERSION: VERSION})
        resource = Resource.create().merge(ours).merge(OTELResourceDetector().detect())
        # Whether a run is sampled was settled when its first pod was told.
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids)
        provider.add_span_processor(self._ended)
        self._tracer = provider.get_tracer("tiphys", VERSION)

    def send(self, spans: Sequence[Span]) -> None:
        """Raises `NotSent`, once the SDK has tried for as long as the timeout allows."""
        ended = self._ended.spans = []
        try:
            for span in spans:
                self._record(span)
            exporter = self._exporter = self._exporter or _new_exporter(self._tracing)
            with self._complaint.taken_from(logging.getLogger("opentelemetry.exporter")):
                result = exporter.export(ended)
        except NotSent:
            raise
        except Exception as error:  # gRPC raises for a header that is not ASCII, for one.
            raise NotSent(f"the OpenTelemetry SDK cannot send the spans: {type(error).__name__}") from error
        if result is not SpanExportResult.SUCCESS:
            self.close()  # The next one reads the certificates again, which may have been renewed.
            raise NotSent(f"the collector did not take the spans: {self._complaint.text}")

    def close(self) -> None:
        """It also cuts short the retries of a `send` in another thread."""
        exporter, self._exporter = self._exporter, None
        if exporter:
            exporter.shutdown()

    def _record(self, span: Span) -> None:
        self._ids.span = span
        parent = Context()
        if span.parent_id:
            parent = trace.set_span_in_context(trace.NonRecordingSpan(_context_of(span, span.parent_id)), parent)
        recording = self._tracer.start_span(
            span.name,
            parent,
            trace.SpanKind.INTERNAL if span.parent_id else trace.SpanKind.SERVER,
            span.attributes,
            [trace.Link(_context_of(span, span.linked_id))] if span.linked_id else (),
            span.start * _NANOSECONDS,
        )
        if span.error is not None:
            recording.set_status(trace.StatusCode.ERROR, span.error)
        elif span.is_ok:
            recording.set_status(trace.StatusCode.OK)
        recording.end(span.end * _NANOSECONDS)


def _context_of(relative: Span, span_id: int) -> trace.SpanContext:
    return trace.SpanContext(relative.trace_id, span_id, False, trace.TraceFlags(trace.TraceFlags.SAMPLED))


class _GivenIds(IdGenerator):
    span: Span

    def generate_trace_id(self) -> int:
        return self.span.trace_id

    def generate_span_id(self) -> int:
        return self.span.span_id


class _EndedSpans(SpanProcessor):
    spans: list[ReadableSpan]

    def on_end(self, span: ReadableSpan) -> None:
        self.spans.append(span)


class _FirstMessage(logging.Handler):
    """An exporter gives the reason for a failure only to its logger."""

    text = ""

    @contextlib.contextmanager
    def taken_from(self, logger: logging.Logger) -> Iterator[None]:
        self.text, logger.propagate = "", False
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING and not self.text:
            self.text = record.getMessage()[:1000]


def _new_exporter(tracing: Tracing) -> SpanExporter:
    paths = tracing.certificate, tracing.client_key, tracing.client_certificate
    try:
        pems = [Path(path).read_bytes() if path and not tracing.is_insecure else None for path in paths]
    except OSError as error:
        raise NotSent(f"cannot read {error.filename}, which an OTEL_* variable names: {error.strerror}") from error
    return _grpc_exporter(tracing, pems) if tracing.protocol == GRPC else _http_exporter(tracing)


def _grpc_exporter(tracing: Tracing, pems: list[bytes | None]) -> SpanExporter:
    # No child of ours uses gRPC, which would otherwise stop and start its threads around each fork.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    import grpc
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

    # Its filter drops a message that is like the last, and with it the reason for a second failure.
    logging.getLogger("opentelemetry.exporter.otlp.proto.grpc.exporter").filters.clear()
    return OTLPSpanExporter(
        tracing.endpoint,
        insecure=tracing.is_insecure,
        credentials=None if tracing.is_insecure else grpc.ssl_channel_credentials(*pems),
        timeout=tracing.timeout_seconds,
        compression=grpc.Compression.Gzip if tracing.compresses else grpc.Compression.NoCompression,
    )


def _http_exporter(tracing: Tracing) -> SpanExporter:
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    compression = Compression.Gzip if tracing.compresses else Compression.NoCompression
    return OTLPSpanExporter(
        tracing.endpoint, timeout=tracing.timeout_seconds, compression=compression, session=_Session()
    )


class _Session(requests.Session):
    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        # Unless the request names the collector's authority too, REQUESTS_CA_BUNDLE takes its place.
        options["verify"] = self.verify
        response = super().request(*arguments, **options)
        if response.is_redirect:  # The SDK would not follow it, and would report success.
            raise requests.HTTPError(f"it answers with the redirect {response.status_code}")
        return response
