"""What the controller counts and times. Only `exposing` imports prometheus_client. See docs/reference/metrics.md."""
