"""The metrics of sending traces."""

from tiphys.controller.service.metrics.instruments import Counter, Gauge

traces = Counter("tiphys_traces_total", "Runs whose traces were sent, or never will be.", "outcome")
traces_waiting = Gauge("tiphys_traces_waiting", "Runs that have ended, and whose traces are still to be sent.")
spans_sent = Counter("tiphys_spans_sent_total", "Spans that the collector accepted.")
export_failures = Counter("tiphys_trace_export_failures_total", "Requests that the collector missed or rejected.")
