"""Traces: each run as OpenTelemetry spans, built from the log once it has ended."""
