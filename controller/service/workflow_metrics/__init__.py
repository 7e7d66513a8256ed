"""Deriving metrics from workflows: counters from their events, gauges from their state, and their own `metrics`."""
