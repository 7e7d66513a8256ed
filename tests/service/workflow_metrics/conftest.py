from tests.service.metrics.conftest import metrics_listener  # noqa: F401
