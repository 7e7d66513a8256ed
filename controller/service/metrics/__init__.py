"""The definitions of the controller's metrics, and their text format. See docs/reference/metrics.md."""
